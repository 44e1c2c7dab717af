"""Rank one column: list the cells that need sorting, sort them, and number their values."""
from cython cimport floating
from libc.math cimport NAN, fabs, floor
from libc.stdint cimport INT32_MIN, INT64_MIN, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from ..base.floats cimport INFINITE_FLOAT_KEY, double_key, float_key, key_float
from ..base.lanes cimport INT_LANES, bit_length, ivec
from ..base.network cimport (
    MAX_KEYS_BEFORE_RADIX, Grid, Keys, allocate_grid, allocate_keys, find_range, grid_height,
    sort_each, sort_into_grids,
)
from ..base.runtime cimport scratch
from ..base.sorting cimport index_of, item_of, key_of, sort_by_value, sort_items


cdef enum:
    MAX_HASH_BITS = 17
    FEWEST_HASH_BITS = 8  # a shorter column is sorted sooner than hashed


cdef struct Ranking:
    Py_ssize_t n_cells
    int32_t* codes  # at first, the cells' float32 keys
    const double* values  # NULL if float32 holds them all
    bint has_missing
    bint repeats  # so often that only the first cell of each value is sorted
    int32_t* first_of  # then, for each cell, the first with its value

    # The cells to sort: as a list, and then as items.
    Py_ssize_t n_listed
    int32_t* listed_keys
    int32_t* listed_cells
    int64_t* items

    # Scratch.
    int64_t* spare
    uint64_t* patterns  # a hash table of values; 0 in a free slot
    int32_t* first_in_slot
    int32_t* leading_bits
    Grid grid


cdef inline bint is_missing(int32_t key) noexcept nogil:
    return max(key, -key) > INFINITE_FLOAT_KEY


cdef inline int allocate_ranking(Ranking* ranking, list memory, Py_ssize_t most_cells) except -1:
    cdef Py_ssize_t n_slots = min(most_cells, 1 << MAX_HASH_BITS)
    cdef Py_ssize_t n_items = max(most_cells, <Py_ssize_t>MAX_KEYS_BEFORE_RADIX)
    ranking.codes = <int32_t*>scratch(memory, most_cells, sizeof(int32_t))
    ranking.first_of = <int32_t*>scratch(memory, most_cells, sizeof(int32_t))
    ranking.listed_keys = <int32_t*>scratch(memory, most_cells, sizeof(int32_t))
    ranking.listed_cells = <int32_t*>scratch(memory, most_cells, sizeof(int32_t))
    ranking.items = <int64_t*>scratch(memory, n_items, sizeof(int64_t))
    ranking.spare = <int64_t*>scratch(memory, n_items, sizeof(int64_t))
    ranking.patterns = <uint64_t*>scratch(memory, n_slots, sizeof(uint64_t))
    ranking.first_in_slot = <int32_t*>scratch(memory, n_slots, sizeof(int32_t))
    ranking.leading_bits = allocate_keys(memory, 0)
    return allocate_grid(&ranking.grid, memory)


cdef inline void start_ranking(
    Ranking* ranking, const floating* values, Py_ssize_t n_cells
) noexcept nogil:
    cdef int32_t* keys = ranking.codes
    cdef int64_t inexact = 0
    cdef Py_ssize_t i
    ranking.n_cells, ranking.values = n_cells, NULL
    for i in range(n_cells):
        keys[i] = float_key(<float>values[i])
    if floating is double:
        for i in range(n_cells):
            inexact |= fabs(<float>values[i] - values[i]) > 0  # not so for NaN
        if inexact:
            ranking.values = values


cdef inline int64_t survey(Ranking* ranking, const int32_t* rows) noexcept nogil:
    """Return a checksum, or -1 if a value is beyond float32. Zeros add nothing to the checksum."""
    cdef const int32_t* keys = ranking.codes
    cdef int32_t i, missing = 0, infinite = 0
    cdef uint32_t mixed, checksum = 0
    for i in range(<int32_t>ranking.n_cells):
        missing |= is_missing(keys[i])
        infinite |= max(keys[i], -keys[i]) == INFINITE_FLOAT_KEY
        mixed = -1 if is_missing(keys[i]) else keys[i]
        mixed = (mixed ^ mixed >> 16) * 0x9E3779B1U
        checksum += (mixed ^ mixed >> 15) * (2U * <uint32_t>(rows[i] if rows else i) + 1U)
    ranking.has_missing = missing
    return -1 if infinite else <int64_t>checksum


