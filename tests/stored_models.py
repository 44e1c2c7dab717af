"""Small models that between them use every part of the format.

Run this file when the format gets a new version or a new model, and commit what it writes. It
leaves the samples that exist as they are.
"""

import datetime as dt
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from samples import outputs
from sklearn.base import clone, is_classifier, is_outlier_detector

import rforest
from rforest._persist.migrations import FORMAT_VERSION
from rforest.feature_selection import BorutaSelector
from rforest.impute import ForestImputer

QUERY_ROWS = np.arange(0, 420, 13)
COMMON = {"random_state": 0, "max_depth": 4}
MODELS = {
    "classifier": rforest.RandomForestClassifier(
        3, categorical_features=[1], class_weight="balanced", **COMMON
    ),
    "regressor": rforest.ExtraTreesRegressor(2, criterion="absolute_error", **COMMON),
    "quantiles": rforest.RandomForestQuantileRegressor(2, categorical_features=[1], **COMMON),
    "tree": rforest.DecisionTreeRegressor(monotonic_cst=[0, 0, 1], max_leaf_nodes=9, **COMMON),
    "raw": rforest.RandomForestRegressor(3, max_features=0.3, random_state=0, max_depth=6),
    "calibrated": rforest.RandomForestClassifier(
        20, calibration="sigmoid", class_weight="balanced", random_state=0, max_depth=2
    ),
    "isolation": rforest.IsolationForest(
        n_estimators=3, max_samples=32, contamination=0.1, random_state=0
    ),
    "survival": rforest.RandomSurvivalForest(n_estimators=2, **COMMON),
    "boosted": rforest.BoostedForestClassifier(max_iter=2, max_leaf_nodes=4, random_state=0),
    "honest": rforest.RandomForestRegressor(64, honest=True, random_state=0, max_depth=1),
    "causal": rforest.CausalForest(64, random_state=0, max_depth=1),
    "copies": rforest.RandomForestClassifier(
        20, calibration="isotonic", warm_start=True, random_state=0, max_depth=2
    ),
}
#: The models that are fitted on a frame.
RAW = {"raw", "calibrated", "copies", "boosted"}
HONEST = "honest", "causal"
TRANSFORMERS = {
    "imputer": ForestImputer(2, min_samples_leaf=8, sample_posterior=True, random_state=0),
    "selector": BorutaSelector(rforest.RandomForestRegressor(**COMMON), random_state=0),
}


def table(rows):
    """A number with gaps, a category, and a timestamp that needs float64."""
    return np.c_[np.where(rows % 7, rows * 37 % 101 / 9, np.nan), rows * 11 % 300, 1.7e9 + rows / 9]


def frame(rows):
    """A column of every kind."""
    moments = pd.Timestamp("2021-01-01", tz="UTC") + pd.to_timedelta(rows * 41, "h")
    return pd.DataFrame(
        {
            "number": table(rows)[:, 0],
            "flag": rows % 5 == 0,
            "gaps": None,
            "few": np.array([*"abc"])[rows % 3],
            "many": [f"level {row * 37 % 101}" for row in rows],
            "bin": pd.cut(rows, [-1, 90, 180, 999]),
            "moment": moments.tz_convert("Europe/London"),
            "clock": [dt.time(row % 24) for row in rows],
            "wait": pd.to_timedelta(rows % 5, "min"),
            "some": np.array(["x", "y", None])[rows % 3],
            "name": [f"name {row}" for row in rows],
        }
    )


def query():
    return table(QUERY_ROWS)


def query_for(model):
    names = getattr(model, "feature_names_in_", None)
    return query() if names is None else frame(QUERY_ROWS)[names]


def predictions(model):
    """Return the model's finest output for the rows that the samples record."""
    X = query_for(model)
    return model.decision_function(X) if is_outlier_detector(model) else outputs(model, X)


def summaries(model):
    """Return what a model of honest trees says besides its predictions."""
    found = [*model.predict(query_for(model), return_std=True)[1], *model.feature_importances_]
    if isinstance(model, rforest.CausalForest):
        found += [*model.average_effect("treated").interval, model.heterogeneity_test().statistic]
        found += [*model.gain_curve().gain]
    else:
        found += [*model.estimators_samples_[1]]
    return np.array(found)


def training_data(name):
    rows = np.arange(400) % (300 if name == "copies" else 400)
    y = rows * 37 % 101 // 34 + rows // 90 + (rows % 5 == 0)
    labels = np.array([*"abcdefgh"])[y] if is_classifier(MODELS[name]) else y
    if name == "survival":
        labels = np.rec.fromarrays([rows % 4 > 0, y + rows % 3 / 2], names=["event", "time"])
    return frame(rows) if name in RAW else table(rows), labels


def fitted(name):
    options = {"treatment": np.arange(400) ** 2 % 23 < 9} if name == "causal" else {}
    return clone(MODELS[name]).fit(*training_data(name), **options)


def with_gaps(rows):
    X = frame(rows).drop(columns=["gaps", "many", "name"])
    return X.assign(few=X["few"].mask(rows % 4 == 0), moment=X["moment"].mask(rows % 5 == 0))


def transformed(transformer):
    """Return the samples' rows as text, filled with best guesses or cut to the kept columns."""
    if isinstance(transformer, ForestImputer):
        transformer.set_params(sample_posterior=False)
    return transformer.transform(with_gaps(QUERY_ROWS)).to_csv(index=False, lineterminator="\n")


def write(model, file):
    rforest.save(model, file.with_suffix(".rforest"))
    file.with_suffix(".pickle").write_bytes(pickle.dumps(model))


def write_transformers(folder):
    folder.mkdir()
    X = with_gaps(np.arange(0, 420, 4) + np.arange(105) % 4)
    for name, transformer in TRANSFORMERS.items():
        model = clone(transformer).fit(X, X["number"].fillna(0))
        write(model, folder / name)
        (folder / f"{name}.csv").write_text(transformed(model))


if __name__ == "__main__":
    folder = Path(__file__).parent / "stored" / f"format-{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in MODELS:
        if (folder / f"{name}.rforest").exists():
            continue
        write(model := fitted(name), folder / name)
        np.savetxt(folder / f"{name}.txt", predictions(model), fmt="%.17g")
        if name in HONEST:
            np.savetxt(folder / f"{name}-summaries.txt", summaries(model), fmt="%.17g")
    if not (folder / "transformers").exists():
        write_transformers(folder / "transformers")
