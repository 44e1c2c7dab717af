"""How a study dealt out its treatments, as far as the data show: to rows, to groups, or in blocks.

A *block* had a fixed set of treatments to deal out, as a pair has one of each arm. So its other
rows give a row's treatment away, and a forest that learns from them is not out of bag.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._forest.grow.categories import lie_in_one_unit
from ..._forest.targets import Targets
from ..._forest.types import Array
from ..._input.labels import count_groups
from ..training_data import TrainingData
from .ratios import means_within
from .ridge import correlation_within
from .study import FEWEST_IN_ARM, count_in_arms

# More rows with one X are a cell of a design, whose effect is best learnt from each other.
_LARGEST_MATCH = 6
_CHANCE_DEVIATIONS = 4
# Nine balanced blocks, the fewest that get encodings however small they are, just exceed this.
_HINT_OF_BLOCKS = 2


class Design(NamedTuple):
    units: Array  # numbered from 0; the rows of one are not independent
    has_blocks: bool  # whether the units are blocks
    #: Whether the treatment varies freely within units, whose rows the line may then compare.
    compares_within: bool
    #: Whether the centring's trees may encode levels by their mean targets.
    may_encode: bool


def find_design(
    data: TrainingData, treatment: Array, weights: Array, levels: list[Array], missing: list[Array]
) -> Design:
    """Blocks that a column names become the units, if there are enough, of whole groups each."""
    rows = np.arange(data.n_rows, dtype=np.int32)
    groups = rows if data.groups is None else data.groups
    completed = map(partial(_as_blocks, groups), levels, missing)
    named = [own for own in completed if _are_blocks(own, groups, treatment, weights)]
    units = max(named, key=np.max) if named else _units_of(data, treatment)
    has_blocks = bool(named) or _are_blocks(units, rows, treatment, weights)
    return Design(
        units,
        has_blocks,
        compares_within=not has_blocks and _varies_within(units, treatment, weights),
        may_encode=bool(data.schema.levels) and _may_encode(levels, units, treatment, weights),
    )


def _as_blocks(groups: Array, levels: Array, missing: Array) -> Array:
    """Give a row without a level that of its group. A group without any is a block of its own."""
    if not len(missing):
        return levels
    of_group, blocks = levels.max() + 1 + np.arange(groups.max() + 1), levels.astype(np.int64)
    np.minimum.at(of_group, np.delete(groups, missing), np.delete(levels, missing))
    blocks[missing] = of_group[groups[missing]]
    return np.unique(blocks, return_inverse=True)[1].astype(np.int32)


def _likeness(levels: Array, units: Array, treatment: Array, weights: Array) -> float:
    """Return by how many errors the units of one level are treated more alike than by chance."""
    keys, cells = np.unique(levels.astype(np.int64) << 32 | units, return_inverse=True)
    means, has_weight = means_within(cells, treatment, weights), np.bincount(cells, weights) > 0
    return correlation_within(keys >> 32, means, 1.0 * has_weight)[1]


def differ_across_units(levels: Array, units: Array, treatment: Array, weights: Array) -> bool:
    """Tell whether the levels' treatments clearly differ, if a unit counts once in each level."""
    return _likeness(levels, units, treatment, weights) > _CHANCE_DEVIATIONS


def _are_blocks(levels: Array, units: Array, treatment: Array, weights: Array) -> bool:
    return bool(
        count_groups(levels, weights) >= 2 * FEWEST_IN_ARM
        and _likeness(levels, units, treatment, weights) < -_CHANCE_DEVIATIONS
        and lie_in_one_unit(units, levels).all()
    )


def _may_encode(levels: list[Array], units: Array, treatment: Array, weights: Array) -> bool:
    """Tell whether some levels clearly differ in their treatments, and none look like blocks.

    A tree's row is encoded by its level's other rows. In a block those have the opposite treatment,
    so trees learn a reversed slope, by which they predict the held-out rows' own treatments.
    """
    found = [_likeness(own, units, treatment, weights) for own in levels]
    return max(found, default=0) > _CHANCE_DEVIATIONS and min(found) > -_HINT_OF_BLOCKS


def _varies_within(groups: Array, treatment: Array, weights: Array) -> bool:
    """Tell whether enough groups have rows on both sides of the mean treatment."""
    is_upper = treatment > np.average(treatment, weights=weights)
    n_groups = count_groups(groups, weights)
    return bool(sum(count_in_arms(is_upper, weights, groups)) - n_groups >= FEWEST_IN_ARM)


def _units_of(data: TrainingData, treatment: Array) -> Array:
    """Without groups, rows belong together if they are copies, or were matched."""
    if data.groups is not None:
        return data.groups
    both = Targets((), np.c_[data.targets.values, treatment], None)
    copies = replace(data, targets=both).copies
    if copies is not None:
        return copies
    matches = replace(data, targets=Targets((), np.zeros((data.n_rows, 1)), None)).copies
    if matches is not None and np.bincount(matches).max() <= _LARGEST_MATCH:
        return matches
    return np.arange(data.n_rows, dtype=np.int32)
