"""Sort a short array of keys in vectors, with Batcher's bitonic network.

An *item* is a key above its place in the array. The items form a grid with a vector in each row.
They end up sorted down the first lane, then down the second, and so on: that way most exchanges are
between whole vectors, and so are most additions of a running sum. No branch depends on the data.
"""
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t
from libc.string cimport memcpy

from .lanes cimport (
    INT_LANES, bit_length, int_if_greater, int_lane_numbers, int_largest, int_load, int_max,
    int_min, int_min_or_max, int_shuffle, int_smallest, int_splat, int_store, int_swap_lanes, ivec,
    n_int_vectors, specialised, wrapping_shift, wrapping_sub,
)
from .runtime cimport scratch
from .sorting cimport index_of, item_of, key_of, sort_items


cdef enum:
    MAX_SORTED_KEYS = 2048
    MAX_REGISTER_HEIGHT = 16  # a grid of up to this many vectors stays in registers
    MAX_KEYS_BEFORE_RADIX = 64 * INT_LANES  # where only the order matters, and not the grid


cdef struct Grid:
    # The grids of one or more arrays of equal length, one after another.
    Py_ssize_t height  # a power of two, or three times one
    # Less the lowest key. One more row follows each grid, so that below each key stands the next.
    int32_t* keys
    int32_t* places  # past the last key: the number of keys
    int32_t* items


cdef struct Keys:
    int32_t* values  # from `allocate_keys`
    Py_ssize_t n
    int32_t low
    int32_t high


cdef inline int32_t* allocate_keys(list memory, Py_ssize_t n) except NULL:
    """Return an array for `n` keys, from which a whole grid can be read."""
    return <int32_t*>scratch(memory, max(n, <Py_ssize_t>MAX_SORTED_KEYS), sizeof(int32_t))


cdef inline void copy_keys(const Keys* source, Keys* target) noexcept nogil:
    """Field by field: a processor cannot forward several fresh stores to one wide load."""
    target.values, target.n = source.values, source.n
    target.low, target.high = source.low, source.high


cdef inline void find_range(Keys* keys) noexcept nogil:
    cdef ivec key, low = int_splat(keys.values[0]), high = low
    cdef Py_ssize_t i
    int_store(keys.values + keys.n, low)
    for i in range(n_int_vectors(keys.n)):
        key = int_load(keys.values + i * INT_LANES)
        low = int_min(low, key)
        high = int_max(high, key)
    keys.low = int_smallest(low)
    keys.high = int_largest(high)


cdef inline int allocate_grid(Grid* grid, list memory) except -1:
    grid.keys = <int32_t*>scratch(memory, 2 * MAX_SORTED_KEYS, sizeof(int32_t))
    grid.places = <int32_t*>scratch(memory, MAX_SORTED_KEYS, sizeof(int32_t))
    grid.items = <int32_t*>scratch(memory, MAX_SORTED_KEYS, sizeof(int32_t))
    return 0


cdef inline void exchange(ivec* low, ivec* high) noexcept nogil:
    cdef ivec smaller = int_min(low[0], high[0])
    high[0] = int_max(low[0], high[0])
    low[0] = smaller


