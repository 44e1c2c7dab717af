"""Threads that truly run at once, as they do on a Python without the GIL."""

import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import BOOSTED, FORESTS, data_for, outputs, small, with_gaps

import rforest
from rforest._forest.threads import pinned_property
from rforest.inspection import shap_values

N_THREADS = 4


def in_threads(work):
    barrier = threading.Barrier(N_THREADS, timeout=60)

    def start(_):
        barrier.wait()
        return work()

    with ThreadPoolExecutor(N_THREADS) as pool:
        return list(pool.map(start, range(N_THREADS)))


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="Python has a GIL")
def test_importing_leaves_the_gil_off():
    assert not sys._is_gil_enabled()


def test_threads_that_find_a_pinned_property_at_once_get_the_same_object():
    barrier = threading.Barrier(N_THREADS, timeout=60)

    class Owner:
        @pinned_property
        def array(self):
            barrier.wait()
            return np.zeros(3)

    owner = Owner()
    assert all(array is owner.array for array in in_threads(lambda: owner.array))


@pytest.mark.parametrize("kind", [*FORESTS, *BOOSTED, rforest.RandomForestQuantileRegressor])
def test_threads_fit_and_first_use_a_model_as_one_thread_does(kind):
    X, y = data_for(small(FORESTS[kind.__name__.endswith("Regressor")]), 2000)
    X = with_gaps(np.c_[X, X[:, 0].argsort().argsort() // 20], 0.05)

    def fitted(n_jobs):
        return small(kind, categorical_features=[4], max_depth=4, n_jobs=n_jobs).fit(X, y)

    def results(model):
        found = [outputs(model, X).ravel()]
        if kind in FORESTS:
            found.append(shap_values(model, X[:200])["values"].ravel())
        return np.concatenate(found)

    expected = results(fitted(1))
    for model in in_threads(lambda: fitted(N_THREADS)):
        for found in in_threads(partial(results, model)):
            assert_array_equal(found, expected)
