import datetime
import functools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from explanations import raw_table
from numpy.testing import assert_allclose
from samples import data_for, small

import rforest


def bars(ax):
    ax.figure.canvas.draw()
    names = [label.get_text() for label in ax.get_yticklabels()]
    return dict(zip(names, (bar.get_width() for bar in ax.patches), strict=True))


def test_bars_are_sorted_and_names_stay_text():
    model = small(rforest.RandomForestRegressor)
    X, y = data_for(model)
    X = pd.DataFrame(X, columns=[r"$\bad{$", "cost_$ per_$", "_c", "d"])
    model.fit(X, y)
    permuted = rforest.inspection.oob_permutation_importance(model, X, y)
    for source, values in (
        (model, model.feature_importances_),
        (permuted, permuted.importances_mean),
    ):
        expected = pd.Series(values, X.columns).sort_values()
        assert list(bars(rforest.plot.importances(source)).items()) == list(expected.items())


def test_top_names_and_given_axes():
    _, ax = plt.subplots()
    assert rforest.plot.importances([0.1, 0.7, 0.2], ["a", "b", "c"], top=2, ax=ax) is ax
    assert bars(ax) == {"c": 0.2, "b": 0.7}
    assert "top 2 of 3" in ax.get_xlabel()
    assert list(bars(rforest.plot.importances(pd.Series({"u": 2, "v": 1})))) == ["v", "u"]
    with pytest.raises(ValueError, match="2 names"):
        rforest.plot.importances([1, 2, 3], ["a", "b"])


def test_curves_name_every_line():
    ax = rforest.plot.oob_curve([0.5, 0.7, 0.8], label=r"_$\bad{$")
    ax.figure.canvas.draw()
    assert_allclose(ax.lines[0].get_xydata(), [[1, 0.5], [2, 0.7], [3, 0.8]])
    assert ax.get_legend().get_texts()[0].get_text().endswith(r"_$\bad{$")


@pytest.mark.parametrize("interactions", [False, True])
@pytest.mark.parametrize("kind", [rforest.RandomForestRegressor, rforest.RandomForestClassifier])
def test_shap_values_become_their_mean_sizes(kind, interactions):
    model = small(kind)
    X, y = data_for(model, n_classes=4)  # as many classes as columns
    values = rforest.inspection.shap_values(model.fit(X, y), X).values
    sizes = abs(values).reshape(len(X), 4, -1).sum(axis=2).mean(axis=0)
    found = rforest.inspection.shap_values(model, X, interactions=interactions)
    expected = {f"x{column}": pytest.approx(size) for column, size in enumerate(sizes)}
    assert bars(rforest.plot.importances(found)) == expected


@pytest.mark.parametrize(
    ("kind", "n_outputs", "counted"),
    [
        (rforest.RandomForestClassifier, 1, [1]),
        (rforest.RandomForestClassifier, 2, [1, 3]),
        (rforest.RandomForestRegressor, 2, [0, 1]),
    ],
)
def test_two_classes_count_once_and_two_outputs_twice(kind, n_outputs, counted):
    model = small(kind)
    X, y = data_for(model, n_outputs=n_outputs, n_classes=2)
    found = rforest.inspection.shap_values(model.fit(X, y), X)
    sizes = abs(found.values[:, :, counted]).mean(axis=0).sum(axis=1)
    expected = {f"x{column}": pytest.approx(size) for column, size in enumerate(sizes)}
    assert bars(rforest.plot.importances(found)) == expected


@pytest.fixture(scope="module")
def dependence():
    """Partial dependence on a table of every kind of column, with names that are not formulas."""
    X, y = raw_table(150)
    X = X.assign(
        town=X.town.replace({"Ayr": r"$\bad{$"}),
        zoned=X.day.dt.tz_localize("Asia/Tokyo"),
        wait=X.day - X.day.min(),
        time=[datetime.time(row % 24, 30) for row in range(len(X))],
        flag=y > 2,
    ).rename(columns={"size": r"$\size{$"})
    labels = np.array([r"$\bad{$", "_b", "c"])[np.digitize(y, [1, 4])]
    model = small(rforest.RandomForestClassifier).fit(X, labels)
    return functools.partial(rforest.inspection.partial_dependence, model, X)


def drawn(result, **options):
    ax = rforest.plot.partial_dependence(result, **options)
    ax.figure.canvas.draw()
    return ax


@pytest.mark.parametrize(
    ("column", "label"),
    [
        (r"$\size{$", r"$\size{$"),
        ("day", "day"),
        ("zoned", "zoned"),
        ("wait", "wait (days)"),
        ("time", "time (hour of the day)"),
    ],
)
def test_partial_dependence_draws_a_curve_per_class(dependence, column, label):
    result = dependence(column)
    ax = drawn(result)
    assert ax.get_xlabel() == label
    curves = [line.get_ydata() for line in ax.lines if line.get_linestyle() == "-"]
    assert_allclose(curves, result.average)


def test_partial_dependence_draws_levels_gaps_and_rows(dependence):
    result = dependence("town", kind="both")
    ax = drawn(result, output=0)
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"$\bad{$", "Bath"]
    average, *rows, gap, _ = (line.get_xdata() for line in ax.lines)
    assert_allclose(rows, result.individual[0, ::2])
    assert_allclose(average, result.average[0])
    assert_allclose(gap, result.missing[0])


@pytest.mark.parametrize("columns", [["day", "town"], ["flag", "town"], ["wait", "zoned"]])
def test_partial_dependence_draws_a_map_of_two_columns(dependence, columns):
    result = dependence(columns, grid_resolution=5)
    assert_allclose(drawn(result, output=2).collections[0].get_array(), result.average[2].T)
    with pytest.raises(ValueError, match="pass output="):
        drawn(result)
    with pytest.raises(ValueError, match="output must be a position"):
        drawn(result, output=3)


def test_long_names_keep_both_of_their_ends():
    names = [f"one_hot__{'very_' * 20}long_{end}" for end in "AB"]
    labels = list(bars(rforest.plot.importances([1, 2], names)))
    assert labels == [f"one_hot__very_very_v…ry_very_very_long_{end}" for end in "AB"]


def test_names_that_differ_only_in_the_middle_stay_whole_and_leave_the_axis_its_label():
    names = [
        f"preprocess__customer_spend_in_{month}_2020_total_in_euros" for month in ("Jan", "Feb")
    ]
    ax = rforest.plot.importances([1, 2, 0], [*names, "other"], top=2)
    assert list(bars(ax)) == names
    assert ax.get_window_extent().width > 4 * ax.figure.dpi
