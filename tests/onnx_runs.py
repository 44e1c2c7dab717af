"""Run an ONNX model on a table, as a service would."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

_TYPES = {"tensor(float)": "f4", "tensor(double)": "f8", "tensor(int64)": "i8", "tensor(bool)": "?"}


def run_onnx(exported, X):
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
    if not is_classifier(model):
        assert_allclose(found[0].reshape(expected.shape), expected, tolerance, tolerance)
        return
    assert_array_equal(found[0], expected)
    shares = model.predict_proba(X)
    if isinstance(shares, list):
        for padded, own in zip(found[1], shares, strict=True):
            assert_allclose(padded[:, : own.shape[1]], own, atol=tolerance)
    else:
        assert_allclose(pd.DataFrame(found[1]).to_numpy(), shares, atol=tolerance)
