"""A date is a point in time with calendar parts, whatever its unit and container."""

import datetime as dt
import pickle
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_runs import assert_predicts_the_same
from samples import EXACT

import rforest
from rforest._estimators.access import features_of, forest_of
from rforest._input.containers import as_table
from rforest._input.survey import Survey
from rforest.impute import ForestImputer

DAYS = pd.date_range("2020-01-01", periods=800)


def fitted(dates, y=None, **parameters):
    y = np.arange(len(dates)) if y is None else y
    return rforest.RandomForestRegressor(**EXACT | parameters).fit(frame(dates), y)


def frame(dates):
    return pd.DataFrame({"day": dates})


@pytest.mark.parametrize(
    "zone", [None, "Europe/London", "Australia/Lord_Howe", "dateutil/Asia/Tokyo", "-03:30"]
)
def test_parts_are_those_of_the_local_clock(zone):
    instants = pd.date_range("1968-10-01", periods=9000, freq="97min13s", tz=zone and "UTC")
    dates = instants.tz_convert(zone) if zone else instants
    model = fitted(dates, max_depth=1)
    expected = np.c_[
        instants.as_unit("s").asi8,
        dates.hour,
        dates.day_of_week,
        dates.day,
        100 * dates.month + dates.day,
    ]
    assert_array_equal(features_of(model, frame(instants)), expected)
    records = [{"day": date.isoformat()} for date in dates]
    assert_array_equal(features_of(model, records), expected)
    assert_array_equal(forest_of(model).schema.encode_column(0, pd.Series(dates)), expected)
    assert list(forest_of(model).schema.decode_column(0, expected[:, 0])) == list(dates)


def test_units_and_forms_do_not_matter():
    model = fitted(DAYS)
    forms = [
        *(DAYS.as_unit(unit) for unit in ("s", "ms", "ns")),
        pd.Categorical(DAYS.as_unit("s")),
        DAYS.date,
        DAYS.strftime(" %Y-%m-%d "),
        DAYS.to_period("D"),
        pd.Series(list(DAYS.to_numpy("M8[ns]")), dtype=object),
    ]
    for dates in forms:
        assert forest_of(fitted(dates)).schema == forest_of(model).schema
        assert_array_equal(model.predict(frame(dates)), np.arange(800))
    assert_array_equal(model.predict(pl.DataFrame({"day": list(DAYS.date)})), np.arange(800))


def test_years_that_python_cannot_show():
    dates = np.array(["-5000-01-01", "2020-01-01", "20000-01-01"], "M8[s]")
    assert_array_equal(features_of(fitted(dates), frame(dates))[:, 0], dates.astype(int))


def test_durations_are_not_counts_of_their_unit():
    waits = np.array([5, 2 * 10**9, 3 * 10**9], "m8[ns]")
    model = rforest.DecisionTreeRegressor().fit(waits[:, None], [0, 1, 2])
    mixed = [[waits[0]], [np.timedelta64(2, "s")], [dt.timedelta(seconds=3)], ["PT3S"]]
    for X in mixed, np.array(mixed, object):
        assert_array_equal(features_of(model, X)[:, 0], [5e-9, 2, 3, 3])
    beside = rforest.DecisionTreeRegressor().fit([[wait, 7] for wait in waits], [0, 1, 2])
    assert features_of(beside, [[np.timedelta64(2, "s"), 7]]).tolist() == [[2, 7]]


def test_a_weekend_and_a_season_carry_into_the_future():
    def effect(days):
        return 5.0 * (days.day_of_week >= 5) + 2 * (days.month == 12)

    model, future = fitted(DAYS, effect(DAYS)), pd.date_range("2031-01-01", periods=365)
    assert_allclose(model.predict(frame(future)), effect(future))
    assert model.feature_importances_.tolist() == [pytest.approx(1)]


def test_only_parts_that_have_repeated_are_features():
    schema = forest_of(fitted(DAYS[:20])).schema
    assert list(map(schema.feature_name, range(schema.n_features))) == ["day", "day (weekday)"]
    assert schema.describe_threshold(0, 1577880000.0)[0] == "<= 2020-01-01"
    assert schema.describe_threshold(1, 4.5) == ("<= Fri", "> Fri")
    assert forest_of(fitted(DAYS)).schema.describe_threshold(3, 1180.5)[0] == "<= Nov 30"


