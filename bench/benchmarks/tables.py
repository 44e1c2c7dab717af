"""Reading raw tables: whole frames, and one row as a service gets it."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import rforest

CONTAINERS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "Arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "records": lambda frame: json.loads(frame.to_json(orient="records", date_format="iso")),
}


def orders(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Eight numbers, three columns of text, a flag and a date."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 8))).add_prefix("x")
    y = frame.x0 * frame.x1 + frame.x2 + rng.normal(size=n_rows)
    for name, n_levels in ("channel", 4), ("region", 40), ("product", 1000):
        codes = rng.integers(0, n_levels, n_rows)
        frame[name] = np.char.add(name, codes.astype(str))
        y += rng.normal(size=n_levels)[codes]
    frame["gift"] = rng.random(n_rows) < 0.2
    frame["day"] = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 1000, n_rows), "D")
    return frame, (y + (frame.day.dt.day_of_week >= 5)).to_numpy()


class Tables:
    params = (tuple(CONTAINERS),)
    param_names = ("container",)

    def setup(self, container):
        frame, self.y = orders(10_000)
        self.X, self.row = CONTAINERS[container](frame), CONTAINERS[container](frame[:1])
        self.model = rforest.RandomForestRegressor(10, random_state=0).fit(self.X, self.y)

    def time_fit(self, container):
        self.model.fit(self.X, self.y)

    def time_predict(self, container):
        self.model.predict(self.X)

    def time_predict_one_row(self, container):
        self.model.predict(self.row)
