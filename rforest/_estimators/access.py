"""All that the rest of the package may ask of an estimator, beyond its public API."""

from dataclasses import replace
from typing import TypeGuard

from numpy.typing import ArrayLike

from .._forest.grow.backends import count_threads
from .._forest.types import Matrix
from .._input.containers import TableLike
from .._input.schema import Schema
from .._model.fitted import FittedForest
from .._model.fitting import reread_training_data
from .._model.out_of_bag import HeldOut, OutOfBag
from .._model.reducers import Reducer
from .._model.spec import ForestSpec
from .base import Estimator
from .ensemble import Forest


def scores_out_of_bag(model: object) -> TypeGuard[Forest]:
    """Tell whether this is a bagged forest with a target, whether or not `oob_score` is on."""
    return isinstance(model, Forest) and "oob_score" in model.get_params(deep=False)


def spec_of(model: Estimator) -> ForestSpec:
    """Check the parameters, and return the kind of forest that they ask for."""
    return model._checked_spec()


def seeds_of(model: Forest) -> list[int]:
    return model._draw_seeds(model._spec())


def finish_fit(model: Forest, spec: ForestSpec, rows: HeldOut) -> None:
    """Make a model the estimator of a forest that was grown elsewhere."""
    model._finish_fit(spec, rows)


def forest_of(model: Estimator) -> FittedForest:
    return model._fitted()


def threshold_of(model: Estimator) -> float | None:
    """Return the threshold that `predict` follows, if any. Raise if it is out of date."""
    return model._fitted_to_decide().reducer.threshold


def snapshot(model: Estimator) -> Estimator:
    """Return a shallow copy, which a later fit leaves alone. `copy.copy` would copy the trees."""
    twin = object.__new__(type(model))
    twin.__dict__.update(vars(model))
    return twin


def features_of(model: Estimator, X: TableLike) -> Matrix:
    """Check X as `predict` does, and return it as the trees see it."""
    return model._read_features(model._fitted(), X)


def features_by(schema: Schema, model: Estimator, X: TableLike) -> Matrix:
    """The same as another schema of these columns reads it, with nothing prepared for the trees."""
    return model._read_features(replace(model._fitted(), schema=schema, reducer=Reducer()), X)


def threads_of(model: Estimator, n_rows: int) -> int:
    return model._n_threads(n_rows)


def out_of_bag_of(model: Forest, X: TableLike, y: ArrayLike) -> OutOfBag:
    """Check that X and y are the forest's training data."""
    forest = model._fitted()
    if not forest.outcome.has_target:
        raise ValueError(f"{type(model).__name__} has no target, and so no out-of-bag score.")
    if not model._spec().sampler.bootstrap:
        raise ValueError("Out of bag estimation only available if bootstrap=True")
    return reread_training_data(forest, features_of(model, X), X, y, count_threads(model.n_jobs))
