"""skl2onnx converts our models wherever it converts scikit-learn's."""

import sys

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from export_samples import fitted, flats, timestamps
from isolation import run
from numpy.testing import assert_array_equal
from onnx_runs import assert_predicts_the_same, run_onnx
from samples import DROP_INS, data_for, small, with_gaps
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import rforest
from rforest.model_selection import OutOfBagSearch

# Version 1.20 does not import under scikit-learn 1.10.
skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)

CLASSIFIER, REGRESSOR = small(rforest.RandomForestClassifier), small(rforest.RandomForestRegressor)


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
        make_pipeline(StandardScaler(), CLASSIFIER),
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
    # ONNX's scaler rounds otherwise, which would move a whole number that lies just on a cut.
    X = (X + np.random.default_rng(0).normal(0, 0.01, X.shape)).astype(np.float32)
    check(clone(meta).fit(X, y), X)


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
        rforest.IsolationForest(n_estimators=2),
        rforest.RandomTreesEmbedding(2),
        rforest.RandomForestQuantileRegressor(2),
        rforest.RandomForestClassifier(30, calibration="isotonic", random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_models_that_are_more_than_their_leaves_are_refused(model):
    X, y = data_for(CLASSIFIER)
    model = clone(model).fit(X, y)
    for export in model.to_sklearn, model.to_onnx, lambda: skl2onnx.to_onnx(model, X[:1]):
        with pytest.raises(ValueError, match=r"rforest\.save"):
            export()


def test_options_and_old_opsets():
    model, X, _ = fitted(rforest.RandomForestClassifier)
    X, options = X.astype(np.float32), {"zipmap": False, "output_class_labels": True}
    exported = skl2onnx.to_onnx(model, X, options=options, target_opset={"": 12, "ai.onnx.ml": 1})
    assert_predicts_the_same(model, exported, X, tolerance=1e-6)
    assert_array_equal(run_onnx(exported, X)[2], model.classes_)
    model, _, _ = fitted(rforest.RandomForestClassifier, n_outputs=2)
    check(model, X)


@pytest.mark.slow
@pytest.mark.parametrize("first", ["rforest", "skl2onnx"])
def test_either_package_may_be_imported_first(first):
    script = f"""
import sys, {first}, rforest
assert ("onnx" in sys.modules) == {first == "skl2onnx"}
import numpy, skl2onnx
X = numpy.eye(2)
print(skl2onnx.to_onnx(rforest.DecisionTreeRegressor().fit(X, [0, 1]), X).producer_name)
"""
    assert run([sys.executable, "-P", "-c", script]).strip() == "skl2onnx"
