"""ONNX graphs at the edges: odd names, empty batches and protobuf's limit on size."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from export_samples import fitted, flats, timestamps
from numpy.testing import assert_allclose
from onnx_runs import run_onnx
from samples import data_for, small
from sklearn.ensemble import VotingRegressor

import rforest
from rforest._export.onnx import size, sums

REGRESSOR, CLASSIFIER = rforest.RandomForestRegressor, rforest.RandomForestClassifier
KINDS = [(REGRESSOR, "mean"), (REGRESSOR, "median"), (CLASSIFIER, "mean"), (CLASSIFIER, "vote")]


@pytest.mark.parametrize(
    ("names", "inputs"),
    [
        (["", "t"], ["x0", "t"]),
        (["", "x0"], ["x0_1", "x0"]),
        (["a\0b", "a\0c"], ["x0", "x1"]),
        (["t", "\udc80"], ["t", "x1"]),
        (["variable", "cast"], ["variable", "cast"]),
    ],
    ids=ascii,
)
def test_a_column_keeps_its_name_if_onnx_can_hold_it(names, inputs):
    X = pd.DataFrame({"number": [0.0, 0, 1, 1], "text": [*"abab"]})
    model = rforest.DecisionTreeRegressor().fit(
        X.set_axis(pd.Index(names, object), axis=1), range(4)
    )
    [found] = run_onnx(model.to_onnx(), X.set_axis(inputs, axis=1))
    assert_allclose(found.ravel(), range(4))


@pytest.mark.parametrize(("kind", "aggregation"), KINDS)
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("table", [flats, timestamps])
def test_an_empty_batch_gives_empty_results(kind, aggregation, n_outputs, table):
    X, y = table()
    Y = np.c_[y > np.median(y), y < np.median(y)][:, :n_outputs].squeeze()
    exported = small(kind, aggregation=aggregation).fit(X, Y).to_onnx()
    for empty, full in zip(run_onnx(exported, X[:0]), run_onnx(exported, X[:7]), strict=True):
        assert empty.shape == tuple(0 if length == 7 else length for length in full.shape)


def test_a_median_never_ranks_an_empty_batch():
    """That ends the process in ONNX Runtime 1.23 and older."""
    model, X, _ = fitted(REGRESSOR, aggregation="median")
    exported = model.to_onnx()
    [ranked] = (node.input[0] for node in exported.graph.node if node.op_type == "TopK")
    exported.graph.output.append(onnx.ValueInfoProto(name=ranked))
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    assert session.run([ranked], {"X": X[:0]})[0].size


def assert_limit_is_met(monkeypatch, export):
    """A limit of the graph's real size less a byte refuses it, and 3% more lets it pass."""
    n_bytes = export().ByteSize()
    monkeypatch.setattr(size, "_MOST_BYTES", n_bytes * 1.03)
    assert export().ByteSize() == n_bytes
    monkeypatch.setattr(size, "_MOST_BYTES", n_bytes - 1)
    with pytest.raises(ValueError, match="protobuf holds less than 2 GiB"):
        export()


@pytest.mark.parametrize(("kind", "aggregation"), KINDS)
@pytest.mark.parametrize("columns", ["numbers", "float64", "categories"])
def test_the_size_is_known_from_the_trees(monkeypatch, kind, aggregation, columns):
    model = small(kind, aggregation=aggregation, n_estimators=20)
    X, y = data_for(model, 2000)
    if columns == "categories":
        X = flats(2000, n_streets=600)[0]
    model.fit(X + 1.7e9 if columns == "float64" else X, y)
    assert_limit_is_met(monkeypatch, model.to_onnx)


def test_the_models_of_an_ensemble_share_the_limit(monkeypatch):
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    X, y = data_for(REGRESSOR(), 2000)
    model = VotingRegressor([(name, small(REGRESSOR)) for name in "ab"]).fit(X, y)
    assert_limit_is_met(monkeypatch, lambda: skl2onnx.to_onnx(model, X[:1].astype("f4"), name="g"))


def test_the_refusal_comes_before_the_forest_is_converted(monkeypatch):
    monkeypatch.setattr(size, "_MOST_BYTES", 10_000)
    monkeypatch.setattr(sums.Sums, "average", pytest.fail)
    with pytest.raises(ValueError, match="of the 8 trees fit"):
        fitted(REGRESSOR)[0].to_onnx()
