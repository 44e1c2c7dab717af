"""Fast, exact random forests with scikit-learn's API."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from . import inspection, model_selection
from ._core import BUILD, available_builds
from ._estimators.convert import from_sklearn
from ._estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from ._estimators.quantile_forest import RandomForestQuantileRegressor
from ._estimators.survival.forest import RandomSurvivalForest
from ._estimators.trees import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from ._estimators.unsupervised.embedding import RandomTreesEmbedding
from ._estimators.unsupervised.isolation import IsolationForest
from ._export.exportable import register_with_skl2onnx as _register_with_skl2onnx
from .io import load, save

__version__ = version("rforest")

__all__ = [
    "BUILD",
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
    "from_sklearn",
    "inspection",
    "load",
    "model_selection",
    "save",
]

_register_with_skl2onnx(
    model_selection.OutOfBagSearch,
    *(kind for kind in map(globals().get, __all__) if isinstance(kind, type)),
)


def __getattr__(name: str) -> ModuleType:
    """Import the modules that need an optional extra only when they are used."""
    if name in ("dask", "plot"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
