"""A copy for scikit-learn is the same model, or is refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
import shap
import sklearn.tree
import treelite
from export_samples import fitted, flats, namesake, timestamps, visits
from numpy.testing import assert_allclose, assert_array_equal
from samples import DROP_INS, FORESTS, TREES, column, data_for, outputs, small, with_gaps
from sklearn.base import clone, is_classifier

import rforest
from rforest._sklearn import HAS_CATEGORIES

VARIANTS = [{}, {"n_outputs": 2}, {"max_leaf_nodes": 9}, {"monotonic_cst": [1, 0, 0, 0]}]


def assert_same_model(ours, theirs, X):
    assert type(theirs) is namesake(type(ours))
    assert_allclose(outputs(ours, X), outputs(theirs, X), atol=1e-14)
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("kind", DROP_INS)
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_conversions_predict_the_same(kind, variant):
    model, X, y = fitted(kind, **variant)
    query = data_for(model, 500, seed=1)[0]
    query = query if "monotonic_cst" in variant else with_gaps(query)
    assert_same_model(model, model.to_sklearn(), query)
    theirs = clone(model.to_sklearn()).fit(X, y)
    ours = pickle.loads(pickle.dumps(rforest.from_sklearn(theirs)))
    assert_same_model(ours, theirs, query)
    first, original = (ours, theirs) if kind in TREES else (ours[0], theirs[0])
    assert_allclose(first.tree_.value, original.tree_.value, atol=1e-12)
    assert_allclose(first.tree_.impurity, original.tree_.impurity, atol=1e-12)


@pytest.mark.filterwarnings("error")
def test_large_float64_data_exports_exactly():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60_000, 2)), rng.normal(size=60_000)
    model = rforest.RandomForestRegressor(1, random_state=0).fit(X, y)
    assert_same_model(model, model.to_sklearn(), X)


def test_a_cut_that_float32_cannot_make_is_refused_by_name():
    model = small(rforest.RandomForestRegressor).fit(*timestamps())
    tree = model[0].tree_
    for export in (
        model.to_sklearn,
        model[0].to_sklearn,
        lambda: shap.TreeExplainer(model),
        lambda: treelite.sklearn.import_model(model),
        lambda: tree.threshold,
        lambda: tree.predict(np.zeros((1, 2), np.float32)),
    ):
        with pytest.raises(ValueError, match="column 'time'"):
            export()
    with pytest.raises((ValueError, pickle.PicklingError)):
        pickle.dumps(tree)
    assert (tree.node_count, tree.max_depth) == (3, 1)


def test_dates_and_ordered_categories_are_refused_by_name():
    X, y = visits()
    sizes = pd.Categorical.from_codes((y > 0).astype(int), ["small", "large"], ordered=True)
    for table in X, pd.DataFrame({"day": sizes}):
        model = small(rforest.RandomForestRegressor).fit(table, y)
        for export in model.to_sklearn, lambda model=model: model[0].tree_.threshold:
            with pytest.raises(ValueError, match="column 'day'"):
                export()
        assert_allclose(model[0].tree_.compute_feature_importances(), model[0].feature_importances_)


@pytest.mark.skipif(not HAS_CATEGORIES, reason="needs scikit-learn 1.10")
def test_levels_from_a_warm_start_keep_their_meaning():
    X, y = flats(n_streets=200)
    early = (X["town"] != "Lima").to_numpy()
    model = small(rforest.RandomForestRegressor, warm_start=True).fit(X[early], y[early])
    model.set_params(n_estimators=12).fit(X, y)
    query = flats(n_streets=220, seed=1)[0]
    assert_allclose(model.to_sklearn().predict(query), model.predict(query))
    assert model._preprocessor is model._preprocessor


def test_a_level_with_two_spellings_is_refused():
    model = rforest.DecisionTreeRegressor().fit(column(["cook", "cook ", "nurse"]), [1, 1, 2])
    with pytest.raises(ValueError, match="more than one way" if HAS_CATEGORIES else r"1\.10"):
        model.to_sklearn()


@pytest.mark.parametrize(("kind", "aggregation"), [(FORESTS[0], "vote"), (FORESTS[1], "median")])
def test_exports_that_would_average_refuse(kind, aggregation):
    model, X, _ = fitted(kind, aggregation=aggregation)
    for export in (kind.to_sklearn, shap.TreeExplainer, treelite.sklearn.import_model):
        with pytest.raises(ValueError, match=aggregation):
            export(model)
    assert_array_equal(model[0].to_sklearn().predict(X), model[0].predict(X))
    assert_same_model(model, model.set_params(aggregation="mean").to_sklearn(), X)


@pytest.mark.parametrize("kind", DROP_INS)
@pytest.mark.parametrize("container", [pd.DataFrame, np.asarray])
def test_categories_convert_where_scikit_learn_has_them(kind, container):
    model = small(kind, categorical_features=[1])
    X, y = data_for(model, n_classes=2)
    frame = pd.DataFrame({"x": X[:, 0], "level": [f"l{v}" if v else np.nan for v in X[:, 1]]})
    X, query = container(frame), container(frame.replace("l1.0", "new"))
    model.fit(X, y)
    if not HAS_CATEGORIES:
        with pytest.raises(ValueError, match=r"version 1\.10"):
            model.to_sklearn()
        return
    assert_same_model(model, model.to_sklearn(), query)
    theirs = clone(model.to_sklearn()).fit(X, y)
    assert_same_model(rforest.from_sklearn(theirs), theirs, query)


def test_tools_that_would_misread_category_splits_are_refused():
    X, y = column([10, 20, 30] * 10), [0, 5, 1] * 10
    model = small(rforest.RandomForestRegressor, categorical_features=[0]).fit(X, y)
    for tool in (
        shap.TreeExplainer,
        treelite.sklearn.import_model,
        lambda model: sklearn.tree.export_text(model[0]),
    ):
        with pytest.raises(ValueError, match="categories"):
            tool(model)


def test_too_many_categories_for_scikit_learn_are_refused():
    model = rforest.DecisionTreeClassifier(categorical_features=[0])
    assert is_classifier(model.fit(column(np.arange(300)), np.arange(300) % 2))
    for export in (model.to_sklearn, lambda: sklearn.tree.export_text(model)):
        with pytest.raises(ValueError, match="categor"):
            export()
