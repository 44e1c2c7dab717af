"""Shapley values of trees."""

from typing import TYPE_CHECKING

from .. import chosen_build

if TYPE_CHECKING:
    from . import shapley
else:
    shapley = chosen_build(__name__, "shapley")

Interventional, PathDependent = shapley.Interventional, shapley.PathDependent
measure_trees, used_features = shapley.measure_trees, shapley.used_features
