"""Which rows each tree sees, and with what weight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._core.data.draws import TREES_PER_BLOCK, Weigher, list_units
from .stored import Stored, is_array, is_count, require
from .types import MAX_DRAWS, MAX_ROWS, Array

# A bootstrap is unfair to a row that it leaves out this many times less often than a row of a plain
# one. Such a row can expect 7 of 100 trees, so it is still all but sure to get an estimate.
_UNFAIR_RATIO = 5
# It is also unfair if the estimates, which have fewer trees for heavier rows, are this many times
# noisier than in a plain one. At 3.3, R2 read 0.08 too low, and 90% intervals covered 95%.
_MOST_NOISE = 1.6
_LARGEST_EXPONENT = 700  # that gives a finite float
_SIT_OUT_STREAM = 1
_FEWEST_HONEST_UNITS = 4


def with_mean_one(weights: Array) -> Array:
    """Scale weights so that those above 0 count as so many rows."""
    weights = weights / weights.max()  # against overflow
    return weights / weights[weights > 0].mean()


def is_too_heavy(share: float | Array, n_rows: int, n_draws: int) -> np.bool_ | Array:
    """Tell whether a row with this chance in each draw is left out too seldom for an estimate."""
    return share * n_draws > max(n_draws / n_rows, 1) + np.log(_UNFAIR_RATIO)


def relative_noise(probabilities: Array, n_rows: int, n_draws: int) -> float:
    """Return these rows' part of the estimates' variance, relative to equal weights."""
    return float(
        probabilities
        @ np.exp(np.minimum(n_draws * (probabilities - 1 / n_rows), _LARGEST_EXPONENT))
    )


def needs_sitting_out(largest_probability: float, noise: float, n_rows: int, n_draws: int) -> bool:
    """Tell whether out-of-bag estimates need `SittingOut`, given all rows' `relative_noise`."""
    return bool(is_too_heavy(largest_probability, n_rows, n_draws)) or noise > _MOST_NOISE


class SittingOut:
    """Bars a heavy row from some trees, so that it is out of bag about as often as without weights.

    Its probability in the other trees rises to make up for that. `probabilities` are shares of the
    weight of all `n_rows` rows, and may be those of only some of them.
    """

    def __init__(self, probabilities: Array, n_rows: int, n_draws: int) -> None:
        shortfalls = np.exp(-n_draws / n_rows) - np.exp(-n_draws * probabilities)
        self._probabilities = probabilities
        self._rows = np.flatnonzero(shortfalls > 0)
        self._chances = shortfalls[self._rows]

    def probabilities_in_tree(self, seed: int) -> Array:
        draws = np.random.default_rng([seed, _SIT_OUT_STREAM]).random(len(self._rows))
        probabilities = self._probabilities.copy()
        probabilities[self._rows] *= (draws >= self._chances) / (1 - self._chances)
        return probabilities


class Draw(NamedTuple):
    """Says how one tree draws its units. The kernels then draw them, without the GIL.

    They draw among `n_choices` alike, unless there is a `cdf`, or the units are `drawn` already.

    With `n_growing`, the tree is honest: it draws from one half of the `choices`, so many grow it,
    and the others fill its leaves. The trees of a *block*, whose seeds are equal when divided by
    `TREES_PER_BLOCK`, halve the units alike. Odd seeds take one half, and even ones the other.
    """

    seed: int
    n_draws: int | None  # None: every unit, once
    n_choices: int = 0
    choices: Array | None = None  # int32: the units that can be drawn, unless they are the first
    cdf: Array | None = None
    guide: Array | None = None  # where in `cdf` to look for `k / len(guide)`: a power of two
    drawn: Array | None = None  # int32
    replace: bool = True  # whether one of the `n_choices` can come again
    n_growing: int = 0


#: For rows whose weights are known already.
EACH_ONCE = Draw(0, None)


def in_blocks(seeds: Sequence[int]) -> list[int]:
    """Return as many seeds, in blocks (see `Draw`). More seeds leave the first ones as they are."""
    firsts = (seed - seed % TREES_PER_BLOCK for seed in seeds[::TREES_PER_BLOCK])
    return [first + place for first in firsts for place in range(TREES_PER_BLOCK)][: len(seeds)]


