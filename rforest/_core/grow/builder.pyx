"""The tree builder: from a ranked table, targets and row weights to a tree's arrays."""
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from ..base.lanes cimport prepare_packing
from ..base.runtime cimport WorkMeter, address, expect, owner_for_worst_case, scratch
from ..data.inputs cimport list_rows, own_feature, read_settings, read_table, read_targets
from ..data.settings cimport Settings, Targets, set_weights
from ..data.table cimport Table
from ..search.tiny cimport MAX_TINY_ROWS
from ..split.candidates cimport Variants, offer_features
from ..split.sparse cimport forget_positions, note_positions
from ..split.splitter cimport Splitter, allocate_splitter, rows_of
from ..split.tiny cimport suits_tiny_subtrees
from ..tree.structure cimport Span, Structure, allocate_structure, list_depth_first, prune
from .best_first cimport grow_best_first
from .filling cimport Record, allocate_record, free_record, hand_over, record_leaves
from .growth cimport Growth, OpenNode, allocate_queues, root_node
from .leaves cimport allocate_summary
from .record cimport FeatureGains, allocate_gains, place_nodes, record_branches, record_gains
from .subtree cimport grow_subtree, split_alone

prepare_packing()


cdef class Builder:
    """Grows one tree after another, reusing its memory. Not after a failure."""

    cdef list memory
    cdef dict own_arrays
    cdef Table table
    cdef Targets targets
    cdef Settings settings
    cdef Py_ssize_t most_categories
    cdef Variants* variants
    cdef WorkMeter meter
    cdef Growth growth
    cdef Structure structure
    cdef OpenNode* offered
    cdef FeatureGains gains
    cdef Record record
    # Of the tree that is being grown.
    cdef const double[::1] weights
    cdef const int32_t[::1] features
    cdef OpenNode root

    def __init__(self, table, targets, settings, check_interrupt):
        self.memory = [*owner_for_worst_case(), table, targets, check_interrupt]
        self.own_arrays = {}
        self.meter.callback = <PyObject*>check_interrupt
        self.most_categories = table.n_categories.max()
        read_targets(&self.targets, targets)
        read_settings(&self.settings, settings, self.targets.scale)
        read_table(&self.table, self.memory, table, &self.settings)
        cdef Py_ssize_t n_rows = self.table.n_rows
        allocate_structure(&self.structure, self.memory, n_rows)
        if self.settings.max_leaf_nodes:
            self.offered = <OpenNode*>scratch(
                self.memory, 2 * min(n_rows, self.settings.max_leaf_nodes), sizeof(OpenNode)
            )
        allocate_gains(&self.gains, self.memory, self.table.n_features)
        allocate_record(&self.record, self.memory, &self.settings, &self.targets, n_rows)
        self.allocate_growth(&self.growth, self.memory, &self.meter)

    def __dealloc__(self):
        free_record(&self.record)

    cdef allocate_growth(self, Growth* growth, list memory, WorkMeter* meter):
        growth.settings = growth.splitter.chooser.settings = &self.settings
        growth.table = &self.table
        growth.splits = self.structure.splits
        growth.splitter.chooser.meter = meter
        allocate_splitter(
            &growth.splitter, memory, &self.table, &self.targets, self.most_categories
        )
        allocate_queues(growth, memory)
        growth.tiny.orders_of = <uint64_t*>scratch(memory, self.table.n_features, sizeof(uint64_t))
        allocate_summary(
            &growth.summary, memory, &self.targets, self.settings.criterion.gain, self.table.n_rows
        )

    def set_column(self, Py_ssize_t feature, codes, const float[::1] uniques):
        """Grow the next trees as if a dense column held the numbers `uniques[codes]`.

        Codes are integers of 1, 2 or 4 bytes in the table's stored order, and then 8 spare bytes.
        Uniques rise, and none is NaN.
        """
        if (len(codes) - self.table.n_rows) * codes.itemsize < 8:
            raise ValueError("codes need 8 spare bytes")
        self.own_arrays["column", feature] = codes, uniques
        self.table.features[feature] = own_feature(
            address(codes), codes.itemsize, &uniques[0], uniques.shape[0],
            self.settings.random_thresholds,
        )

    def set_variants(self, Py_ssize_t feature, const int32_t[:, ::1] variants, least_large_rows):
        """Let a node that draws the feature search one of `variants` in its place, at random.

        The first line is for small nodes, and the second for large ones.
        """
        if not self.variants:
            self.variants = <Variants*>scratch(self.memory, self.table.n_features, sizeof(Variants))
        self.own_arrays["variants", feature] = variants
        self.variants[feature] = Variants(&variants[0, 0], variants.shape[1], least_large_rows)

    def count_searches(self):
        """Return how many orders each `Strategy` has searched."""
        return list(self.growth.splitter.chooser.search.n_uses)

    def build(self, weights, features, uint64_t seed, leaf_of_row=None):
        """Grow a tree on the rows of nonzero weight, and return its arrays that are not empty.

        `leaf_of_row`, if given, receives the leaf of each of those rows.
        """
        self.weights, self.features = weights, features
        self.set_leaf_of_row(leaf_of_row)
        with nogil:
            self.start_tree(seed)
            self.start_growth(&self.growth, self.root.span)
            if self.settings.max_leaf_nodes:
                grow_best_first(&self.growth, &self.structure, &self.root, self.offered)
            else:
                grow_subtree(&self.growth, self.root)
                list_depth_first(&self.structure)
            self.fill_leaves()
        return self.end_tree()

    def start(self, weights, features, uint64_t seed):
        """Begin a tree that `Helper`s will grow, without a budget of leaves. Return its root."""
        self.weights, self.features = weights, features
        with nogil:
            self.start_tree(seed)
        return self.root

    def finish(self, leaf_of_row=None):
        """Return what `build` would, once the helpers have left no node open."""
        self.set_leaf_of_row(leaf_of_row)
        with nogil:
            list_depth_first(&self.structure)
            self.fill_leaves()
        return self.end_tree()

    cdef set_leaf_of_row(self, int32_t[::1] leaf_of_row):
        self.record.leaf_of_row = NULL if leaf_of_row is None else &leaf_of_row[0]

    cdef int start_tree(self, uint64_t seed) except -1 nogil:
        cdef Splitter* splitter = &self.growth.splitter
        expect(self.weights.shape[0] == self.table.n_rows, "rows and weights differ in number")
        set_weights(&self.targets, &self.weights[0], self.table.n_rows)
        self.root = root_node(
            list_rows(&self.targets, self.table.n_rows, splitter.rows, splitter.tags), seed
        )
        self.structure.splits[0].children[0] = 0
        return 0

    cdef int start_growth(self, Growth* growth, Span span) except -1 nogil:
        """Prepare a thread's memory for a node whose rows it holds."""
        cdef Splitter* splitter = &growth.splitter
        splitter.chooser.draws.variants = self.variants
        offer_features(
            &splitter.chooser.draws, &self.features[0], self.features.shape[0],
            self.table.n_features,
        )
        splitter.chooser.kept.subtree = Span(0, 0)
        growth.has_tiny_subtrees = suits_tiny_subtrees(&self.settings, &self.table, &self.targets)
        if self.variants and splitter.chooser.kept.most_rows:
            growth.has_tiny_subtrees = False  # each of their nodes would read its variants anew
        splitter.chooser.kept.fewest_rows = 1 + (
            MAX_TINY_ROWS if growth.has_tiny_subtrees and self.targets.n_classes <= 2 else 2
        )
        forget_positions(&splitter.chooser.reader.sparse)
        note_positions(&splitter.chooser.reader.sparse, splitter.rows, span.start, span.stop)
        return 0

    cdef int fill_leaves(self) except -1 nogil:
        if self.settings.leaf_price > 0:
            prune(&self.structure, self.settings.leaf_price)
        place_nodes(&self.structure, self.root.span, self.record.spans)
        record_branches(&self.record, &self.growth, &self.structure)
        record_gains(&self.record, &self.gains, &self.structure)
        return record_leaves(
            &self.record, rows_of(&self.growth.splitter, self.root.span), &self.meter
        )

    cdef dict end_tree(self):
        self.weights = None
        return hand_over(&self.record)


