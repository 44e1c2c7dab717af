"""Put the categories of a node in an order, so that the ordinary search finds a subset.

With one target or two classes, the order of the mean target holds the best of all subsets.
Otherwise the means are vectors, and are ordered along their first principal component.
A missing value is one more category.
"""
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from ..base.network cimport Keys, allocate_keys
from ..base.random cimport next_random
from ..base.runtime cimport scratch
from ..base.sorting cimport index_of, item_of, sort_by_value
from ..criterion.node cimport Node, most_words, weight_at
from ..criterion.sums cimport Terms, add_row, add_term, end_terms, value_in
from ..data.settings cimport label_at
from ..search.cuts cimport Order


cdef enum:
    POWER_ITERATIONS = 3
    MAX_MERGED_WORDS = 4
    MANY_ROWS_PER_CODE = 8


cdef struct Categories:
    const Node* node
    int32_t* number_of  # per code, plus one; all zero between uses

    # Those in the node, by local number.
    Py_ssize_t n
    int32_t* codes
    int32_t* keys  # their places in the order
    int64_t* terms
    double* weights
    double* scores

    # Scratch.
    double* axis
    int64_t* items
    int64_t* spare_items


cdef inline int allocate_categories(
    Categories* categories, list memory, const Node* node, Py_ssize_t most
) except -1:
    categories.node = node
    categories.number_of = <int32_t*>scratch(memory, most, sizeof(int32_t))
    categories.codes = <int32_t*>scratch(memory, most, sizeof(int32_t))
    categories.keys = allocate_keys(memory, most)
    categories.terms = <int64_t*>scratch(memory, most, MAX_MERGED_WORDS * sizeof(int64_t))
    categories.weights = <double*>scratch(memory, most, sizeof(double))
    categories.scores = <double*>scratch(memory, most, sizeof(double))
    categories.axis = <double*>scratch(memory, most_words(node.targets), sizeof(double))
    categories.items = <int64_t*>scratch(memory, most, sizeof(int64_t))
    categories.spare_items = <int64_t*>scratch(memory, most, sizeof(int64_t))
    return 0


cdef inline void number_categories(Categories* categories, Keys keys) noexcept nogil:
    """Replace each row's code by its category's local number."""
    cdef int32_t* number_of = categories.number_of
    cdef Py_ssize_t i, n = 0
    cdef int32_t number
    for i in range(keys.n):
        number = number_of[keys.values[i]]
        if number == 0:
            categories.codes[n] = keys.values[i]
            n += 1
            number = number_of[keys.values[i]] = n
        keys.values[i] = number - 1
    for i in range(n):
        number_of[categories.codes[i]] = 0
    categories.n = n


cdef inline void number_by_code(Categories* categories, Keys keys) noexcept nogil:
    """The same for many rows of few codes, sooner. A category that no row has gets a number too."""
    cdef Py_ssize_t i
    categories.n = keys.high - keys.low + 1
    for i in range(categories.n):
        categories.codes[i] = keys.low + i
    for i in range(keys.n if keys.low else 0):
        keys.values[i] -= keys.low


