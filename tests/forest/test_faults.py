"""Threads, processes, signals and failures."""

import os
import pickle
import signal
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from isolation import assert_stops_on_sigint, posix_only, run_isolated
from numpy.testing import assert_array_equal
from samples import ESTIMATORS, EXACT, FORESTS, data_for, outputs, small, with_gaps

import rforest


def test_same_seed_same_bits_for_any_n_jobs():
    rng = np.random.default_rng(5)
    X, y, query = rng.random((200, 3)), rng.normal(size=200), rng.random((10_000, 3))

    def fitted(n_jobs):
        model = rforest.RandomForestRegressor(n_estimators=30, n_jobs=n_jobs, random_state=7)
        return model.fit(X, y)

    expected, threaded = fitted(1).predict(query), fitted(4)
    for _ in range(5):
        assert_array_equal(threaded.predict(query), expected)


@pytest.mark.slow
def test_one_model_predicts_from_several_threads():
    def body():
        from concurrent.futures import ThreadPoolExecutor

        X, y = np.arange(100.0).reshape(-1, 1), np.arange(100.0) * 3
        model = rforest.RandomForestRegressor(**EXACT).fit(X, y)

        def client(seed):
            rows = np.random.default_rng(seed).integers(0, 100, 20_000)
            return all(np.allclose(model.predict(X[rows]), y[rows]) for _ in range(8))

        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(client, range(4)))

    run_isolated(body)


@pytest.mark.slow
@posix_only
def test_fit_in_a_forked_child_after_threads_ran_in_the_parent():
    def body():
        def works():
            y = np.arange(2000) % 4
            X = np.c_[y, y % 2].astype(float)
            model = rforest.RandomForestClassifier(n_estimators=8, n_jobs=2, random_state=0)
            return np.array_equal(model.fit(X, y).predict(X), y)

        assert works()
        pid = os.fork()
        if pid == 0:
            signal.alarm(10)  # ends the child if it deadlocks
            try:
                os._exit(0 if works() else 1)
            finally:
                os._exit(2)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status == 0, f"child ended with status {status}"

    run_isolated(body)


@pytest.mark.slow
@posix_only
def test_ctrl_c_stops_a_long_fit():
    def body():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng = np.random.default_rng(6)
        X, y = rng.random((20_000, 20)), rng.random(20_000)
        model = rforest.RandomForestRegressor(n_estimators=1500, max_depth=8, n_jobs=1)
        try:
            print("started", flush=True)
            while True:
                model.fit(X, y)
        except KeyboardInterrupt:
            print("stopped", flush=True)

    assert_stops_on_sigint(body)


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("method", ["fit", "predict"])
def test_ctrl_c_stops_work_inside_one_huge_tree(n_jobs, method):
    def body(n_jobs, method):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # Alternating labels make a chain, which takes quadratic time to grow or to walk.
        n_rows = 1_000_000 if method == "fit" else 10_000
        X, y = np.arange(float(n_rows)).reshape(-1, 1), np.arange(n_rows) % 2
        model = rforest.RandomForestClassifier(n_jobs=n_jobs, **EXACT)
        if method == "predict":
            model.fit(X, y)
        try:
            print("started", flush=True)
            model.fit(X, y) if method == "fit" else model.predict(X.repeat(400, axis=0))
        except KeyboardInterrupt:
            assert hasattr(model, "classes_") == (method == "predict")
            assert threading.active_count() == 1
            print("stopped", flush=True)

    assert_stops_on_sigint(body, n_jobs, method, allowed_seconds=1.0)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="AddressSanitizer cannot run under a cap")
def test_running_out_of_memory_raises_memory_error():
    def body():
        import resource

        import psutil

        rng = np.random.default_rng(0)
        X, y = rng.random((200_000, 4)), rng.random(200_000)
        model = rforest.RandomForestRegressor(2).fit(X[:50], y[:50])
        before = model.predict(X[:50])
        for room in (1, 8, 30, 60, 100):
            cap = psutil.Process().memory_info().vms + room * 2**20
            resource.setrlimit(resource.RLIMIT_AS, (cap, resource.RLIM_INFINITY))
            try:
                model.set_params(n_estimators=300, n_jobs=1 + room % 4 // 2).fit(X, y)
            except MemoryError:
                resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
                assert np.array_equal(model.predict(X[:50]), before)
            else:
                raise AssertionError("300 large trees cannot fit")

    run_isolated(body)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_failed_fit_leaves_the_estimator_as_it_was(kind):
    model = small(kind)
    X, y = data_for(model)
    bad = pd.DataFrame({"other": [0, np.inf]})
    for _ in ("unfitted", "fitted"):
        before = pickle.dumps(model)
        with pytest.raises(ValueError, match="infinity"):
            model.fit(bad, [5, 6])
        assert pickle.dumps(model) == before
        model.fit(X, y)


@pytest.mark.parametrize("kind", [*FORESTS, rforest.RandomForestQuantileRegressor])
def test_threads_and_batch_sizes_change_no_bit(kind):
    model = small(kind, n_estimators=20, min_samples_leaf=2)
    X, y = data_for(model, 5000)
    X = with_gaps(X, 0.001)
    expected = outputs(model.fit(X, y), X)
    assert_array_equal(outputs(model.set_params(n_jobs=3).fit(X, y), X), expected)
    assert_array_equal([outputs(model, X[[row]])[0] for row in range(50)], expected[:50])


def test_verbose_shows_a_progress_bar(capsys):
    model = small(rforest.RandomForestRegressor, verbose=1, n_jobs=2)
    model.fit(*data_for(model))
    assert "8/8 [00:00<00:00" in capsys.readouterr().err
    model.set_params(verbose=0).fit(*data_for(model))
    assert capsys.readouterr().err == ""
