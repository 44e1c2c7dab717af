"""Find the rows that a tree can grow on as one (see _core/grow/merging.pxd)."""

from ..._core.data.hashes import number_equal_rows
from ..settings import Settings
from ..targets import Targets
from ..types import Array
from .table import RankedTable

# Merging spares a tree no node, and its passes over a row cost as much as searching so many cells.
_MOST_DISTINCT, _WORK_TO_MERGE_A_ROW = 0.7, 30


def sets_to_merge(
    table: RankedTable, targets: Targets, settings: Settings, work_per_tree: float
) -> Array | None:
    """Number the stored rows by their features and classes, if merging is right and pays."""
    has_means = targets.labels is None and targets.n_outputs == 1
    counts_rows = settings.min_samples_leaf > 1 or settings.min_samples_split > 2
    if counts_rows or not (targets.n_classes or has_means) or table.cell_rows is not None:
        return None
    share = min(1 - _WORK_TO_MERGE_A_ROW * table.n_rows / work_per_tree, _MOST_DISTINCT)
    most = int(share * table.n_rows)
    if table.columns["n_uniques"].max() > most:
        return None
    return number_equal_rows(table, targets.labels, most)
