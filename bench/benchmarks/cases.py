"""One case for each path through the library."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import NamedTuple

import numpy as np
import sklearn.ensemble
import sklearn.tree
from sklearn.base import BaseEstimator

import rforest

from . import datasets
from .datasets import Data, binary, classes, counts, regression


def forest_for(data: Data, library: ModuleType = rforest, **parameters: object) -> BaseEstimator:
    kind = library.RandomForestRegressor if data.is_regression else library.RandomForestClassifier
    return kind(**{"random_state": 0} | parameters)


class Size(NamedTuple):
    n_rows: int  # with those held out
    n_trees: int


@dataclass(frozen=True)
class Case:
    data: Callable[[int], Data]
    parameters: dict[str, object] = field(default_factory=dict)
    family: str = "RandomForest"
    weighted: bool = False
    size: Size | None = None  # for a case that is about its shape

    @property
    def is_one_tree(self) -> bool:
        return self.family.endswith("Tree")

    def model(self, data: Data, n_trees: int, ours: bool = True) -> BaseEstimator:
        name = self.family + ("Regressor" if data.is_regression else "Classifier")
        library = rforest if ours else sklearn.tree if self.is_one_tree else sklearn.ensemble
        size = {} if self.is_one_tree else {"n_estimators": n_trees}
        return getattr(library, name)(random_state=0, **size, **self.parameters)

    def fit(self, model: BaseEstimator, data: Data) -> BaseEstimator:
        weights = np.linspace(0.1, 2, len(data.y)) if self.weighted else None
        return model.fit(data.X, data.y, weights)


SHARED_WITH_SKLEARN = {
    "gini": Case(binary),
    "entropy": Case(binary, {"criterion": "entropy"}),
    "entropy, 26 classes": Case(classes, {"criterion": "entropy"}),
    "squared_error": Case(regression),
    "poisson": Case(counts, {"criterion": "poisson"}),
    "absolute_error": Case(regression, {"criterion": "absolute_error", "max_features": 0.3}),
    "sparse": Case(datasets.words),
    "sparse, long documents": Case(datasets.documents, size=Size(10_000, 20)),
    "missing values": Case(lambda n_rows: datasets.with_gaps(binary(n_rows))),
    "categories": Case(
        lambda n_rows: datasets.few_levels(n_rows, 12), {"categorical_features": list(range(30))}
    ),
    "multi-label": Case(lambda n_rows: binary(n_rows, 5)),
    "multi-output regression": Case(lambda n_rows: regression(n_rows, 5)),
    "weights, bootstrap": Case(binary, weighted=True),
    "weights, no bootstrap": Case(binary, {"bootstrap": False}, weighted=True),
    "min_samples_leaf": Case(binary, {"min_samples_leaf": 5}),
    "leaf budget": Case(binary, {"max_leaf_nodes": 100}),
    "pruning": Case(binary, {"ccp_alpha": 1e-4}),
    "monotonic": Case(regression, {"monotonic_cst": [0, 0, 1] + [0] * 17}),
    "out-of-bag": Case(binary, {"oob_score": True}),
    "extra-trees": Case(binary, family="ExtraTrees"),
    "extra-trees regression": Case(regression, family="ExtraTrees"),
    "extra-trees, several outputs": Case(lambda n_rows: regression(n_rows, 3), family="ExtraTrees"),
    "extra-trees, weights": Case(binary, family="ExtraTrees", weighted=True),
    "one tree": Case(binary, family="DecisionTree"),
    "data frame": Case(lambda n_rows: datasets.as_frames(binary(n_rows))),
    "500 classes": Case(lambda n_rows: classes(n_rows, 500), size=Size(10_000, 5)),
    "500 labels": Case(lambda n_rows: binary(n_rows, 500), size=Size(2500, 10)),
    "500 outputs": Case(lambda n_rows: regression(n_rows, 500), size=Size(2500, 10)),
    "100,000 columns": Case(
        lambda n_rows: datasets.split(*datasets.wide(n_rows, 100_000)), size=Size(250, 100)
    ),
}

CASES = SHARED_WITH_SKLEARN | {
    "misclassification": Case(binary, {"criterion": "misclassification"}),
    "vote": Case(binary, {"aggregation": "vote"}),
    "median": Case(regression, {"aggregation": "median"}),
    "no replacement": Case(binary, {"replace": False}),
    "skip constant features": Case(datasets.few_levels, {"skip_constant_features": True}),
    "features per tree": Case(binary, {"max_features_per_tree": 0.5}),
}
