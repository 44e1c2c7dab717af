"""Turn a feature into orders of the node's rows.

Missing values, categories, sparse columns and random cuts differ only in the orders that they give.
An order's *priority* is twice the number of its feature's draw, plus one if missing values go left.
"""
from libc.stdint cimport UINT32_MAX, int32_t, uint32_t

from ..base.lanes cimport INT_LANES, bit_length, n_int_vectors
from ..base.network cimport MAX_SORTED_KEYS, Keys, allocate_keys
from ..criterion.node cimport Node, most_words
from ..data.table cimport Feature, Table, missing_code, read_dense
from ..search.cuts cimport Order, first_id_of
from .categories cimport Categories, allocate_categories
from .sparse cimport SparseReader, allocate_sparse_reader, read_all_rows


cdef enum:
    CACHED_CODE_BITS = 17  # so many codes stay in the cache
    MAX_CACHED_READING_BITS = 5  # enough for all candidates of one round of draws


cdef struct Reader:
    const Table* table
    const Node* node
    bint has_categories
    int32_t* keys
    # A node caches its last few readings of codes, since it needs some of them again.
    int32_t* cached_codes
    int32_t n_readings
    int32_t n_cached
    Py_ssize_t reading_size
    SparseReader sparse
    Categories categories


cdef inline int allocate_reader(
    Reader* reader, list memory, const Table* table, const Node* node, Py_ssize_t most_categories
) except -1:
    reader.table = table
    reader.node = node
    reader.has_categories = most_categories >= 0
    reader.keys = allocate_keys(memory, table.n_rows + most_words(node.targets))
    reader.cached_codes = allocate_keys(
        memory, max(table.n_rows, 1 << CACHED_CODE_BITS) + MAX_SORTED_KEYS
    )
    allocate_sparse_reader(&reader.sparse, memory, table, node)
    return allocate_categories(&reader.categories, memory, node, most_categories + 1)


cdef inline Order blank_order(
    const Reader* reader, const Feature* feature, Py_ssize_t priority
) noexcept nogil:
    return Order(
        Keys(reader.keys, reader.node.rows.n, 0, 0), reader.node.terms, first_id_of(priority),
        feature.direction, True,
    )


cdef inline void read_codes(Reader* reader, Py_ssize_t feature, Keys* keys) noexcept nogil:
    """Read a feature's code for every row of the node."""
    if reader.table.features[feature].coding.is_sparse:
        read_all_rows(&reader.sparse, feature, reader.node.rows, keys)
    else:
        read_dense(reader.table.features + feature, reader.node.rows.ids, keys)


cdef inline void start_readings(Reader* reader) noexcept nogil:
    reader.n_readings = 0
    reader.reading_size = INT_LANES * n_int_vectors(reader.node.rows.n)
    reader.n_cached = 1 << min(
        max(CACHED_CODE_BITS - bit_length(reader.reading_size - 1), 0), <int>MAX_CACHED_READING_BITS
    )


cdef inline int32_t* codes_of_reading(const Reader* reader, int32_t reading) noexcept nogil:
    return reader.cached_codes + (reading & (reader.n_cached - 1)) * reader.reading_size


cdef inline bint is_cached(const Reader* reader, int32_t reading) noexcept nogil:
    return reading > max(reader.n_readings - reader.n_cached, 0)


# Missing values have the lowest code.


cdef inline bint has_missing(const Feature* feature, Keys codes) noexcept nogil:
    return feature.coding.has_missing and codes.low == missing_code(feature.coding)


cdef inline void replace_key(Keys keys, int32_t old, int32_t new) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(keys.n):
        keys.values[i] = new if keys.values[i] == old else keys.values[i]


cdef inline void send_missing_right(Keys* keys) noexcept nogil:
    """Give missing values a key above all others."""
    cdef uint32_t nearest = UINT32_MAX, after = <uint32_t>keys.low + 1
    cdef Py_ssize_t i
    for i in range(keys.n):
        nearest = min(nearest, <uint32_t>keys.values[i] - after)  # theirs wraps around to the top
    keys.high += 1
    replace_key(keys[0], keys.low, keys.high)
    keys.low = after + nearest


cdef inline void move_missing_left(Keys* keys) noexcept nogil:
    """Move missing values from the highest key to that of the lowest value.

    The first order already has the cut that isolates them.
    """
    replace_key(keys[0], keys.high, keys.low)
    keys.high -= 1
