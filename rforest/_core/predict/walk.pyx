"""Walk rows down trees, and add up what their leaves hold."""
from cpython.pystate cimport PyThreadState
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free

from ..base.floats cimport unit_scale
from ..base.lanes cimport prepare_packing
from ..base.runtime cimport WorkMeter, address, drop_gil, retake_gil, scratch
from ..tree.nodes cimport feature_bits
from .block cimport Block, Source, layout_of, read_source
from .descent cimport HAS_WIDE_VECTORS
from .few_rows cimport Job, Visits, run_job
from .many_rows cimport BlockMemory, allocate_blocks, walk_many_rows
from .rowsets cimport TrunkFeature, Trunks, TrunkSplit
from .sparse cimport beats_walking, walk_sparse_rows
from .totals cimport Arrivals, Forest, Totals, TreeView, add_leaves, view_of

prepare_packing()

# How many totals all trees add to before the next are begun, so that they stay in the cache.
cdef Py_ssize_t TILE_TOTALS = 1 << 14
# What the numeric nodes of a tree without sets look up, in a forest that has some.
cdef uint32_t[2] NO_CATEGORIES = [1, 0]


cdef class Walker:
    """Trees of one node width, ready to be walked from any number of threads."""

    cdef list memory
    cdef TreeView* trees
    cdef Py_ssize_t n_trees, n_outputs, n_values
    cdef bint wide, is_classifier, has_proper_shares
    cdef Forest forest
    cdef Block layout
    cdef readonly double shrink

    has_wide_vectors = bool(HAS_WIDE_VECTORS)

    def __init__(self, list trees, shape):
        self.memory = [trees]
        self.n_trees = len(trees)
        self.n_outputs = shape.n_outputs
        self.n_values = shape.n_values
        self.is_classifier = len(shape.n_classes) > 0
        # Shrinking by a power of two is exact, and keeps a sum of huge values finite.
        self.shrink = 1 if self.is_classifier else unit_scale(self.n_trees)
        self.wide = trees[0].nodes.itemsize == 8
        self.layout = layout_of(shape.n_categories, self.memory)
        self.trees = <TreeView*>scratch(self.memory, self.n_trees, sizeof(TreeView))
        cdef Py_ssize_t n_features = self.layout.n_features
        self.forest = Forest(
            self.trees, self.n_trees, 0, 0, n_features, feature_bits(n_features), False
        )
        cdef Py_ssize_t t, n_nodes = 0
        self.has_proper_shares = True
        for t, tree in enumerate(trees):
            self.trees[t] = view_of(tree)
            self.has_proper_shares &= self.trees[t].has_proper_shares
            n_nodes += self.trees[t].n_nodes
            self.forest.most_nodes = max(self.forest.most_nodes, self.trees[t].n_nodes)
            if len(tree.categories) > 1:
                self.forest.has_categories = True
            else:
                self.trees[t].categories = NO_CATEGORIES
        self.forest.mean_nodes = n_nodes // self.n_trees

    def walk_few_rows(
        self, X, Py_ssize_t n_rows, leaves, check_interrupt, visits, replacement, bint from_exits
    ):
        """Fill `leaves` for each tree and row, or for each of the `visits`.

        `replacement` is some features, and values to use for them. With `from_exits`, go on from
        where `walk_many_rows` has stopped. Raises OverflowError for a value beyond float32.
        """
        cdef WorkMeter meter = WorkMeter(<PyObject*>check_interrupt, 0)
        cdef Visits chosen = Visits(NULL, NULL, NULL, NULL)
        cdef Source source
        read_source(&source, X, replacement)
        if visits is not None:
            next_visits = visits.tree_starts.copy()
            chosen = Visits(
                <const int64_t*>address(visits.tree_starts), <const int32_t*>address(visits.rows),
                <const int32_t*>address(visits.nodes), <int64_t*>address(next_visits),
            )
        cdef Job job = Job(
            &self.forest, &source, n_rows, chosen, <int32_t*>address(leaves), from_exits, &meter,
            self.layout, 0,
        )
        try:
            with nogil:
                if self.wide:
                    run_job(&job, <uint64_t*>NULL)
                else:
                    run_job(&job, <uint32_t*>NULL)
        finally:
            free(job.block.keys)

    def walk_many_rows(
        self, X, trunks, leaves, totals, bint vote, bint only_largest, check_interrupt
    ):
        """Fill `leaves` for each tree and dense row; if that is None, do as `add_up` does.

        With `only_largest`, a row passes over the trees that cannot change its leading class.
        The nodes must be narrow. Without `has_wide_vectors`, rows stop at the exits of the trunks.
        """
        cdef Totals sums = self.totals_in(totals, vote)
        sums.only_largest = only_largest and self.has_proper_shares and self.n_outputs == 1
        cdef WorkMeter meter = WorkMeter(<PyObject*>check_interrupt, 0)
        cdef int32_t* out = <int32_t*>address(leaves)
        cdef Py_ssize_t n_rows = len(X)
        cdef list memory = []
        cdef Source source
        cdef Trunks view
        read_source(&source, X, None)
        if trunks is not None:
            view = Trunks(
                <const TrunkSplit*>address(trunks.splits),
                <const int64_t*>address(trunks.split_starts), <const int32_t*>address(trunks.exits),
                <const TrunkFeature*>address(trunks.features), len(trunks.features),
                <const int32_t*>address(trunks.keys), trunks.n_sets, trunks.has_low_digits,
            )
        cdef BlockMemory room = allocate_blocks(
            &self.forest, &source, n_rows, NULL if trunks is None else &view, memory
        )
        with nogil:
            walk_many_rows(&self.forest, &source, n_rows, &room, out, sums, &meter)

    def suits_columns(self, Py_ssize_t n_rows):
        """Tell whether `walk_sparse_rows` is the faster way for that many sparse rows."""
        cdef const TreeView* tree = self.trees
        cdef int n_bits = self.forest.feature_bits
        if self.forest.has_categories:
            return False
        if self.wide:
            return beats_walking(<const uint64_t*>tree.nodes, tree.n_nodes, n_bits, n_rows)
        return beats_walking(<const uint32_t*>tree.nodes, tree.n_nodes, n_bits, n_rows)

    def walk_sparse_rows(self, tuple X, int32_t[:, ::1] leaves, check_interrupt):
        """Fill `leaves` for each tree and row. No cell may be stored twice."""
        cdef WorkMeter meter = WorkMeter(<PyObject*>check_interrupt, 0)
        cdef Py_ssize_t n_rows = leaves.shape[1]
        cdef Source source
        read_source(&source, X, None)
        if self.wide:
            walk_sparse_rows(&self.forest, source, n_rows, &leaves[0, 0], &meter, <uint64_t*>NULL)
        else:
            walk_sparse_rows(&self.forest, source, n_rows, &leaves[0, 0], &meter, <uint32_t*>NULL)

    def add_up(self, leaves, totals, bint vote):
        """Add to each row's totals its leaves' shares or votes, or their values times `shrink`.

        Negative leaves are passed over.
        """
        cdef const int32_t* all_leaves = <const int32_t*>address(leaves)
        cdef Totals out = self.totals_in(totals, vote)
        cdef Py_ssize_t t, n, row = 0, n_rows = len(totals)
        cdef Arrivals arrivals
        with nogil:
            while row < n_rows:
                n = min(TILE_TOTALS // out.n_outputs + 1, n_rows - row)
                for t in range(self.n_trees):
                    arrivals = Arrivals(all_leaves + t * n_rows + row, NULL, n)
                    add_leaves(self.trees + t, arrivals, out)
                out.values += n * out.width
                row += n

    def add_up_visits(self, leaves, totals, bint vote, visits):
        """Do as `add_up` does, for the leaves of the `visits`."""
        cdef const int32_t* all_leaves = <const int32_t*>address(leaves)
        cdef const int64_t* starts = <const int64_t*>address(visits.tree_starts)
        cdef const int32_t* rows = <const int32_t*>address(visits.rows)
        cdef Totals out = self.totals_in(totals, vote)
        cdef Py_ssize_t t, at, n
        with nogil:
            for t in range(self.n_trees):
                at, n = starts[t], starts[t + 1] - starts[t]
                add_leaves(self.trees + t, Arrivals(all_leaves + at, rows + at, n), out)

    def divide(self, totals):
        """Turn the totals of all trees into means. For one row, NumPy would take longer."""
        cdef double* values = <double*>address(totals)
        cdef double divisor = self.n_trees * self.shrink
        cdef Py_ssize_t i, n = len(totals) * self.n_values
        cdef PyThreadState* state = drop_gil(n)
        for i in range(n):
            values[i] /= divisor
        retake_gil(state)

    cdef Totals totals_in(self, totals, bint vote) except *:
        return Totals(
            <double*>address(totals), self.n_values, self.n_outputs, self.shrink,
            self.is_classifier, vote, False,
        )
