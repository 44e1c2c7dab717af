"""The tools that work on scikit-learn's forests work on ours."""

import pickle

import numpy as np
import pandas as pd
import pytest
import shap
import sklearn.ensemble
import sklearn.tree
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from samples import DROP_INS, FORESTS, TREES, column, data_for, outputs, small, with_gaps
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rforest
from rforest._export.sklearn_tree import HAS_CATEGORIES


def namesake(kind):
    return getattr(sklearn.tree if kind in TREES else sklearn.ensemble, kind.__name__)


def fitted(kind, n_outputs=1, **parameters):
    model = small(kind, **parameters)
    X, y = data_for(model, 200, n_outputs, n_classes=2 if "monotonic_cst" in parameters else 3)
    return model.fit(X, y), X, y


@pytest.mark.parametrize("kind", DROP_INS)
def test_parameters_and_defaults_are_scikit_learns(kind):
    assert kind().get_params().items() >= namesake(kind)().get_params().items()
    assert repr(kind(max_depth=2)) == f"{kind.__name__}(max_depth=2)"
    assert "max_depth : int or None, default=None" in kind.__doc__


@pytest.mark.parametrize("kind", FORESTS)
def test_scores_match_scikit_learns(kind):
    X, y = data_for(kind(), 3000)
    ours, theirs = (k(40, random_state=0).fit(X[:600], y[:600]) for k in (kind, namesake(kind)))
    assert_allclose(ours.score(X[600:], y[600:]), theirs.score(X[600:], y[600:]), atol=0.02)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.03)


@pytest.mark.parametrize("kind", DROP_INS)
def test_shap_values_add_up_to_the_predictions(kind):
    model, X, _ = fitted(kind)
    explainer = shap.TreeExplainer(model)
    total = explainer.shap_values(X[:20]).sum(axis=1) + explainer.expected_value
    assert_allclose(total, outputs(model, X[:20]), atol=1e-9)


@pytest.mark.parametrize("kind", FORESTS)
def test_treelite_predicts_the_same(kind):
    model, X, _ = fitted(kind)
    X = with_gaps(X).astype(np.float32)
    predicted = treelite.gtil.predict(treelite.sklearn.import_model(model), X)
    assert_allclose(predicted.squeeze(), outputs(model, X), atol=1e-6)


def test_trees_can_be_drawn_and_printed():
    tree = rforest.RandomForestClassifier(1, bootstrap=False).fit([[0], [1]], ["a", "b"])[0]
    assert sklearn.tree.export_text(tree).startswith("|--- feature_0 <= 0.50")
    assert "gini = 0.5" in sklearn.tree.plot_tree(tree)[0].get_text()


@pytest.mark.parametrize("name", ["RandomForestRegressor", "DecisionTreeRegressor"])
def test_partial_dependence_by_recursion(name):
    model, X, _ = fitted(getattr(rforest, name), max_depth=1)
    found = [partial_dependence(model, X, [1], method=m).average for m in ("recursion", "brute")]
    assert_allclose(found[0], found[1], atol=0.15)
    assert_array_equal(partial_dependence(model, X, [1]).average, found[0])


def test_permutation_importance_finds_the_signal():
    model, X, y = fitted(rforest.RandomForestRegressor)
    importances = permutation_importance(model, X, y, random_state=0).importances_mean
    assert importances[:2].min() > 3 * importances[2:].max()


FOREST, TREE = (
    small(rforest.RandomForestClassifier),
    small(rforest.DecisionTreeClassifier, max_depth=3),
)


