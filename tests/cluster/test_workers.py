"""On a real cluster of worker processes, on loopback."""

import os
import signal
import threading
import time
from contextlib import chdir, contextmanager

import dask.dataframe as dd
import joblib
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from pairings import APART, check_apart, check_predictions
from samples import data_for, outputs
from sklearn.base import clone

import rforest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores"),
    pytest.mark.filterwarnings("ignore:X does not have valid feature names"),
]


@contextmanager
def two_workers(folder):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with chdir(folder), LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with two_workers(tmp_path_factory.mktemp("cluster")) as client:
        yield client


@pytest.fixture
def own_client(tmp_path):
    """Dask does not always replace a killed worker, so no other test may depend on it."""
    with two_workers(tmp_path) as client:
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


@pytest.mark.parametrize("shuffle", ["sort_values", "set_index", "merge", "sample and reset_index"])
def test_rows_stay_with_their_targets_and_predictions_after_a_shuffle(client, shuffle):
    for way in APART:
        check_apart(shuffle, way)
    check_predictions(shuffle)


@pytest.mark.parametrize("route", ["partitions", "joblib"])
def test_a_worker_killed_during_the_fit_costs_only_time(own_client, route):
    model = rforest.RandomForestRegressor(
        3 if route == "partitions" else 120, oob_score=True, random_state=0
    )
    X, y = data_for(model, 30_000)
    frame = dd.from_pandas(pd.DataFrame(X).assign(y=y).rename(columns=str), npartitions=6)
    # A partition that is computed again comes back in another order.
    frame = frame.map_partitions(lambda part: part.sample(frac=1))
    address, pid = min(own_client.run(os.getpid).items())
    killed = threading.Event()

    def fit(model):
        if route == "partitions":
            return rforest.dask.fit(model, frame.drop(columns="y"), frame.y)
        with joblib.parallel_config(backend="dask"):
            return model.fit(X, y)

    def kill_when_growing():
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            names = map(str, own_client.processing()[address])
            if any("grow" in name and "grow_top" not in name for name in names):
                os.kill(pid, signal.SIGKILL)
                killed.set()
                return
            time.sleep(0.002)

    expected = fit(clone(model))
    killer = threading.Thread(target=kill_when_growing)
    killer.start()
    fit(model)
    killer.join()
    assert killed.is_set()
    assert_array_equal(outputs(model, X[:100]), outputs(expected, X[:100]))
    assert model.oob_score_ == pytest.approx(expected.oob_score_, rel=1e-12)
