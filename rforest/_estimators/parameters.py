"""The types of the estimators' parameters, and the values that they allow."""

import warnings
from collections.abc import Callable, Mapping
from functools import cache
from numbers import Integral, Real
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import get_scorer_names
from sklearn.utils import check_random_state

from .._core.data.draws import list_units
from .._forest.grow.growing import MAX_SEED
from .._forest.sampling import Draw
from .._forest.settings import Gain
from .._input.labels import ClassWeights
from .._sklearn import Between, constraints

Seed: TypeAlias = int | np.random.RandomState | None
Rules: TypeAlias = dict[str, list[object]]
ClassWeight: TypeAlias = ClassWeights | str | None
OobScore: TypeAlias = bool | str | Callable[..., float]
DecisionThreshold: TypeAlias = float | str | Callable[..., float] | ArrayLike | None
_Value = TypeVar("_Value")

CLASSIFIER_GAINS = {
    "gini": Gain.QUADRATIC,
    "entropy": Gain.LOGARITHMIC,
    "log_loss": Gain.LOGARITHMIC,
    "misclassification": Gain.MAJORITY,
}
REGRESSOR_GAINS = {
    "squared_error": Gain.QUADRATIC,
    "absolute_error": Gain.ABSOLUTE,
    "poisson": Gain.LOGARITHMIC,
}
GAINS = CLASSIFIER_GAINS | REGRESSOR_GAINS

SCORER_NAMES = set(get_scorer_names())
#: The rules for every class that has the parameter, where they are not scikit-learn's.
_RULES: Rules = {
    "categorical_features": ["array-like", {"from_dtype"}, None],
    "monotonic_cst": ["array-like", dict, None],
    "skip_constant_features": ["boolean"],
    "n_jobs": [Integral, None],
    "max_samples": [None, Between(float, 0, None, "neither"), Between(Integral, 1, None, "left")],
    "oob_score": ["boolean", SCORER_NAMES, callable],
    "decision_threshold": [
        *(Between(Real, 0, 1, "both"), SCORER_NAMES, callable),
        *(list, tuple, np.ndarray, None),
    ],
    "replace": ["boolean"],
    "honest": ["boolean"],
    "max_features_per_tree": [
        Between(Integral, 1, None, "left"),
        Between(float, 0, 1, "right"),
        {"sqrt", "log2"},
        None,
    ],
}


class LazyConstraints:
    """A class's `_parameter_constraints`, made when they are first needed.

    They are those of the scikit-learn class that it derives from, changed by its own `_rules`.
    """

    def __get__(self, model: object, kind: type) -> Rules:
        return _constraints_of(kind)


@cache
def _constraints_of(kind: Any) -> Rules:
    inherited = (vars(base).get("_parameter_constraints") for base in kind.__mro__)
    theirs = RandomForestRegressor._parameter_constraints
    rules = next((own for own in inherited if isinstance(own, dict)), theirs) | _RULES
    for base in reversed(kind.__mro__):
        rules |= vars(base).get("_rules", {})
    return {name: constraints(rules[name]) for name in kind._get_param_names() if name in rules}


def from_parameters(kind: type[_Value], model: object, **others: object) -> _Value:
    """Make a dataclass from those of a model's parameters that have the names of its fields."""
    given = vars(model) | others
    names = kind.__dataclass_fields__  # type: ignore[attr-defined]
    return kind(**{name: given[name] for name in names if name in given})


def refuse_misnamed(model: object, arguments: Mapping[str, object]) -> None:
    """Raise Python's own error for unknown arguments of `fit`, with a hint for a likely one."""
    if arguments:
        name = "groups" if "groups" in arguments else min(arguments)
        hint = " Pass each row's group as sample_groups." if name == "groups" else ""
        raise TypeError(
            f"{type(model).__name__}.fit() got an unexpected keyword argument {name!r}.{hint}"
        )


def current_criterion(criterion: str) -> str:
    if isinstance(criterion, str) and criterion == "friedman_mse":
        message = 'criterion="friedman_mse" is deprecated; it is the same as "squared_error".'
        warnings.warn(message, FutureWarning, stacklevel=3)
        return "squared_error"
    return criterion


def draw_seeds(random_state: Seed, n_seeds: int) -> list[int]:
    """Return the seeds that scikit-learn draws. A new `RandomState` costs twenty small trees."""
    if isinstance(random_state, int):
        return list_units(Draw(random_state, n_seeds, MAX_SEED)).tolist()
    return check_random_state(random_state).randint(MAX_SEED, size=n_seeds).tolist()
