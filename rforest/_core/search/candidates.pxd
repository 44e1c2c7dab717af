"""Draw a node's features, and leave out those that are known to be constant in it.

Each node has its own random stream and undoes its draws, so stopping early changes no other.
"""
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from ..base.random cimport random_below
from ..base.runtime cimport scratch
from ..data.table cimport Table


cdef enum:
    MAX_CANDIDATES = 32


cdef struct Span:
    # A node, as a range of the tree's rows. A descendant's span lies within it.
    int32_t start
    int32_t stop


cdef struct Candidate:
    int32_t feature
    int32_t draw


cdef struct Draws:
    int32_t* features  # those that the tree may use
    Py_ssize_t n_features
    Candidate candidates[MAX_CANDIDATES]

    # Per node.
    Span span
    uint64_t state
    Py_ssize_t n_drawn
    int32_t* swaps  # where each draw came from
    bint has_marks

    # Per feature.
    Span* constant_in  # the last node in which it was found constant
    uint8_t* has_cells  # in the node, if `has_marks`


cdef inline int allocate_draws(Draws* draws, list memory, Py_ssize_t n_columns) except -1:
    draws.features = <int32_t*>scratch(memory, n_columns, sizeof(int32_t))
    draws.swaps = <int32_t*>scratch(memory, n_columns, sizeof(int32_t))
    draws.constant_in = <Span*>scratch(memory, n_columns, sizeof(Span))
    draws.has_cells = <uint8_t*>scratch(memory, n_columns, sizeof(uint8_t))
    return 0


cdef inline void forget_constants(Draws* draws, Py_ssize_t n_columns) noexcept nogil:
    memset(draws.constant_in, 0, n_columns * sizeof(Span))


cdef inline void note_variation(Draws* draws, int32_t feature, bint varies) noexcept nogil:
    cdef Span unused
    (&unused if varies else draws.constant_in + feature)[0] = draws.span


cdef inline bint should_mark_cells(
    const Table* table, Py_ssize_t n_rows, Py_ssize_t quota
) noexcept nogil:
    """Tell whether a pass over the node's rows is cheaper than a look into each drawn column."""
    if not table.row_starts:
        return False
    return n_rows * (table.row_starts[table.n_rows] / <double>table.n_rows) < 40 * quota


cdef inline void mark_cells(
    Draws* draws, const Table* table, const int32_t* rows, uint8_t mark
) noexcept nogil:
    cdef const int32_t* columns = table.cell_columns
    cdef uint8_t* has_cells = draws.has_cells
    cdef int32_t i
    cdef int64_t cell
    for i in range(draws.span.stop - draws.span.start):
        for cell in range(table.row_starts[rows[i]], table.row_starts[rows[i] + 1]):
            has_cells[columns[cell]] = mark
    draws.has_marks = mark


cdef inline void start_draws(Draws* draws, Span span, uint64_t seed) noexcept nogil:
    draws.span = span
    draws.state = seed
    draws.n_drawn = 0


cdef inline Py_ssize_t draw_candidates(
    Draws* draws, Py_ssize_t n_wanted, Py_ssize_t most_draws
) noexcept nogil:
    """Draw until there are `n_wanted` candidates, or `most_draws` in all. Return their number."""
    cdef int32_t* features = draws.features
    cdef int32_t* swaps = draws.swaps
    cdef const Span* constant_in = draws.constant_in
    cdef const uint8_t* has_cells = draws.has_cells if draws.has_marks else NULL
    cdef Py_ssize_t other, n = 0, draw = draws.n_drawn, n_features = draws.n_features
    cdef uint64_t state = draws.state
    cdef Span span = draws.span
    cdef int32_t feature
    while (draw < most_draws) & (n < n_wanted):
        other = draw + random_below(&state, n_features - draw)
        feature = features[other]
        features[other] = features[draw]
        features[draw] = feature
        swaps[draw] = other
        draws.candidates[n] = Candidate(feature, draw)
        draw += 1
        if not has_cells or has_cells[feature]:
            n += (span.start < constant_in[feature].start) | (constant_in[feature].stop < span.stop)
    draws.state = state
    draws.n_drawn = draw
    return n


cdef inline void undo_draws(Draws* draws) noexcept nogil:
    cdef int32_t* features = draws.features
    cdef const int32_t* swaps = draws.swaps
    cdef Py_ssize_t draw
    for draw in range(draws.n_drawn - 1, -1, -1):
        features[draw], features[swaps[draw]] = features[swaps[draw]], features[draw]
