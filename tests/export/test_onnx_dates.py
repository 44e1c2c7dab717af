"""A graph takes dates, times and durations in seconds, and derives the calendar parts."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from onnx_runs import assert_predicts_the_same, in_seconds, run_onnx
from samples import DROP_INS, small
from sklearn.base import is_classifier

import rforest
from rforest._estimators.access import features_of, forest_of
from rforest._input.times import CALENDAR_PARTS

INSTANTS = pd.date_range("2022-01-01", periods=400, freq="49h", tz="UTC")


def in_zone(instants, zone):
    return pd.DataFrame({"at": instants.tz_convert(zone)})


def graph_features(model, X):
    """Return the matrix that the graph gives to its trees."""
    exported = model.to_onnx()
    [name] = (one.input[0] for one in exported.graph.node if one.op_type.startswith("TreeEnsemble"))
    exported.graph.output.append(onnx.ValueInfoProto(name=name))
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    return session.run([name], {"X": in_seconds(X).to_numpy()})[0]


def edge_dates():
    """Return the instants around changes of the clocks, days and years, in several centuries."""
    years = (1700, 1883, 1900, 1945, 1969, 2000, 2011, 2024, 2038, 2099, 2100, 2499, 2500, 9000)
    starts = np.array([str(year) for year in years], "M8[s]")
    hours = (starts[:, None] + np.arange(367 * 24).astype("m8[h]")).ravel()
    far = np.array(["-5000-03-01", "0001-01-01", "9999-12-31", "20000-07-01", "NaT"], "M8[s]")
    return pd.DatetimeIndex(np.r_[hours, hours - np.timedelta64(1, "ms"), far], tz="UTC")


@pytest.mark.parametrize(
    "zone", [None, "UTC", "-03:30", "America/New_York", "Australia/Lord_Howe", "Pacific/Apia"]
)
def test_the_parts_are_those_of_the_model(zone):
    model = rforest.DecisionTreeRegressor(max_depth=1).fit(in_zone(INSTANTS, zone), range(400))
    assert forest_of(model).schema.kind_of(0).parts == tuple(CALENDAR_PARTS)
    X = in_zone(edge_dates(), zone)
    assert_array_equal(graph_features(model, X)[:, 1:], features_of(model, X)[:, 1:])


def trips(shift="0s"):
    """Return dates of several zones and with different parts, times and durations, with gaps."""
    instants, rng = INSTANTS + pd.Timedelta(shift), np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "left": instants.tz_convert("America/New_York"),
            "fare": rng.normal(size=400),
            "booked": instants[0].tz_convert(None)
            + pd.to_timedelta(rng.integers(20, size=400), "D"),
            "landed": rng.permutation(instants.tz_convert("Asia/Kolkata")),
            "boarding": rng.permutation(instants.time),
            "delay": pd.to_timedelta(rng.integers(-600, 9000, 400), "s"),
        }
    )
    return X.astype({"landed": "datetime64[us, Asia/Kolkata]"}).mask(rng.random(X.shape) < 0.05)


@pytest.mark.parametrize("kind", DROP_INS)
def test_dates_times_and_durations_with_gaps(kind):
    model, y = small(kind), np.random.default_rng(0).normal(size=400)
    exported = model.fit(trips(), y > 0 if is_classifier(model) else y).to_onnx()
    for shift in "0s", "12h", "1470min", "-1us", "4000 days":  # some lie halfway between two rows
        assert_predicts_the_same(model, exported, trips(shift))
    assert len(run_onnx(exported, trips()[:0])[0]) == 0


def test_seconds_that_float32_cannot_tell_apart():
    X = in_zone(INSTANTS[0] + pd.to_timedelta(np.arange(99), "ms"), "Europe/Oslo")
    model = rforest.DecisionTreeRegressor().fit(X, range(99))
    assert_array_equal(run_onnx(model.to_onnx(), X)[0].ravel(), range(99))


def test_one_offset_is_a_zone_and_several_are_refused():
    def fitted(zone):
        written = in_zone(INSTANTS, zone).map(pd.Timestamp.isoformat)
        return small(rforest.RandomForestRegressor).fit(written, INSTANTS.hour)

    model = fitted("Asia/Kolkata")
    assert_predicts_the_same(model, model.to_onnx(), in_zone(INSTANTS, "UTC"))
    with pytest.raises(ValueError, match=r"column 'at' have several offsets.*one named time zone"):
        fitted("Europe/Vienna").to_onnx()


def test_later_dates_are_no_outliers():
    model = rforest.IsolationForest(n_estimators=20, random_state=0).fit(trips())
    for shift in "0s", "1us", "900 days", "3652 days", "5000 days", "-900 days":
        assert_predicts_the_same(model, model.to_onnx(), trips(shift))