cdef inline bint list_distinct(Ranking* ranking) noexcept nogil:
    """List each distinct value's first cell, unless there are too many for that to save work."""
    cdef Ranking own = ranking[0]
    cdef int n_bits = min(bit_length(own.n_cells) - 1, <int>MAX_HASH_BITS)
    cdef Py_ssize_t i, n = 0, most = (1 << n_bits) // 4
    cdef uint64_t pattern
    cdef size_t slot
    if n_bits < FEWEST_HASH_BITS:
        return False
    memset(own.patterns, 0, sizeof(uint64_t) << n_bits)
    for i in range(own.n_cells):
        pattern = (double_key(own.values[i]) if own.values else own.codes[i]) ^ INT64_MIN
        slot = (pattern ^ pattern >> 29) * 0x9E3779B97F4A7C15ULL >> (64 - n_bits)
        while own.patterns[slot] != pattern:
            if own.patterns[slot]:
                slot = (slot + 1) & ((1 << n_bits) - 1)
            elif n == most:
                return False
            else:
                own.patterns[slot], own.first_in_slot[slot] = pattern, i
                own.listed_keys[n], own.listed_cells[n] = own.codes[i], i
                n += 1
        own.first_of[i] = own.first_in_slot[slot]
    ranking.n_listed = n
    return True


cdef inline void list_all(Ranking* ranking) noexcept nogil:
    cdef Ranking own = ranking[0]
    cdef int32_t i
    for i in range(<int32_t>own.n_cells):
        own.listed_keys[i], own.listed_cells[i] = own.codes[i], i
    ranking.n_listed = own.n_cells


cdef inline void set_missing_aside(Ranking* ranking) noexcept nogil:
    """Take missing values off the list."""
    cdef Ranking own = ranking[0]
    cdef Py_ssize_t i, n = 0
    cdef int32_t key, cell
    for i in range(own.n_listed):
        key, cell = own.listed_keys[i], own.listed_cells[i]
        own.listed_keys[n], own.listed_cells[n] = key, cell
        n += not is_missing(key)
    ranking.n_listed = n


cdef inline void code_missing(Ranking* ranking, int32_t code) noexcept nogil:
    """Replace the keys of missing values, while the other cells still have theirs."""
    cdef int32_t* keys = ranking.codes
    cdef Py_ssize_t i
    for i in range(ranking.n_cells):
        keys[i] = code if is_missing(keys[i]) else keys[i]


cdef inline bint sort_by_insertion(int64_t* items, Py_ssize_t n) noexcept nogil:
    """Finish items that are nearly sorted. Give up, and return False, if they are not."""
    cdef Py_ssize_t i, at, n_moves = 0
    cdef int64_t item, n_falls = 0
    for i in range(1, n):  # in vectors, and mostly all that is needed
        n_falls += items[i] < items[i - 1]
    for i in range(1, n if n_falls else 0):
        if items[i] < items[i - 1]:
            item, at = items[i], i
            while at and item < items[at - 1]:
                items[at] = items[at - 1]
                at -= 1
            items[at] = item
            n_moves += i - at
            if n_moves > 4 * n:
                return False
    return True


cdef inline void sort_into_grid(Grid* grid, const Keys* keys) noexcept nogil:
    """A wide table's columns are all of one length, which repays two more literal heights."""
    cdef ivec items[32]
    grid.height = grid_height(keys.n)
    if grid.height == 24:
        sort_each(grid, keys, 1, items, 24)
    elif grid.height == 32:
        sort_each(grid, keys, 1, items, 32)
    else:
        sort_into_grids(grid, keys, 1)


