import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from explanations import raw_table
from numpy.testing import assert_allclose

import rforest
from rforest.inspection import drift, partial_dependence, shap_values


def labels(ax):
    ax.figure.canvas.draw()
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.fixture(scope="module")
def fitted():
    X, y = raw_table()
    X = X.rename(columns={"size": r"$\bad{$"})
    return rforest.RandomForestClassifier(5, random_state=0).fit(X, y > 4), X


@pytest.mark.parametrize("interactions", [False, True])
@pytest.mark.parametrize("top", [None, 2])
def test_a_waterfall_leads_from_the_base_value_to_the_prediction(fitted, top, interactions):
    model, X = fitted
    result = shap_values(model, X[:5], interactions=interactions)
    ax = rforest.plot.waterfall(result, 3, top=top)
    starts, steps = np.transpose([(bar.get_x(), bar.get_width()) for bar in ax.patches])
    assert_allclose(starts, np.r_[result.base_values[3, 1], (starts + steps)[:-1]])
    assert starts[-1] + steps[-1] == pytest.approx(model.predict_proba(X)[3, 1])
    assert (np.diff(np.abs(steps[bool(top) :])) >= 0).all()
    assert ("2 other columns" if top else f"shop = {X.shop[3]}") in labels(ax)


def test_a_waterfall_of_sparse_rows_and_many_classes():
    X = scipy.sparse.csr_array(np.eye(3) * 2.5)
    result = shap_values(rforest.DecisionTreeClassifier().fit(X, [0, 1, 2]), X)
    assert "x2 = 2.5" in labels(rforest.plot.waterfall(result, -1, output=2))
    with pytest.raises(ValueError, match="one of 3 classes"):
        rforest.plot.waterfall(result)
    with pytest.raises(ValueError, match="row == 3"):
        rforest.plot.waterfall(result, 3, output=0)


def test_drifted_columns_are_drawn_first(fitted):
    model, X = fitted
    result = drift(model, X.assign(town="Ayr"))
    ax = rforest.plot.drift(result)
    assert labels(ax)[-1] == "town"
    assert [bar.get_width() for bar in ax.containers[0]] == [result.shift.max()]
    with pytest.raises(TypeError, match=r"result of inspection\.drift"):
        rforest.plot.drift(pd.DataFrame())


def test_weekdays_run_along_the_bottom(fitted):
    result = partial_dependence(*fitted, "day", by="weekday")
    ax = rforest.plot.partial_dependence(result)
    assert [label.get_text() for label in ax.get_xticklabels()] == list(result.grid_values[0])
    assert_allclose(ax.lines[0].get_ydata(), result.average[0])
    assert ax.get_xlabel() == "day (weekday)"
    both = partial_dependence(*fitted, ["town", "day"], by="weekday")
    assert labels(rforest.plot.partial_dependence(both)) == ["Ayr", "Bath"]


def test_an_isolation_forest_shows_the_date_that_was_given():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=50)})
    later = X + pd.Timedelta(days=60)
    result = shap_values(rforest.IsolationForest(n_estimators=3).fit(X), later)
    assert labels(rforest.plot.waterfall(result)) == ["day = 2024-03-01"]
