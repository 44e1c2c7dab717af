"""Sort four orders at once, one in each lane, with Batcher's bitonic network.

An *item* is a key above its row's place in the node. A *line* holds two items of each order, in its
lower and its upper half. The halves are sorted apart, lane by lane, and then merged. No branch
depends on the data. Where a vector is shorter than a line, a `part` of the line is done at a time.
"""
from libc.stdint cimport INT32_MAX, int32_t

from ..base.lanes cimport (
    INT_LANES, int_lane_numbers, int_load, int_load_swapped, int_max, int_min, int_splat, int_store,
    int_store_halves, ivec, load_across, minus_one_if_less, specialised,
)


cdef enum:
    N_ORDERS = 4
    LINE = 2 * N_ORDERS
    N_PARTS = LINE // INT_LANES
    MAX_PLACE_BITS = 11
    MAX_SORTED_ROWS = 1 << MAX_PLACE_BITS


cdef struct Network:
    int place_bits
    int32_t* lines
    # The result, row by row: each order's key, and its place times a given step.
    int32_t* keys
    int32_t* places


cdef inline void exchange(ivec* low, ivec* high) noexcept nogil:
    cdef ivec smaller = int_min(low[0], high[0])
    high[0] = int_max(low[0], high[0])
    low[0] = smaller


cdef inline specialised merge_group(ivec* items, int size, bint two_runs) noexcept nogil:
    """Sort 2, 4 or 8 items that are two rising runs, or else fall and then rise."""
    cdef int k, half = size // 2
    for k in range(half):
        exchange(items + k, items + (size - 1 - k if two_runs else half + k))
    for k in range(half if size == 8 else 0):
        exchange(items + k + (k & 2), items + k + (k & 2) + 2)
    for k in range(half if size > 2 else 0):
        exchange(items + 2 * k, items + 2 * k + 1)


cdef inline specialised merge_spaced(
    int32_t* lines, size_t n_lines, size_t block, int size, bint two_runs
) noexcept nogil:
    """Take each block of lines up to three steps on, in groups that fit the registers."""
    cdef size_t gap = block * LINE // size
    cdef int32_t* end = lines + n_lines * LINE
    cdef int32_t* lower
    cdef int32_t* upper
    cdef ivec items[8]
    cdef int part, k, half = size // 2
    while lines < end:
        for part in range(N_PARTS):
            lower = lines + part * INT_LANES
            upper = lower + half * gap + (gap - LINE if two_runs else 0)
            while True:
                for k in range(half):
                    items[k] = int_load(lower + k * gap)
                    items[half + k] = int_load(upper + k * gap)
                merge_group(items, size, two_runs)
                for k in range(half):
                    int_store(lower + k * gap, items[k])
                    int_store(upper + k * gap, items[half + k])
                lower += LINE
                upper += -LINE if two_runs else LINE
                if lower >= lines + gap:
                    break
        lines += block * LINE


cdef inline specialised merge_blocks(
    int32_t* lines, size_t n_lines, int block_bits, bint two_runs
) noexcept nogil:
    cdef size_t block = 1 << block_bits
    if block_bits % 3 == 1:
        merge_spaced(lines, n_lines, block, 2, two_runs)
    elif block_bits % 3 == 2:
        merge_spaced(lines, n_lines, block, 4, two_runs)
    else:
        merge_spaced(lines, n_lines, block, 8, two_runs)
    block >>= (block_bits + 2) % 3 + 1
    while block > 8:
        merge_spaced(lines, n_lines, block, 8, False)
        block //= 8
    if block == 8:
        merge_spaced(lines, n_lines, 8, 8, False)


cdef inline ivec in_upper_half(int part) noexcept nogil:
    return (int_lane_numbers() + int_splat(part * INT_LANES)) >> 2


