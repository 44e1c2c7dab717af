"""Ways to reorder a Dask frame, and to part its targets from it, for any scheduler."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import rforest
import rforest.dask

_X = np.arange(120)
FRAME = pd.DataFrame({"x": _X, "key": _X % 7, "id": _X * 49 % 120, "y": _X * 2.0})


def parts(frame=FRAME, **options):
    return dd.from_pandas(frame, npartitions=4, **options)


def _counted(table):
    return table.assign(row=(table.x * 0 + 1).cumsum()).set_index("row")


def _sampled(table):
    return table.map_partitions(lambda part: part.sample(frac=1))


_KEYS = pd.DataFrame({"key": range(7), "size": 1})

#: Each with whether the index still tells the rows apart.
SHUFFLES = {
    "sort_values": (lambda t: t.sort_values("key"), True),
    "shuffle": (lambda t: t.shuffle("key"), True),
    "in tasks": (lambda t: t.shuffle("key", shuffle_method="tasks"), True),
    "sample": (_sampled, True),
    "set_index of ids": (lambda t: t.set_index("id"), True),
    "merge and set_index": (lambda t: t.merge(parts(_KEYS), on="key").set_index("id"), True),
    "set_index": (lambda t: t.set_index("key"), False),
    "reset_index": (lambda t: t.sort_values("key").reset_index(drop=True), False),
    "ignore_index": (lambda t: t.sort_values("key", ignore_index=True), False),
    "sample and reset_index": (lambda t: _sampled(t).reset_index(drop=True), False),
    "one partition": (lambda t: t.shuffle("key").repartition(npartitions=1).reset_index(), False),
    "counted rows": (lambda t: _counted(t.shuffle("key")), False),
    "merge": (lambda t: t.merge(parts(_KEYS), on="key", broadcast=False), False),
    "broadcast": (lambda t: t.merge(parts(_KEYS), on="key", broadcast=True), False),
}
APART = {
    "computed": lambda y: y.compute(),
    "persisted": lambda y: y.persist(),
    "NumPy": lambda y: y.compute().to_numpy(),
    "Dask array": lambda y: y.values,
}


def _exact():
    return rforest.RandomForestRegressor(1, bootstrap=False)


def assert_paired(X, y, sample_weight=None):
    model = rforest.dask.fit(_exact(), X, y, sample_weight)
    rows = FRAME[["x"]] if isinstance(X, dd.DataFrame) else FRAME[["x"]].to_numpy()
    assert_array_equal(model.predict(rows), FRAME.y)
    return model


def check_apart(shuffle, way):
    reorder, has_key = SHUFFLES[shuffle]
    table = reorder(parts())
    y = APART[way](table.y)
    if has_key and way in ("computed", "persisted"):
        assert_paired(table[["x"]], y)
    else:
        with pytest.raises(ValueError, match="rows of y cannot be paired"):
            assert_paired(table[["x"]], y)


def check_predictions(shuffle):
    table = SHUFFLES[shuffle][0](parts())
    predicted = rforest.dask.predict(_exact().fit(FRAME[["x"]], FRAME.y), table[["x"]])
    pd.testing.assert_series_equal(*dask.compute(predicted, table.y), check_names=False)
    joined = table.assign(predicted=predicted)[["predicted", "y"]].compute()
    assert len(joined) == len(FRAME)
    assert_array_equal(joined.predicted, joined.y)
