"""Every cell of the user guide's table of what works with what is true."""

from dataclasses import dataclass, replace
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from samples import FORESTS, TREES, small
from sklearn.base import is_classifier
from sklearn.utils import get_tags

import rforest
from rforest import inspection
from rforest.model_selection import OutOfBagSearch

KINDS = {
    "Random forest, extra-trees": FORESTS,
    "Single tree": TREES,
    "Boosted": [rforest.BoostedForestClassifier, rforest.BoostedForestRegressor],
    "Quantile": [rforest.RandomForestQuantileRegressor],
    "Survival": [rforest.RandomSurvivalForest],
    "Causal": [rforest.CausalForest],
    "Isolation": [rforest.IsolationForest],
    "Embedding": [rforest.RandomTreesEmbedding],
}
N_ROWS = 200
ROWS = np.arange(N_ROWS)
X = np.random.default_rng(0).normal(size=(N_ROWS, 3)).astype(np.float32)
RAW = pd.DataFrame(
    {
        "number": np.where(ROWS % 9, X[:, 0], np.nan),
        "text": np.array(["a", "b", None])[ROWS % 3],
        "day": pd.date_range("2024-01-01", periods=N_ROWS),
    }
)


@dataclass
class Case:
    """A kind of estimator, with a target that suits it."""

    kind: type
    n_outputs: int = 1

    @property
    def y(self):
        y = 2 * (X[:, 0] if self.n_outputs == 1 else X[:, : self.n_outputs])
        if self.kind is rforest.RandomSurvivalForest:
            return np.c_[ROWS % 4 > 0, np.exp(y)]
        return y > 0 if is_classifier(self.kind()) else y

    def model(self, **parameters):
        model = self.kind(64) if self.kind is rforest.CausalForest else small(self.kind)
        if self.kind in FORESTS:
            model.set_params(bootstrap=True)
        return model.set_params(random_state=0, **parameters)

    def fit(self, X=X, parameters=(), **arguments):
        if self.kind is rforest.CausalForest:
            arguments["treatment"] = ROWS % 2
        return self.model(**dict(parameters)).fit(X, self.y, **arguments)

    def set(self, **parameters):
        return self.fit(parameters=parameters)


def on_dask(array):
    return dask.array.from_array(array, chunks=(100, -1))


def reload(model):
    rforest.save(model, "model")
    return rforest.load("model")


def explain(case):
    options = {"output": "mean"} if case.kind is rforest.RandomForestQuantileRegressor else {}
    return inspection.shap_values(case.fit(), X[:2], **options)


def predict_on_dask(case):
    if case.kind is rforest.RandomTreesEmbedding:
        return rforest.dask.predict(
            case.set(sparse_output=False), on_dask(X), "transform"
        ).compute()
    return rforest.dask.predict(case.fit(), on_dask(X)).compute()


USES = {
    "Text, dates and missing values": lambda case: case.fit(RAW),
    "Sparse matrices": lambda case: case.fit(scipy.sparse.csr_array(X)),
    "Multi-output `y`": lambda case: replace(case, n_outputs=2).fit(),
    "`sample_weight`": lambda case: case.fit(sample_weight=1 + ROWS % 3),
    "`sample_groups`": lambda case: case.fit(sample_groups=ROWS // 2),
    "`class_weight`": lambda case: case.set(class_weight="balanced"),
    "`monotonic_cst`": lambda case: case.set(monotonic_cst=[1, 0, 0]),
    "`warm_start`": lambda case: case.set(warm_start=True),
    "`oob_score`": lambda case: case.set(oob_score=True),
    "`OutOfBagSearch`": lambda case: OutOfBagSearch(case.model(), {"max_depth": [2]}).fit(
        X, case.y
    ),
    "`oob_permutation_importance`, `oob_curve`": lambda case: [
        tool(case.fit(), X, case.y)
        for tool in (inspection.oob_permutation_importance, inspection.oob_curve)
    ],
    "`calibration`": lambda case: case.set(calibration="sigmoid"),
    "`calibrate()`": lambda case: case.fit().calibrate(X + 0.1, case.y),
    "`decision_threshold`": lambda case: case.set(decision_threshold=0.3),
    "`predict_interval`": lambda case: case.fit().predict_interval(X[:2]),
    "`feature_importances_`": lambda case: case.fit().feature_importances_,
    "`shap_values`": explain,
    "`partial_dependence`": lambda case: inspection.partial_dependence(case.fit(), X[:5], 0),
    "`proximity`": lambda case: inspection.proximity(case.fit(), X[:5]),
    "`export_text`": lambda case: inspection.export_text(case.fit()),
    "`drift`": lambda case: inspection.drift(case.fit(), X),
    "`save` and `load`": lambda case: reload(case.fit()),
    "`to_onnx()`": lambda case: case.fit().to_onnx(),
    "`to_sklearn()`": lambda case: case.fit().to_sklearn(),
    "`rforest.dask.fit`": lambda case: rforest.dask.fit(
        case.model(n_estimators=1), on_dask(X), case.y
    ),
    "`rforest.dask.predict`": predict_on_dask,
}


def read_table():
    """Return each row's cells by their column, without the marks of footnotes."""
    page = (Path(__file__).parents[1] / "docs/guide/index.md").read_text("utf-8")
    lines = page.partition("## What works with what")[2].splitlines()
    header, *rows = [
        [cell.strip(" ¹²³⁴⁵⁶") for cell in line.split("|")[1:-1]]
        for line in lines
        if line.startswith("| ")
    ]
    return {use: dict(zip(header[1:], cells, strict=True)) for use, *cells in rows}


TABLE = read_table()


def test_the_table_has_every_estimator():
    public = {kind for kind in map(vars(rforest).get, rforest.__all__) if isinstance(kind, type)}
    assert list(TABLE) == list(USES)
    assert {kind for column in TABLE["`drift`"] for kind in KINDS[column]} == public


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("use", USES)
def test_a_row_of_the_table_is_true(use, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for column, cell in TABLE[use].items():
        for kind in KINDS[column]:
            if cell == "Yes" or (cell == "Classifiers" and is_classifier(kind())):
                USES[use](Case(kind))
            elif cell in ("No", "Classifiers"):
                with pytest.raises((AttributeError, TypeError, ValueError)):
                    USES[use](Case(kind))
            else:
                assert not get_tags(kind()).target_tags.required
