"""Test scores of native categories beside other encodings, and of a Dask fit beside a local one."""

import argparse
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
from benchmarks.datasets import read_parquet, split
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from timing import print_header, print_row

import rforest


def forest(is_regression: bool, **parameters: object) -> rforest.RandomForestClassifier:
    kind = rforest.RandomForestRegressor if is_regression else rforest.RandomForestClassifier
    return kind(n_jobs=-1, random_state=0, **parameters)


def categories(folder: Path) -> None:
    variants = pd.read_csv(folder / "raw" / "training_variants", index_col="ID")
    flights = pd.read_parquet(folder / "flights.parquet")
    frames = {
        "adult": pd.read_parquet(folder / "adult.parquet"),
        "flights, 40,000 rows": flights.sample(40_000, random_state=0),
        "training_variants": variants.rename(columns={"Class": "target"}).astype("category"),
    }
    encoders = {
        "one-hot": OneHotEncoder(handle_unknown="ignore"),
        "ordinal": OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan),
    }
    print_header("test score", "native", *encoders)
    for name, frame in frames.items():
        data = split(frame.drop(columns="target"), frame["target"])
        native = forest(data.is_regression, categorical_features="from_dtype").fit(data.X, data.y)
        scores = [native.score(data.X_test, data.y_test)]
        for encoder in encoders.values():
            columns = list(data.X.select_dtypes("category"))
            encode = make_column_transformer((encoder, columns), remainder="passthrough")
            model = forest(data.is_regression).fit(encode.fit_transform(data.X), data.y)
            scores.append(model.score(encode.transform(data.X_test), data.y_test))
        print_row(name, *(f"{score:.3f}" for score in scores))


def partitions(folder: Path) -> None:
    print_header("test score", "one machine", "4 partitions", "16 partitions", "4, not mixed")
    for name in ("adult", "magic_gamma", "california_housing"):
        data = read_parquet(folder / f"{name}.parquet")
        X, y = data.X[data.y.argsort(kind="stable")], np.sort(data.y)  # the worst order
        models = [forest(data.is_regression).fit(X, y)]
        for n_parts, shuffle in (4, True), (16, True), (4, False):
            parts = dask.array.from_array(X, (-(-len(X) // n_parts), -1))
            models.append(rforest.dask.fit(forest(data.is_regression), parts, y, shuffle=shuffle))
        print_row(name, *(f"{model.score(data.X_test, data.y_test):.3f}" for model in models))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="see docs/benchmarks.md")
    folder = parser.parse_args().data
    categories(folder)
    partitions(folder)
