"""Fast, exact random forests with scikit-learn's API."""

from importlib.metadata import version

from . import inspection
from ._compat.convert import from_sklearn
from ._compat.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from ._compat.quantile_forest import RandomForestQuantileRegressor
from ._compat.trees import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from ._core import BUILD, available_builds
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
    "RandomForestClassifier",
    "RandomForestQuantileRegressor",
    "RandomForestRegressor",
    "available_builds",
    "from_sklearn",
    "inspection",
    "load",
    "save",
]
