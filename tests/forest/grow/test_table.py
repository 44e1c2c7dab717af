"""How the table is stored changes no tree."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import ESTIMATORS, FORESTS, data_for, outputs, small, with_gaps

import rforest
from rforest._estimators.access import forest_of
from rforest._forest.grow import locality, table


def members(model):
    return getattr(model, "estimators_", [model])


def assert_same_splits(model, other):
    for tree, twin in zip(members(model), members(other), strict=True):
        assert_array_equal(forest_of(tree).trees[0].nodes, forest_of(twin).trees[0].nodes)


@pytest.fixture
def tables(monkeypatch):
    """The tables that have been ranked for growth, pilot trees' too."""
    made = []

    def rank_and_keep(*args):
        made.append(table.rank_table(*args))
        return made[-1]

    monkeypatch.setattr(locality, "rank_table", rank_and_keep)
    return made


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_reordered_rows_give_the_same_model(monkeypatch, tables, kind):
    X, y = data_for(kind(), 900)
    X[:, 2:] = with_gaps(X[:, 2:])
    weights = np.random.default_rng(0).integers(0, 3, len(X))
    plain = small(kind).fit(X, y, weights)
    monkeypatch.setattr(locality, "_FEWEST_ROWS", 100)
    reordered = small(kind).fit(X, y, weights)

    assert tables[0].row_order is None
    assert (np.diff(tables[-1].row_order) < 0).any()
    assert tables[-1].checksum == tables[0].checksum
    assert_same_splits(reordered, plain)
    assert_allclose(outputs(reordered, X), outputs(plain, X), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("monotonic", [None, [1, 0, 0, 0, 0, 0]])
def test_raw_columns_give_the_same_random_thresholds(monkeypatch, tables, criterion, monotonic):
    model = small(rforest.ExtraTreesRegressor, criterion=criterion, monotonic_cst=monotonic)
    X, y = data_for(model, 2000)
    X = np.c_[X, -1e30 * X[:, 0] ** 2, 2**40 + np.arange(len(X))]
    raw = small(type(model), **model.get_params()).fit(X, y)
    assert tables[0].columns["is_raw"].tolist() == [1, 0, 1, 0, 1, 0]

    monkeypatch.setattr(locality, "rank_table", lambda *args: table.rank_table(*args[:3]))
    assert_same_splits(raw, model.fit(X, y))


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("dtype", ["f4", ">f8", "f2", "?", "i8"])
@pytest.mark.parametrize("n_drawn", ["sqrt", None])
def test_an_array_of_mostly_zeros_is_stored_sparse(monkeypatch, tables, kind, dtype, n_drawn):
    rng = np.random.default_rng(0)
    X = (rng.integers(-3, 9, (150, 300)) * (rng.random((150, 300)) < 0.012)).astype(dtype)
    if X.dtype.kind == "f":
        X[::20, 7] = np.nan
    model, other = (small(kind, max_features=n_drawn) for _ in range(2))
    y = data_for(model, 150)[1]
    model.fit(X, y)
    monkeypatch.setattr(locality, "_CELLS_PER_NONZERO", 10**9)
    other.fit(X, y)
    assert [made.cell_rows is not None for made in tables] == [True, False]
    assert tables[0].checksum == tables[1].checksum
    assert_same_splits(model, other)
    assert_array_equal(outputs(model, X), outputs(other, X))


def wide_data(model, dtype="f8", order="C"):
    """Columns of many values, of few, with gaps, constant, and beyond float32's precision."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 40_000))
    X[:, 1::5], X[:, 2::5], X[:, 3::5] = X[:, 1::5].round(), with_gaps(X[:, 2::5]), 7
    X[:, 4::5] = 2**40 + (100 * X[:, 4::5]).round()
    return np.asarray(X, dtype, order), data_for(model, 60)[1]


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f4", "F")])
@pytest.mark.parametrize("limits", [{}, {"max_leaf_nodes": 6}])
def test_columns_ranked_on_demand_give_the_same_model(
    monkeypatch, tables, kind, dtype, order, limits
):
    model, other = (small(kind, max_features=40, **limits) for _ in range(2))
    X, y = wide_data(model, dtype, order)
    model.fit(X, y)
    assert not tables
    monkeypatch.setattr(locality, "_MOST_DRAWS_PER_COLUMN", 0)
    other.fit(X, y)
    assert tables[0].checksum == table.check_table(X, tables[0].n_categories, 2).checksum
    assert_same_splits(model, other)
    assert_array_equal(outputs(model, X), outputs(other, X))


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize(("per_tree", "per_node"), [(8, 1), (30, 30), (300, 40)])
def test_trees_of_few_features_rank_those_that_their_searches_read(
    monkeypatch, tables, kind, per_tree, per_node
):
    model = small(kind, max_features_per_tree=per_tree, max_features=per_node)
    X, y = wide_data(model)
    found = outputs(model.fit(X, y), X)
    assert not tables
    monkeypatch.setattr(locality, "_MOST_DRAWS_PER_COLUMN", 0)
    assert_array_equal(found, outputs(model.fit(X, y), X))


@pytest.mark.parametrize("order", "CF")
def test_an_infinity_is_refused_in_a_column_that_no_tree_draws(order):
    model = rforest.DecisionTreeRegressor(max_features=1, max_depth=1, random_state=0)
    X, y = wide_data(model, order=order)
    X[59, 39_990] = 1e39
    with pytest.raises(ValueError, match="row 59 of column 39990"):
        model.fit(X, y)


def test_a_warm_start_knows_the_rows_of_trees_that_ranked_on_demand(tables):
    model = small(rforest.RandomForestRegressor, max_features=10, n_estimators=20, oob_score=True)
    X, y = wide_data(model)
    expected = model.set_params(n_estimators=30).fit(X, y).oob_prediction_
    model.set_params(n_estimators=20).fit(X, y)
    assert not tables
    model.set_params(n_estimators=30, warm_start=True).fit(X, y)
    assert_array_equal(model.oob_prediction_, expected)
