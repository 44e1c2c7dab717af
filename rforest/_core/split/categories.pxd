"""Put the categories of a node in an order, so that the ordinary search finds a subset.

With one target or two classes, the order of the mean target holds the best of all subsets.
Otherwise the means are vectors, and are ordered along their first principal component.
A missing value is one more category.
"""
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from ..search.cuts cimport Order
from ..base.lanes cimport pair, pair_add, pair_load, pair_of, pair_store
from ..criterion.node cimport Node, feature_seed, widest_sums
from ..base.random cimport next_random
from ..base.runtime cimport scratch
from ..base.sorting cimport index_of, item_of, sort_by_value


cdef enum:
    POWER_ITERATIONS = 3


cdef struct Categories:
    const Node* node
    # Those in the node, by local number.
    Py_ssize_t n
    int32_t* codes
    int32_t* keys  # their places in the order
    double* sums  # pairs of weight and weighted score
    double* scores

    # Scratch.
    int32_t* number_of  # per code, plus one; all zero between uses
    double* axis
    int64_t* items
    int64_t* spare_items


cdef inline int allocate_categories(
    Categories* categories, list memory, const Node* node, Py_ssize_t most
) except -1:
    categories.node = node
    categories.codes = <int32_t*>scratch(memory, most, sizeof(int32_t))
    categories.keys = <int32_t*>scratch(memory, most, sizeof(int32_t))
    categories.sums = <double*>scratch(memory, 2 * most, sizeof(double))
    categories.scores = <double*>scratch(memory, most, sizeof(double))
    categories.number_of = <int32_t*>scratch(memory, most, sizeof(int32_t))
    categories.axis = <double*>scratch(memory, widest_sums(node.targets), sizeof(double))
    categories.items = <int64_t*>scratch(memory, most, sizeof(int64_t))
    categories.spare_items = <int64_t*>scratch(memory, most, sizeof(int64_t))
    return 0


cdef inline void number_categories(Categories* categories, int32_t* keys) noexcept nogil:
    """Replace each row's code by its category's local number."""
    cdef int32_t* number_of = categories.number_of
    cdef Py_ssize_t i, n = 0
    cdef int32_t number
    for i in range(categories.node.n_rows):
        number = number_of[keys[i]]
        if number == 0:
            categories.codes[n] = keys[i]
            n += 1
            number = number_of[keys[i]] = n
        keys[i] = number - 1
    for i in range(n):
        number_of[categories.codes[i]] = 0
    categories.n = n


cdef inline pair along_axis(const Node* node, const double* axis, Py_ssize_t i) noexcept nogil:
    """Return a row's weight, and its weighted target along the axis."""
    cdef const double* terms = node.terms + i * node.full_width
    cdef double along = 0
    cdef Py_ssize_t s
    if node.has_terms:
        for s in range(1, node.n_sums + 1):
            along += axis[s] * terms[s]
        return pair_of(terms[0], along)
    for s in range(node.targets.n_outputs):
        along += axis[node.slots[s * node.n_rows + i]] * node.weights[i]
    return pair_of(node.weights[i], along)


cdef inline void project_means(Categories* categories, const int32_t* numbers) noexcept nogil:
    """Score each category by its mean target along the axis."""
    cdef const Node* node = categories.node
    cdef const double* terms = node.terms
    cdef double* sums = categories.sums
    cdef double* cell
    cdef Py_ssize_t i, width = node.full_width
    cdef bint one_sum = node.n_sums == 1
    cdef pair added
    memset(sums, 0, 2 * categories.n * sizeof(double))
    for i in range(node.n_rows):
        added = pair_load(terms + i * width) if one_sum else along_axis(node, categories.axis, i)
        cell = sums + 2 * numbers[i]
        pair_store(cell, pair_add(pair_load(cell), added))
    for i in range(categories.n):
        categories.scores[i] = sums[2 * i + 1] / sums[2 * i] if sums[2 * i] != 0 else 0


cdef inline void turn_axis(Categories* categories, const int32_t* numbers) noexcept nogil:
    """Multiply the axis by the covariance of the categories' means: a step of power iteration."""
    cdef const Node* node = categories.node
    cdef double* axis = categories.axis
    cdef Py_ssize_t i, s, n = node.n_rows
    cdef double score, centre = 0, longest = 0
    for s in range(1, node.n_sums + 1):
        centre += axis[s] * node.totals[s] / node.totals[0]
        axis[s] = 0
    for i in range(n):
        score = categories.scores[numbers[i]] - centre
        if node.has_terms:
            for s in range(1, node.n_sums + 1):
                axis[s] += score * node.terms[i * node.full_width + s]
        else:
            for s in range(node.targets.n_outputs):
                axis[node.slots[s * n + i]] += score * node.weights[i]
    for s in range(1, node.n_sums + 1):
        longest = max(longest, fabs(axis[s]))
    if longest > 0:
        for s in range(1, node.n_sums + 1):
            axis[s] /= longest


cdef inline void order_by_target(Categories* categories, const int32_t* numbers) noexcept nogil:
    cdef const Node* node = categories.node
    cdef Py_ssize_t i, s, _step
    cdef bint one_dimension = node.n_sums == 1 or (node.n_sums == 2 and not node.has_terms)
    cdef uint64_t state = 0
    # An irregular first axis is at right angles to no pattern in the data.
    for s in range(1, node.n_sums + 1):
        categories.axis[s] = s == 1 if one_dimension else 1 + (next_random(&state) >> 54)
    project_means(categories, numbers)
    if not one_dimension and categories.n > 2:
        for _step in range(POWER_ITERATIONS):
            turn_axis(categories, numbers)
            project_means(categories, numbers)
    for i in range(categories.n):
        categories.items[i] = item_of(0, i)
    sort_by_value(categories.items, categories.spare_items, categories.n, categories.scores)
    for i in range(categories.n):
        categories.keys[index_of(categories.items[i])] = i


cdef inline void order_at_random(Categories* categories, uint64_t seed) noexcept nogil:
    """Toss a coin for each category, again until both sides have one."""
    cdef Py_ssize_t i, n_right = 0
    while n_right == 0 or n_right == categories.n:
        n_right = 0
        for i in range(categories.n):
            categories.keys[i] = next_random(&seed) >> 63
            n_right += categories.keys[i]


cdef inline void order_categories(
    Categories* categories, Order* order, bint at_random
) noexcept nogil:
    """Turn the codes of two or more categories into keys."""
    cdef int32_t* keys = order.rows.keys
    cdef Py_ssize_t i
    number_categories(categories, keys)
    if at_random:
        order_at_random(categories, feature_seed(categories.node, order.proposal.feature))
    else:
        order_by_target(categories, keys)
    cdef const int32_t* key_of_number = categories.keys
    for i in range(order.rows.n):
        keys[i] = key_of_number[keys[i]]
    order.low = 0
    order.high = 1 if at_random else categories.n - 1
