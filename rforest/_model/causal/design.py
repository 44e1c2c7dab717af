"""How a study dealt out its treatments, as far as the data show: to rows, to groups, or in blocks.

A *block* had a fixed set of treatments to deal out, as a pair has one of each arm. So its other
rows give a row's treatment away, and a forest that learns from them is not out of bag. That matters
less the larger the block is.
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
from .ratios import centred, differ, means_within
from .ridge import correlation_within
from .study import FEWEST_IN_ARM, count_in_arms

# More rows with one X are a cell of a design, whose effect is best learnt from each other.
_LARGEST_MATCH = 6
_CHANCE_DEVIATIONS = 4
# At 2, a quarter of plain trials with eight columns of whole numbers got a false alarm, whose noise
# the standard error does not show.
_HINT_OF_CONFOUNDING = 3
# A large block has this many groups, times the root of the number of blocks. What they give away
# of each other then shifted the statistic of the heterogeneity test by 0.12 at most.
_LARGE_BLOCK = 2


class Design(NamedTuple):
    units: Array  # numbered from 0; the rows of one are not independent
    blocks: Array | None  # numbered likewise; each holds whole units
    #: Whether the treatment varies freely within units, whose rows the line may then compare.
    compares_within: bool
    n_apart: int  # rows whose block is missing, and which cannot be compared with each other


def find_design(
    data: TrainingData, treatment: Array, weights: Array, levels: list[Array], missing: list[Array]
) -> Design:
    """A column may name blocks, if there are enough, of whole groups each. Small ones are units."""
    rows = np.arange(data.n_rows, dtype=np.int32)
    groups = rows if data.groups is None else data.groups
    blocks: Array | None
    completed = map(partial(_as_blocks, groups), levels, missing)
    candidates = [
        (own, gaps)
        for own, gaps in zip(completed, missing, strict=True)
        if _are_blocks(own, groups, treatment, weights)
    ]
    if candidates:
        finest, gaps = max(candidates, key=lambda candidate: candidate[0].max())
        units = finest if _are_small(finest, groups, weights) else _units_of(data, treatment)
        blocks, n_apart = _pool_unnamed(finest, gaps, data.targets.values[:, 0], treatment, weights)
    else:
        units, n_apart = _units_of(data, treatment), 0
        blocks = units if _are_blocks(units, rows, treatment, weights) else None
    compares_within = blocks is None and _varies_within(units, treatment, weights)
    return Design(units, blocks, compares_within, n_apart)


def _pool_unnamed(
    blocks: Array, missing: Array, y: Array, treatment: Array, weights: Array
) -> tuple[Array, int]:
    """Let the rows without a block form one more, unless they would bring confounding along.

    Also return how many of them are left with no other treatment to be compared with.
    """
    n_named = np.delete(blocks, missing).max(initial=-1) + 1
    is_named = blocks < n_named
    if is_named.all() or not _shares_confound(blocks, y, treatment, weights * is_named):
        return np.minimum(blocks, n_named), 0
    is_apart = ~is_named & ~vary_in_blocks(blocks, treatment, weights)
    return blocks, int(np.count_nonzero(is_apart * weights))


def vary_in_blocks(blocks: Array, treatment: Array, weights: Array) -> Array:
    """Flag the rows whose block has more than one treatment."""
    has_weight = weights > 0
    means = means_within(blocks, treatment, has_weight)[blocks]
    return means_within(blocks, differ(treatment, means, weights), has_weight)[blocks] > 0


def _as_blocks(groups: Array, levels: Array, missing: Array) -> Array:
    """Give a row without a level that of its group. Groups without any come last, each alone."""
    if not len(missing):
        return levels
    of_group, blocks = levels.max() + 1 + np.arange(groups.max() + 1), levels.astype(np.int64)
    np.minimum.at(of_group, np.delete(groups, missing), np.delete(levels, missing))
    blocks[missing] = of_group[groups[missing]]
    return np.unique(blocks, return_inverse=True)[1].astype(np.int32)


def _cells(levels: Array, units: Array) -> tuple[Array, Array]:
    """A cell is a unit's rows in one level. Return each cell's level, and each row's cell."""
    keys, cells = np.unique(levels.astype(np.int64) << 32 | units, return_inverse=True)
    return keys >> 32, cells


def _likeness(levels: Array, units: Array, treatment: Array, weights: Array) -> float:
    """Return by how many errors the units of one level are treated more alike than by chance."""
    of_cell, cells = _cells(levels, units)
    means, has_weight = means_within(cells, treatment, weights), np.bincount(cells, weights) > 0
    return correlation_within(of_cell, means, 1.0 * has_weight)[1]


def may_confound(levels: Array, units: Array, y: Array, treatment: Array, weights: Array) -> bool:
    """Tell whether the levels' treatments clearly differ, or y follows those of their other units.

    The second is Mundlak's test, of centred values. It finds small blocks whose shares vary about
    as much as chance would make them.
    """
    if _likeness(levels, units, treatment, weights) > _CHANCE_DEVIATIONS:
        return True
    of_cell, cells = _cells(levels, units)
    outcomes, doses = (np.bincount(cells, weights * own) for own in (y, treatment))
    return _is_hint(np.bincount(of_cell, outcomes * (np.bincount(of_cell, doses)[of_cell] - doses)))


def _shares_confound(blocks: Array, y: Array, treatment: Array, weights: Array) -> bool:
    """Tell whether the blocks' mean treatments follow what the effect within them leaves of y."""
    means = means_within(blocks, treatment, weights)[blocks]
    within = weights * (treatment - means)
    left = centred(y - treatment * (within * y).sum() / (within * treatment).sum(), weights)
    return _is_hint(np.bincount(blocks, weights * left * centred(means, weights)))


def _is_hint(products: Array) -> bool:
    """Tell whether independent products have a mean other than 0."""
    return bool(abs(products.sum()) > _HINT_OF_CONFOUNDING * np.sqrt(np.square(products).sum()))


def _are_blocks(levels: Array, units: Array, treatment: Array, weights: Array) -> bool:
    return bool(
        count_groups(levels, weights) >= 2 * FEWEST_IN_ARM
        and _likeness(levels, units, treatment, weights) < -_CHANCE_DEVIATIONS
        and lie_in_one_unit(units, levels).all()
    )


def _are_small(blocks: Array, groups: Array, weights: Array) -> bool:
    """Tell whether the groups of a block give too much of each other away to count singly."""
    sizes = np.bincount(_cells(blocks[weights > 0], groups[weights > 0])[0])
    sizes = sizes[sizes > 1]  # not the groups whose block is missing
    return bool(sizes.mean() < _LARGE_BLOCK * np.sqrt(len(sizes)))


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
