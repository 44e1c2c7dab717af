"""The tools say what to pass in place of a model that wraps a forest."""

from functools import partial

import pytest
from samples import data_for, small
from sklearn.pipeline import make_pipeline

import rforest
from rforest.inspection import oob_curve, partial_dependence, proximity, shap_values
from rforest.model_selection import OutOfBagSearch

FOREST = small(rforest.RandomForestRegressor)
X, Y = data_for(FOREST)


@pytest.mark.parametrize(
    "tool",
    [shap_values, proximity, partial(partial_dependence, features=0), partial(oob_curve, y=Y)],
)
@pytest.mark.parametrize(
    ("wrapper", "way_out"),
    [(make_pipeline(FOREST), "last step"), (OutOfBagSearch(FOREST, {}), "best_estimator_")],
)
def test_a_wrapper_is_refused_with_the_way_out(tool, wrapper, way_out):
    with pytest.raises(TypeError, match=way_out):
        tool(wrapper.fit(X, Y), X)
