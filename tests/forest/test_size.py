"""Models are small, and large or deep ones work."""

import pickle

import joblib
import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from isolation import run_isolated
from numpy.testing import assert_allclose, assert_array_equal
from samples import EXACT, column, data_for

import rforest
from rforest._core.tree import layout
from rforest._estimators.access import forest_of


def test_two_thousand_classes_give_a_small_model():
    """A pure leaf names one class, so model size need not grow as nodes times classes.

    The tree has 3999 nodes; 4 MB allows 1000 bytes for each.
    """
    y = np.repeat(np.arange(2000), 2)
    X = ((y[:, None] >> np.arange(11)) & 1).astype(np.float32)
    model = rforest.RandomForestClassifier(**{**EXACT, "n_estimators": 1}).fit(X, y)
    assert_array_equal(model.predict(X[::20]), y[::20])
    size = len(pickle.dumps(model))
    assert size < 4e6


@pytest.mark.slow
def test_tree_thousands_of_levels_deep():
    """Alternating labels make each split peel off one row: a chain of 2999 splits."""

    def body():
        X, y = np.arange(3000.0).reshape(-1, 1), np.arange(3000) % 2
        model = rforest.RandomForestClassifier(**{**EXACT, "n_estimators": 1}).fit(X, y)
        wrong = np.sum(pickle.loads(pickle.dumps(model)).predict(X) != y)
        assert wrong == 0, f"{wrong} of 3000 training rows wrong"

    run_isolated(body)


@pytest.mark.slow
def test_repeated_fits_release_their_copies_of_the_data():
    """Keeping one float32 copy of X for each fit would add 32 MB."""

    def body():
        import gc

        import psutil

        X = np.random.default_rng(4).integers(0, 4, (10_000, 50)).astype(float)
        y = X[:, 0] > 1

        def resident_after(rounds):
            for _ in range(rounds):
                model = rforest.RandomForestClassifier(n_estimators=1, max_depth=3)
                model.fit(X, y).predict(X)
            gc.collect()
            return psutil.Process().memory_info().rss

        before = resident_after(4)
        growth = resident_after(16) - before
        assert growth < 16e6, f"grew by {growth} bytes"

    run_isolated(body)


def test_model_loaded_as_a_read_only_memory_map(tmp_path):
    X, y = column(np.arange(30.0)), np.arange(30.0) ** 2
    joblib.dump(rforest.RandomForestRegressor(**EXACT).fit(X, y), tmp_path / "model")
    assert_allclose(joblib.load(tmp_path / "model", mmap_mode="r").predict(X), y)


@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor"])
def test_a_pickle_is_under_a_quarter_of_scikit_learns(name):
    X, y = data_for(getattr(rforest, name)(), 2000, n_classes=2)
    ours, theirs = (
        len(pickle.dumps(getattr(library, name)(10, random_state=0).fit(X, y)))
        for library in (rforest, sklearn.ensemble)
    )
    assert 4 * ours < theirs


def test_a_mapped_model_copies_no_nodes(tmp_path):
    model = rforest.RandomForestClassifier(600, random_state=0)
    X, y = data_for(model)
    joblib.dump(model.fit(X, y), tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(mapped.predict_proba(X), model.predict_proba(X))
    for tree in forest_of(mapped).ensemble.trees:
        assert not tree.nodes.flags.writeable
        assert not tree.nodes.flags.owndata


def test_many_columns_and_many_nodes_take_wide_nodes():
    y = np.random.default_rng(0).permutation(3000).astype(float)
    narrow = forest_of(rforest.DecisionTreeRegressor().fit(column(y), y)).trees[0]
    branches = narrow.branches()
    branches["feature"][branches["left"] != 0] = 2**19
    nodes = layout.pack(branches, 2**19 + 1)
    assert nodes.itemsize == 8
    assert_array_equal(layout.unpack(nodes, 2**19 + 1), branches)


@pytest.mark.slow
def test_more_than_two_to_the_31_cells():
    n_rows, n_columns = 2**16, 2**15 + 8
    values = np.random.default_rng(0).integers(0, 200, n_rows + n_columns).astype(np.uint8)
    X = np.lib.stride_tricks.as_strided(values, (n_rows, n_columns), (1, 1))
    y = X[:, -1] > 120
    model = rforest.RandomForestClassifier(2, max_features=None, max_samples=300, n_jobs=2)
    assert model.fit(X, y).feature_importances_[-1] == 1
    assert model.score(X, y) > 0.97
