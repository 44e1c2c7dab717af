"""Turn a grown tree's splits of encodings into ordered splits of levels (see tree/nodes.pxd)."""
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from ..base.floats cimport float_key, key_float
from ..base.runtime cimport Buffer, address, extend, scratch
from ..base.sorting cimport index_of, item_of, key_of, sort_items
from ..tree.nodes cimport CATEGORY_ORDER, RANK_BITS, TABLE_ALIGNMENT, Branch


cdef struct EncodedSplits:
    # The splits on one encoding.
    int64_t* items  # a threshold above a node
    Py_ssize_t n
    int64_t* spare
    float* thresholds  # distinct and rising
    Py_ssize_t n_thresholds


cdef struct Decoder:
    # Encoding k is the builder's feature `n_features + k`.
    Py_ssize_t n_features
    Py_ssize_t n_encodings
    const int32_t* sources  # the feature whose levels each encoding stands for
    const int64_t* starts  # where each one's levels start, and where the last one's end
    const float* of_level

    # Scratch.
    int64_t* ends  # 0, and then where the splits on each encoding end in `items`
    int64_t* items
    EncodedSplits splits


cdef inline int allocate_decoder(
    Decoder* decoder, list memory, Py_ssize_t n_features, sources, starts, of_level,
    Py_ssize_t most_nodes,
) except -1:
    """The caller keeps the arrays alive."""
    decoder.n_features, decoder.n_encodings = n_features, len(sources)
    decoder.sources = <const int32_t*>address(sources)
    decoder.starts = <const int64_t*>address(starts)
    decoder.of_level = <const float*>address(of_level)
    decoder.ends = <int64_t*>scratch(memory, decoder.n_encodings + 1, sizeof(int64_t))
    decoder.items = <int64_t*>scratch(memory, most_nodes, sizeof(int64_t))
    decoder.splits.spare = <int64_t*>scratch(memory, most_nodes, sizeof(int64_t))
    decoder.splits.thresholds = <float*>scratch(memory, most_nodes, sizeof(float))
    return 0


cdef inline void group_splits(
    Decoder* decoder, const Branch* branches, Py_ssize_t n_nodes
) noexcept nogil:
    """List the splits on encodings, one encoding after another. A leaf's feature is 0."""
    cdef int64_t* ends = decoder.ends + 1
    cdef int64_t* nodes = decoder.splits.spare
    cdef Py_ssize_t i, k, node, n = 0, total = 0, n_features = decoder.n_features
    # Listing the splits first saves a branch that could not be predicted.
    for node in range(n_nodes):
        nodes[n] = node
        n += branches[node].feature >= n_features
    memset(ends, 0, decoder.n_encodings * sizeof(int64_t))
    for i in range(n):
        ends[branches[nodes[i]].feature - n_features] += 1
    for k in range(decoder.n_encodings):
        ends[k], total = total, total + ends[k]
    for i in range(n):
        node = nodes[i]
        k = branches[node].feature - n_features
        decoder.items[ends[k]] = item_of(float_key(<float>branches[node].threshold), node)
        ends[k] += 1


cdef inline void number_thresholds(EncodedSplits* splits) noexcept nogil:
    """List the distinct thresholds, and put each one's number in its place in the items."""
    cdef Py_ssize_t i, last = -1
    cdef float threshold, previous = NAN
    sort_items(splits.items, splits.spare, splits.n)
    for i in range(splits.n):
        threshold = key_float(key_of(splits.items[i]))
        last += threshold != previous
        splits.thresholds[last] = previous = threshold
        splits.items[i] = item_of(last, index_of(splits.items[i]))
    splits.n_thresholds = last + 1


cdef inline void write_table(
    const EncodedSplits* splits, const float* encoded, Py_ssize_t n_levels, uint32_t* table
) noexcept nogil:
    """A level's rank is the number of thresholds below its encoding, so ranks stay small."""
    cdef uint32_t* ranks = table + 1
    cdef uint32_t half, n = splits.n_thresholds + 1
    cdef Py_ssize_t level
    table[0] = n_levels
    # All levels take each step of the bisection together, so that none waits for a load.
    while n > 1:
        half = n // 2
        for level in range(n_levels):
            ranks[level] += half * (splits.thresholds[ranks[level] + half - 1] < encoded[level])
        n -= half


cdef inline void point_to_table(
    const EncodedSplits* splits, Branch* branches, int32_t feature, const uint32_t* pool,
    int64_t start,
) noexcept nogil:
    cdef Branch* branch
    cdef uint32_t last_rank
    cdef Py_ssize_t i
    for i in range(splits.n):
        branch = branches + index_of(splits.items[i])
        last_rank = key_of(splits.items[i])
        branch.kind = CATEGORY_ORDER
        branch.feature = feature
        branch.threshold = start << RANK_BITS | last_rank
        branch.missing_right = pool[start + 1] > last_rank


cdef inline int split_on_levels(
    Decoder* decoder, Branch* branches, Py_ssize_t n_nodes, Buffer* pool
) except -1 nogil:
    """Add a table of ranks to the pool for each encoding that has splits, and point them to it."""
    cdef EncodedSplits* splits = &decoder.splits
    cdef Py_ssize_t k, start, n_words, n_levels
    cdef const float* encoded
    group_splits(decoder, branches, n_nodes)
    for k in range(decoder.n_encodings):
        splits.items = decoder.items + decoder.ends[k]
        splits.n = decoder.ends[k + 1] - decoder.ends[k]
        if not splits.n:
            continue
        encoded = decoder.of_level + decoder.starts[k]
        n_levels = decoder.starts[k + 1] - decoder.starts[k]
        start = (pool.size + TABLE_ALIGNMENT - 1) // TABLE_ALIGNMENT * TABLE_ALIGNMENT
        n_words = start - pool.size + 1 + n_levels
        memset(extend(pool, n_words, sizeof(uint32_t)), 0, n_words * sizeof(uint32_t))
        number_thresholds(splits)
        write_table(splits, encoded, n_levels, <uint32_t*>pool.data + start)
        point_to_table(splits, branches, decoder.sources[k], <uint32_t*>pool.data, start)
    return 0
