"""SHAP values of a calibrated or boosted classifier, on the scale of its probabilities."""

import numpy as np
import pytest
from explanations import raw_table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import rforest
from rforest._estimators.access import forest_of
from rforest._persist.state import forest_from_state, forest_to_state
from rforest.inspection import shap_values

Forest = rforest.RandomForestClassifier
MODELS = [
    Forest(30, calibration="sigmoid", class_weight="balanced", max_depth=5),
    Forest(30, calibration="isotonic", max_depth=5),
    Forest(30, calibration="isotonic", aggregation="vote", max_depth=5),
    rforest.BoostedForestClassifier(max_iter=4),
]
X, NUMBERS = raw_table()
Y = NUMBERS + np.random.default_rng(0).normal(0, 2, len(X)) > 6


@pytest.mark.parametrize("background", [None, X[:20]])
@pytest.mark.parametrize("model", MODELS)
def test_the_values_add_up_to_the_probabilities_and_follow_the_scores(model, background):
    model = clone(model).set_params(random_state=0).fit(X, Y)
    result = shap_values(model, X, background=background, output="probability")
    assert_allclose(
        result.base_values + result.values.sum(axis=1), model.predict_proba(X), atol=1e-9
    )
    assert np.abs(result.values).max() <= 1
    if model.get_params().get("aggregation") != "vote":
        plain = np.atleast_3d(shap_values(model, X, background=background, output="mean").values)
        sizes = np.abs(result.values[..., 1]).sum(axis=1)
        assert (result.values[..., 1] * plain[..., -1] >= 0)[sizes > np.median(sizes)].all()
    if background is not None:
        assert_allclose(result.base_values - model.predict_proba(background).mean(0), 0, atol=1e-9)

    pairs = shap_values(
        model, X[:9], background=background, output="probability", interactions=True
    )
    assert_allclose(pairs.values.sum(axis=2), result.values[:9], atol=1e-9)
    assert_allclose(pairs.values, pairs.values.swapaxes(1, 2), atol=1e-12)


def rare_class(n_rows, seed, offset=-3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, rng.logistic(size=n_rows) < offset + 2 * X[:, 0] + X[:, 1]


@pytest.mark.parametrize(
    "model", [*MODELS, rforest.BoostedForestClassifier(max_iter=8, class_weight="balanced")]
)
def test_the_base_value_is_the_mean_that_is_served(model, tmp_path):
    model = clone(model).set_params(random_state=0).fit(*rare_class(6000, 0))
    new, later_y = rare_class(6000, 1, offset=-1)
    for _ in "as fitted", "calibrated anew":
        rforest.save(model, tmp_path / "model.rforest")
        result = shap_values(
            rforest.load(tmp_path / "model.rforest"), new[:3], output="probability"
        )
        assert_allclose(result.base_values - model.predict_proba(new).mean(axis=0), 0, atol=0.015)
        model.calibrate(new, later_y)


def test_a_mean_that_is_no_probability_is_damage():
    state = forest_to_state(forest_of(clone(MODELS[0]).set_params(random_state=0).fit(X, Y)))
    for damage in "0.5", 2.0, np.nan:
        with pytest.raises(ValueError, match="mean probability"):
            forest_from_state(state | {"reducer": state["reducer"] | {"mean_probability": damage}})


def test_two_opposed_columns_of_a_sum_get_their_exact_values():
    two = np.random.default_rng(0).integers(2, size=(800, 2))
    y = np.random.default_rng(1).random(800) < 0.1 + 0.5 * two[:, 0] + 0.3 * two[:, 1]
    model = rforest.BoostedForestClassifier(max_depth=1, max_iter=10, random_state=0).fit(two, y)
    (none, first), (second, both) = model.predict_proba([[0, 1], [1, 1], [0, 0], [1, 0]])[
        :, 1
    ].reshape(2, 2)
    result = shap_values(model, [[1, 0]], background=[[0, 1]], output="probability")
    exact = [first - none + both - second, second - none + both - first]
    assert_allclose(result.values[0, :, 1], np.divide(exact, 2))


def test_a_row_that_is_its_own_background_has_no_reasons():
    model = clone(MODELS[0]).set_params(random_state=0).fit(X, Y)
    assert_array_equal(shap_values(model, X[:1], background=X[:1], output="probability").values, 0)


def test_a_plain_forest_needs_no_rescaling():
    model = Forest(5, random_state=0).fit(X, Y)
    assert_array_equal(
        shap_values(model, X, output="probability").values, shap_values(model, X).values
    )


def test_what_cannot_be_rescaled_is_refused():
    for model in Forest(2).fit(X, X.index % 3), rforest.RandomForestRegressor(2).fit(X, Y):
        with pytest.raises(ValueError, match="for a classifier of two classes"):
            shap_values(model, X, output="probability")
    with pytest.raises(ValueError, match="Pass output='probability'"):
        shap_values(clone(MODELS[0]).set_params(random_state=0).fit(X, Y), X)
