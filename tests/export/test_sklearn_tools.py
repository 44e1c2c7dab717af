"""The tools that work on scikit-learn's forests work on ours."""

import pickle

import numpy as np
import pytest
import shap
import sklearn.ensemble
import sklearn.tree
import treelite
from export_samples import fitted, namesake
from numpy.testing import assert_allclose, assert_array_equal
from samples import DROP_INS, FORESTS, data_for, outputs, small, with_gaps
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rforest


@pytest.mark.parametrize("kind", DROP_INS)
def test_parameters_and_defaults_are_scikit_learns(kind):
    assert kind().get_params().items() >= namesake(kind)().get_params().items()
    assert repr(kind(max_depth=2)) == f"{kind.__name__}(max_depth=2)"
    assert "max_depth : int or None, default=None" in kind.__doc__


@pytest.mark.parametrize("kind", FORESTS)
def test_scores_match_scikit_learns(kind):
    X, y = data_for(kind(), 8000)
    ours, theirs = (k(80, random_state=0).fit(X[:600], y[:600]) for k in (kind, namesake(kind)))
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
        RFE(FOREST, n_features_to_select=3),
        make_pipeline(SelectFromModel(FOREST, threshold=0, max_features=3), TREE),
        sklearn.ensemble.BaggingClassifier(TREE, random_state=0),
        sklearn.ensemble.AdaBoostClassifier(TREE, n_estimators=5, random_state=0),
        sklearn.ensemble.StackingClassifier([("forest", FOREST), ("tree", TREE)]),
        sklearn.ensemble.VotingClassifier([("forest", FOREST), ("tree", TREE)], voting="soft"),
    ],
    ids=lambda meta: type(meta).__name__,
)
def test_meta_estimators(meta):
    assert cross_val_score(meta, *data_for(FOREST, 2000, n_classes=2), cv=2).mean() > 0.68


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
    assert all(tree._holder.sklearn_tree is None for tree in model)
    with pytest.raises(ValueError, match="read-only"):
        model[0].tree_.threshold[0] = 0
    edited = model[0].to_sklearn().tree_
    assert_array_equal(model[0].tree_.compute_node_depths(), edited.compute_node_depths())
    edited.threshold[0] = 1e9
    model[0].tree_ = edited
    assert_array_equal(model.apply(X)[:, 0], edited.apply(X.astype(np.float32)))
