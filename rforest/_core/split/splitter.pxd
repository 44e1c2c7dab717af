"""Split one node: describe it, find its best cut, and carry that out."""
from libc.stdint cimport INT32_MAX, int32_t, uint64_t
from libc.string cimport memset

from ..search.candidates cimport Span, forget_constants
from .categories cimport Categories, order_categories
from .choice cimport find_best_cut
from ..criterion.criteria cimport ILLEGAL
from ..search.cuts cimport Best, Order, Proposal
from ..criterion.describe cimport describe
from ..base.floats cimport double_key
from ..criterion.node cimport Node
from ..tree.nodes cimport Branch
from .orders cimport Proposer, allocate_proposer, read_codes, replace_key, start_order
from .partition cimport Gap, Parter, part_rows, set_categories
from ..base.random cimport next_random
from ..base.runtime cimport Buffer, scratch
from ..search.search cimport Search, start_search
from ..data.settings cimport COUNT_BITS, Targets
from ..search.sweep cimport should_sweep, start_sweep
from ..data.table cimport Table


cdef struct Split:
    Branch branch  # a numeric threshold is set later, from the gap
    Gap gap
    double gain


cdef struct Splitter:
    Proposer proposer
    Parter parter
    Buffer* category_pool
    uint64_t random_state
    int32_t* rows  # ascending within each node
    int32_t* tags  # of those rows, if the targets have any


cdef inline int allocate_splitter(
    Splitter* splitter, list memory, const Targets* targets, Py_ssize_t most_categories
) except -1:
    cdef Py_ssize_t n_rows = splitter.proposer.table.n_rows
    allocate_proposer(&splitter.proposer, memory, targets, most_categories)
    splitter.rows = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    splitter.tags = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    # The search is over by the time that rows are parted.
    splitter.parter.right_rows = splitter.proposer.search.bins
    splitter.parter.right_tags = splitter.proposer.search.places
    splitter.parter.picks = &splitter.proposer.search.picks
    return 0


cdef inline void note_positions(Splitter* splitter, Span span) noexcept nogil:
    cdef int32_t* position_of = splitter.proposer.position_of
    cdef const int32_t* rows = splitter.rows
    cdef int32_t i
    if splitter.proposer.table.cell_rows:
        for i in range(span.start, span.stop):
            position_of[rows[i]] = i


cdef inline Span start_tree(Splitter* splitter, const Targets* targets) noexcept nogil:
    """List the rows that have weight, and return the root's span."""
    cdef const Table* table = splitter.proposer.table
    cdef const double* weights = targets.weights
    cdef int32_t* rows = splitter.rows
    cdef Py_ssize_t i, n = 0
    for i in range(table.n_rows):
        rows[n] = i
        n += double_key(weights[i]) != 0
    for i in range(n if targets.has_tags else 0):
        splitter.tags[i] = targets.labels[rows[i]] << COUNT_BITS | <int32_t>weights[rows[i]]
    forget_constants(&splitter.proposer.search.draws, table.n_columns)
    if table.cell_rows:
        memset(splitter.proposer.position_of, -1, table.n_rows * sizeof(int32_t))
        note_positions(splitter, Span(0, n))
    return Span(0, n)


cdef inline const int32_t* best_keys(Proposer* proposer) noexcept nogil:
    """Return a key for every row, in the order of the best cut."""
    cdef Search* search = &proposer.search
    cdef const Proposal* proposal = &search.best.proposal
    cdef bint at_random = proposer.settings.random_cuts
    cdef bint categorical = proposer.table.n_categories[proposal.feature] >= 0
    if search.kept_priority == proposal.priority and not (
        categorical or proposal.has_missing or proposer.table.columns[proposal.feature].is_sparse
        or at_random and search.kept_keys != search.batch.best_keys
    ):
        return search.kept_keys
    cdef Order* order = start_order(proposer, proposal[0])
    read_codes(proposer, proposal.feature, order.rows.keys)
    if categorical:
        order_categories(&proposer.categories, order, at_random)
        return order.rows.keys
    if proposal.missing_right:
        replace_key(order.rows, 0, INT32_MAX)
    if at_random:
        search.best.cut = search.best.random_cut.code
    return order.rows.keys


cdef inline Py_ssize_t apply_best_cut(Splitter* splitter, Span span, Split* split) except -1 nogil:
    cdef Proposer* proposer = &splitter.proposer
    cdef const Best* best = &proposer.search.best
    cdef Categories* categories = &proposer.categories
    cdef Branch* branch = &split.branch
    cdef const int32_t* keys = best_keys(proposer)
    cdef int32_t* tags = splitter.tags + span.start if proposer.node.targets.has_tags else NULL
    cdef Py_ssize_t i, n = proposer.node.n_rows
    cdef Py_ssize_t n_left = part_rows(
        &splitter.parter, splitter.rows + span.start, tags, n, keys, best.cut, &split.gap
    )
    note_positions(splitter, span)
    branch.feature = best.proposal.feature
    branch.threshold = best.random_cut.threshold
    branch.missing_right = (
        best.proposal.missing_right if best.proposal.has_missing else 2 * n_left <= n
    )
    if proposer.table.n_categories[branch.feature] >= 0:
        for i in range(categories.n if best.proposal.has_missing else 0):
            if categories.codes[i] == 0:
                branch.missing_right = categories.keys[i] > best.cut
        set_categories(branch, proposer.table, categories, best.cut, splitter.category_pool)
    return n_left


cdef inline Py_ssize_t split_node(
    Splitter* splitter, Span span, double lower, double upper, double least_gain, Split* split
) except -1 nogil:
    """Part a node's rows at its best cut. Return how many go left, or 0 for a leaf."""
    cdef Proposer* proposer = &splitter.proposer
    cdef Node* node = &proposer.node
    if not describe(
        node, proposer.settings, splitter.rows + span.start, splitter.tags + span.start,
        span.stop - span.start, lower, upper,
    ):
        return 0
    start_search(&proposer.search)
    proposer.sweeps = should_sweep(
        node, proposer.settings, proposer.table.cell_rows != NULL,
        node.n_rows <= proposer.search.batch.reach,
    )
    if proposer.sweeps:
        start_sweep(&proposer.sweep)
    node.seed = next_random(&splitter.random_state)
    find_best_cut(proposer, span)
    split.gain = proposer.search.best.gain * node.gain_unit
    if proposer.search.best.gain == ILLEGAL or split.gain < least_gain:
        return 0
    return apply_best_cut(splitter, span, split)
