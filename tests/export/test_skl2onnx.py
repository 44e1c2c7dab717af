"""skl2onnx converts our models wherever it converts scikit-learn's."""

import sys

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from export_samples import fitted, flats, timestamps, visits
from isolation import run
from numpy.testing import assert_allclose, assert_array_equal
from onnx_runs import assert_predicts_the_same, in_seconds, run_onnx
from samples import DROP_INS, data_for, small, with_gaps
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.fixes import parse_version

import rforest
from rforest.model_selection import OutOfBagSearch

# Version 1.20 does not import under scikit-learn 1.10.
skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)

CLASSIFIER, REGRESSOR = small(rforest.RandomForestClassifier), small(rforest.RandomForestRegressor)
BOOSTED = rforest.BoostedForestClassifier(max_iter=3, random_state=0)


def check(model, X, sample=None, **arguments):
    exported = skl2onnx.to_onnx(model, X[:1] if sample is None else sample, **arguments)
    assert_predicts_the_same(model, exported, X, tolerance=1e-6)


@pytest.mark.parametrize("kind", DROP_INS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_every_estimator_and_type_of_input(kind, dtype):
    model, X, y = fitted(kind)
    X = (X if dtype is np.int64 else with_gaps(X)).astype(dtype)
    check(model.fit(X, y), X)


@pytest.mark.parametrize(
    "meta",
    [
        make_pipeline(CLASSIFIER),
        GridSearchCV(CLASSIFIER, {"max_depth": [1, 4]}, cv=2),
        GridSearchCV(REGRESSOR, {"max_depth": [1, 4]}, cv=2),
        GridSearchCV(make_pipeline(REGRESSOR), {"randomforestregressor__max_depth": [2]}, cv=2),
        CalibratedClassifierCV(CLASSIFIER, cv=2),
        sklearn.ensemble.VotingClassifier(
            [("forest", CLASSIFIER)], voting="soft", flatten_transform=False
        ),
        sklearn.ensemble.AdaBoostRegressor(
            small(rforest.DecisionTreeRegressor, max_depth=2), n_estimators=3, random_state=0
        ),
        OneVsRestClassifier(clone(CLASSIFIER).set_params(min_samples_leaf=5)),
        sklearn.ensemble.VotingRegressor([("forest", REGRESSOR)]),
        sklearn.ensemble.BaggingRegressor(small(rforest.DecisionTreeRegressor), 3, random_state=0),
        sklearn.ensemble.StackingClassifier([("forest", CLASSIFIER)], cv=2),
    ],
    ids=lambda meta: type(meta).__name__,
)
def test_pipelines_searches_and_meta_estimators(meta):
    X, y = data_for(CLASSIFIER)
    X = X.astype(np.float32)
    check(clone(meta).fit(X, y), X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_scaler_that_divides_as_scikit_learn_does_changes_no_prediction(dtype):
    """Whole numbers often lie just on a threshold, where the last bit of the scaling decides."""
    if dtype is np.float32 and parse_version(sklearn.__version__).release < (1, 8):
        pytest.skip("The scaler rounds each step from float64, which no option of skl2onnx does.")
    X, y = load_digits(return_X_y=True)
    X = X.astype(dtype)
    pipeline = make_pipeline(StandardScaler(), clone(CLASSIFIER)).fit(X[:900], y[:900])
    check(pipeline, X[900:], options={StandardScaler: {"div": "div"}})


@pytest.mark.parametrize("labels", [[3, 5, 9], ["x", "y", "z"]], ids=str)
@pytest.mark.parametrize(
    "options",
    [{}, {"zipmap": False}, {"zipmap": "columns"}, {"zipmap": False, "output_class_labels": True}],
    ids=str,
)
def test_outputs_are_those_of_a_scikit_learn_forest(labels, options):
    X, y = data_for(CLASSIFIER, n_classes=3)
    X, model = X.astype(np.float32), clone(CLASSIFIER).fit(X, np.array(labels)[y])
    ours, theirs = (
        skl2onnx.to_onnx(one, X, options=options) for one in (model, model.to_sklearn())
    )
    assert list(ours.graph.output) == list(theirs.graph.output)
    for found, expected in zip(run_onnx(ours, X), run_onnx(theirs, X), strict=True):
        pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), atol=1e-6)


