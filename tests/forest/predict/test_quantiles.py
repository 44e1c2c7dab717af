import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import data_for, small

import rforest

QUANTILES = [0, 0.05, 0.5, 1 / 3, 0.95, 1]


def oracle(model, X, Y, query, weights, out_of_bag=False):
    """Meinshausen's weights, spelled out as a matrix."""
    total = np.zeros((len(query), len(X)))
    for tree, rows in zip(model, model.estimators_samples_, strict=True):
        counts = np.bincount(rows, minlength=len(X))
        shared = (tree.apply(query)[:, None] == tree.apply(X)) * counts * weights
        total += (
            shared / shared.sum(axis=1, keepdims=True) * (counts[:, None] == 0 if out_of_bag else 1)
        )
    found = np.empty((len(query), Y.shape[1], len(QUANTILES)))
    for (row, output, q), _ in np.ndenumerate(found):
        y, w = Y[total[row] > 0, output], total[row][total[row] > 0]
        reached = np.cumsum(w[np.argsort(y)]) >= QUANTILES[q] * w.sum() * (1 - 1e-12)
        found[row, output, q] = np.sort(y)[reached.argmax()]
    return found.squeeze()


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("min_samples_leaf", [1, 7])
@pytest.mark.parametrize("bootstrap", [True, False])
def test_quantiles_are_meinshausens(n_outputs, min_samples_leaf, bootstrap):
    model = small(
        rforest.RandomForestQuantileRegressor,
        min_samples_leaf=min_samples_leaf,
        bootstrap=bootstrap,
        max_features=2,
    )
    X, y = data_for(model, 150, n_outputs)
    query, y, weights = data_for(model, 40, seed=1)[0], y.round(1), np.arange(150) % 4 / 3
    model.fit(X, y, weights)
    expected = oracle(model, X, y.reshape(150, -1), query, 1 if bootstrap else weights)
    assert_array_equal(model.predict(query, quantiles=QUANTILES), expected)
    assert_array_equal(model.predict(query), expected[..., 2])


def test_out_of_bag_quantiles():
    model = rforest.RandomForestQuantileRegressor(
        30, min_samples_leaf=3, oob_score=True, random_state=0
    )
    X, y = data_for(model)
    expected = oracle(model.fit(X, y), X, y[:, None], X, 1, out_of_bag=True)
    assert_array_equal(model.oob_quantiles(X, y, QUANTILES), expected)
    assert_array_equal(model.oob_prediction_, expected[:, 2])


def test_intervals_cover_what_they_claim():
    model = rforest.RandomForestQuantileRegressor(50, min_samples_leaf=20, random_state=0)
    X, y = data_for(model, 6000)
    low, high = model.fit(X[:3000], y[:3000]).predict(X[3000:], [0.05, 0.95]).T
    assert_allclose(np.mean((low <= y[3000:]) & (y[3000:] <= high)), 0.9, atol=0.03)


@pytest.mark.parametrize("quantiles", [-0.1, [0.5, 95], [np.nan], [], [[0.5]]])
def test_bad_quantiles_are_refused(quantiles):
    model = small(rforest.RandomForestQuantileRegressor).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match=r"in \[0, 1\]"):
        model.predict([[0]], quantiles)
