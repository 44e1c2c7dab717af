"""`fit` says `sample_groups` where scikit-learn's searches say `groups`."""

from functools import partial

import numpy as np
import pytest

import rforest
from rforest.feature_selection import BorutaSelector
from rforest.impute import ForestImputer


@pytest.mark.parametrize(
    "kind",
    [
        rforest.RandomForestRegressor,
        rforest.ExtraTreesClassifier,
        rforest.RandomForestQuantileRegressor,
        rforest.RandomSurvivalForest,
        rforest.BoostedForestClassifier,
        rforest.CausalForest,
        partial(BorutaSelector, rforest.RandomForestClassifier()),
        ForestImputer,
    ],
)
def test_the_error_for_groups_points_to_sample_groups(kind):
    X, y = np.eye(8), np.arange(8) % 2
    others = {"treatment": y} if kind is rforest.CausalForest else {}
    with pytest.raises(
        TypeError, match=rf"{type(kind()).__name__}\.fit.*'groups'.*as sample_groups"
    ):
        kind().fit(X, y, groups=y, **others)
    with pytest.raises(TypeError, match=r"unexpected keyword argument 'weights'\.$"):
        kind().fit(X, y, weights=y, **others)
