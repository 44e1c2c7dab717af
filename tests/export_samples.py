"""Models and raw tables for the tests of exports."""

import numpy as np
import pandas as pd
import sklearn.ensemble
import sklearn.tree
from samples import TREES, data_for, small


def namesake(kind):
    return getattr(sklearn.tree if kind in TREES else sklearn.ensemble, kind.__name__)


def fitted(kind, n_outputs=1, **parameters):
    model = small(kind, **parameters)
    X, y = data_for(model, 200, n_outputs, n_classes=2 if "monotonic_cst" in parameters else 3)
    return model.fit(X, y), X, y


def flats(n_rows=300, n_streets=40, seed=0):
    """Return a table with few and many levels, numbered levels and gaps, and its rents."""
    rng = np.random.default_rng(seed)
    town, street, floor = (rng.integers(n, size=n_rows) for n in (4, n_streets, 5))
    X = pd.DataFrame(
        {
            "town": np.array(["Oslo", "Rome", "Lima", None])[town],
            "area": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "street": [f"street {number}" for number in street],
            "floor": floor,
            "lift": rng.random(n_rows) < 0.5,
        }
    )
    rent = 3 * (town % 2) + np.sin(street * 7) + X["area"].fillna(2) + floor % 2 + X["lift"]
    return X, rent.to_numpy() + rng.normal(size=n_rows) / 4


def visits(n_rows=280):
    """Return days with a price, and a number of visits that is higher at weekends."""
    days = pd.date_range("2024-01-01", periods=n_rows // 4).repeat(4)
    X = pd.DataFrame({"day": days, "price": np.arange(n_rows) % 4 / 4})
    return X, 10.0 * (days.day_of_week >= 5) - 4 * X["price"].to_numpy()


def timestamps():
    """Return seconds that float32 cannot tell apart, and a step in the middle of them."""
    X = pd.DataFrame({"time": 1.7e9 + np.arange(40), "noise": np.arange(40) % 3 / 10})
    return X, 5.0 * (np.arange(40) >= 20)
