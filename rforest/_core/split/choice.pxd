"""Choose a node's best cut: draw features, and search their orders."""
from libc.math cimport INFINITY

from ..base.runtime cimport count_work
from ..criterion.gains cimport most_gain
from ..criterion.node cimport Node
from ..search.cuts cimport Scorer, score_waiting
from ..search.masked cimport MAX_PAIRED_ROWS
from ..search.search cimport start_search
from ..search.sorted cimport batch_size
from ..tree.structure cimport Span
from .batches cimport (
    batch_plain_features, pair_plain_features, search_kept_features, set_plain_aside,
)
from .candidates cimport MAX_CANDIDATES, Candidate, Draws, draw_candidates, start_draws, undo_draws
from .cell_lists cimport clear_lists, make_lists
from .chooser cimport Chooser, open_pending, search_candidate
from .kept cimport MIN_KEPT_ROWS, holds, keep_orders
from .orders cimport Reader, start_readings
from .sparse cimport mark_cells, should_list_cells, should_mark_cells


cdef enum:
    # In a small node, the first few features often hold a perfect cut.
    MAX_ROWS_TO_STOP_EARLY = 16
    FEATURES_BEFORE_LOOKING = 4
    WORK_PER_FEATURE = 32  # besides its rows


cdef inline int search_candidates(Chooser* chooser, Py_ssize_t n) except -1 nogil:
    """Most nodes are small, so their plain features get loops of their own."""
    cdef const Node* node = chooser.reader.node
    cdef Candidate plain[MAX_CANDIDATES]
    cdef Py_ssize_t i, n_together, n_plain = 0, n_rows = node.rows.n
    if holds(&chooser.kept, chooser.draws.span) and not node.needs_sweep:
        n = search_kept_features(chooser, n)
    if node.needs_sweep or chooser.settings.strategy or not n:
        pass
    elif n_rows <= MAX_PAIRED_ROWS and node.layout.n_words == 1:
        n_plain = set_plain_aside(chooser, n, plain)
        if n_rows == 2:
            pair_plain_features(chooser, plain, n_plain, 2)
        elif n_rows <= 4:
            pair_plain_features(chooser, plain, n_plain, 4)
        else:
            pair_plain_features(chooser, plain, n_plain, MAX_PAIRED_ROWS)
    elif n_rows <= chooser.search.most_network_rows:
        n_together = batch_size(&chooser.search.scorer, n_rows)
        n_plain = set_plain_aside(chooser, n, plain) if n_together else 0
        if n_plain:
            batch_plain_features(chooser, plain, n_plain, n_together)
    for i in range(n - n_plain):
        search_candidate(chooser, chooser.draws.candidates[i])
    return count_work(chooser.meter, (n_plain + 1) * n_rows)


cdef inline int search_quota(Chooser* chooser, Py_ssize_t quota) except -1 nogil:
    """Constant features use up the quota, unless they are skipped. Some feature must vary."""
    cdef const Node* node = chooser.reader.node
    cdef Draws* draws = &chooser.draws
    cdef Scorer* scorer = &chooser.search.scorer
    cdef bint skips = chooser.settings.skip_constant_features
    # Two rows can be split in only one way.
    cdef double enough = 0 if node.rows.n == 2 else most_gain(node, node.total_words)
    cdef bint may_stop_early = node.rows.n <= MAX_ROWS_TO_STOP_EARLY and enough < INFINITY
    cdef Py_ssize_t n_wanted, n_together = MAX_CANDIDATES
    if may_stop_early:
        n_together = 1 if node.rows.n == 2 else FEATURES_BEFORE_LOOKING
    while draws.n_drawn < draws.n_features and scorer.best.gain < enough:
        n_wanted = min(n_together, quota - (draws.n_varying if skips else draws.n_drawn))
        if n_wanted <= 0 and draws.n_varying:
            break
        search_candidates(chooser, draw_candidates(
            draws, max(n_wanted, 1), draws.n_features if skips or n_wanted <= 0 else quota
        ))
        if may_stop_early:
            score_waiting(scorer)
    return 0


cdef inline int choose_cut(Chooser* chooser, Span span) except -1 nogil:
    """Leave the node's best cut in the scorer."""
    cdef Reader* reader = &chooser.reader
    cdef Draws* draws = &chooser.draws
    cdef Py_ssize_t quota = min(chooser.settings.max_features, draws.n_features)
    cdef Py_ssize_t fewest_to_keep = 3 if chooser.settings.strategy else MIN_KEPT_ROWS
    cdef bint marks = should_mark_cells(reader.table, reader.node.rows.n, quota)
    if marks:
        mark_cells(&reader.sparse, reader.node.rows, True)
    if should_list_cells(&reader.sparse, reader.node.rows.n):
        make_lists(&reader.sparse.lists, reader.table, reader.node.rows)
    start_draws(draws, span, reader.node.seed, reader.sparse.has_cells if marks else NULL)
    start_readings(reader)
    start_search(&chooser.search)
    if fewest_to_keep <= reader.node.rows.n <= chooser.kept.most_rows and not (
        holds(&chooser.kept, span) or reader.node.needs_sweep or reader.node.terms.slots
    ):
        keep_orders(&chooser.kept, reader.table, draws, &chooser.search.sorter, reader.node.rows)
    search_quota(chooser, quota)
    score_waiting(&chooser.search.scorer)
    if chooser.search.bounded.n_pending:
        open_pending(chooser, 0)
    if marks:
        mark_cells(&reader.sparse, reader.node.rows, False)
    if reader.sparse.lists.are_made:
        clear_lists(&reader.sparse.lists, reader.table, reader.node.rows)
    undo_draws(draws)
    return count_work(chooser.meter, draws.n_drawn * WORK_PER_FEATURE)