cdef inline void merge_in_copies(const Order* order, Py_ssize_t n, int64_t* merged) noexcept nogil:
    """Add up terms of one word. In copies, neighbouring rows do not wait for each other."""
    cdef const int32_t* numbers = order.keys.values
    cdef const int64_t* terms = order.terms.values
    cdef Py_ssize_t i, copy, row, n_rows = order.keys.n
    memset(merged, 0, MAX_MERGED_WORDS * n * sizeof(int64_t))
    for i in range(n_rows // MAX_MERGED_WORDS):
        for copy in range(MAX_MERGED_WORDS):
            row = i * MAX_MERGED_WORDS + copy
            add_term(merged + copy * n + numbers[row], terms[row])
    for i in range(n_rows - n_rows % MAX_MERGED_WORDS, n_rows):
        add_term(merged + numbers[i], terms[i])
    for copy in range(1, MAX_MERGED_WORDS):
        for i in range(n):
            add_term(merged + i, merged[copy * n + i])


cdef inline void merge_by_level(Categories* categories, Order* order) noexcept nogil:
    """Make each category one row of the order, with its number as its key."""
    cdef const int32_t* numbers = order.keys.values
    cdef Terms terms = order.terms
    cdef int64_t* merged = categories.terms
    cdef Py_ssize_t i
    if terms.width == 1 and order.keys.n >= MANY_ROWS_PER_CODE * categories.n:
        merge_in_copies(order, categories.n, merged)
    else:
        memset(merged, 0, categories.n * terms.width * sizeof(int64_t))
        for i in range(order.keys.n):
            add_row(terms, i, merged + numbers[i] * terms.width)
    for i in range(categories.n):
        categories.keys[i] = i
    order.keys = Keys(categories.keys, categories.n, 0, 0)
    order.terms.values = merged
    end_terms(order.terms, categories.n)
    order.is_whole = False


cdef inline void project_means(Categories* categories, const Order* order) noexcept nogil:
    """Score each category by its mean target along the axis."""
    cdef const Node* node = categories.node
    cdef const double* axis = categories.axis
    cdef const int64_t* words
    cdef Py_ssize_t i, s, number
    cdef double weight, along
    memset(categories.weights, 0, categories.n * sizeof(double))
    memset(categories.scores, 0, categories.n * sizeof(double))
    for i in range(order.keys.n):
        along = 0
        if order.terms.slots:
            weight = weight_at(node, i)
            for s in range(node.targets.n_outputs):
                along += weight * axis[
                    node.classes.field_of[label_at(node.targets, node.rows, i, s)]
                ]
        else:
            words = order.terms.values + i * order.terms.width
            weight = value_in(node.layout.fields, words)
            for s in range(1, node.layout.n_sums + 1):
                along += axis[s] * value_in(node.layout.fields + s, words)
        number = order.keys.values[i]
        categories.weights[number] += weight
        categories.scores[number] += along
    for i in range(categories.n):
        weight = categories.weights[i]
        categories.scores[i] = categories.scores[i] / weight if weight != 0 else 0


cdef inline void turn_axis(Categories* categories, const Order* order) noexcept nogil:
    """Multiply the axis by the covariance of the categories' means: a step of power iteration."""
    cdef const Node* node = categories.node
    cdef double* axis = categories.axis
    cdef const int64_t* words
    cdef Py_ssize_t i, s, n_sums = node.layout.n_sums
    cdef double score, centre = 0, longest = 0
    for s in range(1, n_sums + 1):
        centre += axis[s] * node.totals[s] / node.totals[0]
        axis[s] = 0
    for i in range(order.keys.n):
        score = categories.scores[order.keys.values[i]] - centre
        if order.terms.slots:
            score *= weight_at(node, i)
            for s in range(node.targets.n_outputs):
                axis[node.classes.field_of[label_at(node.targets, node.rows, i, s)]] += score
        else:
            words = order.terms.values + i * order.terms.width
            for s in range(1, n_sums + 1):
                axis[s] += score * value_in(node.layout.fields + s, words)
    for s in range(1, n_sums + 1):
        longest = max(longest, fabs(axis[s]))
    for s in range(1, n_sums + 1 if longest > 0 else 0):
        axis[s] /= longest


cdef inline void order_by_target(Categories* categories, const Order* order) noexcept nogil:
    cdef const Node* node = categories.node
    cdef Py_ssize_t i, s, _step, n_sums = node.layout.n_sums
    cdef bint one_dimension = n_sums == 1 or (n_sums == 2 and node.targets.n_outputs == 1)
    cdef uint64_t state = 0
    # An irregular first axis is at right angles to no pattern in the data.
    for s in range(1, n_sums + 1):
        categories.axis[s] = s == 1 if one_dimension else 1 + (next_random(&state) >> 54)
    project_means(categories, order)
    if not one_dimension and categories.n > 2:
        for _step in range(POWER_ITERATIONS):
            turn_axis(categories, order)
            project_means(categories, order)
    for i in range(categories.n):
        categories.items[i] = item_of(0, i)
    sort_by_value(categories.items, categories.spare_items, categories.n, categories.scores)
    for i in range(categories.n):
        categories.keys[index_of(categories.items[i])] = i


cdef inline void order_at_random(Categories* categories, uint64_t seed) noexcept nogil:
    """Toss a coin for each category, again until both sides have one.

    A toss follows from the category's code, and not from the order of the rows.
    """
    cdef Py_ssize_t i, n_right = 0
    cdef uint64_t attempt, state
    while n_right == 0 or n_right == categories.n:
        attempt, n_right = next_random(&seed), 0
        for i in range(categories.n):
            state = attempt + categories.codes[i]
            categories.keys[i] = next_random(&state) >> 63
            n_right += categories.keys[i]


cdef inline void order_categories(
    Categories* categories, Order* order, bint at_random, uint64_t seed, bint needs_rows
) noexcept nogil:
    """Turn the codes of two or more categories into keys, of rows or else of whole categories."""
    cdef Order scored = order[0]
    cdef Py_ssize_t i
    if at_random or order.keys.n < MANY_ROWS_PER_CODE * (order.keys.high - order.keys.low + 1LL):
        number_categories(categories, order.keys)
    else:
        number_by_code(categories, order.keys)
    if at_random:
        order_at_random(categories, seed)
    else:
        if not order.terms.slots and order.terms.width <= MAX_MERGED_WORDS:
            merge_by_level(categories, &scored)
        order_by_target(categories, &scored)
    if scored.is_whole or needs_rows:
        for i in range(order.keys.n):
            order.keys.values[i] = categories.keys[order.keys.values[i]]
    else:
        order[0] = scored
    order.keys.low = 0
    order.keys.high = 1 if at_random else categories.n - 1
