"""`export_text` prints the rules by which a tree predicts."""

import ast
import re

import numpy as np
import pandas as pd
import pytest
from export_samples import flats, timestamps, visits
from samples import column, small

import rforest
from rforest.inspection import export_text


def test_levels_classes_and_the_side_of_missing_values():
    X = pd.DataFrame({"town": ["Oslo", "Rome", "Lima", None] * 2})
    tree = rforest.DecisionTreeClassifier().fit(X, ["cold", "warm", "warm", "cold"] * 2)
    assert export_text(tree).splitlines() == [
        "|--- town in {'Oslo'}, or missing",
        "|   |--- class: cold (100%); 4 rows",
        "|--- town in {'Lima', 'Rome'}",
        "|   |--- class: warm (100%); 4 rows",
    ]


def holds(condition, row):
    name, test = condition.split(" ", 1)
    value = row[name]
    if pd.isna(value) or test.startswith("is "):
        return pd.isna(value) == test.endswith(("or missing", "is missing"))
    operator, operand = test.removesuffix(", or missing").split(" ", 1)
    operand = ast.literal_eval(operand)
    return value in operand if operator == "in" else (value <= operand) == (operator == "<=")


def follow(text, row):
    depth = 0
    for indent, words in re.findall(r"((?:\|   )*)\|--- (.*)", text):
        if len(indent) == 4 * depth:
            if words.startswith("value: "):
                return float(words.split()[1].rstrip(";"))
            depth += holds(words, row)
    raise AssertionError("no rule takes the row")


@pytest.mark.parametrize("kind", [rforest.RandomForestRegressor, rforest.ExtraTreesRegressor])
def test_following_the_rules_gives_the_predictions(kind):
    X, y = flats(n_streets=100)
    # Trees compare float32 values, and a threshold may equal one. These print exactly.
    X = X.drop(columns="lift").assign(area=(X["area"] * 64).round() / 64)
    forest = small(kind, max_depth=5).fit(X, y)
    text = export_text(forest, index=3, max_levels=None, decimals=9)
    found = [follow(text, row) for row in X[:60].to_dict("records")]
    assert found == pytest.approx(forest.predict_trees(X[:60])[:, 3])
    assert text == export_text(forest[3], max_levels=None, decimals=9)


def test_dates_fine_cuts_and_tiny_numbers_are_legible():
    X, y = visits()
    tree = rforest.DecisionTreeRegressor(max_depth=1)
    assert "day (weekday) <= Fri" in export_text(tree.fit(X, y))
    assert "when (weekday)" in export_text(tree, feature_names=["when", "cost"])
    assert "day <= 2024-01-31" in export_text(tree.fit(X, X["day"] >= "2024-02-01"))
    assert "time <= 1700000019.50" in export_text(tree.fit(*timestamps()))
    text = export_text(tree.fit(column([1e-6, 2e-6]), [3e-5, 4e-5]))
    assert "x0 <= 0.0000015" in text
    assert "value: 0.000030" in text


def test_long_lists_and_deep_trees_are_cut_short():
    X = pd.DataFrame({"code": [f"c{number:03}" for number in range(100)]})
    tree = rforest.DecisionTreeRegressor().fit(X, np.arange(100.0))
    text = export_text(tree, max_depth=1, max_levels=2)
    assert "and 48 more}" in text
    assert text.count("split further") == 2
    assert export_text(tree, max_depth=0) == "|--- value: 49.50; 100 rows, split further\n"


def test_values_are_named_for_what_they_are():
    assert "path length: " in export_text(
        rforest.IsolationForest(n_estimators=1).fit(column([0, 1]))
    )
    model = rforest.RandomTreesEmbedding(1).fit(column([0, 1]))
    assert export_text(model).splitlines()[1] == "|   |--- 1 row"


def test_names_cannot_forge_lines():
    X = pd.DataFrame({"a\nb": ["x\n|--- y", "z"]})
    assert (
        len(export_text(rforest.DecisionTreeClassifier().fit(X, ["p\nq", "r"])).splitlines()) == 4
    )


@pytest.mark.parametrize(
    "wrong",
    [
        {"index": 1},
        {"max_depth": -1},
        {"max_levels": 0},
        {"class_names": "a"},
        {"feature_names": []},
    ],
    ids=str,
)
def test_wrong_arguments_are_named(wrong):
    tree = rforest.DecisionTreeClassifier().fit(column([0, 1]), [0, 1])
    with pytest.raises(ValueError, match=next(iter(wrong))):
        export_text(tree, **wrong)
