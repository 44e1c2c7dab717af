import matplotlib.pyplot as plt
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import data_for, small

import rforest


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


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