def test_a_frame_is_matched_by_name():
    X, y = flats()
    model = clone(CLASSIFIER).fit(X, np.where(y > 3, "dear", "cheap"))
    check(model, X, sample=X.dropna()[:1].iloc[:, ::-1])
    with pytest.raises(ValueError, match="street"):
        skl2onnx.to_onnx(model, X.dropna().drop(columns="street"))
    with pytest.raises(ValueError, match="column 'town'"):
        skl2onnx.to_onnx(model, np.zeros((1, 5), np.float32))


def test_a_pipeline_that_encodes_its_own_columns():
    X, y = flats()
    encoder = make_column_transformer((OneHotEncoder(), ["street"]), sparse_threshold=0)
    check(make_pipeline(encoder, clone(REGRESSOR)).fit(X[["street"]], y), X[["street"]])


def test_float64_cuts_need_float64_input():
    X, y = timestamps()
    model = clone(REGRESSOR).fit(X, y)
    check(model, X)
    with pytest.raises(ValueError, match=r"column 'time'.*float64"):
        skl2onnx.to_onnx(model, X.astype(np.float32))


def test_old_opsets_take_text_unless_it_needs_trimming():
    X = pd.DataFrame({"job": ["cook", "nurse ", "cook "]})
    check(clone(REGRESSOR).fit(X[:2], [1, 2]), X[:2], target_opset=15)
    model = clone(REGRESSOR).fit(X, [1, 2, 1])
    check(model, X)
    with pytest.raises(ValueError, match=r"column 'job'.*target_opset=20"):
        skl2onnx.to_onnx(model, X, target_opset=15)


def test_a_search_passes_its_options_on():
    X, y = data_for(CLASSIFIER)
    search = OutOfBagSearch(clone(CLASSIFIER).set_params(n_estimators=30), {"max_depth": [1, 4]})
    for model in search, make_pipeline(StandardScaler(), search):
        check(model.fit(X, y), X)
        exported = skl2onnx.to_onnx(model, X[:1], options={"zipmap": False})
        assert [output.name for output in exported.graph.output] == ["label", "probabilities"]


