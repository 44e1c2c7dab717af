"""Search the drawn features whose orders are kept (see kept.pxd)."""
from libc.stdint cimport int32_t

from ..criterion.residuals cimport suits_narrow_terms
from ..data.settings cimport KEPT
from ..search.scanner cimport KEPT_PLACE_BITS, confirm_scanned, scan_order, start_scanning
from .draws cimport Candidate, Draws, note_variation
from .finder cimport Finder
from .kept cimport Segments, holds, items_of, keep_orders


cdef inline bint start_on_kept_orders(Finder* finder) noexcept nogil:
    """Return False if the node does not use any. Its draws have been started."""
    cdef Draws* draws = &finder.draws
    if not (
        finder.plan.fewest_kept_rows <= finder.node.rows.n <= finder.plan.most_kept_rows
        and finder.node.layout.n_words == 1 and suits_narrow_terms(&finder.node)
    ):
        return False
    if not holds(&finder.kept, draws.span):
        keep_orders(
            &finder.kept, finder.reader.table, draws, &finder.searcher.sorter, finder.node.rows
        )
    start_scanning(finder.scanner, &finder.node, items_of(&finder.kept, draws.span))
    return True


cdef inline Py_ssize_t search_by_kept_orders(Finder* finder, Py_ssize_t n) noexcept nogil:
    """Search some of the first `n` candidates. Leave the others, and return their number."""
    cdef Draws* draws = &finder.draws
    cdef const int32_t* all_items = items_of(&finder.kept, draws.span)
    cdef const int32_t* items
    cdef Py_ssize_t i, j, n_left = 0, n_rows = finder.node.rows.n
    cdef Candidate candidate
    cdef Segments segments
    cdef bint varies
    for i in range(n):
        candidate = draws.candidates[i]
        segments = finder.kept.segments_of[candidate.feature]
        if not segments.n:
            draws.candidates[n_left] = candidate
            n_left += 1
            continue
        items = all_items + segments.first * n_rows
        varies = (items[0] ^ items[n_rows - 1]) >> KEPT_PLACE_BITS != 0
        note_variation(draws, candidate.feature, varies)
        for j in range(segments.n * varies):
            scan_order(finder.scanner, &finder.node, items + j * n_rows, 2 * candidate.draw + j)
    confirm_scanned(finder.scanner, &finder.searcher.scorer)
    finder.n_uses[<int>KEPT] += n - n_left
    return n_left
