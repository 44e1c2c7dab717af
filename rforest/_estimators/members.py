"""The light tree estimators in a forest's `estimators_`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import sklearn.tree
from sklearn.base import BaseEstimator

from .._export.sklearn_model import copy_attributes
from .._forest.sampling import Sampling
from .._forest.tree import Tree
from .._input.schema import Schema
from .._persist import state
from .._persist.attributes import attributes_of, set_attributes
from .._persist.storage import State, is_count, require
from . import trees
from .base import Cache, Classifier, Estimator
from .trees import TreeEstimator

if TYPE_CHECKING:
    from .forest_base import Forest

#: Subclasses first, so that the first match is the closest.
TREE_CLASSES: dict[str, type[TreeEstimator]] = {
    name: getattr(trees, name)
    for name in (
        "ExtraTreeClassifier",
        "ExtraTreeRegressor",
        "DecisionTreeClassifier",
        "DecisionTreeRegressor",
    )
}


def make_members(
    forest: "Forest",
    grown: list[Tree],
    seeds: Sequence[int],
    sampling: Sampling | None,
    max_features: int,
) -> list[TreeEstimator]:
    template = forest.estimator
    template.__dict__.update((name, getattr(forest, name)) for name in forest.estimator_params)
    template._set_schema(forest._schema, publish_names=False)
    template.categorical_features = template.is_categorical_
    template.n_outputs_ = forest.n_outputs_
    template.max_features_ = max_features
    template._forest_names = getattr(forest, "feature_names_in_", None)
    if isinstance(template, Classifier):
        template._set_classes([np.arange(len(c), dtype=float) for c in forest._class_lists()])
    return [
        _member(type(template), vars(template) | {"random_state": seed}, tree, sampling)
        for tree, seed in zip(grown, seeds, strict=True)
    ]


def _member(
    kind: type[TreeEstimator], attributes: State, tree: Tree, sampling: Sampling | None
) -> TreeEstimator:
    # Skipping the constructor and its checks matters when trees take microseconds to grow.
    member = object.__new__(kind)
    member.__dict__ = attributes
    member._tree, member._sampling, member._cache = tree, sampling, Cache()
    return member


def carry_over(forest: "Forest", draft: "Forest") -> list[TreeEstimator]:
    """Return a forest's trees for its warm start, as copies if that knows further levels."""
    if draft._schema == forest._schema:
        return list(forest.estimators_)
    shape, carried = draft._shape(), []
    # A column that was left out, and now is not, changes the tags of all rows.
    kinds = [
        [kind.name for kind in map(model._schema.kind_of, forest._schema.kinds)]
        for model in (forest, draft)
    ]
    samplings = {
        old: old if old is None or kinds[0] == kinds[1] else replace(old, row_tags=None)
        for old in {member._sampling for member in checked_members(forest)}
    }
    for member in checked_members(forest):
        tree = replace(member._tree, shape=shape)
        carried.append(_member(type(member), dict(vars(member)), tree, samplings[member._sampling]))
        carried[-1]._set_schema(draft._schema, publish_names=False)
    return carried


def class_name(tree: BaseEstimator) -> str:
    for name in TREE_CLASSES:
        if isinstance(tree, getattr(sklearn.tree._classes, name)):
            return name
    raise TypeError(f"Expected a decision tree, but got {type(tree).__name__}.")


def adopt(source: BaseEstimator, schema: Schema) -> TreeEstimator:
    """Return our version of a fitted scikit-learn tree."""
    tree = TREE_CLASSES[class_name(source)]()
    copy_fitted(source, tree, schema)
    tree.tree_ = source.tree_
    return tree


def copy_fitted(source: BaseEstimator, target: Estimator, schema: Schema) -> None:
    """Give one of our estimators the parameters and attributes of its scikit-learn namesake."""
    parameters = source.get_params(deep=False)
    target.__dict__.update((name, parameters[name]) for name in vars(target).keys() & parameters)
    if target.criterion == "friedman_mse":
        target.criterion = "squared_error"
    target._validate_params()
    copy_attributes(source, target)
    target._set_schema(schema, publish_names=False)
    target._cache = Cache()


def checked_members(forest: "Forest") -> list[TreeEstimator]:
    """Return the forest's current trees, which users may have edited, if they fit together."""
    shape, members = forest._shape(), []
    for index, member in enumerate(forest.estimators_):
        if not isinstance(member, TreeEstimator):
            member = adopt(member, forest._schema)
        member._require_fitted()
        theirs = member._tree.shape
        if (theirs.n_outputs, theirs.n_classes) != (shape.n_outputs, shape.n_classes) or (
            member._schema != forest._schema
        ):
            raise ValueError(
                f"estimators_[{index}] has other features, categories, outputs or classes than "
                "the forest."
            )
        members.append(member)
    return members


def export_members(members: list[TreeEstimator]) -> State:
    """Store once the attributes that all members share: nearly all of them."""
    attributes = [attributes_of(member) | {"class": class_name(member)} for member in members]
    shared = attributes[0] if attributes else {}
    for own in attributes:
        shared = {k: v for k, v in shared.items() if k in own and own[k] is v}
    return {
        "shared": shared,
        "own": [{k: v for k, v in own.items() if k not in shared} for own in attributes],
        "samplings": state.export_samplings([member._sampling for member in members]),
    }


def import_members(stored: State, grown: list[Tree], schema: Schema) -> list[TreeEstimator]:
    members = []
    samplings = state.import_samplings(stored["samplings"])
    for own, tree, sampling in zip(stored["own"], grown, samplings, strict=True):
        attributes = stored["shared"] | own
        members.append(_member(TREE_CLASSES[attributes.pop("class")], {}, tree, sampling))
        set_attributes(members[-1], attributes | {"_schema": schema})
        if len(members) == 1 or own.keys() - {"random_state"}:  # the others share the rest
            members[-1]._check_fitted()
        seed = members[-1].random_state
        require(sampling is None or is_count(seed + 1, 2**32), "a tree's seed is out of range")
    return members
