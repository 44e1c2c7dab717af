"""Choose a node's best cut: draw features, and send each to the search that is cheapest for it."""
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from ..search.batch cimport BATCH_SIZE
from ..search.candidates cimport (
    MAX_CANDIDATES, Candidate, Draws, Span, draw_candidates, mark_cells, should_mark_cells,
    start_draws, undo_draws,
)
from ..search.cuts cimport Proposal, proposal_of
from ..base.lanes cimport specialised
from ..criterion.node cimport Node
from .orders cimport Proposer, propose, propose_unread
from ..base.runtime cimport count_work
from ..search.search cimport SMALL_NODE, Search, add_to_batch, batch_keys, finish_search, report
from ..data.table cimport read_dense


cdef enum:
    MIN_UNREAD_ROWS = 256  # fewer do not repay a sample
    # In a node of this many rows per sum, a whole batch costs as much as bins for one feature.
    ROWS_PER_LANE = 64


cdef inline specialised batch_candidate(Proposer* proposer, Candidate candidate) noexcept nogil:
    read_dense(
        proposer.table, candidate.feature, proposer.node.rows, proposer.node.n_rows,
        batch_keys(&proposer.search),
    )
    add_to_batch(&proposer.search, proposal_of(candidate.feature, candidate.draw))


cdef inline int search_candidate(Proposer* proposer, Candidate candidate) except -1 nogil:
    cdef const Node* node = &proposer.node
    cdef Proposal proposal = proposal_of(candidate.feature, candidate.draw)
    cdef bint may_stay_unread = (
        node.n_rows >= MIN_UNREAD_ROWS and proposer.plain_levels[candidate.feature]
        and not (proposer.sweeps or proposer.settings.random_cuts or proposer.settings.strategy)
    )
    report(
        &proposer.search, candidate.feature,
        (may_stay_unread and propose_unread(proposer, proposal)) or propose(proposer, proposal),
    )
    return count_work(proposer.meter, node.n_rows * <int64_t>node.targets.n_outputs)


cdef inline int batch_all_plain(Proposer* proposer, Py_ssize_t n) except -1 nogil:
    cdef const Candidate* candidates = proposer.search.draws.candidates
    cdef Py_ssize_t i
    for i in range(n):
        if proposer.plain_levels[candidates[i].feature]:
            batch_candidate(proposer, candidates[i])
        else:
            search_candidate(proposer, candidates[i])
    return 0


cdef inline int batch_where_it_pays(Proposer* proposer, Py_ssize_t n) except -1 nogil:
    """Batch the features for which bins are dear, and others while a batch has room."""
    cdef Candidate* dear = proposer.search.draws.candidates
    cdef Candidate cheap[MAX_CANDIDATES]
    cdef Candidate candidate
    cdef Py_ssize_t i, n_dear = 0, n_rows = proposer.node.n_rows, width = proposer.node.width
    for i in range(n):
        candidate = dear[i]
        dear[n_dear] = cheap[i - n_dear] = candidate
        n_dear += proposer.plain_levels[candidate.feature] * width > 2 * n_rows
    cdef Py_ssize_t n_batched = n_dear if n_rows <= ROWS_PER_LANE * width * BATCH_SIZE else 0
    if n_rows > ROWS_PER_LANE * width * (n_batched % BATCH_SIZE):
        n_batched -= n_batched % BATCH_SIZE
    for i in range(n_batched):
        batch_candidate(proposer, dear[i])
    for i in range(n_batched, n_dear):
        search_candidate(proposer, dear[i])
    for i in range(n - n_dear):
        if proposer.search.batch.n and proposer.plain_levels[cheap[i].feature]:
            batch_candidate(proposer, cheap[i])
        else:
            search_candidate(proposer, cheap[i])
    return 0


cdef inline int search_candidates(Proposer* proposer, Py_ssize_t n) except -1 nogil:
    cdef Py_ssize_t i, n_rows = proposer.node.n_rows, reach = proposer.search.batch.reach
    if n_rows <= min(reach, <Py_ssize_t>SMALL_NODE) or (
        proposer.settings.random_cuts and not proposer.sweeps
    ):
        batch_all_plain(proposer, n)
    elif n_rows <= reach:
        batch_where_it_pays(proposer, n)
    else:
        for i in range(n):
            search_candidate(proposer, proposer.search.draws.candidates[i])
    return count_work(proposer.meter, n * (SMALL_NODE + n_rows))


cdef inline int find_best_cut(Proposer* proposer, Span span) except -1 nogil:
    """Constant features use up the quota; draws go past it only while all were constant."""
    cdef Search* search = &proposer.search
    cdef const Node* node = &proposer.node
    cdef Draws* draws = &search.draws
    cdef Py_ssize_t quota = min(proposer.settings.max_features, draws.n_features)
    # In a small node, the first few features often hold a perfect cut.
    cdef bint may_stop_early = node.n_rows <= SMALL_NODE and node.perfect_gain < INFINITY
    cdef Py_ssize_t n_together = BATCH_SIZE if may_stop_early else MAX_CANDIDATES
    start_draws(draws, span, node.seed)
    if should_mark_cells(proposer.table, node.n_rows, quota):
        mark_cells(draws, proposer.table, node.rows, True)
    while draws.n_drawn < quota and search.best.gain < node.perfect_gain:
        search_candidates(proposer, draw_candidates(draws, n_together, quota))
    while True:
        finish_search(search)
        if search.any_varies or not draw_candidates(draws, 1, draws.n_features):
            break
        search_candidate(proposer, draws.candidates[0])
    if draws.has_marks:
        mark_cells(draws, proposer.table, node.rows, False)
    undo_draws(draws)
    return count_work(proposer.meter, draws.n_drawn)
