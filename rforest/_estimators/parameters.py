"""From an estimator's parameters to the checked records that the Forest layer reads."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer_names
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from .._forest.copies import tag_rows
from .._forest.sampling import Sampling
from .._forest.settings import Criterion, Settings
from .._forest.types import MAX_DRAWS, MAX_ROWS, Array
from .._input.labels import ClassWeights
from .training_data import TrainingData

Seed: TypeAlias = int | np.random.RandomState | None
Rules: TypeAlias = dict[str, list[object]]
ClassWeight: TypeAlias = ClassWeights | str | None
Metric: TypeAlias = Callable[..., float]
OobScore: TypeAlias = bool | str | Metric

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
CRITERIA = CLASSIFIER_CRITERIA | REGRESSOR_CRITERIA | {"logrank": Criterion.LOG_RANK}

#: The share of distinct rows in a bootstrap, and so the default without replacement.
SUBSAMPLE = 0.632
_FEW_DRAWS = 10  # scikit-learn warns of fewer


def tree_constraints(original: type[BaseEstimator], criteria: dict[str, Criterion]) -> Rules:
    """Return scikit-learn's rules for a class's parameters, with ours where they differ."""
    return original._parameter_constraints | {
        "criterion": [StrOptions(set(criteria))],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
        "monotonic_cst": ["array-like", dict, None],
        "skip_constant_features": ["boolean"],
        "n_jobs": [Integral, None],
    }


def forest_constraints(
    original: type[BaseEstimator], criteria: dict[str, Criterion], aggregations: set[str]
) -> Rules:
    return tree_constraints(original, criteria) | {
        "max_samples": [
            None,
            Interval(RealNotInt, 0, None, closed="neither"),
            Interval(Integral, 1, None, closed="left"),
        ],
        "oob_score": ["boolean", StrOptions(set(get_scorer_names())), callable],
        "aggregation": [StrOptions(aggregations)],
        "replace": ["boolean"],
        "max_features_per_tree": original._parameter_constraints["max_features"],
    }


def current_criterion(criterion: str) -> str:
    if isinstance(criterion, str) and criterion == "friedman_mse":
        message = 'criterion="friedman_mse" is deprecated; it is the same as "squared_error".'
        warnings.warn(message, FutureWarning, stacklevel=3)
        return "squared_error"
    return criterion


def count_features(setting: float | str | None, n_features: int) -> int:
    if setting is None:
        return n_features
    if isinstance(setting, Integral):
        return int(setting)
    if isinstance(setting, str):
        return max(int({"sqrt": math.sqrt, "log2": math.log2}[setting](n_features)), 1)
    return max(int(setting * n_features), 1)


def _count_rows(setting: float, n_rows: int) -> int:
    return min(
        int(setting) if isinstance(setting, Integral) else math.ceil(setting * n_rows), 2**31
    )


def read_settings(
    model: BaseEstimator, n_rows: int, *, random_cuts: bool, balance_each_draw: bool = False
) -> Settings:
    schema = model._schema

    def as_features(n_columns: int) -> int:
        """Draw more if dates have added calendar parts, so that a column keeps its chance."""
        return -(-n_columns * schema.n_features // schema.n_columns)

    per_tree = count_features(getattr(model, "max_features_per_tree", None), schema.n_columns)
    per_tree = min(per_tree, schema.n_columns)
    min_leaf = _count_rows(model.min_samples_leaf, n_rows)
    return Settings(
        criterion=CRITERIA[model.criterion],
        features_per_tree=as_features(per_tree),
        max_features=min(as_features(count_features(model.max_features, per_tree)), 2**31),
        max_depth=min(model.max_depth or MAX_ROWS, MAX_ROWS),
        max_leaf_nodes=min(model.max_leaf_nodes or 0, MAX_ROWS),
        min_samples_split=max(_count_rows(model.min_samples_split, n_rows), 2 * min_leaf),
        min_samples_leaf=min_leaf,
        min_weight_fraction_leaf=model.min_weight_fraction_leaf,
        min_impurity_decrease=model.min_impurity_decrease,
        ccp_alpha=model.ccp_alpha,
        monotonic=_read_monotonic(model),
        skip_constant_features=bool(getattr(model, "skip_constant_features", False)),
        random_cuts=random_cuts,
        balance_each_draw=balance_each_draw,
    )


def _read_monotonic(model: BaseEstimator) -> Array | None:
    if model.monotonic_cst is None:
        return None
    shape = model._shape()
    if shape.n_outputs > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    directions = model._schema.directions(model.monotonic_cst)
    if sum(shape.n_classes) > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification"
        )
    return directions


def read_sampling(forest: BaseEstimator, data: TrainingData, weights: Array | None) -> Sampling:
    """`weights` are those of the data, times those of the classes."""
    n_rows, groups = data.features.shape[0], data.groups
    sampling = Sampling(
        n_rows, None, bool(forest.replace), weights, groups, sample_weight=data.weights
    )
    n_draws = count_draws(
        forest,
        sampling.n_drawable,
        has_groups=groups is not None,
        has_negative_weights=weights is not None and weights.min() < 0,
    )
    sampling = replace(sampling, n_draws=n_draws)
    if n_draws is None:
        return sampling
    if forest.warm_start:
        sampling = replace(sampling, row_tags=tag_rows(data.features))
    return sampling.made_fair(data.copies) if forest._needs_out_of_bag() else sampling


def count_draws(
    forest: BaseEstimator, n_units: int, *, has_groups: bool, has_negative_weights: bool
) -> int | None:
    """Return how many rows or groups each tree draws; None if it gets all rows.

    `n_units` counts all rows in a plain bootstrap, and otherwise the rows or groups with weight.
    """
    if not forest.bootstrap:
        _refuse_without_bootstrap(forest, has_groups)
        return None
    if has_negative_weights:
        raise ValueError("Negative weights need bootstrap=False: rows cannot be drawn with them.")

    asked = forest.max_samples or (1.0 if forest.replace else SUBSAMPLE)
    is_share = not isinstance(asked, Integral)
    n_draws = max(asked * n_units, 1) if is_share else asked
    if n_draws > MAX_DRAWS:
        raise ValueError(
            f"max_samples={asked} asks for {n_draws:.3g} draws, and the limit is {MAX_DRAWS:,}."
        )
    n_draws = int(n_draws)
    if not forest.replace and n_draws > n_units:
        raise ValueError(
            f"max_samples={asked} asks for {n_draws} draws without replacement, but there are "
            f"only {n_units} {'groups' if has_groups else 'rows'} with weight."
        )
    is_plain_share = forest.max_samples and is_share and forest.replace and not has_groups
    if is_plain_share and n_draws < max(_FEW_DRAWS, n_units ** (1 / 3)):
        warnings.warn(
            f"Using the fractional value max_samples={asked} when the number of samples is "
            f"{n_units} results in a low number ({n_draws}) of bootstrap samples. Pass an integer "
            "instead.",
            stacklevel=2,
        )
    return n_draws


def _refuse_without_bootstrap(forest: BaseEstimator, has_groups: bool) -> None:
    if forest.max_samples is not None:
        raise ValueError(
            "`max_sample` cannot be set if `bootstrap=False`. "
            "Either switch to `bootstrap=True` or set `max_sample=None`."
        )
    if forest.oob_score:
        raise ValueError("Out of bag estimation only available if bootstrap=True")
    if getattr(forest, "calibration", None):
        raise ValueError("calibration is learnt from out-of-bag rows, so it needs bootstrap=True.")
    if not forest.replace or has_groups:
        option = "sample_groups" if forest.replace else "replace=False"
        raise ValueError(f"{option} needs bootstrap=True: otherwise every tree gets every row.")
