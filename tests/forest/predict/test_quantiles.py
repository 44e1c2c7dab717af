from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import data_for, small

import rforest
from rforest._core.reduce.quantiles import QuantileReader
from rforest._estimators.access import forest_of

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


@pytest.mark.parametrize("decimals", [0, 9])
@pytest.mark.parametrize("weighing", ["bootstrap", "row weights", "weights as odds"])
def test_quantiles_of_large_leaves(decimals, weighing):
    bootstrap = weighing != "row weights"
    model = small(rforest.RandomForestQuantileRegressor, max_depth=2, bootstrap=bootstrap)
    X, y = data_for(model, 3000, 2)
    y, weights = y.round(decimals), np.random.default_rng(0).random(3000) ** 4
    model.set_params(max_features=2).fit(X, y, None if weighing == "bootstrap" else weights)
    expected = oracle(model, X, y, X[:25], 1 if bootstrap else weights)
    assert_array_equal(model.predict(X[:25], QUANTILES), expected)


def test_many_quantiles_are_those_asked_for_one_by_one():
    model = small(rforest.RandomForestQuantileRegressor, min_samples_leaf=100)
    X, y = data_for(model, 2000)
    levels = np.random.default_rng(0).random(200)
    model.fit(X, y)
    expected = np.column_stack([model.predict(X[:9], level) for level in levels])
    assert_array_equal(model.predict(X[:9], levels), expected)


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("min_samples_leaf", [1, 80])
@pytest.mark.parametrize("of_samples", [True, False])
def test_running_medians_are_those_of_the_first_trees(n_outputs, min_samples_leaf, of_samples):
    kind = rforest.RandomForestQuantileRegressor if of_samples else rforest.RandomForestRegressor
    model = small(kind, n_estimators=12, min_samples_leaf=min_samples_leaf)
    X, y = data_for(model, 500, n_outputs)
    model.set_params(aggregation="mean" if of_samples else "median").fit(X, y.round(2))
    ensemble = forest_of(model).ensemble
    leaves = ensemble.map_rows(X, np.asarray, 1, rows_last=True)
    leaves[np.random.default_rng(0).random(leaves.shape) < 0.6] = -1
    reduce = forest_of(model).reducer.reduction(ensemble)
    for tree, found in enumerate(forest_of(model).reducer.running(ensemble)(leaves)):
        expected = reduce(np.where(np.arange(12)[:, None] <= tree, leaves, -1))
        assert_array_equal(found[leaves[tree] >= 0], expected[leaves[tree] >= 0])


def test_intervals_cover_what_they_claim():
    model = rforest.RandomForestQuantileRegressor(50, min_samples_leaf=20, random_state=0)
    (X, y), (X_test, y_test) = data_for(model, 40_000), data_for(model, 40_000, seed=1)
    low, high = model.fit(X, y).predict(X_test, [0.05, 0.95]).T
    assert_allclose(np.mean((low <= y_test) & (y_test <= high)), 0.9, atol=0.03)


@pytest.mark.parametrize("quantiles", [-0.1, [0.5, 95], [np.nan], [], [[0.5]]])
def test_bad_quantiles_are_refused(quantiles):
    model = small(rforest.RandomForestQuantileRegressor).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match=r"in \[0, 1\]"):
        model.predict([[0]], quantiles)


@pytest.mark.parametrize("skew", [0, 3])
def test_the_work_for_a_row_grows_slowly_with_its_leaves(skew):
    """The kernel calls back after a fixed amount of work, so the calls count it."""

    def work(n_rows):
        y = np.random.default_rng(0).normal(size=n_rows)
        model = small(rforest.RandomForestQuantileRegressor, n_estimators=20, bootstrap=False)
        trees = forest_of(model.fit(np.zeros((n_rows, 1)), y, np.exp(skew * y))).ensemble.trees
        leaves, out, check = np.zeros((20, 20_000), np.int32), np.empty((20_000, 1, 3)), Mock()
        QuantileReader(trees).read(leaves, np.array([0.1, 0.5, 0.9]), out, check)
        return check.call_count

    assert 0 < work(100_000) <= 3 * work(2000)


def test_a_long_read_of_quantiles_can_be_stopped():
    model = small(rforest.RandomForestQuantileRegressor, max_depth=1)
    X, y = data_for(model, 4000)
    ensemble = forest_of(model.fit(X, y)).ensemble
    leaves = ensemble.map_rows(X, np.asarray, 1, rows_last=True)
    levels, out = np.linspace(0, 1, 999), np.full((4000, 1, 999), np.inf)
    with pytest.raises(InterruptedError):
        QuantileReader(ensemble.trees).read(leaves, levels, out, Mock(side_effect=InterruptedError))
    assert np.isfinite(out[0]).all()
    assert np.isinf(out[-1]).all()