cdef inline specialised start_runs(
    Network network, int32_t** keys, int32_t n_rows, size_t n_lines
) noexcept nogil:
    """Make items, in runs of four lines. Those past the last row are larger than any other."""
    cdef ivec items[4]
    cdef ivec place
    cdef size_t run
    cdef int part, k
    for run in range(n_lines // 4):
        for part in range(N_PARTS):
            load_across(keys, run * LINE, part, items)
            for k in range(4):
                place = (in_upper_half(part) << 2) + int_splat(run * LINE + k)
                items[k] = (
                    items[k] << network.place_bits | place
                    | minus_one_if_less(int_splat(n_rows - 1), place)
                ) & int_splat(INT32_MAX)
            merge_group(items, 2, True)
            merge_group(items + 2, 2, True)
            merge_group(items, 4, True)
            for k in range(4):
                int_store(network.lines + (4 * run + k) * LINE + part * INT_LANES, items[k])


cdef inline ivec invert_lower_half(ivec items, int part) noexcept nogil:
    return items ^ (in_upper_half(part) - int_splat(1))


cdef inline specialised cross_halves(
    const int32_t* lines, size_t n_lines, int32_t* out
) noexcept nogil:
    """Give the lower half the smaller items, inverted. Each half then falls and rises."""
    cdef ivec own, other
    cdef size_t line
    cdef int part
    for line in range(n_lines):
        for part in range(N_PARTS):
            own = int_load(lines + line * LINE + part * INT_LANES)
            other = int_load_swapped(lines + (n_lines - 1 - line) * LINE, part)
            int_store(
                out + line * LINE + part * INT_LANES,
                int_max(invert_lower_half(own, part), invert_lower_half(other, part)),
            )


cdef inline specialised take_apart(
    Network network, const int32_t* lines, size_t n_lines, int32_t step
) noexcept nogil:
    cdef ivec items, place_mask = int_splat((1 << network.place_bits) - 1)
    cdef size_t line, lower, upper
    cdef int part
    for line in range(n_lines):
        lower = (n_lines - 1 - line) * N_ORDERS
        upper = (n_lines + line) * N_ORDERS
        for part in range(N_PARTS):
            items = invert_lower_half(int_load(lines + line * LINE + part * INT_LANES), part)
            int_store_halves(
                network.keys + lower, network.keys + upper, part, items >> network.place_bits
            )
            int_store_halves(
                network.places + lower, network.places + upper, part,
                (items & place_mask) * int_splat(step),
            )


cdef inline specialised pad(int32_t* lines, size_t n_lines, int n_bits) noexcept nogil:
    cdef size_t vector
    for vector in range(n_lines * LINE // INT_LANES, (<size_t>LINE << n_bits) // INT_LANES):
        int_store(lines + vector * INT_LANES, int_splat(INT32_MAX))


cdef inline specialised sort_lines(
    Network network, int32_t** keys, int32_t n_rows, size_t n_lines, int32_t step
) noexcept nogil:
    cdef int32_t* crossed = network.lines + MAX_SORTED_ROWS // 2 * LINE
    cdef int block_bits, n_bits = 2
    while <size_t>1 << n_bits < n_lines:
        n_bits += 1
    start_runs(network, keys, n_rows, n_lines)
    pad(network.lines, n_lines, n_bits)
    # Literal sizes make the commonest passes' addresses constants.
    if n_bits >= 3:
        merge_blocks(network.lines, n_lines, 3, True)
    if n_bits >= 4:
        merge_blocks(network.lines, n_lines, 4, True)
    if n_bits >= 5:
        merge_blocks(network.lines, n_lines, 5, True)
    for block_bits in range(6, n_bits + 1):
        merge_blocks(network.lines, n_lines, block_bits, True)
    cross_halves(network.lines, n_lines, crossed)
    pad(crossed, n_lines, n_bits)
    merge_blocks(crossed, n_lines, n_bits, False)
    take_apart(network, crossed, n_lines, step)


cdef inline void sort_orders(
    Network network, int32_t** keys, int32_t n_rows, int32_t step
) noexcept nogil:
    """Each of the four arrays of keys is padded, and leaves `place_bits` and the sign unused."""
    # Most nodes are tiny, and for a literal length the compiler leaves no loop.
    if n_rows <= 8:
        sort_lines(network, keys, n_rows, 4, step)
    elif n_rows <= 16:
        sort_lines(network, keys, n_rows, 8, step)
    else:
        sort_lines(network, keys, n_rows, (n_rows + LINE - 1) // LINE * 4, step)