@pytest.mark.parametrize("constraint", [{"day": 1}, [1]])
def test_a_constrained_date_is_monotonic(constraint):
    model = fitted(
        DAYS, np.arange(800) / 99 + 5 * (DAYS.day_of_week >= 5), monotonic_cst=constraint
    )
    predicted = model.predict(frame(pd.date_range("2019-12-01", periods=900)))
    assert np.diff(predicted).min() >= 0
    assert predicted[-1] > predicted[0] + 5


@pytest.mark.parametrize("constraint", [{"dya": 1}, {"day": 2}, {3: 1}])
def test_bad_constraints_are_refused(constraint):
    with pytest.raises(ValueError, match="monotonic_cst"):
        fitted(DAYS, monotonic_cst=constraint)


@pytest.mark.parametrize("n_rows", [1, 800])
def test_what_is_no_such_date_is_refused(n_rows):
    noons = DAYS + pd.Timedelta("12h")
    zoned = DAYS.tz_localize("Asia/Tokyo")
    for old, new, message in (
        (noons, zoned, "fitted on dates without a time zone"),
        (noons.tz_localize("Asia/Tokyo"), DAYS, "fitted on dates with a time zone"),
        (DAYS, zoned.tz_convert("UTC"), "without a time zone.*whole days"),
        (DAYS, DAYS.tz_localize("UTC").tz_convert("America/Lima"), "whole days"),
        (DAYS, DAYS.strftime("%Y-%m-%dT23:00:00.000Z"), "whole days"),
        (zoned, noons, "with a time zone.*whole days"),
        (DAYS.strftime("%Y-%m-%dT00:00+01:00"), DAYS, "fitted on dates with a time zone"),
        (DAYS, DAYS.asi8, "holds numbers"),
        (DAYS, DAYS.strftime("%d/%m/%Y"), "holds text"),
        (DAYS.asi8, DAYS, "holds dates.*fitted on numbers"),
    ):
        with pytest.raises(ValueError, match=message):
            fitted(old, max_depth=1).predict(frame(new[:n_rows]))


JAVASCRIPT = "%Y-%m-%dT00:00:00.000Z"


def in_containers(dates):
    X = frame(dates).mask(np.arange(len(dates))[:, None] == 1)
    for rows in X, X[:3]:
        yield from (rows, rows.to_dict("records"), pl.from_pandas(rows), rows.astype("category"))


@pytest.mark.parametrize(
    "midnights",
    [
        DAYS.strftime(JAVASCRIPT),
        DAYS.strftime("%Y-%m-%dT00:00:00-08:00"),
        *(DAYS.tz_localize(zone) for zone in ("UTC", "Asia/Tokyo", "America/New_York")),
    ],
    ids=lambda midnights: str(midnights[0]),
)
def test_a_midnight_in_any_zone_names_its_day(midnights):
    model = fitted(DAYS, max_depth=1)
    for X, days in zip(in_containers(midnights), in_containers(DAYS), strict=True):
        assert_array_equal(features_of(model, X), features_of(model, days))


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
def test_a_day_begins_by_the_clocks_of_the_training_dates(zone):
    midnights = DAYS.tz_localize(zone)
    model = fitted(midnights, max_depth=1)
    for days in DAYS, DAYS.strftime("%Y-%m-%d"):
        for X, expected in zip(in_containers(days), in_containers(midnights), strict=True):
            assert_array_equal(features_of(model, X), features_of(model, expected))


