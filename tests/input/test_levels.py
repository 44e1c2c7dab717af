"""A level is the same level in any container, after storing, and through a warm start."""

import datetime as dt
import io
import pickle
import uuid
from decimal import Decimal
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.ensemble
from numpy.testing import assert_array_equal
from samples import EXACT
from sklearn.preprocessing import OrdinalEncoder

import rforest
from rforest._estimators.access import features_of, forest_of
from rforest._estimators.convert import _schema_of
from rforest._input.containers import as_table
from rforest._input.survey import Survey
from rforest._persist.state import schema_from_dict

DAYS = pd.date_range("2024-03-01", periods=3)
NANOSECONDS = pd.Timestamp("2024-03-01").as_unit("ns") + pd.to_timedelta([0, 1, 2], "ns")
NIGHT = pd.date_range("2021-10-31 00:30", periods=3, freq="h", tz="UTC")
LONDON = [date.to_pydatetime().astimezone(ZoneInfo("Europe/London")) for date in NIGHT]
WAITS = pd.to_timedelta([1, 2, 3], "h")
BINS = pd.cut([9, 40, 80], [0, 18, 65, 120])
LARGE = [2**60, 2**60 + 1, 2**60 + 2]


def objects(values):
    return pd.Series(list(values), dtype=object)


#: Three levels, in several spellings.
SPELLINGS = {
    "whole": [[7, 8, 9], ["7", "8", "9"], [7.0, 8.0, 9.0], objects([Decimal(7), "8", np.int8(9)])],
    "zeros": [["007", "008", "009"], [7, 8, 9]],
    "decimals": [[1.6, 2.0, 2.4], np.float32([1.6, 2.0, 2.4]), ["1.6", "2", "2.40"]],
    "large": [LARGE, list(map(str, LARGE)), pl.Series(LARGE, dtype=pl.Int128)],
    "text": [
        ["é", "b", "c"],
        ["é", " b", "c  "],
        pl.Series(["é", "b", "c"]).cast(pl.Categorical),
    ],
    "bytes": [[b"a", b"b", b"c"], pa.array([b"a", b"b", b"c"]), ["a", "b", "c"]],
    "days": [
        DAYS,
        DAYS.as_unit("s"),
        pl.Series(list(DAYS.date)),
        DAYS.astype(str),
        pd.Categorical(DAYS),
    ],
    "nanoseconds": [NANOSECONDS, pl.Series(NANOSECONDS), objects(NANOSECONDS.to_numpy())],
    "night": [
        NIGHT.tz_convert("Europe/London"),
        objects(LONDON),
        pl.Series(NIGHT),
        list(map(str, LONDON)),
    ],
    "waits": [WAITS, objects(WAITS.to_numpy("m8[ns]")), pl.Series(WAITS), ["PT1H", "PT2H", "PT3H"]],
    "instants": [pd.to_timedelta([1, 2, 3], "ns"), pl.Series([1, 2, 3]).cast(pl.Duration("ns"))],
    "times": [[dt.time(hour) for hour in range(3)], ["00:00", "01:00", "02:00:00"]],
    "bins": [BINS, pd.IntervalIndex.from_breaks([0.0, 18, 65, 120]), BINS.astype(str)],
    "periods": [pd.period_range("2024", periods=3, freq="Q"), ["2024Q1", "2024Q2", "2024Q3"]],
    "uuids": [[uuid.UUID(int=n) for n in range(3)], [str(uuid.UUID(int=n)) for n in range(3)]],
}


def frame(cells, n_copies=1):
    """Repeat the cells in their own container."""
    rows = np.tile(np.arange(len(cells)), n_copies)
    if isinstance(cells, pl.Series):
        return pl.DataFrame({"a": cells.gather(rows)})
    return (
        pa.table({"a": cells.take(rows)})
        if isinstance(cells, pa.Array)
        else pd.DataFrame({"a": cells}).iloc[rows]
    )


def regressor(**parameters):
    return rforest.RandomForestRegressor(**EXACT | parameters)


def stored(model):
    file = io.BytesIO()
    rforest.save(model, file)
    return rforest.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_finds_the_level(name):
    for trained_on in SPELLINGS[name]:
        model = stored(regressor(categorical_features=["a"]).fit(frame(trained_on), [1, 2, 3]))
        for cells in SPELLINGS[name]:
            for n_copies in 1, 40:
                X = frame(cells, n_copies)
                assert not np.isnan(features_of(model, X)).any()
                assert model.predict(X).tolist() == [1, 2, 3] * n_copies


def test_spellings_in_one_column_merge_but_other_text_does_not():
    cells = [7, "7", "HQ", " HQ", "1.1", "1.10", "01", "1", ""]
    model = regressor(categorical_features=[0]).fit(frame(cells), np.arange(9))
    assert model.categories_ == {"a": [7, "01", "1", "1.1", "1.10", "HQ"]}
    assert forest_of(model).schema.kind_of(0).has_spellings
    assert model.predict(frame(cells)).tolist() == [0.5, 0.5, 2.5, 2.5, 4, 5, 6, 7, 8]
    assert model.predict(frame([1, 1.1])).tolist() == [7, 4]
    with pytest.raises(ValueError, match="may be level '001' or '01'"):
        model.fit(frame(["01", "001"]), [0, 1]).predict(frame([1]))


