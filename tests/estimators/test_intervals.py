"""The quantile forest's calibrated intervals, and what it predicts by default."""

import itertools
import pickle

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from samples import data_for, with_gaps
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

import rforest
from rforest.inspection import oob_curve


def forest(n_estimators=100, **parameters):
    return rforest.RandomForestQuantileRegressor(n_estimators, random_state=0, **parameters)


def uneven_noise(n_rows, seed):
    """The noise is skewed, and five times as wide where the second column is positive."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 3))
    return X, 2 * X[:, 0] + np.where(X[:, 1] > 0, 1, 0.2) * rng.exponential(size=n_rows)


def covers(interval, y):
    return (interval[..., 0] <= y) & (y <= interval[..., 1])


def true_coverage(interval, X):
    """Work it out from the distribution of `uneven_noise`, which leaves less to chance."""
    low, high = scipy.stats.expon.cdf(interval.T, 2 * X[:, 0], np.where(X[:, 1] > 0, 1, 0.2))
    return np.mean(high - low)


@pytest.mark.parametrize(("leaf", "n_trees"), [(1, 100), (10, 60), (1000, 120)])
def test_coverage_is_as_asked_at_any_leaf_size(leaf, n_trees):
    model = forest(n_trees, min_samples_leaf=leaf, max_features=2)
    asked, found = [0.5, 0.9, 0.99], []
    for seed in range(2):  # one calibration's coverage varies by about 0.005
        model.fit(*uneven_noise(10_000, seed))
        X, _ = uneven_noise(2000, seed + 2)
        intervals = [model.predict_interval(X, coverage) for coverage in asked]
        for inner, outer in itertools.pairwise([model.predict(X)[:, None], *intervals]):
            assert covers(outer, inner.T).all()
        found.append([true_coverage(interval, X) for interval in intervals])
    assert_allclose(np.mean(found, axis=0), asked, atol=0.02)


def skewed_costs(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 3))
    return X, rng.lognormal(X[:, 0], 1.5)


@pytest.mark.parametrize("sign", [1, -1])
def test_skewed_targets_miss_each_end_equally_and_no_end_crosses_zero(sign):
    (X, y), (new, truth) = skewed_costs(8000, 0), skewed_costs(8000, 1)
    interval = forest(50, min_samples_leaf=10).fit(X, sign * y).predict_interval(new)
    below, above = sign * truth < interval[:, 0], sign * truth > interval[:, 1]
    assert_allclose([below.mean(), above.mean()], 0.05, atol=0.015)
    assert (sign * interval >= 0).all()


def test_a_stored_model_with_one_multiple_for_both_ends_keeps_its_intervals():
    X, y = skewed_costs(200, 0)
    state = forest(20, min_samples_leaf=5).fit(X, y).__getstate__()
    reducer = state["forest"]["reducer"]
    del reducer["signs"], reducer["threshold"], reducer["is_recalibrated"]
    reducer |= {"multiples": np.arange(1.0, 20)[:, None], "least_spreads": np.array([0.5])}
    model = forest()
    model.__setstate__(state)
    low, median, high = model.predict(X, [0.1, 0.5, 0.9]).T
    below = 0.9 * (median - low) + 0.1 * (high - median) + 0.5
    above = 0.1 * (median - low) + 0.9 * (high - median) + 0.5
    expected = np.c_[median - 19 * below, median + 19 * above]
    assert_allclose(model.predict_interval(X, 0.95), expected, 1e-6)


def test_width_adapts_to_the_row():
    model = forest(min_samples_leaf=10).fit(*uneven_noise(3000, 0))
    X, y = uneven_noise(4000, 1)
    interval, is_noisy = model.predict_interval(X), X[:, 1] > 0
    assert np.diff(interval[is_noisy]).mean() > 3 * np.diff(interval[~is_noisy]).mean()
    for rows in is_noisy, ~is_noisy:
        assert_allclose(covers(interval[rows], y[rows]).mean(), 0.9, atol=0.05)


def test_ties_never_lower_the_coverage():
    (X, y), (new, truth) = uneven_noise(8000, 0), uneven_noise(8000, 1)
    model = forest(min_samples_leaf=20).fit(X, 0.1 * y.round())
    for coverage in 0.7, 0.8, 0.9, 0.95:
        interval = model.predict_interval(new, coverage)
        assert covers(interval, 0.1 * truth.round()).mean() > coverage - 0.02
    assert_array_equal(model.fit(X, np.full(len(y), 3.5)).predict_interval(new), 3.5)


def test_coverage_is_of_the_weighted_rows():
    (X, y), (new, truth) = uneven_noise(8000, 0), uneven_noise(8000, 1)
    weights = np.where(y - 2 * X[:, 0] > 1, 5.0, 1.0)
    weights[:2000], y[:2000] = 0, 1e6
    interval = forest(min_samples_leaf=20).fit(X, y, weights).predict_interval(new, 0.8)
    new_weights = np.where(truth - 2 * new[:, 0] > 1, 5, 1)
    assert_allclose(np.average(covers(interval, truth), weights=new_weights), 0.8, atol=0.03)


def test_each_output_is_calibrated_by_itself():
    (X, y), (new, truth) = uneven_noise(3000, 0), uneven_noise(4000, 1)
    model = forest(min_samples_leaf=5).fit(X, np.c_[y, -1e3 * y])
    interval = model.predict_interval(new)
    assert interval.shape == (4000, 2, 2)
    assert_allclose(covers(interval, np.c_[truth, -1e3 * truth]).mean(axis=0), 0.9, atol=0.03)


@pytest.mark.parametrize("layout", [with_gaps, scipy.sparse.csc_array])
def test_saving_threads_and_a_warm_start_change_no_bit(layout, tmp_path):
    X, y = uneven_noise(500, 0)
    X = layout(X)
    model = forest(20).fit(X, y)
    rforest.save(model, tmp_path / "model")
    grown = forest(10, n_jobs=2, warm_start=True).fit(X, y).set_params(n_estimators=20).fit(X, y)
    for other in rforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), grown:
        assert_array_equal(other.predict_interval(X), model.predict_interval(X))


def test_intervals_that_cannot_be_vouched_for_are_refused():
    X, y = uneven_noise(19, 0)
    model = forest(40).fit(X, y)
    assert np.isfinite(model.predict_interval(X, 0.9)).all()
    with pytest.raises(ValueError, match=r"19 held-out rows.*at most 0\.9\."):
        model.predict_interval(X, 0.91)
    for coverage in 0, 1, 90, np.nan, "0.9", [0.9]:
        with pytest.raises(ValueError, match="between 0 and 1"):
            model.predict_interval(X, coverage)
    del model.estimators_[3:]
    whole_samples = forest(3, bootstrap=False), forest(3, replace=False, max_samples=1.0)
    for other in model, *(other.fit(X, y) for other in whole_samples):
        with pytest.raises(ValueError, match="no such calibration"):
            other.predict_interval(X)


@pytest.mark.parametrize(
    ("default", "scored"), [(0.9, 0.9), ([0.1, 0.9], 0.5), ("mean", "mean")], ids=str
)
def test_default_quantiles_serve_inside_a_pipeline_and_out_of_bag(default, scored):
    plain = forest(40)
    X, y = data_for(plain)
    plain.fit(X, y)
    model = clone(plain).set_params(default_quantiles=default, oob_score=True)
    pipeline = make_pipeline(model).fit(X, y)
    assert_array_equal(pipeline.predict(X), plain.predict(X, default))
    assert pipeline.score(X, y) == r2_score(y, plain.predict(X, scored))
    assert_array_equal(model.oob_quantiles(X, y), plain.oob_quantiles(X, y, default))
    assert_array_equal(model.oob_prediction_, plain.oob_quantiles(X, y, scored))
    assert_allclose(oob_curve(model, X, y)[-1], model.oob_score_)


def test_the_mean_is_that_of_a_plain_forest():
    plain = rforest.RandomForestRegressor(10, min_samples_leaf=5, random_state=0)
    X, y = data_for(plain)
    model = forest(10, min_samples_leaf=5).fit(X, y)
    assert_allclose(model.predict(X, quantiles="mean"), plain.fit(X, y).predict(X))
    with pytest.raises(ValueError, match="leaves hold medians"):
        model.set_params(criterion="absolute_error").fit(X, y).predict(X, quantiles="mean")


def test_negative_weights_are_refused():
    with pytest.raises(ValueError, match="Negative weights"):
        forest(bootstrap=False).fit(np.eye(3), [1, 2, 3], [3, -1, 1])


@pytest.mark.parametrize("default", [1.5, [0.5, 2], [], "median", ["mean"], None])
def test_unusable_default_quantiles_are_refused_by_fit(default):
    with pytest.raises(ValueError, match="default_quantiles"):
        forest(default_quantiles=default).fit(*uneven_noise(20, 0))


def test_rows_without_weight_do_not_widen_the_intervals():
    (X, y), (new, truth) = uneven_noise(25_000, 0), uneven_noise(12_000, 1)
    model = forest(100).fit(X, y, np.arange(len(y)) % 5 < 2)
    assert_allclose(covers(model.predict_interval(new), truth).mean(), 0.9, atol=0.02)
