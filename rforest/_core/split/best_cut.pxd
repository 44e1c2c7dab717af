"""Find a node's best cut: draw features in rounds, and search each round."""
from libc.math cimport INFINITY

from ..base.runtime cimport count_work
from ..criterion.counts cimport TWO_CLASSES, Counts
from ..criterion.describe cimport find_terms
from ..criterion.estimates cimport perfect_gain
from ..criterion.gains cimport ILLEGAL, most_gain
from ..criterion.node cimport Node
from ..criterion.subsets cimport squared_shares
from ..data.table cimport Feature, is_ordered
from ..search.counter cimport FEATURES_AT_ONCE, FEATURES_AT_ONCE_IF_LARGE, MIN_LARGE_ROWS
from ..search.cuts cimport Best, score_waiting
from ..search.searcher cimport start_searcher
from ..tree.structure cimport Span
from .by_counts cimport search_by_counts
from .by_kept_orders cimport search_by_kept_orders, start_on_kept_orders
from .by_random_cuts cimport search_by_random_cuts
from .by_terms cimport open_pending, search_by_terms, search_candidate
from .cell_lists cimport clear_lists, make_lists
from .draws cimport MAX_CANDIDATES, Candidate, Draws, draw_candidates, start_draws, undo_draws
from .finder cimport Finder, best_of, feature_at
from .orders cimport Reader, start_readings
from .sparse cimport mark_cells, should_list_cells, should_mark_cells


cdef enum:
    # In a small node, the first few features often hold a perfect cut.
    MAX_ROWS_TO_STOP_EARLY = 16
    FEATURES_PER_ROUND = 8
    WORK_PER_FEATURE = 32  # besides its rows


cdef struct Rounds:
    Py_ssize_t quota  # of features
    Py_ssize_t n_together
    double enough  # no cut gains more


cdef inline Rounds plan_rounds(const Finder* finder, Py_ssize_t n_rows) noexcept nogil:
    cdef const Node* node = &finder.node
    cdef const Counts* counts = finder.counter.counts
    cdef Rounds rounds = Rounds(
        min(finder.settings.max_features, finder.draws.n_features), MAX_CANDIDATES, INFINITY
    )
    if node.is_counted:
        rounds.n_together = (
            FEATURES_AT_ONCE if n_rows < MIN_LARGE_ROWS else FEATURES_AT_ONCE_IF_LARGE
        )
    if n_rows > MAX_ROWS_TO_STOP_EARLY:
        return rounds
    if n_rows == 2:  # they can be split in only one way
        rounds.enough = 0
    elif not node.is_counted:
        rounds.enough = most_gain(node)
    elif counts.form == TWO_CLASSES:
        rounds.enough = perfect_gain(counts)
    if rounds.enough < INFINITY:
        rounds.n_together = 2 if n_rows == 2 else FEATURES_PER_ROUND if n_rows > 4 else 4
    return rounds


cdef inline Py_ssize_t draw_round(Finder* finder, const Rounds* rounds) noexcept nogil:
    """Return the number of candidates, or -1 if the node needs no more.

    Constant features use up the quota, unless they are skipped. Some feature must vary.
    """
    cdef Draws* draws = &finder.draws
    cdef bint skips = finder.settings.skip_constant_features
    cdef Py_ssize_t n_wanted = rounds.quota - (draws.n_varying if skips else draws.n_drawn)
    # The gain is known last, so it is asked last.
    if (
        draws.n_drawn == draws.n_features or (n_wanted <= 0 and draws.n_varying)
        or best_of(finder).gain >= rounds.enough
    ):
        return -1
    return draw_candidates(
        draws, min(max(n_wanted, 1), rounds.n_together),
        draws.n_features if skips or n_wanted <= 0 else rounds.quota,
    )


cdef inline Py_ssize_t search_categories(Finder* finder, Py_ssize_t n) except -1 nogil:
    """Ordering a category's levels takes terms. Leave the other candidates; return their number."""
    cdef Candidate* candidates = finder.draws.candidates
    cdef const Feature* feature
    cdef Py_ssize_t i, n_left = 0
    for i in range(n):
        feature = feature_at(finder, candidates[i].feature)
        if is_ordered(feature):
            candidates[n_left] = candidates[i]
            n_left += 1
            continue
        if not finder.node.has_terms:
            finder.node.has_terms = find_terms(&finder.describer, &finder.node)
            start_searcher(&finder.searcher)
        search_candidate(finder, candidates[i])
        open_pending(finder, 0)
    return n_left


cdef inline int search_counted_node(Finder* finder, const Rounds* rounds) except -1 nogil:
    cdef Py_ssize_t n
    while (n := draw_round(finder, rounds)) >= 0:
        if finder.reader.has_categories:
            n = search_categories(finder, n)
        if finder.settings.random_thresholds:
            search_by_random_cuts(finder, n)
        else:
            search_by_counts(finder, n)
        count_work(finder.meter, n * finder.node.rows.n)
    return 0


cdef inline int search_node_with_terms(Finder* finder, const Rounds* rounds) except -1 nogil:
    cdef Py_ssize_t n
    start_searcher(&finder.searcher)
    cdef bint has_kept_orders = start_on_kept_orders(finder)
    while (n := draw_round(finder, rounds)) >= 0:
        count_work(finder.meter, n * finder.node.rows.n)
        if has_kept_orders:
            n = search_by_kept_orders(finder, n)
        if finder.settings.random_thresholds and not finder.reader.table.cell_rows:
            if finder.reader.has_categories:
                n = search_categories(finder, n)
            search_by_random_cuts(finder, n)
        elif n:
            search_by_terms(finder, n)
        if rounds.enough < INFINITY:
            score_waiting(&finder.searcher.scorer)
    open_pending(finder, 0)
    return 0


cdef inline int search_sparse_node(Finder* finder, const Rounds* rounds) except -1 nogil:
    """A pass over the node's cells may save looking into each drawn column."""
    cdef Reader* reader = &finder.reader
    cdef Draws* draws = &finder.draws
    reader.sparse.purity = squared_shares(&finder.node)
    if should_mark_cells(reader.table, finder.node.rows.n, rounds.quota):
        draws.marks, draws.mark = reader.sparse.marks, draws.mark + 1
        mark_cells(&reader.sparse, finder.node.rows, draws.mark)
    if should_list_cells(&reader.sparse, finder.node.rows.n):
        make_lists(&reader.sparse.lists, reader.table, finder.node.rows)
    search_node_with_terms(finder, rounds)
    if reader.sparse.lists.are_made:
        clear_lists(&reader.sparse.lists, reader.table, finder.node.rows)
    return 0


cdef inline int find_best_cut(Finder* finder, Span span) except -1 nogil:
    """Leave the best cut of the described node in `best_of(finder)`."""
    cdef Rounds rounds = plan_rounds(finder, finder.node.rows.n)
    best_of(finder)[0] = Best(ILLEGAL, -1)
    start_draws(&finder.draws, span, finder.node.seed)
    start_readings(&finder.reader)
    if finder.node.is_counted:
        search_counted_node(finder, &rounds)
    elif finder.reader.table.cell_rows:
        search_sparse_node(finder, &rounds)
    else:
        search_node_with_terms(finder, &rounds)
    undo_draws(&finder.draws)
    return count_work(finder.meter, finder.draws.n_drawn * WORK_PER_FEATURE)
