"""From an estimator's parameters to the checked records that the Forest layer reads."""

import math
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from .._forest.sampling import Sampling
from .._forest.settings import Criterion, Settings
from .._forest.targets import Targets
from .._forest.types import MAX_DRAWS, MAX_ROWS, Array
from .._input.columns import Columns

ClassWeight: TypeAlias = str | Mapping[Hashable, float] | Sequence[Mapping[Hashable, float]] | None
OobScore: TypeAlias = bool | str | Callable[..., float]

CLASSIFIER_CRITERIA = {
    "gini": Criterion.GINI,
    "entropy": Criterion.ENTROPY,
    "log_loss": Criterion.ENTROPY,
    "misclassification": Criterion.MISCLASSIFICATION,
}
REGRESSOR_CRITERIA = {
    "squared_error": Criterion.SQUARED_ERROR,
    "absolute_error": Criterion.ABSOLUTE_ERROR,
    "poisson": Criterion.POISSON,
}
CRITERIA = CLASSIFIER_CRITERIA | REGRESSOR_CRITERIA

#: The share of distinct rows in a bootstrap, and so the default without replacement.
SUBSAMPLE = 0.632


def tree_constraints(original: Any, criteria: dict[str, Criterion]) -> dict[str, Any]:
    """Return scikit-learn's rules for a class's parameters, with ours where they differ."""
    return original._parameter_constraints | {
        "criterion": [StrOptions(set(criteria))],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
    }


def forest_constraints(
    original: Any, criteria: dict[str, Criterion], aggregations: set[str]
) -> dict[str, Any]:
    return tree_constraints(original, criteria) | {
        "max_samples": [
            None,
            Interval(RealNotInt, 0, None, closed="neither"),
            Interval(Integral, 1, None, closed="left"),
        ],
        "aggregation": [StrOptions(aggregations)],
        "replace": ["boolean"],
        "max_features_per_tree": original._parameter_constraints["max_features"],
    }


def current_criterion(criterion: Any) -> Any:
    if isinstance(criterion, str) and criterion == "friedman_mse":
        message = 'criterion="friedman_mse" is deprecated; it is the same as "squared_error".'
        warnings.warn(message, FutureWarning, stacklevel=3)
        return "squared_error"
    return criterion


def count_features(setting: Any, n_features: int) -> int:
    if setting is None:
        return n_features
    if isinstance(setting, Integral):
        return int(setting)
    if isinstance(setting, str):
        return max(int({"sqrt": math.sqrt, "log2": math.log2}[setting](n_features)), 1)
    return max(int(setting * n_features), 1)


def _count_rows(setting: Any, n_rows: int) -> int:
    return min(
        int(setting) if isinstance(setting, Integral) else math.ceil(setting * n_rows), 2**31
    )


def read_settings(
    model: BaseEstimator, targets: Targets, *, random_cuts: bool, balance_each_draw: bool = False
) -> Settings:
    criterion, columns, n_rows = CRITERIA[model.criterion], model._columns, len(targets.values)
    if columns.categories and criterion is Criterion.ABSOLUTE_ERROR:
        raise ValueError("Categorical features are not supported with criterion='absolute_error'.")
    per_tree = count_features(getattr(model, "max_features_per_tree", None), columns.n_features)
    per_tree = min(per_tree, columns.n_features)
    min_leaf = _count_rows(model.min_samples_leaf, n_rows)
    return Settings(
        criterion=criterion,
        features_per_tree=per_tree,
        max_features=min(count_features(model.max_features, per_tree), 2**31),
        max_depth=min(model.max_depth or MAX_ROWS, MAX_ROWS),
        max_leaf_nodes=min(model.max_leaf_nodes or 0, MAX_ROWS),
        min_samples_split=max(_count_rows(model.min_samples_split, n_rows), 2 * min_leaf),
        min_samples_leaf=min_leaf,
        min_weight_fraction_leaf=model.min_weight_fraction_leaf,
        min_impurity_decrease=model.min_impurity_decrease,
        ccp_alpha=model.ccp_alpha,
        monotonic=_read_monotonic(model.monotonic_cst, columns, targets),
        random_cuts=random_cuts,
        balance_each_draw=balance_each_draw,
    )


def _read_monotonic(setting: Any, columns: Columns, targets: Targets) -> Array | None:
    if setting is None:
        return None
    if targets.n_outputs > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    directions = np.asarray(setting)
    if directions.shape != (columns.n_features,):
        raise ValueError(
            f"monotonic_cst has shape {', '.join(map(str, directions.shape)) or '()'} "
            f"but the input data X has {columns.n_features} features."
        )
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(
            "monotonic_cst must be None or an array-like of -1, 0 or 1, "
            f"but got {np.unique(directions)}"
        )
    if sum(targets.n_classes) > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification"
        )
    if directions[list(columns.categories)].any():
        raise ValueError("Categorical features cannot have monotonic constraints.")
    return directions.astype(np.int8) if directions.any() else None


def read_sampling(
    forest: Any, n_rows: int, weights: Array | None, groups: Array | None
) -> Sampling:
    if not forest.bootstrap:
        _refuse_without_bootstrap(forest, groups)
        return Sampling(n_rows, None, weights=weights)
    if weights is not None and weights.min() < 0:
        raise ValueError("Negative weights need bootstrap=False: rows cannot be drawn with them.")

    if forest.replace and groups is None:
        n_draws = _count_draws(forest.max_samples, n_rows, weights)
    else:
        n_units = len(Sampling(n_rows, None, weights=weights, groups=groups).units)
        share = forest.max_samples or (1.0 if forest.replace else SUBSAMPLE)
        n_draws = int(share) if isinstance(share, Integral) else max(int(share * n_units), 1)
        if not forest.replace and n_draws > n_units:
            raise ValueError(
                f"max_samples={share} asks for {n_draws} draws without replacement, but there "
                f"are only {n_units} {'rows' if groups is None else 'groups'} with weight."
            )
    if n_draws > MAX_DRAWS:
        raise ValueError(
            f"max_samples={forest.max_samples} asks for {n_draws:.3g} draws, and the limit is "
            f"{MAX_DRAWS:,}. A fraction refers to the sum of the weights; an int is a count."
        )
    return Sampling(n_rows, n_draws, bool(forest.replace), weights, groups)


def _refuse_without_bootstrap(forest: Any, groups: Array | None) -> None:
    if forest.max_samples is not None:
        raise ValueError(
            "`max_sample` cannot be set if `bootstrap=False`. "
            "Either switch to `bootstrap=True` or set `max_sample=None`."
        )
    if forest.oob_score:
        raise ValueError("Out of bag estimation only available if bootstrap=True")
    if not forest.replace or groups is not None:
        option = "sample_groups" if forest.replace else "replace=False"
        raise ValueError(f"{option} needs bootstrap=True: otherwise every tree gets every row.")


def _count_draws(max_samples: Any, n_rows: int, weights: Array | None) -> int:
    if max_samples is None or isinstance(max_samples, Integral):
        return int(max_samples or n_rows)
    total = n_rows if weights is None else float(weights.sum())
    n_draws = max(int(min(max_samples * total, 1e300)), 1)
    if n_draws < max(10, n_rows ** (1 / 3)):
        basis = "the number of samples" if weights is None else "the total sum of sample weights"
        warnings.warn(
            f"Using the fractional value max_samples={max_samples} when {basis} is {total} results "
            f"in a low number ({n_draws}) of bootstrap samples. Pass an integer instead.",
            stacklevel=2,
        )
    return n_draws
