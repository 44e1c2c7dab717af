"""Write and check the samples of a tree's leaves (see cursors.pxd)."""
import numpy as np

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, fabs
from libc.stdint cimport UINT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from .cursors cimport (
    CHECKPOINT_BYTES, COUNT_BITS, LARGE_COUNT, Cursor, SampleLists, lists_of, read_count, read_item,
)

CURSOR = np.dtype([("position", "u4"), ("entry", "u4"), ("weight", "f8")])

cdef Py_ssize_t MAX_ITEM_BYTES = 14  # five for the step, and nine for the count


def group_by_leaf(
    const int32_t[::1] rising_rows,
    const uint32_t[::1] rising_entries,
    const int32_t[::1] leaf_of_row,
    const int64_t[::1] counts,
    int64_t[::1] next_places,
    uint32_t[::1] out_entries,
    int64_t[::1] out_counts,
):
    """Append the entry and count of each row that has a count at `next_places[its leaf]`."""
    cdef Py_ssize_t i, row, place
    with nogil:
        for i in range(rising_rows.shape[0]):
            row = rising_rows[i]
            if counts[row]:
                place = next_places[leaf_of_row[row]]
                next_places[leaf_of_row[row]] += 1
                out_entries[place] = rising_entries[i]
                out_counts[place] = counts[row]


cdef inline uint8_t* write_number(uint8_t* out, uint64_t number) noexcept nogil:
    while number >= 128:
        out[0] = number | 128
        out += 1
        number >>= 7
    out[0] = number
    return out + 1


def encode(const int64_t[::1] ends, const uint32_t[::1] entries, const int64_t[::1] counts):
    """Return the starts and the stream of lists that end at `ends`. Equal entries are merged."""
    starts = np.zeros(ends.shape[0] + 1, np.uint32)
    stream = np.empty(entries.shape[0] * MAX_ITEM_BYTES + 1, np.uint8)
    cdef uint32_t[::1] start_view = starts
    cdef uint8_t[::1] stream_view = stream
    cdef uint8_t* out = &stream_view[0]
    cdef Py_ssize_t k, i = 0
    cdef uint64_t entry, step, count
    with nogil:
        for k in range(ends.shape[0]):
            entry = 0
            while i < ends[k]:
                step, entry, count = entries[i] - entry, entries[i], 0
                while i < ends[k] and entries[i] == entry:
                    count += counts[i]
                    i += 1
                out = write_number(out, step << COUNT_BITS | min(count, <uint64_t>LARGE_COUNT) - 1)
                if count >= LARGE_COUNT:
                    out = write_number(out, count - LARGE_COUNT)
            start_view[k + 1] = out - &stream_view[0]
    if out - &stream_view[0] >= UINT32_MAX:
        raise ValueError("A tree's leaves hold too many targets; lower max_samples.")
    # Two closing zeros end any item that a damaged list leaves open.
    return starts, np.append(stream[: start_view[ends.shape[0]]], np.zeros(2, np.uint8))


cdef bint scan_list(
    const SampleLists* lists, Py_ssize_t k, size_t n_entries, Cursor* checkpoints
) noexcept nogil:
    """Write a list's checkpoints, and tell whether it is sound."""
    cdef Cursor ahead, cursor = Cursor(lists.starts[k], 0, 0)
    cdef size_t i, first, end = lists.starts[k + 1]
    cdef double before = -DBL_MAX
    while cursor.position < end:
        first = (<size_t>cursor.position + CHECKPOINT_BYTES - 1) // CHECKPOINT_BYTES
        ahead = cursor
        read_count(lists.stream, &ahead)
        if ahead.position > end or ahead.entry >= n_entries:
            return False
        read_item(lists, &cursor)
        if not before <= lists.values[cursor.entry]:
            return False
        before = lists.values[cursor.entry]
        for i in range(first, (<size_t>cursor.position + CHECKPOINT_BYTES - 1) // CHECKPOINT_BYTES):
            checkpoints[i] = cursor
    return 0 < fabs(cursor.weight) < INFINITY


def find_checkpoints(samples):
    """Raises ValueError unless each list has weight, and rising targets from the table."""
    starts, stream = samples.starts, samples.stream
    if starts[0] or (starts[1:] <= starts[: len(starts) - 1]).any():
        raise ValueError("a leaf's sample is empty")
    if stream[starts.max() :].tolist() != [0, 0]:
        raise ValueError("the leaves' samples are cut off")
    result = np.empty(len(stream) // CHECKPOINT_BYTES + 1, CURSOR)
    cdef Cursor[::1] checkpoints = result
    cdef SampleLists lists = lists_of(samples, None)
    cdef Py_ssize_t k, n_lists = len(starts) - 1, n_entries = len(samples.table.values)
    cdef bint is_sound = True
    with nogil:
        for k in range(n_lists):
            is_sound &= scan_list(&lists, k, n_entries, &checkpoints[0])
    if not is_sound:
        raise ValueError("a leaf's sample holds NaN, falling or unknown targets, or no weight")
    return result