@pytest.mark.parametrize("days", [DAYS[:3], DAYS[:3].astype(str)], ids=["dates", "text"])
def test_a_midnight_names_a_level_that_is_a_day(days):
    model = fitted(days.repeat(2), categorical_features=["day"])
    X = frame(DAYS[:4].strftime(JAVASCRIPT))
    assert_array_equal(features_of(model, X)[:, 0], [0, 1, 2, np.nan])
    assert_predicts_the_same(model, model.to_onnx(), X)
    with pytest.raises(ValueError, match=r"column 'day'.*whole days"):
        model.predict([{"day": "2020-01-01T23:00:00.000Z"}])


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("zones", [(None, "America/New_York"), ("Asia/Tokyo", None)], ids=str)
def test_a_filled_day_is_a_midnight_of_its_column(container, zones):
    old, new = (frame(DAYS[:2].repeat(20).tz_localize(zone)) for zone in zones)
    old["x"] = new["x"] = np.arange(40) // 20
    imputer = ForestImputer(random_state=0).fit(container(old))
    filled = imputer.transform(container(new.assign(day=new["day"].where(new.index % 20 > 0))))
    assert list(filled["day"]) == list(new["day"])


VIENNA = pd.date_range("2023-01-01", "2023-12-31", freq="7h", tz="Europe/Vienna")


def as_written(dates):
    """Return the dates as text, and as objects that know their offset but not their zone."""
    text = [date.isoformat() for date in dates]
    return text, pd.Series(list(map(dt.datetime.fromisoformat, text)), dtype=object)


def schema_in_parts(dates, n_rows):
    parts = (frame(dates)[start : start + n_rows] for start in range(0, len(dates), n_rows))
    return Survey.merge(Survey.of(as_table(part), None) for part in parts).schema()


@pytest.mark.parametrize("n_rows", [200, len(VIENNA)], ids=["winter", "year"])
def test_dates_with_offsets_keep_their_local_clock(n_rows):
    later = VIENNA + pd.Timedelta(days=400)
    for written in as_written(VIENNA[:n_rows]):
        model = pickle.loads(pickle.dumps(fitted(written, max_depth=1)))
        assert schema_in_parts(written, 150) == forest_of(model).schema
        for dates in later, *as_written(later):
            for X in frame(dates), frame(dates).to_dict("records"):
                features = features_of(model, X)
                assert_array_equal(features[:, 1:3], np.c_[later.hour, later.day_of_week])


def test_one_instant_has_the_hour_of_each_clock():
    noon = pd.date_range("2023-01-01 12:00", periods=99, tz="UTC")
    dates = [*noon.tz_convert("Asia/Tokyo"), *noon.tz_convert("America/Lima"), *noon]
    assert features_of(fitted(dates), frame(dates))[::99, 1].tolist() == [21, 7, 12]


def test_utc_is_refused_if_the_local_clock_cannot_be_known():
    record = [{"day": "2024-07-01T08:00Z"}]
    assert features_of(fitted(as_written(VIENNA[:200])[0]), record)[0, 1] == 9
    with pytest.raises(ValueError, match=r"column 'day' holds a date in UTC.*local offset"):
        fitted(as_written(VIENNA)[0], max_depth=1).predict(record)


@pytest.mark.parametrize(
    "strays",
    [
        ["1900-01-01"],
        ["9999-12-31 23:59:59"] * 500,
        ["0001-01-01", "1899-12-30", "1900-01-01", "1970-01-01 01:00"],
        ["2020-01-01 14:30"],
    ],
    ids=lambda strays: strays[-1],
)
@pytest.mark.parametrize(("step", "n_days"), [("h", 1), *product("Dh", [5, 20, 200, 400])])
def test_placeholders_and_stray_clocks_switch_on_no_part(step, strays, n_days):
    real = pd.date_range(DAYS[0], DAYS[n_days], freq=step, inclusive="left").astype(str).tolist()
    dates = [*real, *strays]
    expected = ("hour",) * (step == "h" and n_days > 1)
    cycles = {"weekday": 7, "day of month": 31, "day of year": 366}
    expected += tuple(part for part, cycle in cycles.items() if n_days > cycle)
    for column in dates, np.array(dates, "M8[s]"):
        for n_rows in len(dates), 1 + len(dates) // 7:
            assert schema_in_parts(column, n_rows).kind_of(0).parts == expected


def test_sparse_early_years_are_no_placeholders():
    dates = [*pd.date_range("2015-01-01", periods=40, freq="45D"), *DAYS[:200]]
    assert "day of year" in forest_of(fitted(dates)).schema.kind_of(0).parts
