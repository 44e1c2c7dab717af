"""What filling.pyx offers to the builder, which thus needs no copy for each instruction set."""
from libc.stdint cimport int32_t

from ..base.runtime cimport Block, Buffer, WorkMeter
from ..data.settings cimport Rows, Settings, Targets
from ..tree.monotonic cimport Range
from ..tree.structure cimport Span
from .leaves cimport ShareTable, Summary


# In the order of `NAMES` in filling.pyx.
cdef enum:
    BRANCHES
    CATEGORIES
    GAINS
    LEAF_ROWS
    LEAF_WEIGHTS
    LEAF_VALUES
    LEAF_IMPURITIES
    LEAF_RUNS
    RUN_CLASSES
    RUN_SHARES
    NODE_VALUES
    NODE_IMPURITIES
    N_ARRAYS


cdef struct Record:
    # A tree while it is written down, as the arrays of _forest/tree.py.
    Buffer arrays[N_ARRAYS]
    Block packed[N_ARRAYS]  # the same, once they are complete
    const Settings* settings
    Span* spans  # per node
    Range* ranges  # per node, under monotonic constraints; otherwise NULL
    int32_t* leaf_of_row  # filled in unless NULL

    # Scratch.
    Summary summary
    ShareTable share_table
    int32_t* leaves  # the nodes that are
    double* values  # per node, under monotonic constraints


cdef int allocate_record(
    Record* record, list memory, const Settings* settings, const Targets* targets,
    Py_ssize_t n_rows,
) except -1
cdef void free_record(Record* record) noexcept
cdef double constrained_value_of(Summary* summary, Rows rows) noexcept nogil
cdef int record_leaves(Record* record, Rows rows, WorkMeter* meter) except -1 nogil
cdef int pack_record(Record* record, Py_ssize_t n_features) except -1 nogil
cdef dict hand_over(Block* packed)