def test_large_integers_beside_gaps_and_floats():
    for X in (
        [[level, 0.5] for level in [*LARGE, None]],
        [[level, 0.5] for level in [*LARGE, np.nan]],
        np.ma.masked_equal([[level] for level in [*LARGE, 0]], 0),
        pd.DataFrame({"a": pd.array([*LARGE, None]), "b": 0.5}),
        pd.DataFrame({"a": [*LARGE, 0], "b": 0.5}),
        pl.DataFrame({"a": [*LARGE, None], "b": 0.5}),
        pa.table({"a": [*LARGE, None]}),
    ):
        model = regressor(categorical_features=[0]).fit(X, [0, 1, 2, 3])
        assert [model.predict(X[row : row + 1])[0] for row in range(4)] == [0, 1, 2, 3]


def test_dates_with_and_without_a_zone_do_not_pass_for_unseen():
    model = regressor(categorical_features=["a"]).fit(frame(NIGHT), [1, 2, 3])
    for cells in NIGHT.tz_localize(None), NIGHT.tz_localize(None).astype(str):
        with pytest.raises(ValueError, match="fitted on dates with a time zone"):
            model.predict(frame(cells))


def test_none_is_a_level_if_scikit_learn_gave_it_a_code():
    encoder = OrdinalEncoder().fit(np.array([["a"], [""], [None], [np.nan]], object))
    source = SimpleNamespace(
        is_categorical_=np.array([True]), _categorical_encoder=encoder, n_features_in_=1
    )
    X = np.array([[None], ["a"], [np.nan], [""]], object)
    for rows in X, X.repeat(40, axis=0):
        assert_array_equal(_schema_of(source).encode(as_table(rows)), encoder.transform(rows))


@pytest.mark.skipif(
    "categorical_features" not in sklearn.ensemble.RandomForestRegressor().get_params(),
    reason="needs scikit-learn 1.10",
)
@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
def test_a_converted_forest_keeps_its_levels(container):
    def table(cells):
        return container({"a": objects(cells) if container is pd.DataFrame else cells})

    X = table(["a", " a", "", None, "b"] * 30)
    theirs = sklearn.ensemble.RandomForestRegressor(3, categorical_features=["a"], random_state=0)
    ours = stored(rforest.from_sklearn(theirs.fit(X, [1, 2, 3, 9, 4] * 30)))
    for rows in X, X[:5], table([None, "new", "b "]):
        assert_array_equal(ours.predict(rows), theirs.predict(rows))


@pytest.mark.parametrize("n_levels", [3, 200])
def test_a_warm_start_may_lack_levels_and_bring_new_ones(n_levels):
    def batch(levels):
        names = np.repeat([f"l{level:03}" for level in levels], 4)
        return pd.DataFrame({"a": names}), np.repeat(levels, 4) * 37 % 11

    first, second = batch(np.arange(n_levels) * 2 + 1), batch(np.arange(70))
    everything = batch(np.arange(400))[0]
    model = regressor(warm_start=True).fit(*first)
    old_trees, before = list(model), model.predict_trees(everything)
    model.set_params(n_estimators=4).fit(*second)
    assert model.categories_["a"][:n_levels] == first[0].a.unique().tolist()
    assert set(model.categories_["a"]) == {*first[0].a, *second[0].a}
    alone = regressor(n_estimators=4).fit(*second)
    for one in model, stored(model), pickle.loads(pickle.dumps(model)):
        assert_array_equal(one.predict_trees(everything)[:, :2], before)
        assert abs(one.predict_trees(second[0]) - alone.predict_trees(second[0]))[:, 2:].mean() < 1
    assert len(old_trees[0].categories_["a"]) == n_levels


def test_a_warm_start_places_new_ordered_levels():
    def ordered(levels):
        return frame(pd.Categorical([*levels], [*levels], ordered=True))

    model = regressor(warm_start=True).fit(ordered("zdb"), [0, 1, 2])
    for bad in frame([*"zq"]), ordered("bqz"):
        with pytest.raises(ValueError, match="column 'a' has new levels"):
            model.set_params(n_estimators=4).fit(bad, np.arange(len(bad)))
    model.fit(ordered("yzxwba"), np.arange(6))
    assert model.categories_ == {"a": [*"yzxwdba"]}
    assert stored(model).predict_trees(frame([*"yzdba"]))[:, 0].tolist() == [0, 0, 1, 2, 2]