cdef inline bint sort_short_list(Ranking* ranking) noexcept nogil:
    """Sort a short list by the keys' bits that fit a grid, and then mend what those leave open."""
    cdef Ranking own = ranking[0]
    cdef Keys keys = Keys(own.listed_keys, own.n_listed, 0, 0)
    find_range(&keys)
    cdef uint32_t low = keys.low, spread = <uint32_t>keys.high - low
    cdef int shift = max(bit_length(spread) + bit_length(keys.n) - 30, 0)
    cdef Py_ssize_t i, lane, place
    for i in range(keys.n):
        own.leading_bits[i] = (<uint32_t>keys.values[i] - low) >> shift
    keys = Keys(own.leading_bits, keys.n, 0, spread >> shift)
    sort_into_grid(&own.grid, &keys)
    cdef Py_ssize_t height = own.grid.height
    cdef int64_t* item = own.items
    for lane in range((keys.n + height - 1) // height):
        for i in range(height):
            place = own.grid.places[i * INT_LANES + lane]
            item[i] = item_of(own.listed_keys[place], own.listed_cells[place])
        item += height
    return sort_by_insertion(own.items, keys.n)


cdef inline void sort_cells(Ranking* ranking) noexcept nogil:
    """Make items of all but the missing cells, or of the first of each value, in rising order."""
    cdef Py_ssize_t i
    if not ranking.repeats:
        list_all(ranking)
    if ranking.has_missing:
        set_missing_aside(ranking)
    if INT_LANES < ranking.n_listed <= MAX_KEYS_BEFORE_RADIX and sort_short_list(ranking):
        return
    cdef Ranking own = ranking[0]
    for i in range(own.n_listed):
        own.items[i] = item_of(own.listed_keys[i], own.listed_cells[i])
    sort_items(own.items, own.spare, own.n_listed)


cdef inline double distinct_quartile_range(const Ranking* ranking) noexcept nogil:
    """Return the interquartile range of the distinct float32 values."""
    cdef Py_ssize_t i, n = 1
    cdef int64_t* distinct = ranking.spare
    distinct[0] = ranking.items[0]
    for i in range(1, ranking.n_listed):
        distinct[n] = ranking.items[i]
        n += key_of(ranking.items[i]) != key_of(ranking.items[i - 1])
    return <double>key_float(key_of(distinct[3 * n // 4])) - key_float(key_of(distinct[n // 4]))


cdef inline bint cast_loses_information(const Ranking* ranking) noexcept nogil:
    """Tell whether float32 merges distinct integers, or values further apart than noise."""
    if not ranking.values:
        return False
    # Values closer than this share of the interquartile range count as rounding noise.
    cdef double noise = 1e-6 * distinct_quartile_range(ranking)
    cdef double previous, value
    cdef Py_ssize_t i
    for i in range(1, ranking.n_listed):
        if key_of(ranking.items[i]) == key_of(ranking.items[i - 1]):
            previous = ranking.values[index_of(ranking.items[i - 1])]
            value = ranking.values[index_of(ranking.items[i])]
            if value != previous and (
                fabs(value - previous) > noise
                or (floor(value) == value and floor(previous) == previous)
            ):
                return True
    return False


cdef inline int32_t assign_codes(Ranking* ranking, float* uniques) noexcept nogil:
    """Write the uniques as float32, and the code of each item. Return the number of uniques."""
    cdef Ranking own = ranking[0]
    cdef int32_t* keys = <int32_t*>uniques
    cdef int32_t previous = INT32_MIN  # which is no key
    cdef int64_t item
    cdef Py_ssize_t i, last = own.has_missing - 1
    keys[0] = float_key(NAN)
    for i in range(own.n_listed):
        item = own.items[i]
        last += key_of(item) != previous
        keys[last] = previous = key_of(item)
        own.codes[index_of(item)] = last
    for i in range(last + 1):
        uniques[i] = key_float(keys[i])
    return last + 1


cdef inline int32_t assign_precise_codes(Ranking* ranking, double* uniques) noexcept nogil:
    """The same as float64, by which the items are sorted again."""
    cdef Ranking own = ranking[0]
    cdef double value, previous = NAN
    cdef Py_ssize_t i, last = own.has_missing - 1
    sort_by_value(own.items, own.spare, own.n_listed, own.values)
    uniques[0] = NAN
    for i in range(own.n_listed):
        value = own.values[index_of(own.items[i])]
        last += value != previous
        uniques[last] = previous = value
        own.codes[index_of(own.items[i])] = last
    return last + 1
