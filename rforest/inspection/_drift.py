"""Whether new rows are like the training table, column by column."""

from __future__ import annotations

from numbers import Real

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch, check_scalar

from .._estimators.access import features_by, forest_of
from .._estimators.base import Estimator
from .._forest.types import Array
from .._input.containers import TableLike
from .._model.summary import FEWEST_ROWS
from ._models import refuse_wrapper
from ._shares import count_shares, schema_for_counting

_MOST_PRINTED = 30


class Drift(Bunch):
    """A Bunch that prints as a table, the drifted columns first."""

    def __repr__(self) -> str:
        names, changes = self["feature_names"], self["changes"]
        order, _ = drifted_first(self)
        headings = [
            "column",
            "shift",
            "missing",
            "(training)",
            "unknown",
            "out of range",
            "drifted",
        ]
        keys = "missing", "training_missing", "unknown", "out_of_range"
        rows = [
            [
                names[at],
                f"{self['shift'][at]:.3f}",
                *(_percent(self[key][at]) for key in keys),
                changes.get(names[at], ""),
            ]
            for at in order[:_MOST_PRINTED]
        ]
        widths = [max(map(len, cells)) for cells in zip(headings, *rows, strict=True)]
        lines = [
            "  ".join(
                [name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), change]
            ).rstrip()
            for name, *numbers, change in [headings, *rows]
        ]
        title = (
            f"{len(changes):,} of {len(names):,} columns drifted "
            f"(rows: {self['n_samples']:,} new, {self['n_training_samples']:,} in training)"
        )
        rest = [f"... and {len(names) - len(rows):,} more"] * (len(names) > len(rows))
        return "\n".join([title, *lines, *rest])


def drifted_first(result: Bunch) -> tuple[Array, Array]:
    """Return the columns in the order in which they are shown, and a flag for each steady one."""
    is_steady = np.array([name not in result["changes"] for name in result["feature_names"]], bool)
    return np.lexsort([-result["shift"], is_steady]), is_steady


def drift(model: BaseEstimator, X: TableLike, *, min_shift: float = 0.02) -> Drift:
    """Compare new rows with the table that the model was fitted on, column by column.

    The model keeps a small summary of that table, so the table itself is not needed. A column has
    drifted if some share of its rows has changed by at least `min_shift`, and by more than chance
    explains. If the rows are independent and come from the training distribution, fewer than one
    batch in 1,000 gives a false alarm, whatever the numbers of rows and columns.

    Parameters
    ----------
    model : a fitted rforest tree or forest
    X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
    min_shift : float in [0, 1]
        The least change in a share of the rows that counts as drift.

    Returns
    -------
    Bunch
        It prints as a table, and `rforest.plot.drift` draws it.

        - `drifted`: the names of the columns that moved, the largest shift first.
        - `changes`: for each of those names, the clearest change in words.
        - `feature_names`: a list. Of a sparse table with over 4,096 columns, it lacks those that
          had fewer than 10 stored cells. The arrays below have an entry for each name.
        - `shift`: from 0 to 1, the largest change in a share of the rows: of those up to some
          value, with certain levels, or with a missing value.
        - `missing`, `training_missing`: the fractions of missing values in X and in training.
        - `unknown`: the share of rows whose level no training row had; NaN unless categorical.
        - `out_of_range`: the share of rows beyond all training values; NaN for categories.
        - `n_samples`, `n_training_samples`: the numbers of rows compared.

    Raises
    ------
    ValueError
        If the model has no summary of its training data, because an earlier release saved it.
    """
    check_scalar(min_shift, "min_shift", Real)
    if not 0 <= min_shift <= 1:
        raise ValueError(f"min_shift must be a share from 0 to 1, not {min_shift!r}.")
    refuse_wrapper(model)
    if not isinstance(model, Estimator):
        raise TypeError(
            "model must be an rforest tree or forest, which keeps a summary of its training "
            f"table, not {type(model).__module__.partition('.')[0]}'s {type(model).__name__}."
        )
    schema, summary = forest_of(model).schema, forest_of(model).summary
    if summary is None:
        raise ValueError(
            "This model has no summary of its training table: it was stored by an earlier release, "
            f"converted from scikit-learn, fitted on fewer than {FEWEST_ROWS} rows, or is one tree "
            "of a forest. Fit it again to get one."
        )
    matrix = features_by(schema_for_counting(schema, scipy.sparse.issparse(X)), model, X)
    names = list(map(schema.feature_name, summary.columns.tolist()))
    keys = "shift", "missing", "training_missing", "unknown", "out_of_range"
    arrays = {key: np.full(len(names), np.nan) for key in keys}
    changes: dict[int, str] = {}
    for shares in count_shares(schema, summary, matrix):
        places = summary.columns.searchsorted(shares.columns)
        for key, values in shares.figures().items():
            arrays[key][places] = values
        changes |= {places[row]: text for row, text in shares.changes(min_shift, len(names))}
    order = sorted(changes, key=lambda place: (-arrays["shift"][place], place))
    return Drift(
        drifted=[names[place] for place in order],
        changes={names[place]: changes[place] for place in order},
        feature_names=names,
        **arrays,
        n_samples=matrix.shape[0],
        n_training_samples=summary.n_rows,
    )


def _percent(share: float) -> str:
    return "" if np.isnan(share) else "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"
