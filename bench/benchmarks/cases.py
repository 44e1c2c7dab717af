"""One case for each path through the library."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sklearn.ensemble
import sklearn.tree

import rforest
from bench.benchmarks import datasets
from bench.benchmarks.datasets import Data, binary, classes, counts, regression


@dataclass(frozen=True)
class Case:
    data: Callable[[int], Data]
    parameters: dict[str, Any] = field(default_factory=dict)
    family: str = "RandomForest"
    weighted: bool = False

    def model(self, data: Data, n_trees: int, ours: bool = True) -> Any:
        """Raises TypeError or, at fit, ValueError where scikit-learn lacks the path."""
        name = self.family + ("Regressor" if data.is_regression else "Classifier")
        is_tree = self.family.endswith("Tree")
        library = rforest if ours else sklearn.tree if is_tree else sklearn.ensemble
        size = {} if is_tree else {"n_estimators": n_trees}
        return getattr(library, name)(random_state=0, **size, **self.parameters)

    def fit(self, model: Any, data: Data) -> Any:
        weights = np.linspace(0.1, 2, len(data.y)) if self.weighted else None
        return model.fit(data.X, data.y, weights)


CASES = {
    "gini": Case(binary),
    "entropy": Case(binary, {"criterion": "entropy"}),
    "entropy, 26 classes": Case(classes, {"criterion": "entropy"}),
    "500 classes": Case(lambda n_rows: classes(min(n_rows, 10_000), 500)),
    "squared_error": Case(regression),
    "poisson": Case(counts, {"criterion": "poisson"}),
    "absolute_error": Case(regression, {"criterion": "absolute_error", "max_features": 0.3}),
    "sparse": Case(datasets.words),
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
    "one tree": Case(binary, family="DecisionTree"),
    "data frame": Case(lambda n_rows: datasets.as_frames(binary(n_rows))),
    # scikit-learn has none of these.
    "misclassification": Case(binary, {"criterion": "misclassification"}),
    "vote": Case(binary, {"aggregation": "vote"}),
    "median": Case(regression, {"aggregation": "median"}),
    "no replacement": Case(binary, {"replace": False}),
    "features per tree": Case(binary, {"max_features_per_tree": 0.5}),
}
