"""The tree builder: from a ranked table, targets and row weights to a tree's arrays."""
import numpy as np

from cpython.ref cimport PyObject
from libc.stdint cimport (
    UINT32_MAX, int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t,
)
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from .batch cimport rows_worth_batching
from .floats cimport double_key
from .growth cimport Draft, Growth, clip, draft_at, grow, prune, summarise
from .leaves cimport (
    ShareTable, Summary, allocate_summary, constrained_value, find_shares, loss_of,
    set_positive_share, store_shares, value_of,
)
from .nodes cimport CATEGORY_BITS, CATEGORY_LIST, Branch
from .runtime cimport Buffer, Pulse, address, beat, copy_out, extend, scratch
from .settings cimport ABSOLUTE_ERROR, ENTROPY, GINI, Settings, Targets, set_weights
from .splitter cimport Span, Splitter, allocate_splitter, note_positions
from .table cimport Column, Table

from .layout import BRANCH


cdef class Builder:
    """Grows one tree after another, in one thread, reusing its memory."""

    cdef list memory
    cdef Table table
    cdef Targets targets
    cdef Settings settings
    cdef Pulse pulse
    cdef Growth growth
    cdef double* feature_gains
    cdef uint64_t* row_counts
    cdef int32_t* leaf_of_row

    # The tree's arrays; see _forest/tree.py.
    cdef Buffer branches, drafted_categories, categories, gains
    cdef Buffer leaf_rows, leaf_weights, leaf_values, leaf_runs, leaf_impurities
    cdef Buffer node_values, node_impurities
    cdef ShareTable share_table

    def __init__(self, table, targets, settings, on_pulse):
        self.memory = [table, targets, settings, on_pulse]
        self.pulse.callback = <PyObject*>on_pulse
        self.read_table(table)
        self.read_targets(targets)
        self.read_settings(settings)

        most_categories = table.n_categories.max()
        self.settings.max_batched_rows = rows_worth_batching(&self.settings)
        self.settings.always_needs_terms = most_categories >= 0 or self.settings.random_cuts
        cdef Splitter* splitter = &self.growth.splitter
        splitter.proposer.table = &self.table
        splitter.proposer.settings = &self.settings
        splitter.pulse = &self.pulse
        splitter.category_pool = &self.drafted_categories
        allocate_splitter(splitter, self.memory, &self.targets, most_categories)
        allocate_summary(
            &self.growth.summary, self.memory, &self.targets, self.settings.criterion,
            self.table.n_rows,
        )
        if (
            self.settings.criterion in (GINI, ENTROPY)
            and targets.n_classes == (2,)
            and settings.min_samples_leaf == 1
        ):
            self.row_counts = <uint64_t*>scratch(self.memory, self.table.n_rows, sizeof(uint64_t))
        self.feature_gains = <double*>scratch(self.memory, self.table.n_columns, sizeof(double))
        self.share_table.pure_run = <int64_t*>scratch(self.memory, self.targets.n_classes, 8)

    def __dealloc__(self):
        cdef Buffer* buffers[15]
        cdef int i
        for i in range(self.list_buffers(buffers)):
            free(buffers[i].data)

    cdef int list_buffers(self, Buffer** buffers) noexcept nogil:
        cdef Buffer* listed[15]
        listed[:] = [
            &self.growth.drafts, &self.growth.frontier, &self.branches, &self.drafted_categories,
            &self.categories, &self.gains, &self.leaf_rows, &self.leaf_weights, &self.leaf_values,
            &self.leaf_runs, &self.leaf_impurities, &self.node_values, &self.node_impurities,
            &self.share_table.classes, &self.share_table.shares,
        ]
        memcpy(buffers, listed, sizeof(listed))
        return 15

    cdef read_table(self, table):
        self.table.store = <const uint8_t*>address(table.store)
        self.table.columns = <const Column*>address(table.columns)
        self.table.n_categories = <const int32_t*>address(table.n_categories)
        self.table.n_rows = table.n_rows
        self.table.n_columns = len(table.columns)
        self.table.column_starts = <const int64_t*>address(table.column_starts)
        self.table.cell_rows = <const int32_t*>address(table.cell_rows)

    cdef read_targets(self, targets):
        self.targets.n_outputs = targets.n_outputs
        self.targets.numbers = <const double*>address(targets.numbers)
        self.targets.labels = <const int32_t*>address(targets.labels)
        self.targets.n_classes = sum(targets.n_classes)
        self.targets.scale = targets.scale

    cdef read_settings(self, settings):
        self.settings.criterion = settings.criterion
        self.settings.strategy = settings.strategy
        self.settings.random_cuts = settings.random_cuts
        self.settings.max_features = settings.max_features
        self.settings.max_depth = settings.max_depth
        self.settings.max_leaf_nodes = settings.max_leaf_nodes
        self.settings.min_samples_split = settings.min_samples_split
        self.settings.min_samples_leaf = settings.min_samples_leaf
        self.settings.min_weight_fraction_leaf = settings.min_weight_fraction_leaf
        self.settings.min_impurity_decrease = settings.min_impurity_decrease
        self.settings.ccp_alpha = settings.ccp_alpha
        self.settings.monotonic = <const int8_t*>address(settings.monotonic)

    def build(
        self,
        const double[::1] weights,
        const int32_t[::1] features,
        uint64_t seed,
        int32_t[::1] leaf_of_row=None,
    ):
        """Grow a tree on the rows of nonzero weight, and return its arrays by name.

        `leaf_of_row`, if given, receives the leaf of each of those rows.
        """
        cdef Splitter* splitter = &self.growth.splitter
        cdef Buffer* buffers[15]
        cdef int i
        self.leaf_of_row = NULL if leaf_of_row is None else &leaf_of_row[0]
        with nogil:
            for i in range(self.list_buffers(buffers)):
                buffers[i].size = 0
            splitter.random_state = seed
            splitter.n_features = features.shape[0]
            memcpy(splitter.features, &features[0], features.shape[0] * sizeof(int32_t))
            memset(splitter.constant_in, 0, self.table.n_columns * sizeof(Span))
            memset(self.share_table.pure_run, -1, self.targets.n_classes * sizeof(int64_t))
            grow(&self.growth, self.start_rows(&weights[0]))
            if self.settings.ccp_alpha > 0:
                prune(&self.growth)
            self.record_branches()
            self.record_values()
        if self.share_table.classes.size > UINT32_MAX or self.categories.size > UINT32_MAX // 2:
            raise MemoryError("a tree's class shares or category sets exceed their limit")
        return {
            "branches": copy_out(&self.branches, BRANCH),
            "categories": copy_out(&self.categories, np.uint32),
            "gains": copy_out(&self.gains, np.float64),
            "leaf_rows": copy_out(&self.leaf_rows, np.uint32),
            "leaf_weights": copy_out(&self.leaf_weights, np.float64),
            "leaf_values": copy_out(&self.leaf_values, np.float64),
            "leaf_impurities": copy_out(&self.leaf_impurities, np.float64),
            "leaf_runs": copy_out(&self.leaf_runs, np.uint32),
            "run_classes": copy_out(&self.share_table.classes, np.uint32),
            "run_shares": copy_out(&self.share_table.shares, np.float64),
            "node_values": copy_out(&self.node_values, np.float64),
            "node_impurities": copy_out(&self.node_impurities, np.float64),
        }

    cdef Span start_rows(self, const double* weights) noexcept nogil:
        cdef Splitter* splitter = &self.growth.splitter
        cdef int32_t* rows = splitter.rows
        cdef Py_ssize_t row, n = 0
        for row in range(self.table.n_rows):
            rows[n] = row
            n += double_key(weights[row]) != 0
        set_weights(&self.targets, weights, self.table.n_rows, self.row_counts)
        if self.table.cell_rows:
            memset(splitter.proposer.position_of, -1, self.table.n_rows * sizeof(int32_t))
            note_positions(splitter, Span(0, n))
        return Span(0, n)

    cdef int record_branches(self) except -1 nogil:
        """Copy out the splits that were made, their category sets, and each feature's gain."""
        cdef Py_ssize_t node, feature, n_nodes = self.growth.drafts.size
        cdef Branch* branches = <Branch*>extend(&self.branches, n_nodes, sizeof(Branch))
        cdef const Draft* draft
        cdef const uint32_t* words
        for feature in range(self.table.n_columns):
            self.feature_gains[feature] = -1
        for node in range(n_nodes):
            draft = draft_at(&self.growth, node)
            branches[node] = draft.branch
            if not draft.branch.left:
                continue
            feature = draft.branch.feature
            self.feature_gains[feature] = max(self.feature_gains[feature], 0) + draft.gain
            if draft.branch.kind == CATEGORY_BITS or draft.branch.kind == CATEGORY_LIST:
                words = <uint32_t*>self.drafted_categories.data + <size_t>draft.branch.threshold
                branches[node].threshold = self.categories.size
                memcpy(extend(&self.categories, 1 + words[0], 4), words, (1 + words[0]) * 4)
        for feature in range(self.table.n_columns):
            if self.feature_gains[feature] >= 0:
                append(&self.gains, self.feature_gains[feature])
        return 0

    cdef int record_values(self) except -1 nogil:
        """Describe the leaves, and all nodes where their statistics do not follow from those."""
        cdef bint all_nodes = self.settings.monotonic or self.settings.criterion == ABSOLUTE_ERROR
        cdef const Draft* draft
        cdef Py_ssize_t node
        for node in range(self.growth.drafts.size):
            draft = draft_at(&self.growth, node)
            if draft.branch.left and not all_nodes:
                continue
            summarise(&self.growth, draft)
            if not draft.branch.left:
                self.record_leaf_rows()
            if self.targets.numbers:
                self.record_numbers(draft)
            else:
                self.record_classes(draft)
            beat(&self.pulse, self.growth.summary.n_rows * self.targets.n_outputs)
        return 0

    cdef int record_leaf_rows(self) except -1 nogil:
        cdef const Summary* summary = &self.growth.summary
        cdef Py_ssize_t i
        if self.leaf_of_row:
            for i in range(summary.n_rows):
                self.leaf_of_row[summary.rows[i]] = self.leaf_rows.size
        append_word(&self.leaf_rows, summary.n_rows)
        return append(&self.leaf_weights, summary.weight)

    cdef int record_numbers(self, const Draft* draft) except -1 nogil:
        cdef Summary* summary = &self.growth.summary
        cdef bint inner = draft.branch.left != 0
        cdef double value, loss = 0
        cdef Py_ssize_t output
        for output in range(self.targets.n_outputs):
            value = value_of(summary, output)
            append(&self.node_values if inner else &self.leaf_values, clip(draft, value))
            if summary.n_rows > 1:
                loss += loss_of(summary, output, value) / self.targets.n_outputs
        if summary.n_rows > 1:
            append(&self.node_impurities if inner else &self.leaf_impurities, loss)
        return 0

    cdef int record_classes(self, const Draft* draft) except -1 nogil:
        cdef Summary* summary = &self.growth.summary
        cdef Py_ssize_t output
        cdef double share
        if not self.settings.monotonic:
            for output in range(self.targets.n_outputs):
                find_shares(summary, output)
                append_word(&self.leaf_runs, store_shares(&self.share_table, summary))
            return 0
        share = constrained_value(summary)
        if draft.branch.left:
            append(&self.node_values, clip(draft, share))
            return 0
        # Impurities follow from the shares before clipping.
        append(&self.leaf_values, share)
        if clip(draft, share) != share:
            set_positive_share(summary, clip(draft, share))
        return append_word(&self.leaf_runs, store_shares(&self.share_table, summary))


cdef inline int append(Buffer* buffer, double value) except -1 nogil:
    (<double*>extend(buffer, 1, sizeof(double)))[0] = value
    return 0


cdef inline int append_word(Buffer* buffer, uint32_t value) except -1 nogil:
    (<uint32_t*>extend(buffer, 1, sizeof(uint32_t)))[0] = value
    return 0
