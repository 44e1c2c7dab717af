"""Which models the tools take, and what they explain of one."""

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from .._estimators.access import features_of, forest_of
from .._estimators.base import Estimator
from .._estimators.convert import from_sklearn
from .._estimators.ensemble import Forest
from .._estimators.trees import TreeEstimator
from .._forest.explain.mean import TreeMean
from .._forest.types import Matrix
from .._input.containers import TableLike
from .._model.fitted import FittedForest

#: The ways of combining trees that are sums over them.
SUMS = ("mean", "vote")


def require_forest(model: object, or_tree: bool = False) -> None:
    """A boosted forest is refused too: each of its trees only corrects those before it."""
    refuse_wrapper(model)
    if not isinstance(model, (Forest, TreeEstimator) if or_tree else Forest):
        raise TypeError(
            f"model must be an rforest {'tree or ' * or_tree}forest of independent trees, "
            f"not {type(model).__name__}."
        )


def refuse_wrapper(model: object) -> None:
    if isinstance(model, Pipeline):
        raise TypeError(
            "model is a Pipeline. Pass its last step, model[-1], and the rows as that step sees "
            "them, model[:-1].transform(X)."
        )
    if hasattr(model, "best_estimator_"):
        raise TypeError(f"model is a search ({type(model).__name__}); pass its best_estimator_.")


def as_ours(model: BaseEstimator) -> Estimator:
    """Return a fitted estimator of ours whose leaves hold something to explain."""
    refuse_wrapper(model)
    ours = model if isinstance(model, Estimator) else from_sklearn(model)
    if response_of(forest_of(ours)) is None:
        raise TypeError(f"{type(model).__name__} predicts nothing that could be explained.")
    return ours


def response_of(forest: FittedForest) -> str | None:
    """Name what the leaves hold."""
    return "probability" if forest.outcome.classes else forest.reducer.meaning


def tree_mean(forest: FittedForest, vote: bool) -> TreeMean:
    return TreeMean(forest.ensemble, vote, forest.schema.column_of_feature)


def read_finite(model: Estimator, X: TableLike) -> Matrix:
    return forest_of(model).schema.refuse_too_large(features_of(model, X))
