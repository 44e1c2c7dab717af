"""Give trees to the most hopeful candidate, until none can hope to beat a complete one."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from operator import attrgetter

import numpy as np

from .._forest.types import Array
from .candidates import Candidate
from .truncation import StoppingRules

# In 34 searches on 12 real tables, these did two thirds of the work and never lost the best
# candidate. With 8 trees at first, or with no room for chance, a third of the searches lost it.
_FIRST_TREES = 16
_OPTIMISM = 1.2  # the factor on the gain that more trees are expected to bring
_ROOM_FOR_CHANCE = 2  # standard deviations of the score from one set of trees to another
_FEWEST_PER_ROW = 5  # out-of-bag trees, on average, from which to expect anything


def race(candidates: list[Candidate], n_sure: int, on_decided: Callable[[int], None]) -> Candidate:
    """Return the best candidate. The first `n_sure` get all their trees, however they do."""
    running, sure = list(candidates), candidates[:n_sure]
    variances: dict[int, list[float]] = defaultdict(list)  # of scores, by the number of trees
    deviations: dict[int, float] = defaultdict(float)

    def hope(candidate: Candidate) -> float:
        return candidate.expected + _ROOM_FOR_CHANCE * deviations[candidate.n_trees]

    best: Candidate | None = None
    while running:
        candidate = max(running, key=hope)
        relatives = (other.rules for other in running if other.family is candidate.family)
        if np.isfinite(variance := _advance(candidate, StoppingRules.loosest(relatives))):
            variances[candidate.n_trees].append(variance)
            deviations[candidate.n_trees] = np.sqrt(np.mean(variances[candidate.n_trees]))
        if candidate in sure:
            candidate.expected = np.inf
        if candidate.is_complete:
            scored = (c for c in candidates if c.is_complete and not np.isnan(c.score))
            best = max(scored, key=attrgetter("score"), default=None)
        hopeful = [c for c in running if not c.is_complete and (not best or hope(c) > best.score)]
        if len(hopeful) < len(running):
            on_decided(len(running) - len(hopeful))
            needed = {c.family for c in (*hopeful, best) if c}
            for family in {c.family for c in candidates} - needed:
                family.release()
        running = hopeful
    if best is None:
        raise ValueError("Every candidate's score is NaN. Does the scoring suit these targets?")
    return best


def _advance(candidate: Candidate, limits_to_grow: StoppingRules) -> float:
    """Double the candidate's trees and score it. Return the variance of its halves' scores."""
    family, model = candidate.family, candidate.model
    n_trees = candidate.n_trees = min(2 * candidate.n_trees or _FIRST_TREES, model.n_estimators)
    family.grow_to(n_trees, limits_to_grow)
    parts = [] if candidate.is_complete else [range(n_trees // 2), range(n_trees // 2, n_trees)]
    *halves, (values, counts) = (
        family.estimates(candidate.spec.reducer, candidate.rules, trees)
        for trees in [*parts, range(n_trees)]
    )
    find_leaves = partial(family.leaves, range(n_trees))
    if candidate.is_complete:
        if not counts.any():
            raise ValueError(
                f"With {candidate.parameters}, every tree draws every row, so none is out of bag "
                "to score it. Lower max_samples."
            )
        candidate.score = candidate.score_of(values, find_leaves)
    elif counts.mean() >= _FEWEST_PER_ROW:
        try:
            candidate.score = candidate.score_of(values, find_leaves)
            scores = [
                _score_of_half(candidate, trees, *half, values)
                for trees, half in zip(parts, halves, strict=True)
            ]
        except ValueError:  # as when no row of some class has been out of bag yet
            scores = [np.nan]
        gained = np.maximum(candidate.score - np.mean(scores), 0)
        to_come = gained * _noise_to_lose(candidate, counts, [own for _, own in halves])
        candidate.expected = np.nan_to_num(candidate.score + _OPTIMISM * to_come, nan=np.inf)
        return float(np.square(np.ptp(scores))) / 2
    return np.nan


def _score_of_half(
    candidate: Candidate, trees: range, own: Array, counts: Array, of_all: Array
) -> float:
    """A row on which the half has no say keeps all trees, so that all scores share their rows."""

    def find_leaves() -> Array:
        is_in_half = np.isin(np.arange(candidate.n_trees), trees)[:, None]
        leaves = candidate.family.leaves(range(candidate.n_trees))
        return np.where(is_in_half | (counts == 0), leaves, -1)

    return candidate.score_of(np.where(counts[:, None] > 0, own, of_all), find_leaves)


def _noise_to_lose(candidate: Candidate, counts: Array, counts_of_halves: list[Array]) -> float:
    """Return the noise that more trees will remove, over that which the last doubling removed.

    Few trees hurt most where trees differ most, so their scores alone would favour large leaves.
    The noise is the standard error of a row's mean. A squared error falls faster than that, but
    accuracy does not.
    """
    known = counts > 0
    now = np.mean(1 / counts[known])
    before = np.mean([1 / np.where(own > 0, own, counts)[known] for own in counts_of_halves])
    final = candidate.n_trees / candidate.model.n_estimators / counts.mean()
    return float((np.sqrt(now) - np.sqrt(final)) / (np.sqrt(before) - np.sqrt(now)))
