"""The tree builder: from a ranked table, targets and a draw of rows to a tree's arrays."""
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ..base.lanes cimport prepare_packing
from ..base.runtime cimport (
    Block, Buffer, WorkMeter, address, expect, owner_for_worst_case, scratch,
)
from ..data.draws cimport Draw, Weigher, is_honest, read_draw
from ..data.inputs cimport list_rows, own_feature, read_settings, read_table, read_targets
from ..data.settings cimport Settings, Targets, set_weights
from ..data.table cimport Table
from ..encoding.encoder cimport EncodedColumn, Encoder
from ..search.choice cimport may_count_classes, may_grow_tiny_subtrees
from ..split.draws cimport Variants
from ..split.light cimport allocate_light_batch
from ..split.splitter cimport Splitter, allocate_splitter, order_root, rows_of, start_splitter
from ..tree.structure cimport Span, Structure, allocate_structure, list_depth_first, prune
from .best_first cimport grow_best_first
from .filling cimport (
    BRANCHES, CATEGORIES, N_ARRAYS, Record, allocate_record, free_record, hand_over, pack_record,
    record_leaves,
)
from .growth cimport Growth, OpenNode, allocate_queues, root_node
from .honesty cimport Honesty, allocate_honesty, record_honest_splits
from .leaves cimport allocate_summary
from .merging cimport Merger, allocate_merger, merge_rows, restore_rows
from .record cimport FeatureGains, allocate_gains, record_splits
from .subtree cimport grow_subtree, split_alone
from .tiny cimport allocate_tiny_pool

prepare_packing()


cpdef enum:
    MAX_JOBS = 8


cdef struct Job:
    # What one tree is grown from, and then the tree.
    Draw draw
    const int32_t* features
    Py_ssize_t n_features
    uint64_t seed
    int32_t* leaf_of_row
    Block packed[<int>N_ARRAYS]


