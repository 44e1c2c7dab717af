"""Find the rows that a tree can grow on as one (see _core/grow/merging.pxd)."""

import numpy as np

from ..._core.data.hashes import number_equal_rows
from ..sampling import Sampling
from ..settings import Settings
from ..targets import Targets
from ..types import Array
from .table import RankedTable

# Merging costs a few passes over a tree's rows, and spares it no node.
_MOST_DISTINCT = 0.7
_LEAST_SHARE_DRAWN = 0.25  # a smaller sample has far fewer equal rows than the table


def sets_to_merge(
    table: RankedTable, targets: Targets, sampling: Sampling, settings: Settings
) -> Array | None:
    """Number the stored rows by their features and classes, if merging is right and pays."""
    has_means = targets.labels is None and targets.n_outputs == 1
    counts_rows = settings.min_samples_leaf > 1 or settings.min_samples_split > 2
    most = int(_MOST_DISTINCT * table.n_rows)
    if (
        counts_rows
        or not (targets.n_classes or has_means)
        or table.cell_rows is not None
        or (sampling.n_draws or np.inf) < _LEAST_SHARE_DRAWN * sampling.n_drawable
        or table.columns["n_uniques"].max() > most
    ):
        return None
    return number_equal_rows(table, targets.labels, most)
