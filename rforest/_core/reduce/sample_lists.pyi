from ..._forest.samples import Samples
from ..._forest.types import Array

def group_by_leaf(
    rising_rows: Array,
    rising_entries: Array,
    leaf_of_row: Array,
    counts: Array,
    next_places: Array,
    out_entries: Array,
    out_counts: Array,
) -> None: ...
def encode(ends: Array, entries: Array, counts: Array) -> tuple[Array, Array]: ...
def find_checkpoints(samples: Samples) -> Array: ...