cdef class Builder:
    """Grows one tree after another, reusing its memory. Not after a failure.

    All work on a tree lies between `prepare` and `take_arrays`, and none of it needs the GIL.
    """

    cdef list memory
    cdef Table table
    cdef Targets targets
    cdef Settings settings
    cdef Py_ssize_t most_categories
    cdef Encoder encoder
    cdef Variants* variants
    cdef Merger merger
    cdef WorkMeter meter
    cdef Growth growth
    cdef Structure structure
    cdef OpenNode* offered
    cdef Py_ssize_t most_leaves  # for which that has room
    cdef FeatureGains gains
    cdef Record record
    cdef Honesty honesty
    # The trees that have been prepared, and not yet taken.
    cdef Job jobs[MAX_JOBS]
    cdef list inputs  # per job; keeps them alive
    cdef Weigher weigher
    cdef Job* job  # the one that is being grown
    cdef OpenNode root

    def __init__(self, table, targets, settings, check_interrupt):
        self.memory = [*owner_for_worst_case(), table, targets, check_interrupt]
        self.inputs = []
        self.meter.callback = <PyObject*>check_interrupt
        self.most_categories = table.n_categories.max()
        read_targets(&self.targets, targets)
        read_settings(&self.settings, settings, self.targets.scale)
        read_table(&self.table, self.memory, table, &self.settings)
        cdef Py_ssize_t n_rows = self.table.n_rows
        allocate_structure(&self.structure, self.memory, n_rows)
        self.most_leaves = self.settings.max_leaf_nodes
        if self.most_leaves:
            self.offered = <OpenNode*>scratch(
                self.memory, 2 * min(n_rows, self.most_leaves), sizeof(OpenNode)
            )
        allocate_gains(&self.gains, self.memory, self.table.n_features)
        allocate_record(&self.record, self.memory, &self.settings, &self.targets, n_rows)
        self.allocate_growth(&self.growth, self.memory, &self.meter)

    def __dealloc__(self):
        cdef int i, array
        free_record(&self.record)
        for i in range(MAX_JOBS):
            for array in range(N_ARRAYS):
                free(self.jobs[i].packed[array].data)

    cdef allocate_growth(self, Growth* growth, list memory, WorkMeter* meter):
        growth.settings = &self.settings
        growth.table = &self.table
        growth.splits = self.structure.splits
        growth.splitter.finder.meter = meter
        allocate_splitter(
            &growth.splitter, memory, &self.settings, &self.table, &self.targets,
            self.most_categories,
        )
        allocate_queues(growth, memory)
        if may_count_classes(&self.settings, &self.table, &self.targets):
            allocate_light_batch(&growth.light, memory, self.settings.max_features)
        if may_grow_tiny_subtrees(&self.settings, &self.table, &self.targets):
            allocate_tiny_pool(growth, memory, self.targets.n_outputs)
        allocate_summary(
            &growth.summary, memory, &self.targets, self.settings.criterion.gain, self.table.n_rows
        )

    def use_encoder(self, Encoder encoder):
        """Let the encoder fill the table's last features, for each tree anew.

        A node that draws an encoded feature then searches one of its variants, at random.
        """
        cdef const int32_t[::1] encoded = encoder.plan.encoded
        cdef const int32_t[:, :, ::1] variants = encoder.plan.variants
        cdef const int64_t[::1] rows_for_subsets = encoder.plan.rows_for_subsets
        cdef Py_ssize_t k
        self.encoder = encoder
        self.variants = <Variants*>scratch(self.memory, self.table.n_features, sizeof(Variants))
        for k in range(encoded.shape[0]):
            self.variants[encoded[k]] = Variants(
                &variants[k, 0, 0], variants.shape[2], rows_for_subsets[k]
            )
        for k in range(encoder.decoder.n_encodings):
            self.gains.owners[encoder.decoder.n_features + k] = encoder.decoder.sources[k]

    def use_merging(self, set_of_row):
        """Let trees of whole weights grow on one row for each set of equal ones."""
        allocate_merger(&self.merger, self.memory, set_of_row, &self.targets)

    def limit_leaves(self, Py_ssize_t budget):
        """Give the next trees another budget of leaves, within the settings' own; 0 for none."""
        expect(budget <= self.most_leaves, "a budget of leaves has no room")
        self.settings.max_leaf_nodes = budget

    def count_searches(self):
        """Return how often each `Search` has been used."""
        return list(self.growth.splitter.finder.n_uses)

    def prepare(
        self, Weigher weigher, draw, const int32_t[::1] features, uint64_t seed, leaf_of_row=None
    ):
        """Say what the next tree is grown from: the rows to which the draw gives weight.

        `leaf_of_row`, if given, receives the leaf of each of those rows. The encodings follow from
        the seed's lower half, so that the upper can tell the parts of one tree apart. Up to
        MAX_JOBS trees of one weigher may be prepared for one `build`.
        """
        expect(weigher.n_rows == self.table.n_rows, "rows and weights differ in number")
        if len(self.inputs) == MAX_JOBS:
            raise ValueError("too many trees have been prepared")
        cdef Job* job = self.jobs + len(self.inputs)
        self.inputs.append((draw, features, leaf_of_row))
        self.weigher = weigher
        read_draw(&job.draw, draw)
        if is_honest(&job.draw) and not self.honesty.grown:
            allocate_honesty(&self.honesty, self.memory, self.table.n_rows)
        job.features, job.n_features, job.seed = &features[0], features.shape[0], seed
        job.leaf_of_row = <int32_t*>address(leaf_of_row)

    def build(self):
        """Grow the prepared trees in this thread."""
        cdef Py_ssize_t i, n_jobs = len(self.inputs)
        with nogil:
            for i in range(n_jobs):
                self.start_tree(self.jobs + i)
                self.start_growth(&self.growth, self.root.span)
                if self.settings.max_leaf_nodes:
                    grow_best_first(&self.growth, &self.structure, &self.root, self.offered)
                else:
                    grow_subtree(&self.growth, self.root)
                    list_depth_first(&self.structure)
                self.finish_tree()

    def start(self):
        """Begin a tree that `Helper`s will grow, without a budget of leaves. Return its root."""
        with nogil:
            self.start_tree(self.jobs)
        return self.root

    def finish(self):
        """End as `build` does, once the helpers have left no node open."""
        with nogil:
            list_depth_first(&self.structure)
            self.finish_tree()

    def take_arrays(self):
        """Return for each finished tree those of its arrays that are not empty, by name."""
        cdef Py_ssize_t i
        trees = [hand_over(self.jobs[i].packed) for i in range(len(self.inputs))]
        self.inputs.clear()
        return trees

    cdef int start_tree(self, Job* job) except -1 nogil:
        cdef Splitter* splitter = &self.growth.splitter
        self.job, self.record.leaf_of_row = job, job.leaf_of_row
        set_weights(&self.targets, self.weigher.fill_weights(&self.job.draw), self.table.n_rows)
        if self.encoder is not None:
            self.encode_categories()
        cdef int32_t n = list_rows(&self.targets, self.table.n_rows, splitter.rows, splitter.tags)
        n = merge_rows(&self.merger, &self.targets, splitter.rows, splitter.tags, n)
        self.root = root_node(n, self.job.seed)
        order_root(splitter, self.root.span)
        self.structure.splits[0].children[0] = 0
        return 0

    cdef void encode_categories(self) noexcept nogil:
        cdef EncodedColumn column
        cdef Py_ssize_t k
        self.encoder.encode_rows(self.targets.weights, <uint32_t>self.job.seed)
        for k in range(self.encoder.decoder.n_encodings):
            column = self.encoder.columns[k]
            self.table.features[self.encoder.decoder.n_features + k] = own_feature(
                column.codes, column.code_size, column.uniques, column.n_uniques,
                self.settings.random_thresholds,
            )

    cdef int start_growth(self, Growth* growth, Span span) except -1 nogil:
        """Prepare a thread's memory for a node whose rows it holds."""
        growth.splitter.finder.draws.variants = self.variants
        start_splitter(&growth.splitter, self.job.features, self.job.n_features, span)
        return 0

    cdef int finish_tree(self) except -1 nogil:
        cdef Buffer* arrays = self.record.arrays
        cdef Py_ssize_t n_features = self.table.n_features
        if self.settings.leaf_price > 0:
            prune(&self.structure, self.settings.leaf_price)
        self.root.span.stop = restore_rows(
            &self.merger, &self.targets, &self.structure, self.growth.splitter.rows,
            self.growth.splitter.tags, self.root.span.stop,
        )
        record_splits(&self.record, &self.gains, &self.growth, &self.structure, self.root.span)
        if self.encoder is not None and self.encoder.learns:
            self.encoder.decode_splits(arrays + <int>BRANCHES, arrays + <int>CATEGORIES)
            n_features = self.encoder.decoder.n_features
        if is_honest(&self.job.draw):
            self.send_filling_rows()
        record_leaves(&self.record, rows_of(&self.growth.splitter, self.root.span), &self.meter)
        pack_record(&self.record, n_features)
        memcpy(self.job.packed, self.record.packed, sizeof(self.job.packed))
        memset(self.record.packed, 0, sizeof(self.job.packed))
        return 0

    cdef int send_filling_rows(self) except -1 nogil:
        cdef Splitter* splitter = &self.growth.splitter
        cdef Py_ssize_t n_rows = self.table.n_rows
        set_weights(&self.targets, self.weigher.switch_to_filling(), n_rows)
        self.root.span.stop = list_rows(&self.targets, n_rows, splitter.rows, splitter.tags)
        return record_honest_splits(
            &self.honesty, &self.record, &self.gains, splitter, &self.structure, self.root.span
        )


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
