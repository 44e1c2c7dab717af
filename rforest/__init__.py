"""Fast, exact random forests with scikit-learn's API."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from . import feature_selection, impute, inspection, model_selection
from ._core import BUILD, available_builds
from ._estimators.boosted import BoostedForestClassifier, BoostedForestRegressor
from ._estimators.causal import CausalForest
from ._estimators.convert import from_sklearn
from ._estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from ._estimators.quantile_forest import RandomForestQuantileRegressor
from ._estimators.survival import RandomSurvivalForest
from ._estimators.trees import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from ._estimators.unsupervised import IsolationForest, RandomTreesEmbedding
from .io import load, save

__version__ = version("rforest")

__all__ = [
    "BUILD",
    "BoostedForestClassifier",
    "BoostedForestRegressor",
    "CausalForest",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "IsolationForest",
    "RandomForestClassifier",
    "RandomForestQuantileRegressor",
    "RandomForestRegressor",
    "RandomSurvivalForest",
    "RandomTreesEmbedding",
    "available_builds",
    "feature_selection",
    "from_sklearn",
    "impute",
    "inspection",
    "load",
    "model_selection",
    "save",
]


def __getattr__(name: str) -> ModuleType:
    """Import the modules that need an optional extra only when they are used."""
    if name in ("dask", "plot"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
