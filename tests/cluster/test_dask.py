"""On a real cluster of worker processes, on loopback."""

import os
import signal
import threading
import time

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from samples import FORESTS, data_for, outputs, small
from sklearn.base import clone

import rforest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("cluster"))
        with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
            yield client


@pytest.mark.parametrize("backend", ["dask", "loky", "threading"])
def test_any_backend_gives_the_bits_of_a_local_fit(client, backend):
    model = rforest.RandomForestClassifier(30, oob_score=True, random_state=0)
    X, y = data_for(model, 2000)
    with joblib.parallel_config(backend=backend, n_jobs=2):
        remote = clone(model).fit(X, y)
    assert_array_equal(remote.predict_proba(X), model.fit(X, y).predict_proba(X))
    assert remote.oob_score_ == model.oob_score_


def test_the_data_goes_to_each_worker_at_most_once(client):
    def bytes_in(dask_worker):
        return sum(entry["total"] for entry in dask_worker.transfer_incoming_log)

    model = rforest.RandomForestRegressor(32, max_depth=6)
    X, y = data_for(model, 100_000)
    before = client.run(bytes_in)
    n_tasks_before = client.run(lambda dask_worker: dask_worker.state.executed_count)
    with joblib.parallel_config(backend="dask"):
        model.fit(X, y)
    n_tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    for worker, total in client.run(bytes_in).items():
        assert total - before[worker] < X.nbytes
        assert n_tasks[worker] > n_tasks_before[worker]


@pytest.mark.parametrize("kind", [*FORESTS[:2], rforest.RandomForestQuantileRegressor])
def test_partitions_sorted_by_label_give_a_right_model(client, kind):
    model = kind(30, min_samples_leaf=5, random_state=0)
    (X, y), (X_test, y_test) = data_for(model, 4000), data_for(model, 2000, seed=1)
    X, y = X[y.argsort()], np.sort(y)
    local = clone(model).fit(X, y)
    rforest.dask.fit(model, da.from_array(X, (1000, 2)), da.from_array(y, 700))
    assert model.get_params() == local.get_params()
    assert len(model.estimators_) == 30
    assert_allclose(model.score(X_test, y_test), local.score(X_test, y_test), atol=0.03)
    predicted = rforest.dask.predict(model, da.from_array(X_test, 600))
    assert_array_equal(predicted.compute(), model.predict(X_test), strict=True)


@pytest.mark.parametrize("shuffle", [True, False])
def test_frames_whose_partitions_lack_classes_and_categories(client, shuffle, tmp_path):
    towns = np.repeat([*"dcba"], 50)
    frame = pd.DataFrame({"town": towns, "x": np.arange(200) % 7, "y": np.char.upper(towns)})
    parts = dd.from_pandas(frame, npartitions=5)
    parts = parts[parts.index.to_series() >= 40]  # leaves one partition empty
    model = small(rforest.RandomForestClassifier, categorical_features=["town"], max_features=None)
    rforest.dask.fit(model, parts[["town", "x"]], parts.y, shuffle=shuffle)
    rforest.save(model, tmp_path / "model")
    model = rforest.load(tmp_path / "model")
    assert model.classes_.tolist() == [*"ABCD"]
    shares = rforest.dask.predict(model, parts[["town", "x"]], "predict_proba").compute()
    assert_array_equal(shares, model.predict_proba(frame[["town", "x"]][40:]))
    if shuffle:
        assert model.score(frame[["town", "x"]], frame.y) == 1


def test_weights_and_bad_input(client):
    X, y = da.zeros((40, 1), chunks=20), np.arange(40) % 2
    model = small(rforest.ExtraTreesClassifier)
    assert_allclose(rforest.dask.fit(model, X, y, 1 + 2 * y).predict_proba([[0]]), [[0.25, 0.75]])
    with pytest.raises(ValueError, match="X has 40 rows, but y has 39"):
        rforest.dask.fit(model, X, y[1:])
    with pytest.raises(TypeError, match="Dask array"):
        rforest.dask.fit(model, X.compute(), y)


@pytest.mark.parametrize("route", ["partitions", "joblib"])
@pytest.mark.parametrize("victim", [0, 1])
def test_a_worker_killed_during_the_fit(client, route, victim):
    client.wait_for_workers(2)
    model = rforest.RandomForestRegressor(120, random_state=0)
    X, y = data_for(model, 30_000)
    address, pid = sorted(client.run(os.getpid).items())[victim]
    killed = threading.Event()

    def fit(model):
        if route == "partitions":
            return rforest.dask.fit(model, da.from_array(X, 10_000), y)
        with joblib.parallel_config(backend="dask"):
            return model.fit(X, y)

    def kill_when_growing():
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            if any(
                "fit_share" in str(key) or "grow" in str(key)
                for key in client.processing()[address]
            ):
                os.kill(pid, signal.SIGKILL)
                killed.set()
                return
            time.sleep(0.005)

    expected = outputs(fit(clone(model)), X[:100])
    killer = threading.Thread(target=kill_when_growing)
    killer.start()
    fit(model)
    killer.join()
    assert killed.is_set()
    assert_array_equal(outputs(model, X[:100]), expected)
