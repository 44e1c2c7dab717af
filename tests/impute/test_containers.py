"""A filled table comes back as it came: the same container, types, index and other cells."""

import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from polars.testing import assert_frame_equal

from rforest.impute import ForestImputer

N_ROWS = 90
KEY = np.arange(N_ROWS) % 3
IS_GAP = np.arange(N_ROWS) % 10 == 4
DAYS = [dt.date(2024, 1, 5), dt.date(2024, 3, 9), dt.date(2024, 8, 1)]
MOMENTS = [dt.datetime(2024, month, 5, 14, 30) for month in (1, 3, 8)]
WAITS = [dt.timedelta(minutes=n) for n in (1, 45, 600)]
CLOCKS = [dt.time(8), dt.time(12, 30), dt.time(23)]
PRICES = [Decimal("1.50"), Decimal("2.25"), Decimal("9.99")]
TOWNS, LARGE = ["Oslo", "Rome", "Lima"], [2**60 + n * 2**30 + 1 for n in range(3)]


def imputer(**parameters):
    return ForestImputer(8, max_features=None, random_state=0, **parameters)


def whole_and_gappy(three_values):
    """The key tells each row's value, so there is one right fill."""
    whole = [three_values[key] for key in KEY]
    return whole, [None if is_gap else one for one, is_gap in zip(whole, IS_GAP, strict=True)]


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([0.1, 2.5, 7.0], "float32"),
        ([0.1, 2.5, 7.0], "Float64"),
        ([1, 4, 9], "Int8"),
        (LARGE, "Int64"),
        ([1, 4, 9], "category"),
        ([True, False, True], "boolean"),
        ([True, False, True], object),
        (TOWNS, "string"),
        (TOWNS, object),
        (TOWNS, "category"),
        (TOWNS, pd.CategoricalDtype([*TOWNS, "Baku"], ordered=True)),
        (TOWNS, pd.ArrowDtype(pa.string())),
        (["1.50", "2.25", "9"], "string"),
        (["5 Jan 2024", "9 Mar 2024", "1 Aug 2024"], "string"),
        (DAYS, object),
        (DAYS, pd.ArrowDtype(pa.date32())),
        (MOMENTS, "datetime64[ns]"),
        (MOMENTS, "datetime64[s, Europe/Oslo]"),
        (["2024-01", "2024-03", "2024-08"], "period[M]"),
        (WAITS, "timedelta64[s]"),
        (CLOCKS, object),
        (PRICES, object),
        (list(pd.interval_range(0, 3)), "category"),
    ],
    ids=str,
)
def test_a_pandas_column_gets_its_true_values_in_its_own_type(values, dtype):
    whole, gappy = (
        pd.DataFrame({"key": KEY, "cells": pd.Series(cells, dtype=dtype)}).set_axis(KEY[::-1])
        for cells in whole_and_gappy(values)
    )
    given, model = gappy.copy(), imputer()
    pd.testing.assert_frame_equal(model.fit_transform(given), whole, check_exact=True)
    pd.testing.assert_frame_equal(model.transform(given[4:5]), whole[4:5], check_exact=True)
    pd.testing.assert_frame_equal(given, gappy)


POLARS_COLUMNS = [
    ([0.1, 2.5, 7.0], pl.Float32),
    ([1, 4, 9], pl.UInt8),
    (LARGE, pl.Int64),
    ([True, False, True], pl.Boolean),
    (TOWNS, pl.String),
    (TOWNS, pl.Categorical),
    (TOWNS, pl.Enum(TOWNS)),
    (DAYS, pl.Date),
    (MOMENTS, pl.Datetime("ns")),
    (MOMENTS, pl.Datetime("ms", "Europe/Oslo")),
    (WAITS, pl.Duration("ms")),
    (CLOCKS, pl.Time),
    (PRICES, pl.Decimal(5, 2)),
]


