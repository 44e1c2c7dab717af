"""Both ways to find a row's nearest rows give what comparing all pairs gives."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rforest
from rforest._forest.predict import proximity


def assert_nearest(found, leaves, others, most):
    shares = (leaves[:, None] == others).sum(axis=2) / leaves.shape[1]
    np.put_along_axis(shares, np.argsort(-shares, kind="stable")[:, most:], 0, axis=1)
    assert_array_equal(found.toarray(), shares)
    assert found.has_canonical_format
    assert found.data.all()


@pytest.mark.parametrize(
    ("limit", "searches"),
    [({"max_depth": 1}, True), ({"max_leaf_nodes": 40}, True), ({"min_samples_split": 20}, False)],
)
@pytest.mark.parametrize("most", [1, 10])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_neighbours_are_the_earliest_of_the_closest(limit, searches, most, n_jobs, monkeypatch):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(200, 4)), rng.normal(size=(5003, 4))
    model = rforest.ExtraTreesRegressor(19, max_features=2, n_jobs=n_jobs, random_state=0, **limit)
    model.fit(Y, Y.sum(axis=1))
    monkeypatch.delattr(proximity, "count_shared_leaves" if searches else "find_nearest")
    monkeypatch.setattr(proximity, "_COMPARISONS_PER_LEAF_ROW", np.inf)
    for rows, found in (
        (X, rforest.inspection.proximity(model, X, Y, n_neighbors=most)),
        (Y[:200], rforest.inspection.proximity(model, Y, n_neighbors=most)[:200]),
    ):
        assert_nearest(found, model.apply(rows), model.apply(Y), most)


def test_rows_in_small_leaves_are_counted_though_others_are_searched(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 4))
    y = (X[:, 0] > 0) & (rng.random(len(X)) < 0.5)  # one half has large pure leaves
    model = rforest.RandomForestClassifier(19, random_state=0).fit(X, y)
    counted, count = [], proximity.count_shared_leaves
    monkeypatch.setattr(
        proximity,
        "count_shared_leaves",
        lambda leaves, *rest: counted.append(len(leaves)) or count(leaves, *rest),
    )
    found = rforest.inspection.proximity(model, X, n_neighbors=10)
    assert 1000 < sum(counted) < 3000
    assert_nearest(found[:300], model.apply(X[:300]), model.apply(X), 10)


def test_a_row_that_shares_no_leaf_has_no_neighbours():
    X = np.arange(2000.0)[:, None]
    model = rforest.RandomForestRegressor(3, max_depth=1, random_state=0).fit(X, X[:, 0] > 1000)
    found = rforest.inspection.proximity(model, X[[0, 1999]], X[:900], n_neighbors=4)
    assert found.indptr.tolist() == [0, 4, 4]
