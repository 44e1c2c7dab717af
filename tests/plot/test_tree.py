"""`plot.tree` draws any tree legibly."""

from itertools import combinations

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from export_samples import flats, visits
from samples import ESTIMATORS, column, small
from sklearn.base import is_classifier

import rforest
from rforest.plot import tree as draw


def assert_boxes_are_apart(ax):
    ax.figure.canvas.draw()
    boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_estimator_on_a_raw_table(kind):
    X, y = flats()
    model = small(kind)
    ax = draw(model.fit(X, y > 3 if is_classifier(model) else y), max_depth=2)
    assert ax.texts[0].get_text().startswith("class: " if is_classifier(model) else "value: ")
    assert 3 <= len(ax.texts) <= 7
    assert_boxes_are_apart(ax)


def test_text_shrinks_to_fit_given_axes():
    ax = plt.subplots(figsize=(3, 2))[1]
    assert draw(rforest.DecisionTreeRegressor().fit(*visits()), ax=ax) is ax
    assert "day (weekday) <= Fri" in ax.texts[1].get_text()
    assert_boxes_are_apart(ax)


def test_a_single_leaf():
    [text] = draw(rforest.DecisionTreeClassifier().fit(column([0]), ["only"])).texts
    assert text.get_text() == "class: only (100%)\n1 row"


def test_names_stay_text():
    X = pd.DataFrame({"$\\bad{$": ["$a$", "$b_$"]})
    ax = draw(rforest.DecisionTreeClassifier().fit(X, ["$^$", "$_$"]))
    ax.figure.canvas.draw()  # as mathematics, these would not parse
    assert "$\\bad{$ in {'$a$'}" in ax.texts[1].get_text()
