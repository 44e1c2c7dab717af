"""Out-of-bag estimates and warm starts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import EXACT, FORESTS, column, data_for, outputs, small
from sklearn.base import clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score

import rforest


def test_out_of_bag_with_three_trees():
    """A quarter of the rows are in every bag: they have no estimate, not one of zero."""
    group = np.arange(200) % 2
    X, y = column(group.astype(float)), 50.0 + group
    model = rforest.RandomForestRegressor(n_estimators=3, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model.fit(X, y)
    in_every_bag = np.all([np.isin(range(200), rows) for rows in model.estimators_samples_], axis=0)
    assert 30 < in_every_bag.sum() < 70
    assert_allclose(model.oob_prediction_, np.where(in_every_bag, np.nan, y))
    assert_allclose(model.oob_score_, 1)


def test_a_warm_start_on_a_batch_that_lacks_a_class_is_refused():
    X, y = column(np.repeat([0.0, 1, 2], 10)), np.repeat([0, 1, 2], 10)
    model = rforest.RandomForestClassifier(warm_start=True, **EXACT).fit(X, y)
    with pytest.raises(ValueError, match="same classes"):
        model.set_params(n_estimators=4).fit(X[10:], y[10:])
    assert_array_equal(model.predict_proba([[0.0], [1.0], [2.0]]), np.eye(3))


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize(
    ("kind", "aggregation"),
    [(FORESTS[0], "mean"), (FORESTS[0], "vote"), (FORESTS[1], "mean"), (FORESTS[3], "median")],
)
@pytest.mark.parametrize("replace", [True, False])
def test_estimates_come_from_the_trees_that_did_not_draw_the_row(
    kind, aggregation, n_outputs, replace
):
    model = kind(40, max_depth=3, bootstrap=True, oob_score=True, n_jobs=2, random_state=0)
    X, y = data_for(model, 1001, n_outputs, n_classes=2)
    model.set_params(aggregation=aggregation, replace=replace).fit(X, y)
    each = np.stack([outputs(tree, X).reshape(len(X), n_outputs, -1) for tree in model])
    if aggregation == "vote":
        each = np.eye(2)[each.argmax(axis=-1)]
    for values, rows in zip(each, model.estimators_samples_, strict=True):
        values[rows] = np.nan
    expected = (np.nanmedian if aggregation == "median" else np.nanmean)(each, axis=0)
    if is_classifier(model):
        assert_allclose(model.oob_decision_function_, expected.transpose(0, 2, 1).squeeze())
        assert_allclose(model.oob_score_, accuracy_score(y, expected.argmax(axis=2).squeeze()))
    else:
        assert_allclose(model.oob_prediction_, expected.squeeze())
        assert_allclose(model.oob_score_, r2_score(y, expected.squeeze()))


@pytest.mark.parametrize("kind", FORESTS[:2])
def test_a_metric_is_shown_two_arrays_of_one_shape(kind):
    shown = []
    model = kind(40, oob_score=lambda *arrays: shown.extend(arrays) or 0.25, random_state=0)
    X, y = data_for(model)
    assert model.fit(X, y + 10).oob_score_ == 0.25
    if is_classifier(model):
        assert_array_equal(shown[0], y)
        assert_array_equal(shown[1], model.oob_decision_function_.argmax(axis=1))
    else:
        assert_array_equal(shown[0], y + 10)
        assert_array_equal(shown[1], model.oob_prediction_)


def test_one_tree_of_one_row_has_no_score():
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = rforest.RandomForestRegressor(1, oob_score=True).fit([[0]], [1])
    assert np.isnan(model.oob_score_)


def test_a_refit_drops_the_old_score():
    model = rforest.RandomForestRegressor(30, oob_score=True, random_state=0)
    X, y = data_for(model)
    model.fit(X, y).set_params(oob_score=False).fit(X, y)
    assert not hasattr(model, "oob_score_")


@pytest.mark.parametrize("kind", [*FORESTS, rforest.RandomForestQuantileRegressor])
def test_a_warm_start_equals_one_fit(kind):
    whole = kind(40, bootstrap=True, oob_score=True, random_state=0)
    X, y = data_for(whole)
    grown = clone(whole).set_params(n_estimators=30, warm_start=True).fit(X, y)
    grown.set_params(n_estimators=40).fit(X, y)
    assert_array_equal(outputs(grown, X), outputs(whole.fit(X, y), X))
    assert grown.oob_score_ == whole.oob_score_


def test_trees_grown_on_other_data_have_no_say():
    """They may have seen these rows elsewhere in their data, and would leak them."""
    rng = np.random.default_rng(0)
    X, y = rng.random((1000, 3)), rng.random(1000)
    model = rforest.RandomForestRegressor(100, warm_start=True, oob_score=True, random_state=0)
    model.fit(X, y).set_params(n_estimators=130).fit(X[::-1], y[::-1])
    assert model.oob_score_ < 0


def test_a_warm_start_on_other_features_is_refused():
    model = small(rforest.RandomForestRegressor, warm_start=True)
    X, y = data_for(model)
    with pytest.raises(ValueError, match="same features"):
        model.fit(X, y).set_params(n_estimators=9).fit(X[:, :2], y)
    assert model.n_features_in_ == 4
