"""Scratch memory that is dealt out in pieces, and given back all at once."""
from libc.stdint cimport int32_t

from .lanes cimport LANES
from .runtime cimport expect, scratch


cdef struct Arena:
    # A copy of an arena deals out its memory, and leaves the original as it was.
    int32_t* start
    int32_t* unused
    int32_t* end


cdef inline int allocate_arena(Arena* arena, list memory, Py_ssize_t n) except -1:
    arena.start = arena.unused = <int32_t*>scratch(memory, n, sizeof(int32_t))
    arena.end = arena.start + n
    return 0


cdef inline int32_t* take(Arena* arena, size_t n) noexcept nogil:
    """Return room for `n` integers, in whole vectors."""
    cdef int32_t* piece = arena.unused
    arena.unused += (n + 2 * LANES - 1) // (2 * LANES) * (2 * LANES)
    expect(arena.unused <= arena.end, "an arena is full")
    return piece


cdef inline Py_ssize_t count_taken(const Arena* arena) noexcept nogil:
    return arena.unused - arena.start
