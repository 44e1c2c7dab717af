"""A scorer that the user wrote sees the user's own rows, and their out-of-bag predictions."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import small

import rforest
from rforest.inspection import oob_curve
from rforest.model_selection import OutOfBagSearch

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"town": RNG.choice([*"abc"], 90), "size": RNG.random(90)})
Y = FRAME["size"].to_numpy() + RNG.normal(size=90)

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")


def error_in_town_a(model, X, y):
    towns = [row["town"] for row in X] if isinstance(X, list) else np.asarray(X["town"])
    return -np.abs(model.predict(X) - y)[np.equal(towns, "a")].mean()


@pytest.mark.parametrize(
    "X",
    [FRAME, pl.from_pandas(FRAME), pa.table(FRAME), FRAME.to_dict("records")],
    ids=["pandas", "polars", "arrow", "records"],
)
def test_a_scorer_reads_columns_by_name(X):
    model = small(rforest.RandomForestRegressor, n_estimators=4, oob_score=error_in_town_a)
    errors = np.abs(model.fit(X, Y).oob_prediction_ - Y)[FRAME["town"] == "a"]
    assert np.isnan(errors).any()
    expected = pytest.approx(-np.nanmean(errors))
    assert model.oob_score_ == expected
    assert oob_curve(model, X, Y, error_in_town_a)[-1] == expected
    assert OutOfBagSearch(model, {}, scoring=error_in_town_a).fit(X, Y).best_score_ == expected


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        (lambda model, X, y: model.predict(X.assign(size=0)).mean(), "only for the very X"),
        ("roc_auc", "needs decision_function or predict_proba"),
    ],
)
def test_what_out_of_bag_predictions_cannot_answer_is_refused(scoring, message):
    with pytest.raises(ValueError, match=message):
        small(rforest.RandomForestRegressor, oob_score=scoring).fit(FRAME, Y)
