"""`to_onnx` predicts as the model does, or says why it cannot."""

import pickle

import numpy as np
import pandas as pd
import pytest
from export_samples import fitted, flats, timestamps, visits
from numpy.testing import assert_allclose, assert_array_equal
from onnx_runs import assert_predicts_the_same, run_onnx
from samples import DROP_INS, EXACT, FORESTS, column, data_for, small, with_gaps
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

import rforest
from rforest._estimators.access import forest_of
from rforest._forest.tree import CATEGORY_BITS, CATEGORY_ORDER


def check(model, X):
    assert_predicts_the_same(model, model.to_onnx(), X)


@pytest.mark.parametrize("kind", DROP_INS)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_numbers_with_gaps(kind, n_outputs):
    model = small(kind, min_samples_leaf=2)
    X, y = data_for(model, 200, n_outputs)
    check(model.fit(with_gaps(X), y), with_gaps(data_for(model, 500, seed=1)[0], seed=1))


@pytest.mark.parametrize(("kind", "aggregation"), [(FORESTS[0], "vote"), (FORESTS[1], "median")])
@pytest.mark.parametrize("n_trees", [1, 4, 5])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_votes_and_medians(kind, aggregation, n_trees, n_outputs):
    model, X, _ = fitted(
        kind, n_outputs, aggregation=aggregation, n_estimators=n_trees, max_depth=4
    )
    check(model, with_gaps(X))


def test_tied_votes_go_to_the_first_class():
    model, _, _ = fitted(rforest.RandomForestClassifier, n_estimators=2)
    X = data_for(model, 300, seed=1)[0]
    assert (model.predict_proba(X) == 0.5).any()
    assert_array_equal(run_onnx(model.to_onnx(), X)[0], model.predict(X))


def test_outputs_with_different_numbers_of_text_classes():
    X = column(np.arange(12.0))
    y = np.c_[list("ab" * 6), list("xyz" * 4)]
    check(small(rforest.RandomForestClassifier).fit(X, y), X)


@pytest.mark.parametrize("kind", DROP_INS)
def test_raw_tables_with_unseen_levels(kind):
    X, y = flats()
    model = small(kind, categorical_features=["floor"])
    model.fit(X, np.where(y > 3, "dear", "cheap") if is_classifier(model) else y)
    query = flats(n_streets=50, seed=1)[0]
    check(model, query.assign(floor=query["floor"].replace({0: 9, 1: 1.5, 2: np.nan})))


def test_sets_and_orders_of_levels_across_a_warm_start():
    X, y = flats(2000, n_streets=600)
    early = ((X["town"] != "Lima") & (X["street"] < "street 5")).to_numpy()
    model = small(rforest.RandomForestRegressor, warm_start=True).fit(X[early], y[early])
    model.set_params(n_estimators=12).fit(X, y)
    kinds = {
        kind for member in model for kind in forest_of(member).trees[0].branches()["kind"].tolist()
    }
    assert {CATEGORY_BITS, CATEGORY_ORDER} <= kinds
    check(pickle.loads(pickle.dumps(model)), flats(n_streets=650, seed=1)[0])


@pytest.mark.parametrize(
    "levels",
    [
        pd.Categorical(["small", "large", "medium"], ["small", "medium", "large"], ordered=True),
        [1.6, 2.0, 2.4],
        [2**60, 2**60 + 1, 2**60 + 2],
        ["7", "08", "HQ"],
        ["7", "8", "9"],
        ["ø", "é", "日本"],
    ],
    ids=lambda levels: str(levels[0]),
)
def test_levels_of_every_type_that_onnx_has(levels):
    X = pd.DataFrame({"label": pd.Series(levels).repeat(4)})
    declared = None if isinstance(levels, pd.Categorical) else ["label"]
    model = rforest.RandomForestRegressor(categorical_features=declared, **EXACT)
    [found] = run_onnx(model.fit(X, np.repeat([10, 50, 20], 4)).to_onnx(), X[::4])
    assert_allclose(found.ravel(), [10, 50, 20])


def test_a_set_of_thousands_of_runs_of_levels():
    X = pd.DataFrame({"code": [f"c{number:06}" for number in range(5000)]})
    model = rforest.DecisionTreeRegressor().fit(X, np.arange(len(X)) % 2)
    check(model, pd.concat([X, pd.DataFrame({"code": ["new"]})]))


def test_spaces_around_a_level_do_not_matter():
    X = pd.DataFrame({"job": ["cook", "cook ", " head cook", "nurse", None, None]})
    model = rforest.DecisionTreeRegressor().fit(X, [1, 1, 2, 3, 4, 4])
    for jobs in ["  cook", "head cook  ", "nurse ", "head  cook", "cook\t"], [" ", ""]:
        check(model, pd.DataFrame({"job": jobs}))


def test_float64_cuts_and_values_right_at_float32_cuts():
    X, y = timestamps()
    model = small(rforest.RandomForestRegressor).fit(X, y + 10 * X["noise"])
    cuts = np.float32([0.05, 0.15])
    steps = np.spacing(cuts).astype(float)[:, None] * np.arange(-8, 9) / 4
    middles = (cuts[:, None] + steps).ravel()
    near = np.r_[middles, np.nextafter(middles, 0), np.nextafter(middles, 1)]
    check(model, X.drop(columns="noise").merge(pd.DataFrame({"noise": near}), how="cross"))


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1.7e9), (0, 0)])
def test_targets_that_float32_cannot_hold(scale, offset):
    X, y = data_for(rforest.RandomForestRegressor())
    model = small(rforest.RandomForestRegressor).fit(X, y * scale + offset)
    assert_allclose(run_onnx(model.to_onnx(), X)[0].ravel(), model.predict(X), 1e-11, 1e-11 * scale)


def test_what_onnx_cannot_express_is_refused_with_the_reason():
    X, y = visits()
    numbers, bins = X[["price"]], pd.DataFrame({"band": pd.cut(y, 3, ordered=True)})
    refused = {
        "leaf indicators": rforest.RandomTreesEmbedding(2).fit(numbers),
        "quantiles": small(rforest.RandomForestQuantileRegressor).fit(numbers, y),
        "labels": rforest.DecisionTreeClassifier().fit(numbers, X["day"].to_numpy()),
        "rforest.save": rforest.RandomSurvivalForest(2).fit(
            numbers, pd.DataFrame({"event": y > 0, "time": abs(y)})
        ),
        "fill value": rforest.DecisionTreeRegressor().fit(column([0, 1]), [1, 1e100]),
        "column 'band'": small(rforest.RandomForestRegressor).fit(bins, y),
    }
    for reason, model in refused.items():
        with pytest.raises(ValueError, match=reason):
            model.to_onnx()
    with pytest.raises(NotFittedError):
        rforest.RandomForestRegressor().to_onnx()