@dataclass(frozen=True, eq=False)
class Sampling(Stored, name="sampling"):
    """A way to draw rows from one data set. With a tree's seed, it gives that tree's rows.

    In a plain bootstrap, `weights` are the probabilities of drawing a row. Otherwise every row or
    group that has weight is as likely as any other, and the weights go to the criterion.
    """

    n_rows: int
    n_draws: int | None  # None: every row, once
    replace: bool = True
    weights: Array | None = None
    groups: Array | None = None  # numbered from 0
    fingerprint: int = 0  # of X and y
    sit_out: bool = False  # see `SittingOut`
    by_probability: bool = False  # whether weights are probabilities without replacement too
    copies: Array | None = None  # numbered from 0; rows with one number are drawn as one
    sample_weight: Array | None = None  # `weights` without those of the classes, for scores
    row_tags: Array | None = None  # by which a warm start on other data knows these rows
    growing_share: float | None = None  # see `Sampler`
    subsets_by_numpy: bool = False  # as releases up to 0.2.0 drew without replacement

    def made_fair(self, copies: Array | None) -> "Sampling":
        """Return a sampling that leaves every kind of row out often enough for an estimate."""
        sampling = replace(self, copies=copies)
        drawn = sampling if copies is None else sampling._of_originals
        if drawn.weights is None or drawn.n_draws is None or not drawn._weights_are_probabilities:
            return sampling
        size = drawn.n_rows, drawn.n_draws
        noise = relative_noise(drawn._probabilities, *size)
        return replace(
            sampling, sit_out=needs_sitting_out(drawn._probabilities.max(), noise, *size)
        )

    def draw_rows(self, seed: int) -> Array:
        if self.n_draws is None:
            return np.arange(self.n_rows, dtype=np.int32)
        if self.unit_of_row is None and self.growing_share is None:
            return list_units(self.draw(seed))
        return np.arange(self.n_rows, dtype=np.int32).repeat(self.count(seed).astype(np.intp))

    def draw(self, seed: int) -> Draw:
        """Return how a tree draws its units. `unit_of_row` tells whose they are."""
        n_draws = self.n_draws
        if n_draws is None:
            return Draw(seed, None)
        if self.copies is not None:
            return self._of_originals.draw(seed)
        if self.growing_share is not None:
            return self._draw_from_half(seed, n_draws, self.growing_share)
        is_weighted = self.weights is not None and self._weights_are_probabilities
        if not self.replace and (is_weighted or self.subsets_by_numpy):
            shares = self._probabilities[self.units] if is_weighted else None
            drawn = np.random.default_rng(seed).choice(self.units, n_draws, False, shares)
            return Draw(seed, n_draws, drawn=drawn)
        if not is_weighted:
            choices = None if self.weights is None and self.groups is None else self.units
            return Draw(seed, n_draws, self.n_drawable, choices, replace=self.replace)
        # Rows sit out only if that leaves any.
        if self.sit_out and (probabilities := self._sitting_out.probabilities_in_tree(seed)).any():
            cdf, guide = _cdf_and_guide(probabilities)
        else:
            cdf, guide = self._cdf_and_guide
        return Draw(seed, n_draws, cdf=cdf, guide=guide)

    def count(self, seed: int, labels: Array | None = None) -> Array:
        """Return how often each row is drawn, as float64. With `labels`, balance the classes."""
        draw = self.draw(seed)
        if draw.n_growing:
            draw = draw._replace(n_growing=draw.n_draws or 0)
        return Weigher(self.n_rows, self.unit_of_row, labels=labels).weigh(draw)

    def weigh(self, counts: Array) -> Array:
        """Return the weights that the criterion sees."""
        return counts if self.factors is None else counts * self.factors

    @property
    def factors(self) -> Array | None:
        """What the criterion multiplies each row's count by."""
        return None if self._weights_are_probabilities else self.weights

    @cached_property
    def unit_of_row(self) -> Array | None:
        """Each row's group or set of copies, unless each is drawn by itself."""
        units = self.groups if self.copies is None else self.copies
        return None if units is None else np.ascontiguousarray(units, np.int32)

    @property
    def is_scikit_learns(self) -> bool:
        """Whether scikit-learn's forests draw the same rows from a seed."""
        return self.replace and self.groups is None and not self.was_made_fair

    @property
    def was_made_fair(self) -> bool:
        """Whether a fit without out-of-bag results would draw other rows."""
        return self.sit_out or self.copies is not None

    @cached_property
    def heavy_rows(self) -> Array:
        """The rows whose probabilities keep them in nearly every bag."""
        if self.weights is None or self.n_draws is None:
            return np.empty(0, np.intp)
        is_heavy = is_too_heavy(self._probabilities, self.n_rows, self.n_draws)
        return np.flatnonzero(
            is_heavy & (self._weights_are_probabilities and not self.was_made_fair)
        )

    @cached_property
    def _of_originals(self) -> "Sampling":
        """The same draw from the table without its copies."""
        assert self.copies is not None
        assert self.n_draws is not None
        sizes = np.bincount(self.copies)
        weights = None if self.weights is None else np.bincount(self.copies, self.weights) / sizes
        originals = Sampling(len(sizes), None, self.replace, weights, sit_out=self.sit_out)
        share = originals.n_drawable / self.n_drawable
        n_draws = max(round(self.n_draws * share), 1)
        return replace(
            originals,
            n_draws=n_draws,
            growing_share=self.growing_share,
            subsets_by_numpy=self.subsets_by_numpy,
        )

    @property
    def n_drawable(self) -> int:
        """The number of rows or groups of which `max_samples` is a share."""
        counts_all = self.groups is None and (self.replace or self.weights is None)
        return self.n_rows if counts_all else len(self.units)

    @property
    def _weights_are_probabilities(self) -> bool:
        return (
            self.n_draws is not None
            and (self.replace or self.by_probability)
            and self.groups is None
        )

    @cached_property
    def units(self) -> Array:
        """The rows, or groups, that can be drawn."""
        rows = np.arange(self.n_rows) if self.weights is None else np.flatnonzero(self.weights)
        return (rows if self.groups is None else np.unique(self.groups[rows])).astype(np.int32)

    @cached_property
    def _probabilities(self) -> Array:
        assert self.weights is not None
        return self.weights / self.weights.sum()

    @cached_property
    def _cdf_and_guide(self) -> tuple[Array, Array]:
        return _cdf_and_guide(self._probabilities)

    @cached_property
    def _sitting_out(self) -> SittingOut:
        assert self.n_draws is not None
        return SittingOut(self._probabilities, self.n_rows, self.n_draws)

    def _draw_from_half(self, seed: int, n_draws: int, growing_share: float) -> Draw:
        if (n_units := len(self.units)) < _FEWEST_HONEST_UNITS:
            raise ValueError(
                f"Honest trees need at least {_FEWEST_HONEST_UNITS} rows or groups with weight, "
                f"but there are {n_units} (n_samples={self.n_rows})."
            )
        n_draws = min(max(n_draws, 2), n_units // 2)
        n_growing = max(int(growing_share * n_draws), 1)
        return Draw(seed, n_draws, n_units, self.units, replace=False, n_growing=n_growing)

    def check(self) -> None:
        n_rows, n_draws, share = self.n_rows, self.n_draws, self.growing_share
        require(is_count(n_rows, MAX_ROWS), "the number of rows is out of range")
        require(
            n_draws is None or is_count(n_draws, MAX_DRAWS), "the number of draws is out of range"
        )
        require(isinstance(self.fingerprint, int), "the data's fingerprint is no number")
        require(
            share is None or 0 < share < 1, "the share of rows that grow a tree is out of range"
        )
        require(share is None or not self.replace, "honest trees are said to draw rows twice")
        flags = self.replace, self.sit_out, self.by_probability, self.subsets_by_numpy
        require(
            all(isinstance(flag, bool | np.bool_) for flag in flags), "a way to draw is unknown"
        )
        require(
            self.row_tags is None
            or is_array(self.row_tags, "u", 2 + (self.groups is not None), n_rows),
            "row tags are missing",
        )
        for weights in self.weights, self.sample_weight:
            if weights is not None:
                require(is_array(weights, "f", n_rows), "row weights are missing")
                require(
                    weights.dtype == np.float64 and 0 < weights.sum() < np.inf, "bad row weights"
                )
                require(n_draws is None or weights.min() >= 0, "a row weight is negative")
        for groups in self.groups, self.copies:
            if groups is not None:
                require(is_array(groups, "i", n_rows), "row groups are missing")
                require(groups.min() == 0 and groups.max() < n_rows, "a group does not exist")
                require(
                    np.bincount(groups).all() and n_draws, "a group has no rows, or none is drawn"
                )
        require(self.replace or (n_draws or 0) <= self.n_drawable, "there are too many draws")


class Bag(NamedTuple):
    """The rows that one tree drew. It holds out all others."""

    sampling: Sampling | None  # None if the rows are not known, as after a fit on a cluster
    seed: int | None


def _cdf_and_guide(probabilities: Array) -> tuple[Array, Array]:
    """Return those fields of a `Draw`. These steps give scikit-learn's draws."""
    cdf = np.cumsum(probabilities)
    cdf /= cdf[-1]
    size = 1 << len(probabilities).bit_length()
    return cdf, np.bincount(np.ceil(cdf * size).astype(np.intp))[:size].cumsum(dtype=np.int32)
