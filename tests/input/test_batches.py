"""A value is accepted or refused, and read, the same alone and beside any other rows."""

import datetime as dt
import enum
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from itertools import chain
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import rforest
from rforest._estimators.access import forest_of
from rforest._input.containers import as_table, is_records
from rforest._input.kinds import Empty

HOURS = pd.date_range("2023-03-20", periods=300, freq="h", tz="Europe/Vienna")
Town = enum.Enum("Town", {"OSLO": "Oslo"}, type=str)
NOON = dt.datetime(2023, 7, 1, 12, tzinfo=ZoneInfo("Europe/Vienna"))
LARGE = [2**60, 2**60 + 1, 2**63 + 1]
#: Sizes on both sides of each limit at which another path is taken.
SIZES = [37, 101, 293, 501]


COLUMNS = {
    "number": [0.5, 1.0, 7.0],
    "boolean": [True, False],
    "empty": [None, None],
    "text": ["Oslo", "Rome", None],
    "mixed": pd.Categorical(["Oslo", "7", "007", "3.10"]),
    "codes": pd.Categorical([1, 7, 1.6, -1, *LARGE], pd.Index([1, 7, 1.6, -1, *LARGE], object)),
    "ordered": pd.Categorical(["Oslo", "Rome", None], ["Rome", "Oslo"], ordered=True),
    "identifier": [f"name {number}" for number in range(30)],
    "date": HOURS.tz_localize(None),
    "zone": HOURS,
    "offsets": HOURS.astype(str),
    "winter": HOURS[:100].astype(str),
    "time": ["9:30", "14:00"],
    "duration": ["PT1H", "25:10:00"],
}

#: The values of a family fit into one typed column.
FAMILIES = [
    ["Oslo", "oslo ", "Lima", "7", "007", "1.6", "true", "", "inf", "9:30", "25:10:00", None],
    ["2023-07-01", str(NOON), "2023-07-01T10:00Z", "2023-01-01T10:00+01:00", "?", None],
    [b"Oslo", b"Lima", b"7", None],
    [1, 7, 8, -1, *LARGE[:2], None],
    [1.0, 1.6, 7.5, np.inf, 1e300, np.nan, None],
    [True, False, None],
    [Decimal("7.0"), Decimal("1.6"), None],
    [dt.date(2023, 7, 1), dt.date.max, dt.date.min, None],
    [dt.datetime(2023, 7, 1, 12), dt.datetime(9999, 12, 31), None],
    [NOON, NOON.replace(month=1), None],
    [NOON.astimezone(dt.UTC), None],
    [dt.time(9, 30), dt.time(), None],
    [dt.timedelta(hours=1), dt.timedelta(), None],
]
ODD = [
    *(LARGE[2], 10**400, Fraction(7), 1 + 0j, np.float32(1.6), {}, Town.OSLO),
    *(np.timedelta64(7, "ns"), np.timedelta64(1, "h"), np.datetime64("2023-07-01"), "Oslo\0"),
    *(pd.Timestamp(NOON), pd.Period("2023-07"), pd.NA, pd.NaT),
]
NESTED = [np.array(7.0), [7]]  # in a list of rows, these would be part of its shape


def objects(values):
    return np.fromiter(values, object, len(values))


def arrow(values):
    return pa.table({"a": values, "x": np.zeros(len(values))})


def polars(values):
    return pl.from_arrow(arrow(values))


def views(values):
    return polars(values).to_arrow(compat_level=pl.CompatLevel.newest())


def categorical(values):
    levels = pd.Series(list({value: 0 for value in values if pd.notna(value)}))
    codes = [levels.tolist().index(value) if pd.notna(value) else -1 for value in values]
    return pd.DataFrame({"a": pd.Categorical.from_codes(codes, levels), "x": 0.0})


UNTYPED = {
    "records": lambda values: [{"a": value, "x": 0.0} for value in values],
    "rows": lambda values: [[value, 0.0] for value in values],
    "rows of one type": lambda values: [[value, value] for value in values],
    "objects": lambda values: np.c_[objects(values), np.zeros(len(values))],
    "pandas": lambda values: pd.DataFrame({"a": pd.Series(objects(values), dtype="O"), "x": 0.0}),
}
TYPED = {
    "arrow": arrow,
    "chunks": lambda values: pa.concat_tables([arrow(values)[:1], arrow(values)[1:]]),
    "views": views,
    "pandas on views": lambda values: views(values).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": polars,
    "pandas on arrow": lambda values: arrow(values).to_pandas(types_mapper=pd.ArrowDtype),
    "nullable": lambda values: pd.DataFrame({"a": pd.array(values), "x": 0.0}),
    "categorical": categorical,
}


def fate(schema, X):
    """Return the features of the first column, or None if X is refused."""
    try:
        features = schema.encode_records(X) if is_records(X) else schema.encode(as_table(X))
    except (TypeError, ValueError):
        return None
    features = np.asarray(features[:, schema.features_of(0)], float)
    return None if (np.abs(features) > 1e38).any() else features  # as the kernels do


def schema_for(name):
    X = pd.DataFrame({"a": COLUMNS[name], "x": np.arange(len(COLUMNS[name]))})
    model = rforest.RandomForestRegressor(1, categorical_features=["a"] * (name == "codes"))
    schema = forest_of(model.fit(X, X.x)).schema
    # The second column takes anything, so that only the first decides.
    return replace(schema, kinds=schema.kinds | {1: Empty()})


@pytest.mark.parametrize("container", [*UNTYPED, *TYPED])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_row_is_read_as_its_record_alone_is(name, container):
    schema, rng = schema_for(name), np.random.default_rng(0)
    families = (
        FAMILIES
        if container in TYPED
        else [[*chain(*FAMILIES), *ODD, *NESTED * ("rows" not in container)]]
    )
    for family in families:
        alone = [fate(schema, [{"a": value, "x": 0}]) for value in family]
        accepted = [index for index, found in enumerate(alone) if found is not None]
        for index, value in enumerate(family):
            for size in 1, 2, rng.choice(SIZES):
                rows = rng.permutation([index, *rng.choice(rng.choice(accepted, 3), size - 1)])
                X = (UNTYPED | TYPED)[container]([family[int(row)] for row in rows])
                found, note = fate(schema, X), f"{value!r} among {size}: {set(rows.tolist())}"
                assert (found is None) == (alone[index] is None), note
                if found is not None:
                    assert_array_equal(found, np.vstack([alone[int(row)] for row in rows]), note)
