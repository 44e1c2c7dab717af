"""Stable sorting of items: a signed 32-bit key above a 32-bit index, in one integer."""
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from .floats cimport double_key
from .lanes cimport (
    INT_LANES, PADDING, bit_length, int_load, int_splat, int_store, ivec, lowest_bit,
    minus_one_if_less,
)


cdef enum:
    # Up to here, comparing all pairs beats a radix sort. In narrow vectors, it does up to half.
    MAX_COUNTED = 160
    MAX_DIGIT_BITS = 11


cdef inline int64_t item_of(int32_t key, int32_t index) noexcept nogil:
    return <int64_t>(<uint64_t><uint32_t>key << 32 | <uint32_t>index)


cdef inline int32_t key_of(int64_t item) noexcept nogil:
    return <int32_t>(item >> 32)


cdef inline int32_t index_of(int64_t item) noexcept nogil:
    return <int32_t>item


cdef inline void count_smaller(const int32_t* keys, Py_ssize_t n, int32_t* counts) noexcept nogil:
    """For each key, count the keys below it. Both arrays are padded."""
    cdef Py_ssize_t i = 0, j
    cdef ivec first, second, below_first, below_second, other
    while i < n:
        first = int_load(keys + i)
        second = int_load(keys + i + INT_LANES)
        below_first = int_splat(0)
        below_second = int_splat(0)
        for j in range(n):
            other = int_splat(keys[j])
            below_first -= minus_one_if_less(other, first)
            below_second -= minus_one_if_less(other, second)
        int_store(counts + i, below_first)
        int_store(counts + i + INT_LANES, below_second)
        i += 2 * INT_LANES


cdef inline void sort_by_counting(int64_t* items, int64_t* spare, Py_ssize_t n) noexcept nogil:
    cdef int32_t keys[MAX_COUNTED + PADDING]
    cdef int32_t smaller[MAX_COUNTED + PADDING]
    cdef int32_t next_place[MAX_COUNTED]
    cdef Py_ssize_t i
    for i in range(n):
        spare[i] = items[i]
        keys[i] = key_of(items[i])
        next_place[i] = i
    memset(keys + n, 0, PADDING * sizeof(int32_t))
    count_smaller(keys, n, smaller)
    for i in range(n):
        items[next_place[smaller[i]]] = spare[i]
        next_place[smaller[i]] += 1


cdef inline void sort_by_digit(
    const int64_t* items, int64_t* out, Py_ssize_t n, uint32_t low, int shift, int n_bits
) noexcept nogil:
    cdef uint32_t places[1 << MAX_DIGIT_BITS]
    cdef uint32_t mask = (1 << n_bits) - 1, digit, total = 0, count
    cdef Py_ssize_t i
    memset(places, 0, (mask + 1) * sizeof(uint32_t))
    for i in range(n):
        places[(<uint32_t>key_of(items[i]) - low) >> shift & mask] += 1
    for digit in range(mask + 1):
        count = places[digit]
        places[digit] = total
        total += count
    for i in range(n):
        digit = (<uint32_t>key_of(items[i]) - low) >> shift & mask
        out[places[digit]] = items[i]
        places[digit] += 1


cdef inline void sort_by_radix(int64_t* items, int64_t* spare, Py_ssize_t n) noexcept nogil:
    """Least digit first, over only those bits in which the keys differ."""
    cdef int32_t low = key_of(items[0]), high = low
    cdef uint32_t differing = 0
    cdef Py_ssize_t i
    for i in range(n):
        low = min(low, key_of(items[i]))
        high = max(high, key_of(items[i]))
        differing |= key_of(items[i]) ^ key_of(items[0])
    if differing == 0:
        return
    cdef int shift = lowest_bit(differing)
    cdef int n_bits = bit_length(<uint32_t>high - <uint32_t>low) - shift
    cdef int widest = min(bit_length(n), <int>MAX_DIGIT_BITS)
    cdef int n_passes = (n_bits + widest - 1) // widest
    cdef int digit_bits = (n_bits + n_passes - 1) // n_passes
    for i in range(n_passes):
        sort_by_digit(items, spare, n, low, shift + i * digit_bits, digit_bits)
        items, spare = spare, items
    if n_passes % 2:
        memcpy(spare, items, n * sizeof(int64_t))


cdef inline void sort_items(int64_t* items, int64_t* spare, Py_ssize_t n) noexcept nogil:
    if n > MAX_COUNTED >> (INT_LANES < 8):
        sort_by_radix(items, spare, n)
    elif n > 1:
        sort_by_counting(items, spare, n)


cdef inline void sort_by_value(
    int64_t* items, int64_t* spare, Py_ssize_t n, const double* values
) noexcept nogil:
    """Sort items by `values[index]`: by its upper half, and each tie by its lower half."""
    cdef Py_ssize_t i, start = 0, stop
    cdef int32_t index, upper
    cdef bint differs
    for i in range(n):
        index = index_of(items[i])
        items[i] = item_of(key_of(double_key(values[index])), index)
    sort_items(items, spare, n)
    while start < n:
        upper = key_of(items[start])
        stop = start
        differs = False
        while stop < n and key_of(items[stop]) == upper:
            index = index_of(items[stop])
            items[stop] = item_of(<int32_t>(double_key(values[index]) ^ 0x80000000U), index)
            differs |= key_of(items[stop]) != key_of(items[start])
            stop += 1
        if differs:
            sort_items(items + start, spare, stop - start)
        start = stop
