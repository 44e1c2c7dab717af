"""The light tree estimators in a forest's `estimators_`, each around a forest of one tree."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np
import sklearn.tree
from sklearn.base import BaseEstimator

from .._export.sklearn_import import from_sklearn_tree
from .._export.sklearn_model import SHARED_RESULTS
from .._forest.sampling import Bag
from .._input.schema import Schema
from .._model.fitted import FittedForest
from .._model.outcomes import Classification, Outcome, Regression
from .._model.reducers import Aggregation
from .._persist.state import State
from . import pickling, trees
from .base import Estimator, Holder, watched_attributes
from .trees import TreeEstimator

_Ours = TypeVar("_Ours", bound=Estimator)

#: Each of our classes by its scikit-learn namesake. Subclasses come first, to match first.
_TREE_CLASSES: dict[type, type[TreeEstimator]] = {
    getattr(sklearn.tree, name): getattr(trees, name)
    for name in (
        "ExtraTreeClassifier",
        "ExtraTreeRegressor",
        "DecisionTreeClassifier",
        "DecisionTreeRegressor",
    )
}


def make_members(
    forest: FittedForest, descriptions: Iterable[tuple[type[TreeEstimator], State]], first: int = 0
) -> list[TreeEstimator]:
    """Wrap the trees from the `first` on, each in a class with a dict that becomes its own.

    This skips the constructor, which matters when trees take microseconds to grow.
    """
    outcome, members = forest.outcome, []
    if outcome.classes:  # as in scikit-learn, a tree knows the classes by their indices
        outcome = Classification([np.arange(len(own), dtype=float) for own in outcome.classes])
    blank = FittedForest(forest.schema, outcome, Aggregation(), [], [], [])
    derived = trees.DecisionTreeRegressor()._derived_attributes(blank)
    watched = watched_attributes(blank, derived)
    for index, (kind, attributes) in enumerate(descriptions, first):
        own = [forest.trees[index]], [forest.bags[index]], [forest.weights[index]]
        members.append(member := object.__new__(kind))
        holder = Holder(FittedForest(forest.schema, outcome, blank.reducer, *own), watched)
        labels = {"classes_": attributes["classes_"]} if "classes_" in attributes else {}
        attributes.update(derived, _holder=holder, **labels)
        member.__dict__ = attributes
    return members


def join_members(forest: FittedForest, members: Iterable[BaseEstimator]) -> FittedForest:
    """Return the forest with the trees of these members, which users may have edited."""
    parts = []
    for index, member in enumerate(members):
        if not isinstance(member, TreeEstimator):
            member = adopt_tree(member, forest.schema)
        parts.append(part := member._fitted())
        is_alike = (part.shape.n_outputs, part.shape.n_classes) == (
            forest.shape.n_outputs,
            forest.shape.n_classes,
        )
        is_alike &= (
            bool(forest.outcome.classes) or part.outcome.identity() == forest.outcome.identity()
        )
        if not is_alike or part.schema != forest.schema:
            raise ValueError(
                f"estimators_[{index}] has other features, categories, outputs, classes or times "
                "than the forest."
            )
    found = [part.trees[0] for part in parts]
    if found == forest.trees:
        return forest
    bags, weights = [part.bags[0] for part in parts], [part.weights[0] for part in parts]
    return replace(forest, trees=found, bags=bags, weights=weights)


def describe(member: BaseEstimator) -> tuple[type[TreeEstimator], State]:
    """Return what `make_members` needs to make this member again."""
    if isinstance(member, TreeEstimator):
        labels = {"classes_": member.classes_} if "classes_" in vars(member) else {}
        return _class_of(member), pickling.attributes_of(member) | labels
    return _class_of(member), copy_of(member, _class_of(member)).__dict__


def _class_of(tree: BaseEstimator) -> type[TreeEstimator]:
    for theirs, ours in _TREE_CLASSES.items():
        if isinstance(tree, theirs):
            return ours
    raise TypeError(f"Expected a decision tree, but got {type(tree).__name__}.")


def export_members(members: Iterable[BaseEstimator]) -> State:
    """Store once the attributes that all members share: nearly all of them."""
    attributes = [own | {"class": kind.__name__} for kind, own in map(describe, members)]
    shared = attributes[0] if attributes else {}
    for own in attributes:
        shared = {k: v for k, v in shared.items() if k in own and own[k] is v}
    return {
        "shared": shared,
        "own": [{k: own[k] for k in own if k not in shared} for own in attributes],
    }


def import_members(stored: State, forest: FittedForest) -> list[TreeEstimator]:
    classes, descriptions = {kind.__name__: kind for kind in _TREE_CLASSES.values()}, []
    for own, _ in zip(stored["own"], forest.trees, strict=True):
        attributes = stored["shared"] | own
        member = object.__new__(classes[attributes.pop("class")])
        pickling.set_attributes(member, attributes)
        descriptions.append((type(member), member.__dict__))
    return make_members(forest, descriptions)


def adopt_tree(source: BaseEstimator, schema: Schema) -> TreeEstimator:
    """Return our version of a fitted scikit-learn tree."""
    tree = copy_of(source, _class_of(source))
    forest = FittedForest(schema, outcome_of(source), Aggregation(), [], [], [])
    is_clipped = tree.monotonic_cst is not None
    grown = from_sklearn_tree(source.tree_, forest.shape, tree._spec().criterion, is_clipped)
    tree._wrap(forest.with_trees([grown], [Bag(None, None)]), dict(vars(tree)))
    return tree


def copy_of(source: BaseEstimator, kind: type[_Ours]) -> _Ours:
    """Return one of our estimators with the parameters and results of its scikit-learn namesake."""
    ours, parameters = kind(), source.get_params(deep=False)
    ours.__dict__.update((name, parameters[name]) for name in vars(ours).keys() & parameters)
    if ours.criterion == "friedman_mse":
        ours.criterion = "squared_error"
    ours._validate_params()
    ours.__dict__.update(
        (k, copy.deepcopy(v)) for k, v in vars(source).items() if k in SHARED_RESULTS
    )
    return ours


def outcome_of(source: BaseEstimator) -> Outcome:
    if not hasattr(source, "classes_"):
        return Regression(source.n_outputs_)
    classes = [source.classes_] if source.n_outputs_ == 1 else source.classes_
    return Classification([np.array(own) for own in classes])
