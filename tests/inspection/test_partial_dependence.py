"""Partial dependence is the mean prediction for changed rows, over a grid that suits the column."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.ensemble
import sklearn.inspection
from explanations import raw_table
from numpy.testing import assert_allclose, assert_array_equal
from samples import data_for, outputs, small, with_gaps

import rforest
from rforest.inspection import partial_dependence

Regressor, Classifier = rforest.RandomForestRegressor, rforest.RandomForestClassifier


def by_predicting(model, X, names, grids):
    """Return (entries, rows, and an axis per column)."""
    changed = (
        X.assign(**dict(zip(names, point, strict=True))) for point in itertools.product(*grids)
    )
    found = np.array([outputs(model, rows).reshape(len(X), -1) for rows in changed])
    return found.T.reshape(-1, len(X), *map(len, grids))


@pytest.mark.parametrize("names", [["day"], ["town"], ["shop"], ["size"], ["town", "day"]])
def test_any_column_of_a_raw_table(names):
    X, y = raw_table()
    model, weights = small(Regressor).fit(X, y), np.arange(len(X)) % 3
    options = {"grid_resolution": 7, "sample_weight": weights}
    found = partial_dependence(model, X, names, **options)
    both = partial_dependence(model, X, names, kind="both", **options)
    assert not any(pd.isna(grid).any() for grid in found.grid_values)
    expected = by_predicting(model, X, names, found.grid_values)
    assert_allclose(both.individual, expected)
    for result in found, both:
        assert_allclose(result.average, np.average(expected, axis=1, weights=weights))
    if names in (["town"], ["size"]):
        with_gap = model.predict(X.assign(**{names[0]: None}))
        assert_allclose(found.missing, np.average(with_gap, weights=weights))
    else:
        assert found.missing is None


def test_default_grids():
    X, y = raw_table()
    model = small(Regressor).fit(X, y)

    def grid(name, **options):
        return partial_dependence(model, X, name, **options).grid_values[0]

    assert_allclose(grid("size"), np.linspace(*X["size"].quantile([0.05, 0.95]), 100))
    assert grid("town").tolist() == ["Ayr", "Bath"]
    assert_array_equal(grid("day"), np.unique(X.day))
    assert np.isin(grid("day", grid_resolution=20), X.day).all()
    counts = X.shop.value_counts()
    assert counts[grid("shop", grid_resolution=5)].min() == counts.iloc[4]


def test_booleans_stay_booleans():
    X = pd.DataFrame({"is_open": np.arange(20) % 2 == 0})
    found = partial_dependence(small(Regressor).fit(X, 3 * X.is_open), X, "is_open")
    assert_array_equal(found.grid_values[0], [False, True], strict=True)
    assert_allclose(found.average, [[0, 3]])


def test_a_column_that_is_nearly_constant_keeps_its_range():
    X = np.r_[np.zeros(990), 1:11][:, None]
    model = small(Regressor).fit(X, X[:, 0])
    assert_allclose(partial_dependence(model, X, 0, grid_resolution=3).grid_values, [[0, 5, 10]])


def test_custom_dates_show_the_weekend_in_the_future():
    X, y = raw_table()
    model = small(Regressor).fit(X, y)
    found = partial_dependence(model, X, "day", custom_values={"day": ["2025-03-07", "2025-03-08"]})
    friday, saturday = found.average[0]
    assert saturday - friday > 3
    assert_array_equal(found.grid_values[0], np.array(["2025-03-07", "2025-03-08"], "M8[D]"))


@pytest.mark.parametrize(
    ("kind", "parameters", "n_outputs"),
    [
        (Classifier, {}, 1),
        (Classifier, {"aggregation": "vote", "min_samples_leaf": 5}, 2),
        (Classifier, {"calibration": "isotonic", "n_estimators": 30}, 1),
        (Regressor, {"aggregation": "median"}, 2),
        (rforest.RandomForestQuantileRegressor, {}, 1),
        (rforest.DecisionTreeRegressor, {}, 3),
    ],
)
def test_it_follows_what_the_model_predicts(kind, parameters, n_outputs):
    model = small(kind, **parameters)
    X, y = data_for(model, n_outputs=n_outputs)
    X = pd.DataFrame(with_gaps(X), columns=list("abcd"))
    found = partial_dependence(model.fit(X, y), X, "b")
    expected = by_predicting(model, X, ["b"], found.grid_values).mean(axis=1)
    assert_allclose(found.average, expected, atol=1e-12)
    assert len(set(found.output_names)) == len(expected)


def test_scikit_learn_agrees_on_its_own_model():
    theirs = sklearn.ensemble.RandomForestClassifier(4, random_state=0)
    X, y = data_for(theirs, n_classes=2)
    expected = sklearn.inspection.partial_dependence(theirs.fit(X, y), X, [1, 3], kind="both")
    found = partial_dependence(theirs, X, [1, 3], kind="both")
    assert found.output_names == ["class 1"]
    for name in "average", "individual":
        assert (found[name].shape, found[name].dtype) == (expected[name].shape, np.float64)
        assert_allclose(found[name], expected[name], atol=1e-12)


def test_threads_chunks_and_sparse_input_change_nothing(monkeypatch):
    model = small(Regressor, n_estimators=13)
    X, y = data_for(model)
    expected = partial_dependence(model.fit(X, y), X, 2).average
    model.set_params(n_jobs=3)
    assert_array_equal(partial_dependence(model, scipy.sparse.csc_array(X), 2).average, expected)
    monkeypatch.setattr("rforest._forest.explain.dependence._CELLS_PER_CHUNK", 100)
    for kind in "average", "both":
        assert_allclose(partial_dependence(model, X, 2, kind=kind).average, expected)


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        ("colour", {}, "no column 'colour'.*'town'"),
        (4, {}, "no column 4"),
        (["size", 3], {}, "each once"),
        ([], {}, "one or more"),
        ("size", {"kind": "all"}, "kind must be"),
        ("size", {"percentiles": (5, 95)}, "percentiles"),
        ("size", {"grid_resolution": 1}, "grid_resolution"),
        ("size", {"custom_values": {"size": []}}, "one or more values"),
        ("size", {"custom_values": {"size": [np.inf]}}, "too large"),
        ("day", {"custom_values": {"day": ["soon"]}}, "soon"),
    ],
)
def test_bad_arguments_are_refused(features, options, message):
    X, y = raw_table(50)
    with pytest.raises(ValueError, match=message):
        partial_dependence(small(Regressor).fit(X, y), X, features, **options)


def test_a_column_without_values_is_refused():
    X, y = raw_table(50)
    with pytest.raises(ValueError, match=r"'size' has no value.*custom_values"):
        partial_dependence(small(Regressor).fit(X, y), X.assign(size=np.nan), "size")
