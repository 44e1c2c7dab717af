"""Run an ONNX model on a table, as a service would."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier, is_outlier_detector

_TYPES = {"tensor(float)": "f4", "tensor(double)": "f8", "tensor(int64)": "i8", "tensor(bool)": "?"}


def in_seconds(X):
    """Return a table whose dates, times and durations are as a graph takes them."""
    if not isinstance(X, pd.DataFrame):
        return X
    X = X.copy()
    for name, cells in X.items():
        if cells.dtype.kind == "M":
            cells = cells - pd.Timestamp(0, unit="s", tz=cells.dt.tz and "UTC")
        elif pd.api.types.infer_dtype(cells) == "time":
            cells = pd.to_timedelta(cells.map(str, na_action="ignore"))
        if cells.dtype.kind == "m":
            X[name] = cells.to_numpy() / np.timedelta64(1, "s")
    return X


def run_onnx(exported, X):
    X = in_seconds(X)
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    feed = {}
    for given in session.get_inputs():
        cells = X if given.name == "X" else X[[given.name]]
        if given.type == "tensor(string)":
            feed[given.name] = (
                pd.DataFrame(cells).astype(object).fillna("").astype(str).to_numpy(object)
            )
        else:
            feed[given.name] = np.asarray(cells, _TYPES[given.type])
    return session.run(None, feed)


def assert_predicts_the_same(model, exported, X, tolerance=1e-11):
    found, expected = run_onnx(exported, X), model.predict(X)
    if is_outlier_detector(model):
        assert_array_equal(found[0], expected[:, None])
        for scores, method in zip(found[1:], ["decision_function", "score_samples"], strict=False):
            assert_allclose(scores, getattr(model, method)(X)[:, None], 0, tolerance)
        return
    if not is_classifier(model):
        assert_allclose(found[0].reshape(expected.shape), expected, tolerance, tolerance)
        return
    assert found[0].shape == expected.shape
    shares, is_several = model.predict_proba(X), expected.ndim > 1
    for output, own in enumerate(shares if is_several else [shares]):
        given = found[1][output, :, : own.shape[1]] if is_several else pd.DataFrame(found[1])
        assert_allclose(given, own, atol=tolerance)
        # Where classes tie exactly, the order of a sum's rounding errors decides in the model.
        is_clear = np.ptp(np.sort(own)[:, -2:], axis=1) > 1e-14
        labels = (table.reshape(len(own), -1)[is_clear, output] for table in (found[0], expected))
        assert_array_equal(*labels)
        assert is_clear.mean() > 0.5