@pytest.mark.parametrize(
    "model",
    [
        rforest.RandomTreesEmbedding(2),
        rforest.RandomForestQuantileRegressor(2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_models_that_are_more_than_their_leaves_are_refused(model):
    X, y = data_for(CLASSIFIER)
    model = clone(model).fit(X, y)
    for export in model.to_sklearn, model.to_onnx, lambda: skl2onnx.to_onnx(model, X[:1]):
        with pytest.raises(ValueError, match=r"rforest\.save"):
            export()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "model",
    [
        rforest.IsolationForest(n_estimators=9, random_state=0),
        rforest.RandomForestClassifier(30, calibration="isotonic", random_state=0),
        rforest.RandomForestClassifier(30, calibration="sigmoid", random_state=0),
        rforest.BoostedForestRegressor(max_iter=3, random_state=0),
        BOOSTED,
    ],
    ids=lambda model: type(model).__name__,
)
def test_models_that_are_more_than_a_mean(model, dtype):
    X, y = data_for(CLASSIFIER)
    X = X.astype(dtype)
    check(make_pipeline(clone(model)).fit(X, y), X)
    check(clone(model).fit(X, y), X, target_opset={"": 11, "ai.onnx.ml": 1})


def test_outlier_scores_are_those_of_a_scikit_learn_forest():
    X = data_for(CLASSIFIER)[0].astype(np.float32)
    ours, theirs = (
        one.IsolationForest(n_estimators=2).fit(X) for one in (rforest, sklearn.ensemble)
    )
    for options in {}, {"score_samples": True}:
        arguments = {"options": options, "target_opset": {"": 18, "ai.onnx.ml": 3}}
        found, expected = (skl2onnx.to_onnx(one, X, **arguments).graph for one in (ours, theirs))
        assert [one.name for one in found.output] == [one.name for one in expected.output]
        assert found.output[:2] == expected.output[:2]  # their third declares no shape
        check(ours, X, **arguments)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_meta_estimators_get_the_log_odds_of_a_boosted_forest(n_classes):
    X, y = data_for(CLASSIFIER, n_classes=n_classes)
    X = X.astype(np.float32)
    for meta in (
        CalibratedClassifierCV(BOOSTED, cv=2),
        OneVsRestClassifier(BOOSTED),
        sklearn.ensemble.StackingClassifier([("forest", BOOSTED)], cv=2),
    ):
        check(meta.fit(X, y), X)
    model = clone(BOOSTED).fit(X, y)
    _, found = run_onnx(
        skl2onnx.to_onnx(model, X, options={"raw_scores": True, "zipmap": False}), X
    )
    assert_allclose(found[:, 1] if n_classes == 2 else found, model.decision_function(X), 0, 1e-6)


def test_a_threshold_decides_the_label_or_is_refused():
    X, y = data_for(CLASSIFIER, n_classes=2)
    X, model = X.astype(np.float32), clone(CLASSIFIER).set_params(decision_threshold=0.25)
    for one in model, make_pipeline(model), GridSearchCV(model, {}, cv=2):
        assert_array_equal(run_onnx(skl2onnx.to_onnx(one.fit(X, y), X), X)[0], model.predict(X))
    for meta in (
        sklearn.ensemble.VotingClassifier([("forest", model)], flatten_transform=False),
        sklearn.ensemble.StackingClassifier([("forest", CLASSIFIER)], model, cv=2),
    ):
        with pytest.raises(ValueError, match=f"decision_threshold inside a {type(meta).__name__}"):
            skl2onnx.to_onnx(meta.fit(X, y), X)
    assert (model.predict(X) != model.set_params(decision_threshold=None).predict(X)).any()
    with pytest.raises(ValueError, match="Call fit or calibrate"):
        skl2onnx.to_onnx(model.set_params(decision_threshold="f1"), X[:1])


def test_dates_are_given_in_seconds():
    X, y = visits()
    X["day"] = X["day"].dt.tz_localize("Europe/Oslo")
    model, seconds = clone(REGRESSOR).fit(X, y), in_seconds(X)
    for sample in seconds, seconds.astype({"day": np.int64}), seconds.to_numpy():
        check(model, X, sample)
    for sample in seconds.astype(np.float32), X.astype({"day": str}):
        with pytest.raises(ValueError, match=r"column 'day'.*seconds.*float64"):
            skl2onnx.to_onnx(model, sample)


def test_options_and_old_opsets():
    model, X, _ = fitted(rforest.RandomForestClassifier)
    X, options = X.astype(np.float32), {"zipmap": False, "output_class_labels": True}
    exported = skl2onnx.to_onnx(model, X, options=options, target_opset={"": 12, "ai.onnx.ml": 1})
    assert_predicts_the_same(model, exported, X, tolerance=1e-6)
    assert_array_equal(run_onnx(exported, X)[2], model.classes_)
    model, _, _ = fitted(rforest.RandomForestClassifier, n_outputs=2)
    check(model, X)


@pytest.mark.slow
@pytest.mark.parametrize(
    "wrapped",
    [
        "forest",
        "make_pipeline(forest)",
        "GridSearchCV(forest, {}, cv=2)",
        "make_pipeline(OutOfBagSearch(forest, {}))",
    ],
)
@pytest.mark.parametrize(
    ("options", "label"), [(None, "output_label"), ({"zipmap": False}, "label")]
)
def test_skl2onnx_may_be_imported_after_the_fit(wrapped, options, label):
    script = f"""
import sys, numpy
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
hooks = list(sys.meta_path)
import rforest
from rforest.model_selection import OutOfBagSearch
X, forest = numpy.eye(20, dtype="f4"), rforest.RandomForestClassifier(30)
model = {wrapped}.fit(X, [0, 1] * 10)
assert "onnx" not in sys.modules and sys.meta_path == hooks
import skl2onnx
first, again = (skl2onnx.to_onnx(model, X, "graph", options={options}) for _ in range(2))
print(first == again, first.graph.output[0].name)
"""
    assert run([sys.executable, "-P", "-c", script]).split() == ["True", label]
