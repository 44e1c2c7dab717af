"""Read the samples of leaves: lists of rising entries of a table of targets, each with a count.

A tree's lists are one stream of bytes. Each item is the number `4 * step + min(count, 4) - 1`, in
which `step` leads from the item before it, or from entry 0; if the count is 4 or more, the number
`count - 4` follows. A number takes seven bits from each byte, low bits first, and a byte's highest
bit says that it goes on. Large leaves, which have small steps, thus take about one byte for a row.

A *checkpoint* is the cursor just after the item that holds every CHECKPOINT_BYTES-th byte. With
those, a long list can be searched by bisection.
"""
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from ..base.runtime cimport address


cdef enum:
    COUNT_BITS = 2
    LARGE_COUNT = 1 << COUNT_BITS
    CHECKPOINT_BYTES = 32


cdef struct Cursor:
    uint32_t position  # in the stream
    uint32_t entry  # of the item before
    double weight  # of the list's items before


cdef struct SampleLists:
    # The arrays of _forest/samples.py, for one tree.
    const double* values
    const double* weights  # NULL if all are 1
    const uint32_t* starts
    const uint8_t* stream
    const Cursor* checkpoints


cdef struct Bisection:
    # A bisection of some checkpoints of one list.
    const double* values
    const Cursor* first
    size_t n


cdef inline SampleLists lists_of(samples, checkpoints) except *:
    return SampleLists(
        <const double*>address(samples.table.values),
        <const double*>address(samples.table.weights),
        <const uint32_t*>address(samples.starts),
        <const uint8_t*>address(samples.stream),
        <const Cursor*>address(checkpoints),
    )


cdef inline uint64_t read_number(const uint8_t* stream, Cursor* cursor) noexcept nogil:
    cdef uint64_t number = 0, byte = 128
    cdef int shift = 0
    while byte >= 128:
        byte = stream[cursor.position]
        number |= (byte & 127) << (shift & 63)
        cursor.position += 1
        shift += 7
    return number


cdef inline double read_count(const uint8_t* stream, Cursor* cursor) noexcept nogil:
    """Move to the next item's entry, and return its count."""
    cdef uint64_t number = read_number(stream, cursor)
    cdef uint64_t count = number % LARGE_COUNT + 1
    cursor.entry += number >> COUNT_BITS
    return count + read_number(stream, cursor) if count == LARGE_COUNT else count


cdef inline double read_item(const SampleLists* lists, Cursor* cursor) noexcept nogil:
    """Move past an item, whose target is then `values[cursor.entry]`, and return its weight."""
    cdef double weight = read_count(lists.stream, cursor)
    if lists.weights:
        weight *= lists.weights[cursor.entry]
    cursor.weight += weight
    return weight


cdef inline Bisection start_search(
    const SampleLists* lists, Cursor cursor, uint32_t end
) noexcept nogil:
    cdef size_t first = (<size_t>cursor.position + CHECKPOINT_BYTES - 1) // CHECKPOINT_BYTES
    cdef size_t stop = (<size_t>end + CHECKPOINT_BYTES - 1) // CHECKPOINT_BYTES
    return Bisection(lists.values, lists.checkpoints + first, stop - first)


cdef inline void narrow(Bisection* search, double limit) noexcept nogil:
    """Halve the checkpoints among which the last with a target not above `limit` lies."""
    cdef size_t half = search.n // 2
    if half:
        search.first += half * (search.values[search.first[half].entry] <= limit)
        search.n -= half


cdef inline Cursor seek(
    const SampleLists* lists, Bisection search, Cursor cursor, uint32_t end, double limit
) noexcept nogil:
    """Move past the items before position `end` whose targets are not above `limit`."""
    while search.n > 1:
        narrow(&search, limit)
    if search.n and lists.values[search.first.entry] <= limit:
        cursor = search.first[0]
    cdef Cursor further = cursor
    while cursor.position < end:
        read_item(lists, &further)
        if lists.values[further.entry] > limit:
            break
        cursor = further
    return cursor
