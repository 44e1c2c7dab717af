"""A tree in words, with the user's names, levels and dates."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._estimators.access import forest_of
from .._estimators.base import Estimator
from .._forest.statistics import node_statistics
from .._forest.tree import CATEGORY_KINDS
from .._forest.types import FLOAT32_MAX, Array
from ._models import require_forest, response_of

_ALL_NUMBERS = FLOAT32_MAX  # the threshold that parts only the missing values
#: For each feature that is tested above a node, whether missing values and each level get there.
_Arrivals = dict[int, Array]


def export_text(
    model: Estimator,
    *,
    index: int = 0,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[object] | None = None,
    max_depth: int | None = 10,
    max_levels: int | None = 20,
    decimals: int = 2,
) -> str:
    """Return a tree's rules as indented text.

    Parameters
    ----------
    model : fitted tree or forest
    index : int, default=0
        Which of a forest's trees to show.
    feature_names : list of str, optional
        A name per column. By default, those that the model was fitted with.
    class_names : list, optional
        A name per class, for a model with one output. By default, ``model.classes_``.
    max_depth : int or None, default=10
        The most splits shown on any path.
    max_levels : int or None, default=20
        The most levels listed for one split. The others are counted.
    decimals : int, default=2
        Digits after the point. Numbers below 1 get as many significant digits.

    Returns
    -------
    str
        A line per branch and leaf. "or missing" marks the side that missing values take. In a
        quantile forest, a value is the mean target.
    """
    lines = []
    words = TreeWords(model, index, feature_names, class_names, max_levels, decimals)
    for node in words.nodes(max_depth):
        if node.depth:
            lines.append("|   " * (node.depth - 1) + f"|--- {node.condition}")
        if node.is_last:
            lines.append(
                "|   " * node.depth
                + "|--- "
                + "; ".join(filter(None, [node.prediction, node.size]))
            )
    return "\n".join(lines) + "\n"


@dataclass(frozen=True)
class NodeWords:
    depth: int
    condition: str  # which of its parent's rows come here
    prediction: str
    size: str
    values: Array
    is_last: bool  # a leaf, or as deep as is shown


class TreeWords:
    def __init__(
        self,
        model: Estimator,
        index: int,
        feature_names: Sequence[str] | None,
        class_names: Sequence[object] | None,
        max_levels: int | None,
        decimals: int,
    ) -> None:
        require_forest(model, or_tree=True)
        forest = forest_of(model)
        trees = forest.ensemble.trees
        if not -len(trees) <= index < len(trees):
            raise ValueError(f"index is {index}, but the model has {len(trees)} tree(s).")
        if max_levels is not None and max_levels < 1:
            raise ValueError(f"max_levels must be at least 1, or None for all; got {max_levels}.")
        self.tree, self.schema = trees[index], forest.schema
        self.classes = [output.tolist() for output in forest.outcome.classes]
        if class_names is not None:
            if [len(class_names)] != [len(output) for output in self.classes]:
                raise ValueError("class_names must have one name per class of a single output.")
            self.classes = [list(class_names)]
        if feature_names is not None and len(feature_names) != self.schema.n_columns:
            raise ValueError(
                f"There are {len(feature_names)} feature_names for {self.schema.n_columns} columns."
            )
        self._names = None if feature_names is None else list(feature_names)
        meaning = response_of(forest)
        self._value_name = "value" if meaning == "prediction" else meaning
        self._max_levels, self._decimals = max_levels, decimals

    def nodes(self, max_depth: int | None) -> Iterator[NodeWords]:
        """Yield the nodes down to a depth, each before its left and then its right subtree."""
        if max_depth is not None and max_depth < 0:
            raise ValueError(f"max_depth must be at least 0, or None for all; got {max_depth}.")
        branches, statistics = self.tree.branches(), node_statistics(self.tree)
        waiting: list[tuple[int, int, str, _Arrivals]] = [(0, 0, "", {})]
        while waiting:
            node, depth, condition, arrivals = waiting.pop()
            left, n_rows = branches["left"][node], statistics.n_rows[node]
            values = statistics.values[node] if self._value_name else np.zeros(1)
            is_cut_off = left != 0 and depth == max_depth
            size = f"{n_rows:,} row{'s' * int(n_rows != 1)}{', split further' * int(is_cut_off)}"
            is_last = bool(is_cut_off or not left)
            yield NodeWords(depth, condition, self._prediction(values), size, values, is_last)
            if is_last:
                continue
            split, feature = branches[[node]], int(branches["feature"][node])
            goes_left = self._goes_left(split)
            sides = np.array([goes_left, ~goes_left]) & arrivals.get(feature, True)
            for side in 1, 0:
                words = f"{self._feature_name(feature)} {self._test(split, sides, side)}"
                waiting.append((left + side, depth + 1, words, arrivals | {feature: sides[side]}))

    def _goes_left(self, split: Array) -> Array:
        """Return a flag for NaN, and then one for each level of a category."""
        if split["kind"][0] in CATEGORY_KINDS:
            return self.tree.levels_going_left(split)[0]
        n_levels = max(self.schema.n_categories[split["feature"][0]], 0)
        return np.full(n_levels + 1, not split["missing_right"][0])

    def _test(self, split: Array, sides: Array, side: int) -> str:
        feature, threshold = int(split["feature"][0]), float(split["threshold"][0])
        takes_missing = sides[side, 0]
        if split["kind"][0] in CATEGORY_KINDS:
            levels = self.schema.levels[feature]
            missing, takes_unseen = self.schema.kind_of(feature).read(math.nan), takes_missing
            listed = sides[:, 1:] & (np.arange(len(levels)) != missing)
            own, other = np.flatnonzero(listed[side]), np.flatnonzero(listed[1 - side])
            if not math.isnan(missing):
                takes_missing = sides[side, int(missing) + 1]
            if takes_unseen and not (len(own) or takes_missing):
                return "is not missing"
            if takes_missing and not len(own):
                return "is missing"
            is_long = len(own) > max(len(other), self._max_levels or len(own))
            test = f"in {self._listed(levels, own)}"
            if takes_unseen and is_long:
                test = f"not in {self._listed(levels, other)}"
        elif threshold == _ALL_NUMBERS and split["missing_right"][0]:
            return self.schema.describe_threshold(feature, math.inf)[side]
        else:
            test = self.schema.describe_threshold(feature, threshold, self._digits(threshold))[side]
        return f"{test}, or missing" if takes_missing else test

    def _listed(self, levels: Sequence[object], codes: Array) -> str:
        shown = [levels[code] for code in codes[: self._max_levels]]
        words = [repr(level) if isinstance(level, str) else _one_line(level) for level in shown]
        more = f" and {len(codes) - len(shown):,} more" if len(codes) > len(shown) else ""
        return "{" + ", ".join(words) + more + "}"

    def _feature_name(self, feature: int) -> str:
        name = self.schema.feature_name(feature)
        if self._names is not None:
            column = int(self.schema.column_of_feature[feature])
            name = str(self._names[column]) + name.removeprefix(self.schema.feature_name(column))
        return _one_line(name)

    def _prediction(self, values: Array) -> str:
        if not self._value_name:
            return ""
        if not self.classes:
            return f"{self._value_name}: " + ", ".join(
                f"{v:.{self._digits(v)}f}" for v in values.tolist()
            )
        outputs = np.split(values, np.cumsum([len(output) for output in self.classes])[:-1])
        return "class: " + ", ".join(
            f"{_one_line(classes[shares.argmax()])} ({shares.max():.0%})"
            for classes, shares in zip(self.classes, outputs, strict=True)
        )

    def _digits(self, number: float) -> int:
        n_zeros = -math.floor(math.log10(abs(number))) - 1 if 0 < abs(number) < 1 else 0
        return self._decimals + n_zeros


def _one_line(name: object) -> str:
    """Escape a name that would otherwise break the layout, or steer a terminal."""
    return str(name) if str(name).isprintable() else repr(str(name))