@pytest.mark.parametrize(
    "meta",
    [
        GridSearchCV(
            make_pipeline(StandardScaler(), FOREST), {"randomforestclassifier__max_depth": [1, 4]}
        ),
        CalibratedClassifierCV(FOREST),
        OneVsRestClassifier(FOREST),
        RFE(FOREST),
        make_pipeline(SelectFromModel(FOREST), TREE),
        sklearn.ensemble.BaggingClassifier(TREE, random_state=0),
        sklearn.ensemble.AdaBoostClassifier(TREE, n_estimators=5, random_state=0),
        sklearn.ensemble.StackingClassifier([("forest", FOREST), ("tree", TREE)]),
        sklearn.ensemble.VotingClassifier([("forest", FOREST), ("tree", TREE)], voting="soft"),
    ],
    ids=lambda meta: type(meta).__name__,
)
def test_meta_estimators(meta):
    assert cross_val_score(meta, *data_for(FOREST, 300, n_classes=2), cv=2).mean() > 0.68


def test_metadata_is_routed_to_fit():
    X, y = data_for(FOREST)
    with sklearn.config_context(enable_metadata_routing=True):
        forest = clone(FOREST).set_fit_request(sample_groups=True)
        pipeline = make_pipeline(StandardScaler(), forest).fit(
            X, y, sample_groups=np.arange(120) // 60
        )
    assert {len(set(rows)) for rows in pipeline[-1].estimators_samples_} <= {60, 120}


def test_predictions_follow_edits_to_the_list_of_trees():
    model, X, y = fitted(rforest.RandomForestRegressor)
    theirs = sklearn.ensemble.RandomForestRegressor(2).fit(X, y)
    edits = [
        lambda trees: trees.pop(),
        lambda trees: trees.__delitem__(slice(3)),
        lambda trees: trees[0].fit(X, -y),
        lambda trees: trees.extend(small(rforest.ExtraTreesRegressor).fit(X + 1e9, y)),
        lambda trees: trees.extend(theirs),
    ]
    for edit in edits:
        model.predict(X)
        edit(model.estimators_)
        expected = np.mean([tree.predict(X) for tree in model.estimators_], axis=0)
        assert_allclose(model.predict(X), expected, atol=1e-12)
        assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), expected, atol=1e-12)
    model.estimators_ += small(rforest.RandomForestRegressor).fit(X[:, :2], y).estimators_
    with pytest.raises(ValueError, match="other features"):
        model.predict(X)


def test_scikit_learns_tree_is_built_only_on_request_and_is_read_only():
    model, X, _ = fitted(rforest.RandomForestClassifier)
    for tree in model[0], model:
        repr(tree), tree._repr_html_(), dir(tree), tree.apply(X), pickle.dumps(tree)
        assert_allclose(tree.feature_importances_.sum(), 1)
    assert all(tree._cache.sklearn_tree is None for tree in model)
    with pytest.raises(ValueError, match="read-only"):
        model[0].tree_.threshold[0] = 0
    edited = model[0].to_sklearn().tree_
    edited.threshold[0] = 1e9
    model[0].tree_ = edited
    assert_array_equal(model.apply(X)[:, 0], edited.apply(X.astype(np.float32)))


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


def test_a_float64_cut_exports_with_a_warning_that_names_the_column():
    X = pd.DataFrame({"time": 1.7e9 + np.arange(20)})
    model = small(rforest.RandomForestClassifier).fit(X, np.arange(20) > 9)
    with pytest.warns(UserWarning, match="column 'time'"):
        model.to_sklearn()
    with pytest.warns(UserWarning, match="column 'time'"):
        assert model[0].tree_.node_count == 3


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
        lambda model: model._compute_partial_dependence_recursion([[10]], [0]),
    ):
        with pytest.raises(ValueError, match="categories"):
            tool(model)
    found = partial_dependence(model, X.astype(float), [0], method="brute").average
    assert_allclose(found, [[0, 5, 1]])


def test_too_many_categories_for_scikit_learn_are_refused():
    model = rforest.DecisionTreeClassifier(categorical_features=[0])
    assert is_classifier(model.fit(column(np.arange(300)), np.arange(300) % 2))
    for export in (model.to_sklearn, lambda: sklearn.tree.export_text(model)):
        with pytest.raises(ValueError, match="categor"):
            export()
