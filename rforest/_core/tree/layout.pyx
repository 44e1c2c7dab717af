"""Pack, unpack and check a tree's nodes (see nodes.pxd)."""
import numpy as np

from cpython.pystate cimport PyThreadState
from libc.float cimport FLT_MAX
from libc.stdint cimport int32_t, uint32_t, uint64_t

from ..base.floats cimport last_rounding_to
from ..base.runtime cimport Block, address, drop_gil, retake_gil
from .nodes cimport (
    CATEGORY_ORDER, FLOAT32_THRESHOLD, FLOAT64_THRESHOLD, KIND_BITS, KIND_MASK, PACKED_ORDER,
    RANK_BITS, TABLE_ALIGNMENT, Branch, feature_bits, feature_of, infinite_key, last_left_rank,
    level_goes_right, offset_of, splits_levels, table_start, value_for, word,
)
from .packing cimport amount, give_nodes, narrowest_size, pack_nodes

BRANCH = np.dtype(
    [
        ("threshold", "f8"), ("feature", "i4"), ("left", "i4"),
        ("kind", "u1"), ("missing_right", "u1"),
    ],
    align=True,
)

ORDER_RANK_BITS, ORDER_ALIGNMENT = RANK_BITS, TABLE_ALIGNMENT


def pack(array, Py_ssize_t n_features, bint wide=False):
    """Return an array of `BRANCH` as packed nodes: narrow where they fit, unless `wide`."""
    if array.dtype != BRANCH:
        raise TypeError("only branches can be packed")
    cdef const Branch* branches = <const Branch*>address(array)
    cdef Py_ssize_t n_nodes = len(array)
    cdef Block block
    with nogil:
        pack_nodes(branches, n_nodes, n_features, wide, &block)
    return give_nodes(&block)


def unpack(const word[:, ::1] nodes, Py_ssize_t n_features):
    result = np.zeros(nodes.shape[0], BRANCH)
    cdef Branch[::1] branches = result
    cdef Branch* branch
    cdef int n_bits = feature_bits(n_features)
    cdef Py_ssize_t node
    cdef word operand
    cdef uint64_t link
    with nogil:
        for node in range(nodes.shape[0]):
            operand, link = nodes[node, 0], nodes[node, 1]
            if not link:
                continue
            branch = &branches[node]
            branch.kind = link & KIND_MASK
            branch.feature = feature_of(link, n_bits)
            branch.missing_right = link >> (KIND_BITS + n_bits) & 1
            branch.left = node + offset_of(link, n_bits)
            if branch.kind == PACKED_ORDER:
                branch.kind = CATEGORY_ORDER
                branch.threshold = table_start(operand) << RANK_BITS | last_left_rank(operand)
            elif branch.kind != FLOAT32_THRESHOLD:
                branch.threshold = operand
            elif word is uint32_t:
                branch.threshold = value_for(operand)
            else:
                read_wide_threshold(branch, value_for(operand))
    return result


cdef void read_wide_threshold(Branch* branch, double threshold) noexcept nogil:
    cdef float rounded = min(<float>threshold, FLT_MAX)
    if last_rounding_to(rounded) == threshold:
        branch.threshold = rounded
    else:
        branch.kind = FLOAT64_THRESHOLD
        branch.threshold = threshold


def levels_going_left(splits, const uint32_t[::1] pool, Py_ssize_t n_levels):
    """Return whether each of some splits on categories sends levels 0 to `n_levels` left."""
    cdef const Branch[:] branches = splits
    result = np.empty((branches.shape[0], n_levels + 1), bool)
    cdef unsigned char[:, ::1] left = result.view(np.uint8)
    cdef Py_ssize_t node, level
    for node in range(branches.shape[0]):
        if not splits_levels(&branches[node]):
            raise ValueError("only a split on categories has levels")
        for level in range(n_levels + 1):
            left[node, level] = not level_goes_right(&branches[node], &pool[0], level)
    return result


cdef bint holds_levels(
    const uint32_t[::1] pool, word operand, int kind, int32_t n_categories
) noexcept nogil:
    """Tell whether a split's set or table lies inside the pool."""
    cdef uint64_t start = table_start(operand) if kind == PACKED_ORDER else operand
    cdef uint64_t size = pool.shape[0]
    if kind == PACKED_ORDER and last_left_rank(operand) >> RANK_BITS:
        return False
    return n_categories >= 0 and start < size and 1 <= pool[start] < size - start


def check_nodes(
    const word[:, ::1] nodes, const int32_t[::1] n_categories, const uint32_t[::1] pool
):
    """Raise ValueError unless the nodes form one tree, in which every walk stays in bounds."""
    cdef Py_ssize_t node, n_nodes = nodes.shape[0], n_leaves = 0
    cdef int n_bits = feature_bits(n_categories.shape[0])
    cdef uint64_t link, offset, feature, kind, wrong = 0
    cdef word first_leaf = infinite_key(<word*>NULL), operand
    cdef bint is_leaf
    if n_nodes % 2 == 0:
        raise ValueError("a tree has an even number of nodes")
    cdef unsigned char[::1] has_parent = np.zeros(n_nodes + 1, np.uint8)
    with nogil:
        # Without branches, since leaves and splits alternate at random.
        for node in range(n_nodes):
            operand = nodes[node, 0]
            link = nodes[node, 1]
            is_leaf = link == 0
            offset = offset_of(link, n_bits)
            feature = feature_of(link, n_bits)
            if feature >= <uint64_t>n_categories.shape[0]:
                raise ValueError(f"node {node} tests a feature that does not exist")
            if offset + 1 >= <uint64_t>(n_nodes - node + is_leaf):
                raise ValueError(f"node {node} has a child that does not exist")
            kind = link & KIND_MASK
            if kind and not holds_levels(pool, operand, kind, n_categories[feature]):
                raise ValueError(f"node {node} has an invalid set of categories")
            wrong |= is_leaf & (<uint64_t>operand - <uint64_t>first_leaf != <uint64_t>n_leaves)
            wrong |= (not is_leaf) & ((offset == 0) | ((node + offset) % 2 == 0))
            has_parent[(node + offset) * (not is_leaf)] = True
            n_leaves += is_leaf
        # There are as many pairs of siblings as splits, so if each has a parent, none has two.
        for node in range(1, n_nodes, 2):
            wrong |= not has_parent[node]
    if wrong or n_leaves != n_nodes // 2 + 1:
        raise ValueError("the nodes do not form a tree")


def narrowest(const amount[::1] values):
    """Return the values in the smallest type that holds them exactly."""
    cdef PyThreadState* state = drop_gil(values.shape[0])
    cdef size_t size = narrowest_size(&values[0], values.shape[0])
    retake_gil(state)
    array = np.asarray(values.base)
    return array if size == sizeof(amount) else array.astype(f"u{size}")
