"""Importances of many trees at once, against those of each tree alone."""

import numpy as np
import pytest

from rforest import RandomForestRegressor
from rforest._estimators.access import forest_of
from rforest._forest import gains
from rforest._forest.statistics import node_statistics


def shares_of(tree):
    branches = tree.branches()
    by_node = gains.split_gains(branches["left"], node_statistics(tree, scaled=True))
    is_split = branches["left"] != 0
    by_feature = np.bincount(branches["feature"][is_split], by_node[is_split], 5)
    return by_feature / (by_feature.sum() or 1)


@pytest.mark.parametrize("batch_size", [1, 400, 10_000])
@pytest.mark.parametrize("honest", [False, True])
def test_importances_in_batches_are_those_of_each_tree(honest, batch_size, monkeypatch):
    monkeypatch.setattr(gains, "_BATCH_SIZE", batch_size)
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(100, 3)), rng.integers(4, size=100), np.ones(100)]
    model = RandomForestRegressor(4, honest=honest, categorical_features=[3], random_state=0)
    grown, unsplit = (forest_of(model.fit(X, y)).trees for y in (X.sum(axis=1), X[:, 4]))
    for trees in [], unsplit, [unsplit[0], grown[0].widened(), unsplit[1], *grown[1:], unsplit[2]]:
        weights, shares = rng.normal(size=len(trees)), np.reshape([*map(shares_of, trees)], (-1, 5))
        shape = grown[0].shape
        np.testing.assert_allclose(gains.importances_of(shape, trees), shares.sum(axis=0))
        np.testing.assert_allclose(
            gains.importances_of(shape, trees, weights), abs(weights) @ shares
        )
