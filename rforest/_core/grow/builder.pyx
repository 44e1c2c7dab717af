"""The tree builder: from a ranked table, targets and row weights to a tree's arrays."""
import numpy as np

from cpython.ref cimport PyObject
from libc.stdint cimport (
    INT32_MAX, int8_t, int32_t, int64_t, uint8_t, uint64_t,
)
from libc.stdlib cimport free
from libc.string cimport memcpy

from ..search.candidates cimport Draws
from .growth cimport Growth, grow, prune
from .leaves cimport allocate_summary
from .record cimport (
    CATEGORIES, N_ARRAYS, RUN_CLASSES, Record, allocate_record,
    record_tree,
)
from ..base.runtime cimport Buffer, WorkMeter, address, copy_out
from ..data.settings cimport Settings, Targets, set_weights
from ..split.splitter cimport Splitter, allocate_splitter, start_tree
from ..data.table cimport Column, Table

from ..tree.layout import BRANCH

WORD, FLOAT = np.dtype(np.uint32), np.dtype(np.float64)
ARRAYS = {
    "branches": BRANCH,
    "categories": WORD,
    "gains": FLOAT,
    "leaf_rows": WORD,
    "leaf_weights": FLOAT,
    "leaf_values": FLOAT,
    "leaf_impurities": FLOAT,
    "leaf_runs": WORD,
    "run_classes": WORD,
    "run_shares": FLOAT,
    "node_values": FLOAT,
    "node_impurities": FLOAT,
}


cdef class Builder:
    """Grows one tree after another, in one thread, reusing its memory. Not after a failure."""

    cdef list memory
    cdef dict own_columns
    cdef Table table
    cdef Targets targets
    cdef Settings settings
    cdef WorkMeter meter
    cdef Growth growth
    cdef Buffer category_pool
    cdef Record record

    def __init__(self, table, targets, settings, check_interrupt):
        self.memory = [table, targets, settings, check_interrupt]
        self.meter.callback = <PyObject*>check_interrupt
        self.read_table(table)
        self.read_targets(targets)
        self.read_settings(settings)
        most_categories = table.n_categories.max()
        self.settings.needs_terms = most_categories >= 0 or self.settings.random_cuts

        cdef Splitter* splitter = &self.growth.splitter
        splitter.proposer.table = &self.table
        splitter.proposer.settings = &self.settings
        splitter.proposer.meter = &self.meter
        splitter.category_pool = &self.category_pool
        allocate_splitter(splitter, self.memory, &self.targets, most_categories)
        allocate_summary(
            &self.growth.summary, self.memory, &self.targets, self.settings.criterion,
            self.table.n_rows,
        )
        allocate_record(&self.record, self.memory, &self.targets, self.table.n_columns)

    def __dealloc__(self):
        free(self.growth.drafts.data)
        free(self.growth.frontier.data)
        free(self.category_pool.data)
        cdef int i
        for i in range(N_ARRAYS):
            free(self.record.arrays[i].data)

    cdef read_table(self, table):
        self.table.store = <const uint8_t*>address(table.store)
        columns, n_categories = table.columns.copy(), table.n_categories.copy()
        self.memory += [columns, n_categories]
        self.own_columns = {}
        self.table.columns = <const Column*>address(columns)
        self.table.n_categories = <const int32_t*>address(n_categories)
        self.table.n_rows = table.n_rows
        self.table.n_columns = len(table.columns)
        self.table.column_starts = <const int64_t*>address(table.column_starts)
        self.table.cell_rows = <const int32_t*>address(table.cell_rows)
        self.table.row_starts = <const int64_t*>address(table.row_starts)
        self.table.cell_columns = <const int32_t*>address(table.cell_columns)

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

    def set_column(self, Py_ssize_t feature, const int32_t[::1] codes, const float[::1] levels):
        """Grow the next trees as if a dense column held the numbers `levels[codes]`.

        Codes are in the table's stored order. Levels rise, and none is NaN.
        """
        cdef Column* column = <Column*>self.table.columns + feature
        self.own_columns[feature] = codes, levels
        column.codes_at = <const uint8_t*>&codes[0] - self.table.store
        column.levels_at = <const uint8_t*>&levels[0] - self.table.store
        column.n_levels = levels.shape[0]
        column.code_size = 4
        column.is_raw = column.has_missing = column.is_precise = column.is_sparse = False
        (<int32_t*>self.table.n_categories)[feature] = -1
        self.growth.splitter.proposer.plain_levels[feature] = levels.shape[0]

    def build(
        self,
        const double[::1] weights,
        const int32_t[::1] features,
        uint64_t seed,
        int32_t[::1] leaf_of_row=None,
    ):
        """Grow a tree on the rows of nonzero weight, and return its arrays that are not empty.

        `leaf_of_row`, if given, receives the leaf of each of those rows.
        """
        cdef Splitter* splitter = &self.growth.splitter
        cdef Draws* draws = &splitter.proposer.search.draws
        cdef Buffer* arrays = self.record.arrays
        self.record.leaf_of_row = NULL if leaf_of_row is None else &leaf_of_row[0]
        with nogil:
            self.category_pool.size = 0
            splitter.random_state = seed
            draws.n_features = features.shape[0]
            memcpy(draws.features, &features[0], features.shape[0] * sizeof(int32_t))
            set_weights(&self.targets, &weights[0], self.table.n_rows)
            grow(&self.growth, start_tree(splitter, &self.targets))
            if self.settings.ccp_alpha > 0:
                prune(&self.growth)
            record_tree(&self.record, &self.growth)
        if max(arrays[<int>RUN_CLASSES].size, arrays[<int>CATEGORIES].size) > INT32_MAX:
            raise MemoryError("a tree's class shares or category sets exceed 2**31 entries")
        return {
            name: copy_out(arrays + <int>i, dtype)
            for i, (name, dtype) in enumerate(ARRAYS.items())
            if arrays[<int>i].size
        }