def test_a_warm_start_fills_an_empty_column_and_refuses_other_changes():
    X = pd.DataFrame({"a": [None] * 3, "x": [0, 1, 2]})
    model = regressor(warm_start=True).fit(X, [0, 1, 2]).set_params(n_estimators=4)
    for other, message in (X[["x", "a"]], "feature names"), (X.assign(x="?"), "holds text"):
        with pytest.raises(ValueError, match=message):
            model.fit(other, [0, 1, 2])
    X = X.assign(a=[*"pqr"], x=0)
    assert stored(model.fit(X, [0, 2, 4])).predict(X).tolist() == [0, 1, 2]


def test_parts_give_the_schema_and_the_errors_of_the_whole():
    def schema(parts):
        surveys = [pickle.loads(pickle.dumps(Survey.of(as_table(part), None))) for part in parts]
        return Survey.merge(surveys).schema()

    X = pd.DataFrame(
        {
            "ticket": [*map(str, range(10)), *(f"PC {number}" for number in range(10))],
            "late": [None] * 15 + [*"abcde"],
            "day": pd.date_range("2020", periods=20, freq="20D").date,
            "flag": objects([True, False] * 9 + [None] * 2),
        }
    )
    parts = [X[start : start + 5] for start in range(0, 20, 5)]
    assert schema(parts) == schema([X]) == pickle.loads(pickle.dumps(schema([X])))
    with pytest.raises(ValueError, match=r"'\?' in row 3"):
        schema([frame(["1", "2"]), frame(["3", "?"])])


def test_a_set_is_one_level_in_any_order():
    orders = [[0, 8], [8, 0], [1]]  # the first two share a slot of the hash table
    X = pd.DataFrame({"tags": [frozenset(order) for order in orders]})
    assert rforest.DecisionTreeRegressor().fit(X, [1, 3, 5]).predict(X).tolist() == [2, 2, 5]


@pytest.mark.parametrize("is_ordered", [False, True])
def test_case_and_unicode_form_find_the_one_level_that_they_can_mean(is_ordered):
    levels = ["Malm\u00f6", "Stra\u00dfe", "US", "us"]
    model = stored(regressor().fit(frame(pd.Categorical(levels, levels, is_ordered)), range(4)))
    cells = ["MALM\u00d6", " malmo\u0308", "STRASSE", "\uff33tra\u00dfe", "US", "us", "Us", "Malmo"]
    expected = [0, 0, 1, 1, 2, 3, np.nan, np.nan]
    for n_copies in 1, 40:
        assert_array_equal(features_of(model, frame(cells, n_copies))[:, 0], expected * n_copies)


def test_text_that_looks_the_same_is_one_level_in_training_too():
    cells = ["e\u0301", "\u00e9", "\u00c9"]
    model = regressor().fit(frame(cells), [0, 2, 9])
    assert model.categories_ == {"a": ["\u00c9", "\u00e9"]}
    assert model.predict(frame([*cells, "E\u0301"])).tolist() == [1, 1, 9, 9]


def test_a_warm_start_in_lower_case_brings_no_new_levels():
    model = regressor(warm_start=True).fit(frame(["Oslo", "Rome"]), [0, 1])
    model.set_params(n_estimators=4).fit(frame(["oslo", "rome", "lima"]), [0, 1, 2])
    assert model.categories_ == {"a": ["Oslo", "Rome", "lima"]}
    assert features_of(model, frame(["OSLO", "LIMA"])).tolist() == [[0], [2]]


@pytest.mark.parametrize("in_training", [[], ["Malmo\u0308"]])
def test_an_onnx_graph_knows_the_usual_spellings(in_training):
    onnxruntime = pytest.importorskip("onnxruntime")
    cells = ["US", "us", "Malm\u00f6", *in_training]
    model = regressor().fit(frame(cells * 2), [3, 2, 1, 1][: len(cells)] * 2)
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    asked = np.array([["US", "us", "Malm\u00f6", "Malmo\u0308", "MALM\u00d6"]], object).T
    assert session.run(None, {"a": asked})[0].ravel().tolist() == [3, 2, 1, 1, 1]


def test_many_new_ordered_levels_stay_apart():
    levels = [f"level {number}" for number in range(3000)]
    old, new = (frame(pd.Categorical(some, some, True)) for some in (levels[1000::1000], levels))
    model = regressor(warm_start=True).fit(old, [0, 1]).set_params(n_estimators=4)
    model = stored(model.fit(new, np.arange(3000)))
    assert model.categories_ == {"a": levels}
    assert_array_equal(model.predict_trees(new)[:, -1], np.arange(3000))


def test_stored_kinds_are_checked_and_older_ones_heed_case():
    older = {"name": "category", "levels": ["Oslo"]}
    assert np.isnan(schema_from_dict(1, None, {0: older}).kind_of(0).read("oslo"))
    dates = {"name": "date", "zone": "+0100", "offsets": (3600, 10**6)}
    for kind, message in (older | {"folds": "no"}, "no boolean"), (dates, "offset"):
        with pytest.raises(ValueError, match=message):
            schema_from_dict(1, None, {0: kind})
