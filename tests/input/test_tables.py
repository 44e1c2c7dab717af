"""Raw tables need no parameter, and mean the same in every container."""

import datetime as dt
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from samples import ESTIMATORS, EXACT, outputs, small

import rforest
from rforest._estimators.access import features_of, forest_of, spec_of
from rforest._model.fitting import read_training_data

N_ROWS = 240  # enough to be read by column, while a few rows are read by cell
SIZES = ["small", "medium", "large"]


def raw_frame():
    rng = np.random.default_rng(0)
    moments = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 10**8, N_ROWS), "s")
    frame = pd.DataFrame(
        {
            "x": rng.integers(-99, 99, N_ROWS) / 8,
            "count": pd.array(rng.integers(0, 9, N_ROWS), "Int64"),
            "flag": pd.array(rng.random(N_ROWS) < 0.5, "boolean"),
            "town": rng.choice(["Oslo", "Rome", "Lima"], N_ROWS),
            "wood": pd.Categorical(rng.choice(["oak", "ash"], N_ROWS)),
            "size": pd.Categorical(rng.choice(SIZES, N_ROWS), SIZES, ordered=True),
            "day": moments.date,
            "moment": moments,
            "zoned": moments.tz_localize("UTC").tz_convert("America/New_York"),
            "clock": moments.time,
            "wait": pd.to_timedelta(rng.integers(0, 10**6, N_ROWS), "s"),
            "price": [Decimal(int(cents)) / 4 for cents in rng.integers(0, 999, N_ROWS)],
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.1), rng.integers(0, 3, N_ROWS)


def in_every_container(frame):
    table = pa.Table.from_pandas(frame)
    polars = pl.from_arrow(table).with_columns(pl.col("size").cast(pl.String).cast(pl.Enum(SIZES)))
    chunked = pa.concat_tables([table[:7], table[7:]])
    views = polars.to_arrow(compat_level=pl.CompatLevel.newest())
    return [frame, polars, table, chunked, views, table.to_pandas(types_mapper=pd.ArrowDtype)]


def features(model, X):
    return features_of(model, X)


def fitted(X, y=None, **parameters):
    y = np.arange(len(X)) % 3 if y is None else y
    return rforest.RandomForestRegressor(**EXACT | parameters).fit(X, y)


def test_every_container_gives_the_same_schema_and_features():
    frame, y = raw_frame()
    model = fitted(frame, y)
    assert [forest_of(model).schema.kind_of(column).name for column in range(12)] == [
        *("number", "number", "boolean", "category", "category", "ordered"),
        *("date", "date", "date", "time", "duration", "number"),
    ]
    assert model.categories_ == {
        "town": ["Lima", "Oslo", "Rome"],
        "wood": ["ash", "oak"],
        "size": SIZES,
    }
    expected = features(model, frame)
    is_missing = np.isnan(expected[:, :12])
    is_missing[:, 3:5] = expected[:, 3:5] == [3, 2]  # in a category, they are the last level
    assert_array_equal(is_missing, frame.isna())
    for X in in_every_container(frame):
        assert forest_of(fitted(X, y)).schema == forest_of(model).schema
        assert_array_equal(features(model, X), expected)
        for rows in slice(0, 1), slice(3, 4), slice(5, 40):
            assert_array_equal(features(model, X[rows]), expected[rows])


def test_records_give_what_the_frame_gives():
    frame, y = raw_frame()
    model = fitted(frame, y)
    expected = features(model, frame)
    from_json = json.loads(frame.to_json(orient="records", date_format="iso"))
    for records in frame.to_dict("records"), pa.table(frame).to_pylist(), from_json:
        shuffled = [{"unused": [1]} | dict(reversed(record.items())) for record in records]
        assert_array_equal(features(model, shuffled), expected)
        assert_array_equal(features(model, shuffled[:1]), expected[:1])


def test_a_csv_file_gives_what_the_frame_gives():
    frame, y = raw_frame()
    frame = frame.drop(columns=["size", "zoned"])
    model, text = fitted(frame, y), frame.to_csv(index=False)
    for X in pd.read_csv(io.StringIO(text)), pl.read_csv(io.StringIO(text)):
        assert_array_equal(features(model, X), features(model, frame))
        assert forest_of(fitted(X, y)).schema == forest_of(model).schema


def test_bad_records_are_named():
    model = fitted([{"x": 1.0, "town": "Oslo"}, {"x": 2, "town": "Rome"}])
    assert model.feature_names_in_.tolist() == ["x", "town"]
    good = {"x": 2, "town": "Rome"}
    for X, message in (
        ([good, {"x": 1}], "Record 1 lacks 'town'"),
        ([good, good | {"x": "?"}], r"column 'x' holds text \('\?' in row 1\).*fitted on numbers"),
        ([good | {"x": dt.date.today()}], "column 'x' holds dates"),
        ([good | {"x": 10**400}], "infinity.*column 'x'"),
        ([good, [2, "Rome"]], "Row 1 of X is a list"),
        (good, r"as \[record\]"),
    ):
        with pytest.raises(ValueError, match=message):
            model.predict(X)
    with pytest.raises(TypeError, match="column 'town' holds a list"):
        model.predict([good | {"town": ["Rome"]}])
    with pytest.raises(ValueError, match="without column names"):
        fitted(np.eye(2)).predict([good])


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_estimator_fits_stores_and_ranks_a_raw_frame(kind):
    frame, y = raw_frame()
    model, file = small(kind).fit(frame, y), io.BytesIO()
    assert model.n_features_in_ == len(model.feature_importances_) == len(model.is_categorical_)
    assert model.n_features_in_ == 12
    assert model.feature_importances_.sum() == pytest.approx(1)
    rforest.save(model, file)
    loaded = rforest.load(io.BytesIO(file.getvalue()))
    assert_array_equal(outputs(loaded, frame), outputs(model, frame))


@pytest.mark.parametrize(
    "cells",
    [
        ["1", " 2.5 ", "1e1", ""],
        pd.Categorical([1, 2.5, 10, None]),
        pd.Categorical(["1", "2.5", "10", None], ["1", "2.5", "10"], ordered=True),
        np.array([True, "2.5", Decimal(10), pd.NA], object),
        np.array([b"1", b"2.5", b"10", b"nan"]),
    ],
)
def test_what_scikit_learn_reads_as_numbers_stays_numbers(cells):
    X = pd.DataFrame({"a": cells})
    model = fitted(X)
    assert model.categories_ == {}
    assert_array_equal(features(model, X)[:, 0], [1, 2.5, 10, np.nan])


@pytest.mark.parametrize(
    "odd",
    [
        *("?", "n/a", "-", "N.A.", "#DIV/0!", "unknown", "<0.5", "refused"),
        *("1,5", "1.200,50", "1,200", "1 200", "1'200", "1,20,000", "(3.5)", "\u22124"),
        *("$3", "-$3.50", "3,50 €", "R$ 3", "EUR 3", "12%", "12,5 %"),
    ],
)
def test_numbers_but_for_a_cell_are_refused(odd):
    X = pd.DataFrame({"fine": [*"abcd"], "a": ["1.5", "2", odd, "3"], "b": [1.5, odd, 2, 3]})
    with pytest.raises(ValueError, match="categorical_features") as raised:
        fitted(X)
    first, second = str(raised.value).splitlines()
    assert first.startswith(f"column 'a' holds text ({odd!r} in row 2)")
    assert second == f"column 'b' holds text ({odd!r} in row 1)."
    assert odd in fitted(X, categorical_features=["a", "b"]).categories_["a"]


@pytest.mark.parametrize(
    "cells",
    [
        ["$1", "$2", "?"],
        ["5%", "7%", "9%"],
        ["1,20 z\u0142", "2,50 z\u0142", "3 z\u0142"],
        ["SEK 12", "SEK 7.50", "NOK 9"],
        ["Rs. 100", "Rs. 250", "Rs. 75"],
        ["100\u5186", "250\u5186", "75\u5186"],
        ["00:00", "14:30", "?"],
        ["PT0S", "P1D", "n/a"],
        ["2024-01-01", "2024-01-02", "n/a"],
        ["01/02/2024", "02/02/2024", "03/02/2024"],
        ["5 Jan 2024", "17-Feb-24", "March 29, 2024"],
        ["2024-01-01T10:00", "2024-01-01T10:00Z", None],
    ],
)
def test_other_doubtful_columns_are_refused(cells):
    with pytest.raises(ValueError, match=r"column 'a' holds text.*categorical_features"):
        fitted(pl.DataFrame({"a": cells}))


@pytest.mark.parametrize(
    "cells",
    [
        ["1_2", "3_4", "5_6"],
        ["1", "2", "3", "4+"],
        ["A", "B", "C", "1"],
        ["+", "-", "?"],
        ["2009-10", "2010-11"],
        ["10.0.0.1", "10.0.0.2"],
        [*map(str, range(30)), *(f"PC {number}" for number in range(9))],
        pd.Categorical(["1", "2", "?"]),
    ],
)
def test_codes_are_categories(cells):
    assert fitted(pd.DataFrame({"a": cells})).categories_ == {"a": sorted(cells)}


@pytest.mark.parametrize("levels", [SIZES, [12, 1, 2]])
def test_ordered_categories_keep_their_order(levels):
    def frame(cells):
        return pd.DataFrame({"size": pd.Categorical(cells, levels, ordered=True)})

    stump = rforest.DecisionTreeRegressor(max_depth=1).fit(frame(levels), [0, 9, 1])
    assert stump.predict(frame(levels)).tolist() == [0, 5, 5]
    assert forest_of(stump).schema.describe_threshold(0, 0.5) == (
        f"<= {levels[0]}",
        f"> {levels[0]}",
    )
    rising = fitted(frame(levels), [3, 1, 5], monotonic_cst={"size": 1}).predict(frame(levels))
    assert (np.diff(rising) >= 0).all()


@pytest.mark.parametrize("gaps", [[None] * 3, [np.nan] * 3, [""] * 3, [pd.NaT] * 3])
def test_an_empty_column_takes_anything_later(gaps):
    X = pd.DataFrame({"gaps": gaps, "x": [0, 1, 2]})
    model = fitted(X)
    assert model.is_categorical_ is None
    for later in "text", 1.5, pd.Timestamp("2020-01-01"):
        assert_allclose(model.predict(X.assign(gaps=later)), [0, 1, 2])


def test_column_labels():
    cells = [["a", 1.0], ["b", 2.0]]
    for labels in [7, 7], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]):
        X = pd.DataFrame(cells, columns=labels)
        model = fitted(X)
        assert model.categories_ == {0: ["a", "b"]}
        assert model.predict(X).tolist() == model.predict(cells).tolist() == [0, 1]
    with pytest.raises(ValueError, match="several columns named 'a'"):
        fitted(pd.DataFrame(cells, columns=["a", "a"]))
    with pytest.raises(TypeError, match="string names"):
        fitted(pd.DataFrame(cells, columns=["a", 1]))
    batch = pa.record_batch({"a": [0, 1], "b": [1, 0]})
    with pytest.raises(ValueError, match="feature names"):
        fitted(batch).predict(batch.select(["b", "a"]))
    with pytest.raises(ValueError, match="collect"):
        fitted(pl.LazyFrame({"a": [0, 1]}), [0, 1])


