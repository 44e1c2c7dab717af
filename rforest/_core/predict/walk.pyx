"""Walk rows down trees, and add up what their leaves hold."""
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free

from .block cimport Block, Source
from .chains cimport SparseColumns, follow_chains, saving
from ..base.floats cimport unit_scale
from .job cimport Job, run_job
from ..tree.nodes cimport feature_bits, word
from .rowsets cimport N_WORKING_SETS, Crowns, RowSet, Step
from ..base.runtime cimport WorkMeter, address, count_work, scratch
from .totals cimport Totals, TreeView, add_leaves, all_pure


cdef int MAX_STEPS = 8
# What the numeric nodes of a tree without sets look up, in a forest that has some.
cdef uint32_t[2] NO_CATEGORIES = [1, 0]


cdef class Walker:
    """Trees of one node width, ready to be walked from any number of threads."""

    cdef list memory
    cdef TreeView* trees
    cdef Py_ssize_t n_trees, n_outputs, n_values, most_nodes
    cdef bint wide, is_classifier
    cdef Job empty_job
    cdef readonly double shrink

    def __init__(self, list trees, shape):
        n_categories = shape.n_categories
        categorical = (n_categories >= 0).nonzero()[0].astype("i4")
        self.memory = [trees, n_categories, categorical]
        self.n_trees = len(trees)
        self.n_outputs = shape.n_outputs
        self.n_values = shape.n_values
        self.is_classifier = len(shape.n_classes) > 0
        # Shrinking by a power of two is exact, and keeps a sum of huge values finite.
        self.shrink = 1 if self.is_classifier else unit_scale(self.n_trees)
        self.wide = trees[0].nodes.itemsize == 8
        self.most_nodes = max(len(tree.nodes) for tree in trees)
        cdef Job* job = &self.empty_job
        job.n_trees = self.n_trees
        job.tree_bytes = sum(tree.nodes.nbytes for tree in trees) // self.n_trees
        job.n_bits = feature_bits(len(n_categories))
        job.n_steps = min(max(feature_bits(self.most_nodes) - 1, 1), MAX_STEPS)
        job.block = Block(
            NULL, len(n_categories), 0, len(n_categories), len(categorical),
            <const int32_t*>address(categorical), <const int32_t*>address(n_categories),
        )
        self.trees = <TreeView*>scratch(self.memory, self.n_trees, sizeof(TreeView))
        for t, tree in enumerate(trees):
            self.trees[t] = TreeView(
                address(tree.nodes),
                len(tree.nodes),
                <const uint32_t*>address(tree.categories),
                <const double*>address(tree.leaf_values),
                <const uint32_t*>address(tree.leaf_runs),
                <const uint32_t*>address(tree.run_classes),
                <const double*>address(tree.run_shares),
                all_pure(<const double*>address(tree.run_shares), len(tree.run_shares)),
            )
            if len(tree.categories):
                job.has_categories = True
            else:
                self.trees[t].categories = NO_CATEGORIES
        job.trees = self.trees

    def find_leaves(
        self, X, Py_ssize_t n_rows, leaves, check_interrupt, visits, tuple replacement, crowns
    ):
        """Fill `leaves` for each tree and row, or for each of the `visits`.

        `X` is an aligned array of floats, or sparse rows as (values, columns, starts).
        `replacement` is some features, and values to use for them. `crowns` exclude `visits`.
        Raises OverflowError for a value beyond float32.
        """
        cdef Job job = self.empty_job
        cdef list memory = []
        job.n_rows = n_rows
        job.leaves = <int32_t*>address(leaves)
        job.meter = WorkMeter(<PyObject*>check_interrupt, 0)
        read_source(&job.source, X, replacement)
        if visits is not None:
            read_visits(&job, visits, memory)
        if crowns is not None:
            read_crowns(&job, crowns, memory)
        try:
            with nogil:
                if self.wide:
                    run_job(&job, <uint64_t*>NULL)
                else:
                    run_job(&job, <uint32_t*>NULL)
        finally:
            free(job.block.keys)
            free(job.exit_codes)

    def follow_chains(self, tuple columns, int32_t[:, ::1] leaves, check_interrupt):
        """Fill `leaves` from sparse columns, as (values, rows, starts), if that beats walking."""
        cdef SparseColumns X = SparseColumns(
            <const double*>address(columns[0]), <const int32_t*>address(columns[1]),
            <const int64_t*>address(columns[2]), leaves.shape[1], self.empty_job.n_bits,
        )
        cdef WorkMeter meter = WorkMeter(<PyObject*>check_interrupt, 0)
        cdef list memory = []
        cdef int32_t* chain_of = <int32_t*>scratch(memory, self.most_nodes, sizeof(int32_t))
        cdef bint followed
        with nogil:
            if self.wide:
                followed = follow_all(self, X, chain_of, &leaves[0, 0], &meter, <uint64_t*>NULL)
            else:
                followed = follow_all(self, X, chain_of, &leaves[0, 0], &meter, <uint32_t*>NULL)
        return followed

    def add_up(self, leaves, totals, bint vote, visits, bint average):
        """Add to each row's totals its leaves' shares or votes, or their values times `shrink`.

        `leaves` is as `find_leaves` leaves it, but a negative leaf does not count.
        With `average`, the totals then become means over all trees.
        """
        cdef const int32_t* all_leaves = <const int32_t*>address(leaves)
        cdef const int64_t* starts = NULL
        cdef const int32_t* rows = NULL
        if visits is not None:
            starts = <const int64_t*>address(visits.tree_starts)
            rows = <const int32_t*>address(visits.rows)
        cdef Totals out = Totals(
            <double*>address(totals), self.n_values, self.n_outputs, self.shrink, vote
        )
        cdef Py_ssize_t t, start, n_rows = len(totals), n = n_rows
        with nogil:
            for t in range(self.n_trees):
                start = starts[t] if starts else t * n
                n = starts[t + 1] - start if starts else n
                add_leaves(
                    self.trees + t, self.is_classifier, all_leaves + start,
                    rows + start if starts else NULL, n, out,
                )
            for t in range(n_rows * out.width if average else 0):
                out.values[t] /= self.n_trees * self.shrink