@pytest.mark.parametrize(("values", "dtype"), POLARS_COLUMNS, ids=str)
def test_so_does_a_column_of_polars_or_arrow(values, dtype):
    whole, gappy = (
        pl.DataFrame({"key": KEY, "cells": pl.Series(cells, dtype=dtype)})
        for cells in whole_and_gappy(values)
    )
    model = imputer().fit(gappy)
    assert_frame_equal(model.transform(gappy), whole, check_exact=True)
    assert_frame_equal(model.transform(gappy[4]), whole[4], check_exact=True)
    for level in pl.CompatLevel.oldest(), pl.CompatLevel.newest():
        table = gappy.to_arrow(compat_level=level)
        filled = imputer().fit_transform(table)
        assert filled.schema == table.schema
        assert filled.to_pylist() == whole.to_arrow().to_pylist()


@pytest.mark.parametrize(
    ("values", "dtype"),
    [([0.5, 2.5, 7.0], np.float32), (TOWNS, object), (DAYS, object), ([1, 4, 9], object)],
)
def test_an_array_keeps_its_type(values, dtype):
    whole, gappy = (
        np.array(list(zip(KEY.tolist(), cells, strict=True)), dtype)
        for cells in whole_and_gappy(values)
    )
    np.testing.assert_array_equal(imputer().fit_transform(gappy), whole, strict=True)
    np.testing.assert_array_equal(imputer().fit_transform(gappy.tolist()), whole)


def test_an_array_of_text_grows_to_hold_a_longer_fill():
    X = np.array([["a", "Reykjavik"], ["b", "Rome"]] * 20)
    assert imputer().fit(X).transform(np.array([["a", ""]])).tolist() == [["a", "Reykjavik"]]


def test_masked_integers_are_filled_and_unmasked():
    whole = np.c_[KEY, 10 * KEY]
    filled = imputer().fit_transform(
        np.ma.array(whole + 7 * np.c_[0 * KEY, IS_GAP], mask=np.c_[0 * KEY, IS_GAP])
    )
    assert filled.dtype == whole.dtype
    assert filled.tolist() == whole.tolist()


@pytest.fixture(scope="module")
def bookings():
    columns = {"town": TOWNS, "nights": [1, 4, 9], "paid": [True, False, True]}
    frame = pd.DataFrame({"key": KEY} | {name: np.array(own)[KEY] for name, own in columns.items()})
    frame["booked"] = pd.DatetimeIndex(MOMENTS, tz="Europe/Oslo")[KEY]
    return frame, imputer().fit(frame)


