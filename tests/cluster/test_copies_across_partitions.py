"""Out-of-bag results of a Dask fit are true when copies lie in different partitions."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import rforest
import rforest.dask
from rforest._cluster.data import copies


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=[*"abc"])
    return frame.assign(y=frame["a"] + rng.normal(size=n_rows))


def fit(model, frame):
    parts = dd.from_pandas(frame.reset_index(drop=True), npartitions=4)
    return rforest.dask.fit(model, parts.drop(columns="y"), parts["y"])


@pytest.mark.parametrize(("replace", "is_sampled"), [(True, False), (False, True)])
def test_a_table_appended_to_itself_keeps_its_score_and_intervals(replace, is_sampled, monkeypatch):
    if is_sampled:
        monkeypatch.setattr(copies, "_SAMPLE_CELLS", 0)
        monkeypatch.setattr(copies, "_FEWEST_SAMPLE_ROWS", 1000)
    model = rforest.RandomForestQuantileRegressor(
        60, default_quantiles="mean", oob_score=True, replace=replace, random_state=0
    )
    fit(model, pd.concat([table(2000, 0)] * 2))
    X, y = (new := table(4000, 1)).drop(columns="y"), new["y"]
    low, high = model.predict_interval(X, 0.9).T
    assert model.oob_score_ == pytest.approx(model.score(X, y), abs=0.1)
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.04)


def test_identifiers_neither_leak_nor_are_stored():
    frame = table(1500, 0).assign(name=[f"n{i}" for i in range(1500)])
    model = rforest.RandomForestRegressor(10, random_state=0)
    assert fit(model, frame).categories_ == {"name": []}
    new = table(2000, 1).assign(name="new")
    y = new.pop("y")
    assert fit(model, pd.concat([frame] * 4)).score(new, y) > 0.25
