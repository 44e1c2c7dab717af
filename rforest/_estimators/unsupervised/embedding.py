"""A sparse code for each row: the leaves that it reaches in random trees."""

from typing import ClassVar

import numpy as np
import sklearn.ensemble
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.validation import _check_feature_names_in

from ..._forest.types import Array
from ..._input.containers import TableLike
from ..base import csr_class
from ..docs import documented
from ..parameters import Seed
from ..trees import ExtraTreeRegressor
from .base import UnsupervisedForest


@documented
class RandomTreesEmbedding(UnsupervisedForest, sklearn.ensemble.RandomTreesEmbedding):
    """A transformer that marks the leaf that a row reaches in each of many random trees.

    Rows that lie close together share many leaves, so a linear model on the result can follow
    curved boundaries.
    """

    _leaf_meaning = None
    _parameter_constraints = sklearn.ensemble.RandomTreesEmbedding._parameter_constraints | {
        "categorical_features": ExtraTreeRegressor._parameter_constraints["categorical_features"]
    }
    _parameter_docs: ClassVar = {
        "sparse_output": ("bool", "Whether transform gives a CSR matrix, or a dense array.")
    }

    bootstrap = False
    max_samples = None
    max_features = 1

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = 5,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        sparse_output: bool = True,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: ArrayLike | None = None,
    ) -> None:
        self._store_parameters(locals())

    def fit_transform(
        self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> csr_matrix | csr_array | Array:
        """Grow the forest as `fit` does, and return what `transform` gives for the same rows."""
        return self.fit(X, y, sample_weight)._embed(X)

    def transform(self, X: TableLike) -> csr_matrix | csr_array | Array:
        """Return a column for each leaf of each tree, which is 1 in the rows that reach it."""
        return self._embed(X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the columns of `transform`, which hold a tree's and a leaf's id."""
        leaf_ids = self._leaf_ids()
        _check_feature_names_in(self, input_features, generate_names=False)
        names = [
            f"randomtreesembedding_{tree}_{leaf}"
            for tree, ids in enumerate(leaf_ids)
            for leaf in ids.tolist()
        ]
        return np.array(names, object)

    @property
    def one_hot_encoder_(self) -> OneHotEncoder:
        """An encoder that turns the result of `apply` into that of `transform`."""
        leaf_ids = self._leaf_ids()
        encoder = OneHotEncoder(categories=leaf_ids, sparse_output=self.sparse_output)
        return encoder.fit([[ids[0] for ids in leaf_ids]])

    def _leaf_ids(self) -> list[Array]:
        return [np.sort(tree.leaf_ids).astype(np.intp) for tree in self._ensemble().trees]

    def _embed(self, X: TableLike) -> csr_matrix | csr_array | Array:
        """`set_output` wraps the public methods, so neither may call the other."""
        ensemble = self._ensemble()
        starts = np.cumsum([0, *(tree.n_leaves for tree in ensemble.trees)])
        ranks = [tree.leaf_ids.argsort().argsort() for tree in ensemble.trees]
        column_of_leaf = np.concatenate(ranks) + starts[:-1].repeat(np.diff(starts))
        columns = self._map_rows(ensemble, X, lambda leaves: column_of_leaf[leaves.T + starts[:-1]])
        row_starts = np.arange(0, columns.size + 1, len(ranks))
        parts = np.ones(columns.size), columns.ravel(), row_starts
        marks = csr_matrix(parts, shape=(len(columns), starts[-1]))  # this narrows the indices
        return csr_class()(marks) if self.sparse_output else marks.toarray()