@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize("container", [list, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
@pytest.mark.parametrize("name", ["town", "nights", "paid", "booked"])
def test_one_row_whose_gap_has_no_type_is_filled_in_any_container(bookings, name, container, gap):
    frame, model = bookings
    [record] = frame[1:2].to_dict("records")
    X = container([record | {name: gap}])
    filled = model.transform(X)
    assert type(filled) is type(X)
    if isinstance(filled, pd.DataFrame):
        filled = filled.to_dict("records")
    assert (filled if isinstance(filled, list) else pl.DataFrame(filled).to_dicts()) == [record]


def test_records_keep_their_further_keys_and_are_not_changed(bookings):
    frame, model = bookings
    record = frame.iloc[0].to_dict() | {"town": None, "note": "late"}
    assert model.transform([record]) == [record | {"town": "Oslo"}]
    assert record["town"] is None


def test_a_category_type_gains_a_level_that_it_lacked_and_a_new_level_stays(bookings):
    frame, model = bookings
    X = frame[:2].assign(town=pd.Categorical(["Baku", None]))
    assert model.transform(X)["town"].tolist() == ["Baku", "Rome"]


@pytest.mark.parametrize(("first", "dtype"), [(2**60, "uint64"), (1, "int8"), (1, "float32")])
def test_a_category_keeps_its_levels_and_their_type(first, dtype):
    levels, codes = pd.Index([first, first + 1, first + 2], dtype), np.arange(60) % 3
    X = pd.DataFrame({"level": pd.Categorical.from_codes(codes, levels), "x": 1.0 * codes})
    model, new = ForestImputer(random_state=0).fit(X), X[:3].copy()
    new.iloc[0, 0] = np.nan
    pd.testing.assert_frame_equal(model.transform(new), X[:3])
    new["level"] = new["level"].cat.remove_unused_categories()
    filled = model.transform(new)["level"]
    assert (filled.tolist(), filled.cat.categories.dtype) == (levels.tolist(), dtype)
    with pytest.raises(ValueError, match="ordered categories have no place"):
        model.transform(new.assign(level=new["level"].cat.as_ordered()))


def test_a_type_that_cannot_hold_the_fill_is_named(bookings):
    frame, model = bookings
    X = pl.from_pandas(frame[:2]).with_columns(
        town=pl.Series(["Oslo", None], dtype=pl.Enum(["Oslo"]))
    )
    with pytest.raises(ValueError, match=r"column 'town' has a type that cannot hold.*'Rome'"):
        model.transform(X)


@pytest.mark.parametrize("values", [DAYS, [1, 4, 9], [0.5, 2.0, 7.25]])
def test_a_fit_on_text_fills_typed_columns_and_the_reverse(values):
    whole, gappy = (pl.DataFrame({"key": KEY, "cells": one}) for one in whole_and_gappy(values))
    assert_frame_equal(imputer().fit(gappy.cast(pl.String)).transform(gappy), whole)
    filled = imputer().fit(gappy).transform(gappy.cast(pl.String))
    assert_frame_equal(filled, whole.cast(pl.String))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_a_column_of_integers_gets_a_fraction_rounded(container):
    model = imputer().fit(pd.DataFrame({"key": KEY, "size": KEY + 0.75}))
    X = container([{"key": 0, "size": 1}, {"key": 1, "size": None}])
    X = X.astype("Int64") if container is pd.DataFrame else X
    assert np.asarray(model.transform(X)["size"]).tolist() == [1, 2]


@pytest.mark.parametrize("container", [list, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
@pytest.mark.parametrize(("library", "kind"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_set_output_converts_with_the_columns_types(container, library, kind):
    X = container(
        [{"town": TOWNS[key], "nights": key + 0.5} for key in KEY.tolist()]
        + [{"town": "Rome", "nights": None}]
    )
    filled = imputer().set_output(transform=library).fit_transform(X)
    assert isinstance(filled, kind)
    assert list(filled.columns) == ["town", "nights"]
    assert filled["nights"].to_numpy().dtype == float
    assert filled["nights"].to_list()[-1] == 1.5


def test_sparse_matrices_infinity_and_other_columns_are_refused(bookings):
    with pytest.raises(TypeError, match="sparse matrix has zeros, but no gaps"):
        imputer().fit(scipy.sparse.eye(9))
    frame, model = bookings
    with pytest.raises(ValueError, match="inf in row 0 of column 'nights'"):
        model.transform(frame.assign(nights=np.inf))
    with pytest.raises(ValueError, match="feature names"):
        model.transform(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="fitted without column names"):
        imputer().fit([[1, 2], [3, 4]]).transform([{"a": 1, "b": 2}])


def fitted_on(three_values, dtype=object):
    return imputer().fit(np.array([[key, three_values[key]] for key in KEY.tolist()], dtype))


@pytest.mark.parametrize("values", [[0.5, 1.5, 3], ["0.5", "1.5", "3"], PRICES])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_array_of_floats_stays_one_after_a_fit_on_objects(values, dtype):
    filled = fitted_on(values).transform(np.array([[1, np.nan]], dtype))
    np.testing.assert_array_equal(filled, np.array([[1, float(values[1])]], dtype), strict=True)


@pytest.mark.parametrize(
    ("values", "dtype"), [(DAYS, "M8[ns]"), (DAYS, "M8[D]"), (WAITS, "m8[ns]")]
)
def test_so_does_an_array_of_dates_or_durations(values, dtype):
    model = imputer().fit(np.array([[values[key]] * 2 for key in KEY], object))
    X = np.array([[values[0], "NaT"], [values[1]] * 2], dtype)
    np.testing.assert_array_equal(model.transform(X), X[:, [0, 0]], strict=True)


def test_an_array_of_only_nan_takes_text():
    assert fitted_on(TOWNS).transform(np.array([[1, np.nan]])).tolist() == [[1, "Rome"]]


@pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="needs NumPy 2")
def test_an_array_of_strings_keeps_its_type():
    filled = fitted_on(TOWNS).transform(np.array([["1", ""]], np.dtypes.StringDType()))
    assert (filled.dtype.kind, filled.tolist()) == ("T", [["1", "Rome"]])


def test_a_hard_mask_is_lifted_from_the_fills_of_the_copy():
    X = np.ma.array([[2, 0]], mask=[[0, 1]], hard_mask=True)
    filled = fitted_on([0, 150, 300]).transform(X)
    assert (filled.tolist(), X.tolist()) == ([[2, 300]], [[2, None]])
    assert filled.hardmask


@pytest.mark.parametrize(
    ("last", "X"),
    [
        (300, np.ma.array([[0, 0], [2, 0]], np.int8, mask=[[0, 0], [0, 1]])),
        (-3, np.ma.array([[0, 0], [2, 0]], np.uint8, mask=[[0, 0], [0, 1]])),
        (1e6, np.array([[0, 0], [2, np.nan]], np.float16)),
        (300, pd.DataFrame({"key": [0, 2], "c": pd.array([0, None], "Int8")})),
        (7, pl.DataFrame({"key": [0, 2], "c": [False, None]})),
        (7, pa.table({"key": [0, 2], "c": [False, None]})),
        *(
            ("3+", container({"key": [0, 1, 2], "c": [0.0, 1.0, None]}))
            for container in (pd.DataFrame, pl.DataFrame, pa.table)
        ),
        ("3+", np.array([[0, 0], [2, np.nan]])),
    ],
)
def test_a_fill_that_its_column_cannot_hold_is_refused_by_name(last, X):
    values = np.array([0, 1, last])
    table = pd.DataFrame({"key": KEY, "c": values[KEY]})
    model = imputer().fit(table.to_numpy(object) if isinstance(X, np.ndarray) else table)
    with pytest.raises(ValueError, match=r"column (1|'c') has a type that cannot hold"):
        model.transform(X)


def test_a_date_beyond_the_range_of_an_array_is_refused():
    model = imputer().fit(np.array([[DAYS[key], dt.date(9999, 1, 1 + key)] for key in KEY]))
    with pytest.raises(ValueError, match=r"column 1 has a type that cannot hold.*9999"):
        model.transform(np.array([[DAYS[0], "NaT"]], "M8[ns]"))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_floats_take_the_fill_that_text_spells(container):
    model = imputer().fit(pd.DataFrame({"key": KEY, "c": np.array(["1", "2", "3+"])[KEY]}))
    filled = model.transform(container({"key": [0, 1, 0], "c": [1.0, None, 1.0]}))
    assert np.asarray(filled["c"]).tolist() == [1.0, 2.0, 1.0]


@pytest.mark.parametrize(
    ("texts", "values"), [(["true", "false", "true"], [True, False]), (["1", "2", "7"], [1, 2])]
)
def test_after_a_fit_on_text_a_fill_has_the_type_of_its_column(texts, values):
    model = imputer().fit(pd.DataFrame({"key": KEY, "c": np.array(texts)[KEY]}))
    records = [{"key": 0, "c": values[0]}, {"key": 1, "c": None}]
    assert repr([record["c"] for record in model.transform(records)]) == repr(values)
    assert model.transform(records[1:])[0]["c"] == texts[1]
    frame = pd.DataFrame({"key": [0, 1], "c": pd.array([values[0], None])})
    for X in frame, pl.from_pandas(frame):
        assert repr(model.transform(X)["c"].to_list()) == repr(values)
        assert repr(model.transform(X[1:])["c"].to_list()) == repr(values[1:])


def test_after_a_fit_on_codes_a_column_of_text_gets_text():
    model = imputer(categorical_features=["c"]).fit(pd.DataFrame({"key": KEY, "c": KEY + 5}))
    assert model.transform([{"key": 0, "c": "5"}, {"key": 1, "c": None}])[1]["c"] == "6"


@pytest.mark.parametrize("fill_value", [0, np.nan])
def test_a_sparse_column_of_pandas_is_filled(fill_value):
    whole, gappy = (
        pd.DataFrame({"key": KEY, "c": np.array(cells, float)}).astype(
            {"c": pd.SparseDtype(float, fill_value)}
        )
        for cells in whole_and_gappy([0, 2.5, 7])
    )
    pd.testing.assert_frame_equal(imputer().fit_transform(gappy), whole)


def test_a_record_batch_stays_one():
    whole, gappy = (pa.record_batch({"key": KEY, "c": one}) for one in whole_and_gappy(TOWNS))
    assert imputer().fit_transform(gappy).equals(whole)
    filled = imputer().set_output(transform="polars").fit_transform(gappy)
    assert_frame_equal(filled, pl.DataFrame(whole))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output_matches_records_by_name(library):
    model = imputer().set_output(transform=library).fit(pd.DataFrame({"key": KEY, "c": 10 * KEY}))
    filled = model.transform([{"c": None, "note": "late", "key": 2}, {"key": 1, "c": 10}])
    assert {name: filled[name].to_list() for name in filled.columns} == {
        "key": [2, 1],
        "c": [20, 10],
    }


def records_of(X):
    if isinstance(X, pd.DataFrame):
        return X.to_dict("records")
    return X if isinstance(X, list) else pl.DataFrame(X).to_dicts()


@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize("container", [list, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([True, False, True], "boolean"),
        (LARGE, "Int64"),
        (MOMENTS, "datetime64[s]"),
        (WAITS, "timedelta64[s]"),
        ([one.replace(tzinfo=ZoneInfo("America/New_York")) for one in MOMENTS], None),
    ],
)
def test_a_column_of_only_gaps_gets_the_very_value_and_zone(values, dtype, container, gap):
    model = imputer().fit(pd.DataFrame({"key": KEY, "c": pd.array(values, dtype)[KEY]}))
    [record] = records_of(model.transform(container([{"key": 1, "c": gap}])))
    assert record["c"] == values[1]
    assert isinstance(record["c"], type(values[1]))
    assert getattr(record["c"], "hour", None) == getattr(values[1], "hour", None)


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
def test_records_get_nanoseconds_as_timestamps(zone):
    moments = pd.DatetimeIndex(MOMENTS, tz=zone) + pd.Timedelta(7, "ns")
    model = imputer().fit(pd.DataFrame({"key": KEY, "c": moments[KEY]}))
    assert model.transform([{"key": 1, "c": None}])[0]["c"].isoformat() == moments[1].isoformat()


def test_arrow_gets_a_zone_that_is_only_an_offset():
    moments = pd.DatetimeIndex(MOMENTS, tz=dt.timezone(dt.timedelta(hours=1)))
    model = imputer().fit(pd.DataFrame({"key": KEY, "c": moments[KEY]}))
    [fill] = model.transform(pa.table({"key": [1], "c": [None]}))["c"].to_pylist()
    assert fill.isoformat() == moments[1].isoformat()


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_a_frame_gets_the_names_of_a_fit_that_had_none(container):
    model = imputer().fit(np.c_[KEY, KEY])
    with pytest.warns(UserWarning, match="fitted without feature names"):
        filled = model.transform(container({"a": [1, 2], "b": [1, None]}))
    expected = container({"x0": [1, 2], "x1": [1, 2.0 if container is pd.DataFrame else 2]})
    assert filled.equals(expected)


def test_a_row_of_none_gets_the_types_of_training():
    days = pd.date_range("2020-01-01", periods=30)
    table = pd.DataFrame({"x": np.arange(30.0), "day": days, "flag": [True, False] * 15})
    filled = ForestImputer(3).fit(table).transform(pd.DataFrame([dict.fromkeys(table)]))
    assert [dtype.kind for dtype in filled.dtypes] == ["f", "M", "b"]
