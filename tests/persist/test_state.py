"""What a later release adds is never missing from a stored model."""

import datetime as dt
import io
import pickle
import uuid
from fractions import Fraction
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_array_equal, assert_equal
from stored_models import MODELS, fitted, predictions, query_for, training_data

import rforest
from rforest.inspection import oob_curve

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format-1"
X = np.array([[0.0], [1.0]])


def through_a_file(model):
    file = io.BytesIO()
    rforest.save(model, file)
    file.seek(0)
    return rforest.load(file)


def restored(kind, state):
    model = object.__new__(kind)
    model.__setstate__(state)
    return model


def test_a_later_parameter_gets_its_default():
    class Later(rforest.DecisionTreeRegressor):
        def __init__(self, *, added=3):
            self.added = added

    model = restored(Later, rforest.DecisionTreeRegressor().fit(X, [5, 6]).__getstate__())
    assert model.get_params() == {"added": 3}
    assert model.predict(X).tolist() == [5, 6]


@pytest.mark.parametrize("path", [["parameters"], ["forest", "reducer"], ["forest", "outcome"]])
def test_what_only_a_newer_release_knows_is_refused(path):
    state = fitted("tree").__getstate__()
    reduce(getitem, path, state)["novelty"] = 1
    with pytest.raises(ValueError, match=r"^The model has 'novelty'.*upgrade"):
        restored(rforest.DecisionTreeRegressor, state)


def test_a_users_own_attribute_is_kept():
    model = fitted("tree")
    model.note = {"trained": dt.date(2024, 3, 1)}
    assert through_a_file(model).note == pickle.loads(pickle.dumps(model)).note == model.note


def test_a_model_of_format_1_knows_its_data_and_grows_on():
    model, (X, y) = rforest.load(FORMAT_1 / "quantiles.rforest"), training_data("quantiles")
    assert np.isfinite(oob_curve(model, X, y)).all()
    with pytest.raises(ValueError, match="training data"):
        oob_curve(model, X + np.array([1, 0, 0]), y)
    before = model.predict_trees(query_for(model))
    model.set_params(warm_start=True, n_estimators=3).fit(X[:50], y[:50])
    assert_array_equal(through_a_file(model).predict_trees(query_for(model))[:, :2], before)


def test_the_fingerprint_sees_columns_kept_as_float64():
    X = np.c_[1.7e9 + np.arange(40.0), np.arange(40) / 7]
    X[::9] = 0
    y = np.arange(40.0)
    model = through_a_file(rforest.RandomForestRegressor(20, random_state=0).fit(X, y))
    expected = oob_curve(model, X, y)
    for same in scipy.sparse.csr_array(X), np.c_[X[:, 0], X[:, 1].astype(np.float32)]:
        assert_array_equal(oob_curve(model, same, y), expected)
    for other in X[:, 0] + (y == 5), X[:, 0].astype(np.float32):
        with pytest.raises(ValueError, match="training data"):
            oob_curve(model, np.c_[other, X[:, 1]], y)