cdef inline void set_dense(
    Source* source, const void* cells, const Py_ssize_t* strides, bint is_float32
) noexcept:
    source.cells = <const char*>cells
    source.is_float32 = is_float32
    source.row_stride = strides[0]
    source.column_stride = strides[1]


cdef read_source(Source* source, X, tuple replacement):
    cdef const float[:, :] singles
    cdef const double[:, :] doubles
    if isinstance(X, tuple):
        source.cells = <const char*>address(X[0])
        source.cell_columns = <const int32_t*>address(X[1])
        source.row_starts = <const int64_t*>address(X[2])
    elif X.itemsize == 4:
        singles = X
        set_dense(source, &singles[0, 0], singles.strides, True)
    else:
        doubles = X
        set_dense(source, &doubles[0, 0], doubles.strides, False)
    if replacement is not None:
        source.n_replaced = len(replacement[0])
        source.replaced = <const int32_t*>address(replacement[0])
        source.replacement = <const double*>address(replacement[1])


cdef read_visits(Job* job, visits, list memory):
    next_visit = visits.tree_starts.copy()
    memory.append(next_visit)
    job.next_visit = <int64_t*>address(next_visit)
    job.tree_starts = <const int64_t*>address(visits.tree_starts)
    job.rows = <const int32_t*>address(visits.rows)
    job.nodes = <const int32_t*>address(visits.nodes)


cdef read_crowns(Job* job, crowns, list memory):
    job.crowns = Crowns(
        <const Step*>address(crowns.steps), <const int64_t*>address(crowns.step_starts),
        <const int32_t*>address(crowns.exits), len(crowns.features),
        <const int64_t*>address(crowns.features), <const int64_t*>address(crowns.key_starts),
        <const uint32_t*>address(crowns.keys),
    )
    job.beyond = <RowSet*>scratch(memory, len(crowns.keys) + N_WORKING_SETS, sizeof(RowSet))
    # This balances steps that are wasted in leaves against looks for lanes that have arrived.
    job.n_steps = min(max(round((6 * crowns.steps_below) ** 0.5), 1), MAX_STEPS)


cdef int follow_all(
    Walker walker, SparseColumns X, int32_t* chain_of, int32_t* leaves, WorkMeter* meter, word* _size
) except -1 nogil:
    cdef const TreeView* tree = walker.trees
    cdef Py_ssize_t t
    if saving(<const word*>tree.nodes, tree.n_nodes, X) <= 0:
        return False
    for t in range(walker.n_trees):
        tree = walker.trees + t
        count_work(meter, follow_chains(<const word*>tree.nodes, tree.n_nodes, X, chain_of, leaves))
        leaves += X.n_rows
    return True
