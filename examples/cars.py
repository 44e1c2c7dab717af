"""Load the Auto MPG data, for the two examples that use it."""

from pathlib import Path

import common
import pandas as pd
from sklearn.datasets import fetch_openml

COLUMNS = ["mpg", "displ", "hp", "weight", "accel", "origin", "size"]
SOURCE = f"auto.csv, with the columns {', '.join(COLUMNS)}"


def load(path: Path | None, decimal: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return the features, with the origin as text, and the miles per gallon."""
    if path:
        frame = common.read_table(path, decimal, COLUMNS)[COLUMNS]
        common.require_numbers(frame.drop(columns="origin"))
        common.require_values(frame[["mpg"]])
    else:
        # StatLib's original has cylinders and year, where the teaching version has 'size'.
        frame = common.download(lambda: fetch_openml(data_id=196).frame, SOURCE)
        frame = frame.rename(columns={"class": "mpg"}).astype(float)
        frame["origin"] = frame["origin"].map({1: "US", 2: "Europe", 3: "Asia"})
    return frame.drop(columns="mpg"), frame["mpg"]
