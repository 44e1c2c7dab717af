"""Load the Auto MPG data, for the two examples that use it."""

from pathlib import Path

import common
import pandas as pd
from sklearn.datasets import fetch_openml

SOURCE = "auto.csv, with the columns mpg, displ, hp, weight, accel, origin and size"


def load(path: Path | None) -> tuple[pd.DataFrame, pd.Series]:
    """Return the features, with the origin one-hot encoded, and the miles per gallon."""
    if path:
        frame = common.read_table(path, ["mpg", "origin"], na_values="?")
        frame["origin"] = frame["origin"].str.strip()
    else:
        # StatLib's original has cylinders and year, where the teaching version has 'size'.
        frame = common.download(lambda: fetch_openml(data_id=196).frame, SOURCE).dropna()
        frame = frame.rename(columns={"class": "mpg"}).astype(float).astype({"origin": int})
    return pd.get_dummies(frame.drop(columns="mpg"), columns=["origin"]), frame["mpg"]