cdef inline specialised exchange_halves(
    ivec* items, int height, int half, bint mirrored
) noexcept nogil:
    """In each block of rows, leave the smaller items in the upper half."""
    cdef int block, k
    cdef ivec* upper
    for block in range(height // (2 * half)):
        upper = items + 2 * half * block
        for k in range(half):
            exchange(upper + k, upper + (2 * half - 1 - k if mirrored else half + k))


# Compilers keep a grid in registers only if its steps are spelt out. So the steps within 16 rows
# are, and loops do the rest. `unit` is the odd factor of the grid's height.


cdef inline int unit_of(int height) noexcept nogil:
    return 1 if height % 3 else 3


cdef inline specialised finish_merge(ivec* items, int height, int unit, int block) noexcept nogil:
    """Sort each block of rows, in which every lane is bitonic."""
    cdef int k
    while block > 16 * unit:
        block //= 2
        exchange_halves(items, height, block, False)
    if block > 8 * unit:
        exchange_halves(items, height, 8 * unit, False)
    if block > 4 * unit:
        exchange_halves(items, height, 4 * unit, False)
    if block > 2 * unit:
        exchange_halves(items, height, 2 * unit, False)
    if block > unit:
        exchange_halves(items, height, unit, False)
    for k in range(height // 3 if unit == 3 else 0):
        exchange(items + 3 * k, items + 3 * k + 2)
        exchange(items + 3 * k, items + 3 * k + 1)
        exchange(items + 3 * k + 1, items + 3 * k + 2)


cdef inline specialised merge_runs(ivec* items, int height, int unit, int run) noexcept nogil:
    if run < height:
        exchange_halves(items, height, run, True)
        finish_merge(items, height, unit, run)


cdef inline specialised exchange_lanes(ivec* items, int height, int bit) noexcept nogil:
    cdef int k
    for k in range(height):
        items[k] = int_min_or_max(items[k], int_swap_lanes(items[k], bit), bit)


cdef inline specialised merge_lanes(ivec* items, int height, int unit, int half) noexcept nogil:
    """Merge sorted runs of `half` lanes in pairs."""
    cdef ivec upper, lower
    cdef int k
    for k in range((height + 1) // 2):
        upper = items[k]
        lower = items[height - 1 - k]
        items[k] = int_min_or_max(upper, int_swap_lanes(lower, 2 * half - 1), half)
        items[height - 1 - k] = int_min_or_max(lower, int_swap_lanes(upper, 2 * half - 1), half)
    if half > 4:
        exchange_lanes(items, height, 4)
    if half > 2:
        exchange_lanes(items, height, 2)
    if half > 1:
        exchange_lanes(items, height, 1)
    finish_merge(items, height, unit, height)


cdef inline specialised sort_lanes(ivec* items, int height) noexcept nogil:
    """Sort each lane by itself."""
    cdef int unit = unit_of(height)
    finish_merge(items, height, unit, unit)
    merge_runs(items, height, unit, unit)
    merge_runs(items, height, unit, 2 * unit)
    merge_runs(items, height, unit, 4 * unit)
    merge_runs(items, height, unit, 8 * unit)
    cdef int run = 16 * unit
    while run < height:
        merge_runs(items, height, unit, run)
        run *= 2


cdef inline specialised run_network(ivec* items, int height) noexcept nogil:
    cdef int unit = unit_of(height)
    sort_lanes(items, height)
    if INT_LANES > 1:
        merge_lanes(items, height, unit, 1)
    if INT_LANES > 2:
        merge_lanes(items, height, unit, 2)
    if INT_LANES > 4:
        merge_lanes(items, height, unit, 4)
    if INT_LANES > 8:
        merge_lanes(items, height, unit, 8)


cdef inline specialised sort_each(
    const Grid* grid, const Keys* arrays, Py_ssize_t n_arrays, ivec* items, int height
) noexcept nogil:
    cdef int32_t n = arrays[0].n
    cdef int k, place_bits = bit_length(n)
    cdef int32_t place_mask = (1 << place_bits) - 1
    cdef int32_t* keys = grid.keys
    cdef int32_t* places = grid.places
    cdef ivec place, low, padding = int_splat(INT32_MAX - place_mask + n)
    cdef Py_ssize_t i
    for i in range(n_arrays):
        low = int_splat(arrays[i].low)
        for k in range(height):
            place = int_lane_numbers() + int_splat(k * INT_LANES)
            items[k] = wrapping_shift(
                wrapping_sub(int_load(arrays[i].values + k * INT_LANES), low), place_bits
            )
            items[k] = int_if_greater(int_splat(n), place, items[k] | place, padding)
        run_network(items, height)
        for k in range(height):
            int_store(keys + k * INT_LANES, items[k] >> place_bits)
            int_store(places + k * INT_LANES, items[k] & int_splat(place_mask))
        int_store(
            keys + height * INT_LANES,
            int_shuffle(items[0], items[0], int_lane_numbers() + int_splat(1)) >> place_bits,
        )
        keys += (height + 1) * INT_LANES
        places += height * INT_LANES


cdef inline specialised sort_in_registers(
    const Grid* grid, const Keys* arrays, Py_ssize_t n_arrays, int height
) noexcept nogil:
    cdef ivec items[MAX_REGISTER_HEIGHT]
    sort_each(grid, arrays, n_arrays, items, height)


cdef inline Py_ssize_t grid_height(Py_ssize_t n_keys) noexcept nogil:
    cdef Py_ssize_t needed = n_int_vectors(n_keys), height = 1 << bit_length(needed - 1)
    return height - height // 4 if needed <= height - height // 4 else height


cdef inline bint fits_grid(const Keys* keys) noexcept nogil:
    return keys.n <= MAX_SORTED_KEYS and keys.high - keys.low < INT32_MAX >> bit_length(keys.n)


cdef inline void sort_into_grids(
    Grid* grid, const Keys* arrays, Py_ssize_t n_arrays
) noexcept nogil:
    """The grids must hold at most MAX_SORTED_KEYS in all."""
    cdef Py_ssize_t height = grid_height(arrays[0].n)
    grid.height = height
    # For a literal height, the compiler leaves no loop.
    if height == 1:
        sort_in_registers(grid, arrays, n_arrays, 1)
    elif height == 2:
        sort_in_registers(grid, arrays, n_arrays, 2)
    elif height == 3:
        sort_in_registers(grid, arrays, n_arrays, 3)
    elif height == 4:
        sort_in_registers(grid, arrays, n_arrays, 4)
    elif height == 6:
        sort_in_registers(grid, arrays, n_arrays, 6)
    elif height == 8:
        sort_in_registers(grid, arrays, n_arrays, 8)
    elif height == 12:
        sort_in_registers(grid, arrays, n_arrays, 12)
    elif height == 16:
        sort_in_registers(grid, arrays, n_arrays, 16)
    else:
        sort_each(grid, arrays, n_arrays, <ivec*>grid.items, height)


cdef inline void sort_keys(Grid* grid, Keys keys, int64_t* items, int64_t* spare) noexcept nogil:
    """Write any number of keys in rising order, as the items of sorting.pxd."""
    cdef Py_ssize_t i, at = 0
    if not (0 < keys.n <= MAX_KEYS_BEFORE_RADIX and fits_grid(&keys)):
        for i in range(keys.n):
            items[i] = item_of(keys.values[i], i)
        sort_items(items, spare, keys.n)
        return
    sort_into_grids(grid, &keys, 1)
    cdef Grid found = grid[0]
    cdef Py_ssize_t size = found.height * INT_LANES
    for i in range(keys.n):
        items[i] = item_of(found.keys[at] + keys.low, found.places[at])
        at += INT_LANES
        at -= (size - 1) * (at >= size)