def test_arrow_dictionaries_may_differ_by_chunk_and_hold_nulls():
    chunks = [pa.array(cells * 50).dictionary_encode("encode") for cells in (["b"], ["a", None])]
    X = pa.table({"a": pa.chunked_array(chunks)})
    assert_array_equal(features(fitted(X), X)[:, 0], [1] * 50 + [0, 2] * 50)


def test_nested_cells_are_named():
    table = pa.table({"tags": [[1], [2, 3]]})
    for X in table, pl.from_arrow(table), table.to_pandas(types_mapper=pd.ArrowDtype):
        with pytest.raises(TypeError, match="column 'tags' holds a list"):
            fitted(X)


def test_a_fit_reads_each_column_once(monkeypatch):
    calls, factorize = [], pd.Series.factorize
    monkeypatch.setattr(pd.Series, "factorize", lambda s: calls.append(s.name) or factorize(s))
    fitted(raw_frame()[0].astype({"town": "string"}))
    assert calls == ["town", "wood", "size"]


def test_a_matrix_by_columns_is_not_converted():
    X = scipy.sparse.csc_array(np.eye(4))
    data = read_training_data(spec_of(rforest.RandomForestRegressor()), X, np.arange(4))
    assert np.shares_memory(data.features.data, X.data)


def test_a_fit_drops_no_key_that_the_first_record_lacks():
    with pytest.raises(ValueError, match="Record 0 lacks 'b'"):
        fitted([{"a": 1}, {"a": 2, "b": 3}])


def long_table():
    rng, n_rows = np.random.default_rng(0), 40_000
    frame = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["a", "b"])
    for name, n_levels in ("few", 3), ("some", 40), ("many", 900):
        frame[name] = np.char.add(name, rng.integers(n_levels, size=n_rows).astype(str))
    frame["day"] = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(900, size=n_rows), "D")
    return frame.astype({"some": "category", "many": object}), frame["a"] + (frame["few"] == "few1")


def test_threads_read_the_columns_that_one_thread_reads():
    X, y = long_table()
    spec = spec_of(rforest.RandomForestRegressor())
    alone, shared = (read_training_data(spec, X, y, n_threads=n) for n in (1, 3))
    assert shared.schema == alone.schema
    assert_array_equal(shared.features, alone.features)


def test_threads_name_the_first_column_that_cannot_be_read():
    X, y = long_table()
    X["b"] = [*X["b"].astype(str)[:-1], []]  # slow to refuse, unlike the next
    X["few"] = 1j
    with pytest.raises(TypeError, match="column 'b' holds a list"):
        rforest.RandomForestRegressor(n_jobs=3).fit(X, y)