cdef class Helper:
    """Grows parts of a builder's tree in one thread. It works on a copy of each part's rows."""

    cdef Builder builder
    cdef list memory
    cdef WorkMeter meter
    cdef Growth growth

    def __init__(self, Builder builder):
        self.builder = builder
        self.memory = owner_for_worst_case()
        builder.allocate_growth(&self.growth, self.memory, &self.meter)

    def grow(self, OpenNode node, bint whole_subtree, check_interrupt):
        """Split an open node, or grow its whole subtree. Return the nodes that are left open."""
        cdef Splitter* shared = &self.builder.growth.splitter
        cdef OpenNode children[2]
        cdef bint has_children = False
        self.meter.callback = <PyObject*>check_interrupt
        with nogil:
            copy_rows(shared, &self.growth.splitter, node.span)
            self.builder.start_growth(&self.growth, node.span)
            if whole_subtree:
                grow_subtree(&self.growth, node)
            else:
                has_children = split_alone(&self.growth, node, children)
            copy_rows(&self.growth.splitter, shared, node.span)
        return [children[0], children[1]] if has_children else []


cdef void copy_rows(const Splitter* source, Splitter* target, Span span) noexcept nogil:
    cdef size_t n_bytes = (span.stop - span.start) * sizeof(int32_t)
    memcpy(target.rows + span.start, source.rows + span.start, n_bytes)
    memcpy(target.tags + span.start, source.tags + span.start, n_bytes)
