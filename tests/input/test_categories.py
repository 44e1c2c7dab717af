import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from samples import ESTIMATORS, EXACT, TREES, column, outputs, small

import rforest


def towns(n_rows=300):
    rng = np.random.default_rng(0)
    names = np.array([*"qwertyuiop", None], object)
    town = rng.integers(0, 11, n_rows)
    return names[town].tolist(), rng.random(n_rows), town % 3


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_levels_are_matched_by_value_in_any_container(kind):
    town, x, y = towns()
    backwards = pd.CategoricalDtype([*"poiuytrewq", "unused"])
    frames = [
        pd.DataFrame({"x": x, "town": town}),
        pd.DataFrame({"x": x, "town": pd.Series(town, dtype="category")}),
        pd.DataFrame({"x": x, "town": pd.Series(town, dtype=backwards)}),
        pl.DataFrame({"x": x, "town": town}),
        pl.DataFrame({"x": x, "town": pl.Series(town, dtype=pl.Categorical)}),
        pl.DataFrame({"x": x, "town": pl.Series(town, dtype=pl.Enum([*"poiuytrewq"]))}),
    ]
    rows = list(zip(x, town, strict=True))
    expected = outputs(small(kind, categorical_features=[False, True]).fit(rows, y), rows)
    for frame, declared in zip(frames, [["town"], "from_dtype", [1]] * 2, strict=True):
        model = small(kind, categorical_features=declared).fit(frame, y)
        assert model.is_categorical_.tolist() == [False, True]
        for query in frames:
            assert_array_equal(outputs(model, query), expected)


def test_missing_values_are_a_level_and_unseen_levels_follow_most_rows():
    model = rforest.RandomForestClassifier(categorical_features=[0], **EXACT)
    model.fit(column(["a"] * 2 + ["b"] * 5 + [None]), [0] * 2 + [1] * 5 + [2])
    assert model.predict([["elsewhere"], [None], [np.nan], [" "]]).tolist() == [1, 2, 2, 2]
    assert model.categories_ == {0: ["a", "b"]}
    model.fit(column(["a"] * 2 + ["b"] * 5), [0] * 2 + [1] * 5)
    assert model.predict([["elsewhere"], [None]]).tolist() == [1, 1]


@pytest.mark.parametrize(("odd", "n_odd"), [(None, 1), (None, 3), ("a typo", 1)])
@pytest.mark.parametrize("n_levels", [3, 300])
@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("kind", [rforest.RandomForestRegressor, rforest.ExtraTreesRegressor])
def test_a_few_odd_rows_do_not_decide_what_new_levels_get(kind, is_ordered, n_levels, odd, n_odd):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        shops, effects = np.array([f"shop {i}" for i in range(n_levels)]), rng.normal(size=n_levels)
        codes = rng.integers(n_levels, size=3000)
        cells, y = shops[codes].astype(object), effects[codes] + rng.normal(size=3000)
        cells[:n_odd], y[:n_odd] = odd, 30
        X = pd.DataFrame({"shop": pd.Categorical(cells, ordered=is_ordered)})
        new, own = kind(random_state=seed).fit(X, y).predict([{"shop": "new"}, {"shop": odd}])
        assert effects.min() - 1 < new < effects.max() + 1
        assert own > (15 if n_odd > 1 else 5)


@pytest.mark.parametrize("kind", TREES[:2])
def test_70_000_levels_part_in_one_split(kind):
    rng = np.random.default_rng(0)
    X, y = column(rng.permutation(70_000) * 7 - 99), rng.integers(0, 2, 70_000)
    assert kind(categorical_features=[0], max_depth=1).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("kind", TREES)
def test_small_sets_among_many_levels(kind):
    X, y = column(np.arange(3000)), np.random.default_rng(0).integers(0, 50, 3000)
    assert_array_equal(kind(categorical_features=[0]).fit(X, y).predict(X), y)


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_many_classes_and_outputs_keep_like_levels_together(n_outputs):
    rng = np.random.default_rng(0)
    level = rng.integers(0, 40, 2000)
    group = rng.integers(0, 4, 40)[level]
    y = group if n_outputs == 1 else np.c_[group % 2, group // 2, group == 3]
    for kind in TREES[:2]:
        model = kind(categorical_features=[0]).fit(column(level), y)
        assert model.get_n_leaves() == 4
        assert_array_equal(model.predict(column(level)), y)


def test_a_column_of_nothing_but_gaps():
    X = pd.DataFrame({"gaps": [None] * 4, "x": [0, 1, 2, 3]})
    model = rforest.DecisionTreeRegressor(categorical_features=["gaps"]).fit(X, X.x)
    assert model.predict(X.assign(gaps="new")).tolist() == [0, 1, 2, 3]


def test_numbers_for_text_are_refused():
    model = rforest.DecisionTreeClassifier(categorical_features=[0]).fit([["a"], ["b"]], [0, 1])
    with pytest.raises(ValueError, match="holds numbers, but it was fitted on text"):
        model.predict([[1], [2]])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"categorical_features": ["twon"]}, "'twon' which is not a valid"),
        ({"categorical_features": [2]}, "integer indices"),
        ({"categorical_features": [True]}, "boolean mask"),
        ({"categorical_features": [0.5]}, "bool, int or str"),
        ({"categorical_features": [1], "monotonic_cst": [0, 1]}, "monotonic"),
    ],
)
def test_bad_declarations_are_refused(parameters, message):
    town, x, y = towns()
    with pytest.raises(ValueError, match=message):
        rforest.RandomForestRegressor(**parameters).fit(pd.DataFrame({"x": x, "town": town}), y)


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("is_warm", [False, True])
def test_one_missing_value_among_rare_levels_says_nothing_of_new_ones(is_warm, is_ordered):
    codes, y = np.random.default_rng(0).integers(400, size=3000), np.zeros(3000)
    shops = [f"shop {i}" for i in range(400)]
    X = pd.DataFrame({"shop": pd.Categorical.from_codes(codes, shops, is_ordered)})
    model = rforest.RandomForestRegressor(1, warm_start=is_warm, random_state=0).fit(X, y)
    X.loc[0, "shop"], y[0] = None, 1000
    assert model.set_params(n_estimators=100).fit(X, y).predict([{"shop": "new"}]) < 15