@pytest.mark.parametrize(
    "labels",
    [
        pd.cut([1, 9], [0, 5, 10]),
        pd.interval_range(pd.Timestamp("2024", tz="Asia/Tokyo"), periods=2),
        pd.period_range("2024", periods=2, freq="Q-MAR"),
        pd.period_range("2024", periods=2, freq="2M"),
        pd.period_range("2024", periods=2, freq="W"),
        pd.date_range("2021-10-31 00:30:00.000000001", periods=2, freq="h", tz="UTC").tz_convert(
            "Europe/London"
        ),
        pd.Series(pd.to_timedelta([1, 2], "ns"), dtype=object),
        [dt.time(1), dt.time(2)],
        [dt.timedelta(-1), dt.timedelta(0, 1, 2)],
        np.array([b"\xff", b"\xff\x00"], object),
        [Fraction(1, 3), Fraction(2, 3)],
        [uuid.UUID(int=1), uuid.UUID(int=2)],
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_labels_of_any_plain_type_come_back(labels):
    model = rforest.DecisionTreeClassifier(class_weight={labels[0]: 2}).fit(X, labels)
    loaded = through_a_file(model)
    assert list(map(repr, loaded.predict(X))) == list(map(repr, model.predict(X)))
    assert loaded.class_weight == model.class_weight


@pytest.mark.parametrize("declared", [{0}, range(1), pa.array([0]), pd.Index([0]), {0: 1}.keys()])
def test_parameters_in_any_container_are_stored(declared):
    model = rforest.DecisionTreeRegressor(categorical_features=declared).fit(X, [5, 6])
    assert through_a_file(model).fit(X, [5, 6]).categories_ == {0: [0, 1]}


@pytest.mark.parametrize("bits", ["MT19937", "PCG64", "Philox", "SFC64"])
def test_any_random_state_goes_on_where_it_was(bits):
    random = np.random.RandomState(getattr(np.random, bits)(0))
    model = rforest.RandomForestRegressor(2, random_state=random).fit(X, [5, 6])
    assert through_a_file(model).random_state.rand() == random.rand()


def test_requests_for_metadata_are_kept():
    with sklearn.config_context(enable_metadata_routing=True):
        model = rforest.RandomForestRegressor(2).set_fit_request(sample_weight="w")
        model.set_score_request(sample_weight=False).fit(X, [5, 6])
        for loaded in through_a_file(model), pickle.loads(pickle.dumps(model)):
            assert repr(loaded.get_metadata_routing()) == repr(model.get_metadata_routing())
            assert loaded.get_metadata_routing().fit.requests["sample_weight"] == "w"


def places_in(value, path=()):
    """Yield the path to each value of a state, and to each part of one."""
    if isinstance(value, dict | list):
        for key in list(value)[:12] if isinstance(value, dict) else range(min(len(value), 2)):
            yield (*path, key)
            yield from places_in(value[key], (*path, key))


def damaged_forms(value):
    yield from (0.5, -1, np.nan, "text", [])
    if isinstance(value, list) or np.ndim(value if isinstance(value, np.ndarray) else 0):
        yield value[:-1]
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        yield from (value * np.nan, value[None])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODELS)
def test_damage_beyond_the_trees_is_refused_or_changes_no_result(name):
    def results(model):
        found = [predictions(model), *getattr(model, "estimators_samples_", ())]
        if name == "quantiles":
            found.append(model.predict_interval(query_for(model), 0.5))
        return found

    model = fitted(name)
    whole, n_refused = pickle.dumps(model.__getstate__()), 0
    state, expected = pickle.loads(whole), results(model)
    parts = "outcome", "reducer", "samplings", "bags", "weights"
    for root in [("attributes",), *(("forest", part) for part in parts)]:
        for *path, last in places_in(reduce(getitem, root, state), root):
            for form in damaged_forms(reduce(getitem, [*path, last], state)):
                damaged = pickle.loads(whole)
                reduce(getitem, path, damaged)[last] = form
                try:
                    found = results(restored(type(model), damaged))
                except ValueError as error:
                    n_refused += 1
                    # A class that this release does not know may be a later one's.
                    cause = "newer release" if (last, str(form)) == ("class", "text") else "damaged"
                    assert cause in str(error), (path, last, form)  # noqa: PT017
                    continue
                numbers = "offset_", "expected_length", "growing_share", "overall", "unit"
                is_plausible = (last in numbers or "weights" in path) and np.isscalar(form)
                if not is_plausible:
                    assert_equal(found, expected, err_msg=f"{path} {last} {form}")
    assert n_refused


@pytest.mark.filterwarnings("ignore:Some inputs")
def test_a_model_of_format_2_with_missing_levels_grows_on_its_own_data():
    model = rforest.load(FORMAT_1.with_name("format-2") / "missing_level.rforest")
    X, y = training_data("raw")
    X = X[model.feature_names_in_]
    before = oob_curve(model, X, y)
    model.set_params(n_estimators=14, oob_score=True).fit(X, y)
    assert_array_equal(oob_curve(model, X, y)[:12], before)


def test_labels_and_names_that_a_user_has_set_are_kept():
    table = pd.DataFrame(X, columns=["x"])
    model = rforest.ExtraTreesClassifier(2).fit(X, [0, 1])
    model.classes_, model.feature_names_in_ = ["no", "yes"], table.columns
    model.estimators_[0].classes_ = np.array(["off", "on"])
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.predict(table).tolist() == ["no", "yes"]
    assert [tree.predict(X).tolist() for tree in loaded] == [["off", "on"], [0, 1]]


def test_a_sampling_that_does_not_say_how_it_drew_subsets_used_numpy():
    model = rforest.RandomForestRegressor(2, replace=False, max_samples=20)
    state = model.fit(np.eye(50), np.arange(50)).__getstate__()
    del state["forest"]["samplings"][0]["subsets_by_numpy"]
    old = restored(type(model), state)
    for tree, rows in zip(old, old.estimators_samples_, strict=True):
        assert_array_equal(rows, np.random.default_rng(tree.random_state).choice(50, 20, False))
