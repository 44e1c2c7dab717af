"""Both ways to find a row's nearest rows give what comparing all pairs gives."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rforest
from rforest._forest.predict import proximity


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
    for rows, found in (
        (X, rforest.inspection.proximity(model, X, Y, n_neighbors=most)),
        (Y[:200], rforest.inspection.proximity(model, Y, n_neighbors=most)[:200]),
    ):
        shares = (model.apply(rows)[:, None] == model.apply(Y)).sum(axis=2) / 19
        np.put_along_axis(shares, np.argsort(-shares, kind="stable")[:, most:], 0, axis=1)
        assert_array_equal(found.toarray(), shares)
        assert found.has_canonical_format
        assert found.data.all()


def test_a_row_that_shares_no_leaf_has_no_neighbours():
    X = np.arange(2000.0)[:, None]
    model = rforest.RandomForestRegressor(3, max_depth=1, random_state=0).fit(X, X[:, 0] > 1000)
    found = rforest.inspection.proximity(model, X[[0, 1999]], X[:900], n_neighbors=4)
    assert found.indptr.tolist() == [0, 4, 4]
