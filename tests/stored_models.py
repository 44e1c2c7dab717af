"""Small models that between them use every part of the format.

Run this file once when the format gets a new version, and commit the folder that it writes.
"""

import pickle
from pathlib import Path

import numpy as np
from samples import outputs

import rforest
from rforest._persist.state import FORMAT_VERSION

COMMON = {"random_state": 0, "max_depth": 4}
MODELS = {
    "classifier": rforest.RandomForestClassifier(
        3, categorical_features=[1], class_weight="balanced", **COMMON
    ),
    "regressor": rforest.ExtraTreesRegressor(2, criterion="absolute_error", **COMMON),
    "quantiles": rforest.RandomForestQuantileRegressor(2, categorical_features=[1], **COMMON),
    "tree": rforest.DecisionTreeRegressor(monotonic_cst=[0, 0, 1], max_leaf_nodes=9, **COMMON),
}


def table(rows):
    """A number with gaps, a category, and a timestamp that needs float64."""
    return np.c_[np.where(rows % 7, rows * 37 % 101 / 9, np.nan), rows * 11 % 300, 1.7e9 + rows / 9]


def query():
    return table(np.arange(0, 420, 13))


if __name__ == "__main__":
    folder = Path(__file__).parent / "stored" / f"format-{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    rows = np.arange(400)
    for name, model in MODELS.items():
        y = rows * 37 % 101 // 34 + rows // 90 + (rows % 5 == 0)
        model.fit(table(rows), np.array([*"abcdefgh"])[y] if name == "classifier" else y)
        rforest.save(model, folder / f"{name}.rforest")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        np.savetxt(folder / f"{name}.txt", outputs(model, query()), fmt="%.17g")
