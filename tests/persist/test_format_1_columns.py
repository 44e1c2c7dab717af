"""A model of format 1 reads its columns as the release that fitted it did."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import rforest

Y = [5.0, 6.0, 7.0]
NANOSECONDS = [1_600_000_000_000_000_123 + 10**12 * step for step in range(3)]
DAYS = pd.to_datetime([1, 2, None], unit="D")


def of_format_1(numbers, levels=None):
    """Return a tree on one column, which holds these numbers, or else codes of these levels."""
    tree = rforest.DecisionTreeRegressor(categorical_features=[0] if levels else None)
    trees = tree.fit(np.array(numbers, float)[:, None], Y).__getstate__()["forest"]["trees"]
    state = {
        "format_version": 1,
        "attributes": tree.get_params() | {"n_features_in_": 1, "n_outputs_": 1},
        "categories": {0: levels} if levels else {},
        "samplings": {"distinct": [], "indices": [None]},
        "trees": trees,
    }
    old = object.__new__(type(tree))
    old.__setstate__(state)
    file = io.BytesIO()
    rforest.save(old, file)
    file.seek(0)
    return rforest.load(file)


@pytest.mark.parametrize(
    ("X", "numbers"),
    [
        (pd.DataFrame(DAYS.as_unit("s").astype("category")), [86400, 172800, -(2.0**63)]),
        (
            pd.DataFrame(pd.to_timedelta([1, 2, 3], "s").as_unit("ms").astype("category")),
            [1e3, 2e3, 3e3],
        ),
        (np.array([[np.timedelta64(hours, "h")] for hours in (1, 2, 3)], object), [1, 2, 3]),
        ([["1_2"], ["3"], ["20"]], [12, 3, 20]),
    ],
)
def test_values_that_were_cast_to_numbers(X, numbers):
    assert_array_equal(of_format_1(numbers).predict(X), Y)
    with pytest.raises(ValueError, match="fitted on numbers"):
        rforest.DecisionTreeRegressor().fit(np.c_[numbers], Y).predict(X)


@pytest.mark.parametrize("cells", [DAYS, ["1", "?", "3"]], ids=["dates", "text"])
def test_what_was_never_cast_is_still_refused(cells):
    with pytest.raises(ValueError, match="fitted on numbers"):
        of_format_1([1, 2, 3]).predict(pd.DataFrame(cells))


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize(
    "column",
    [
        pl.Series(NANOSECONDS).cast(pl.Datetime("ns")),
        pl.Series(NANOSECONDS).cast(pl.Datetime("ns", "Europe/Paris")),
        pl.Series([1999, 2999, 3999]).cast(pl.Duration("ns")),
        pl.Series([Decimal("0.1"), Decimal("0.10000000000000000001"), Decimal(2)]),
    ],
    ids=lambda column: str(column.dtype),
)
def test_levels_as_polars_lists_them(column):
    assert_array_equal(of_format_1([0, 1, 2], column.to_list()).predict(column.to_frame()), Y)
