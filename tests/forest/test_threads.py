"""When threads start, and what happens if they do not."""

import _thread
import threading

import joblib
import pytest
from numpy.testing import assert_array_equal
from samples import data_for, small

import rforest
from rforest._forest.threads import map_in_threads
from rforest.inspection import oob_permutation_importance, proximity


@pytest.fixture
def doomed_threads(monkeypatch):
    """Make every new thread die before it runs any Python code, and list them."""
    started = []
    monkeypatch.setattr(_thread, "start_new_thread", lambda *call: started.append(call))
    return started


def use_threads(model):
    X, y = data_for(model, 20_000)
    model.fit(X, y)
    oob_permutation_importance(model, X, y, n_repeats=1)
    proximity(model, X[:3000], n_neighbors=2)
    return model.predict(X)


def test_a_thread_that_dies_while_starting_leaves_its_work_to_the_others(doomed_threads):
    model = small(rforest.RandomForestRegressor, min_samples_leaf=20)
    assert_array_equal(use_threads(model), use_threads(model.set_params(n_jobs=3)))
    assert doomed_threads


def test_the_sequential_backend_starts_no_thread(doomed_threads):
    with joblib.parallel_config(backend="sequential"):
        use_threads(small(rforest.RandomForestRegressor, min_samples_leaf=20, n_jobs=3))
    assert not doomed_threads


def test_threads_work_at_once_and_results_keep_their_order():
    barrier = threading.Barrier(3, timeout=30)

    def square(item):
        barrier.wait()
        return item**2

    assert map_in_threads(lambda _: square, range(6), 3) == [0, 1, 4, 9, 16, 25]


def test_a_failure_is_raised_once_the_other_threads_have_stopped():
    barrier, stopped = threading.Barrier(2, timeout=30), []

    def start_worker(check_interrupt):
        def work(item):
            barrier.wait()
            if item:
                raise KeyError(item)
            try:
                while True:
                    check_interrupt()
            finally:
                stopped.append(item)

        return work

    with pytest.raises(KeyError):
        map_in_threads(start_worker, [0, 1], 2)
    assert stopped == [0]
