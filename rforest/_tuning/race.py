"""Give trees to the most hopeful candidate, until none can hope to beat a complete one."""

from collections.abc import Callable
from operator import attrgetter

import numpy as np

from .._forest.types import Array
from .candidates import Candidate
from .cuts import Limits

# On eight real tables of 3,000 rows and a grid of 48, these did a fifth of the work, and chose
# as well on held-out rows as growing them all.
_FIRST_TREES = 8
_OPTIMISM = 1.35  # the factor on the gain that more trees are expected to bring
_FEWEST_PER_ROW = 2.5  # out-of-bag trees, on average, from which to expect anything


def race(candidates: list[Candidate], n_sure: int, on_decided: Callable[[int], None]) -> Candidate:
    """Return the best candidate. The first `n_sure` get all their trees, however they do."""
    running, sure = list(candidates), candidates[:n_sure]
    best: Candidate | None = None
    while running:
        candidate = max(running, key=attrgetter("hope"))
        relatives = (other.limits for other in running if other.family is candidate.family)
        _advance(candidate, Limits.loosest(relatives))
        if candidate in sure:
            candidate.hope = np.inf
        if candidate.is_complete:
            scored = (c for c in candidates if c.is_complete and not np.isnan(c.score))
            best = max(scored, key=attrgetter("score"), default=None)
        hopeful = [c for c in running if not c.is_complete and (not best or c.hope > best.score)]
        if len(hopeful) < len(running):
            on_decided(len(running) - len(hopeful))
            needed = {c.family for c in (*hopeful, best) if c}
            for family in {c.family for c in candidates} - needed:
                family.release()
        running = hopeful
    if best is None:
        raise ValueError("Every candidate's score is NaN. Does the scoring suit these targets?")
    return best


def _advance(candidate: Candidate, limits_to_grow: Limits) -> None:
    """Double the candidate's trees, and score it."""
    family, forest = candidate.family, candidate.forest
    n_trees = candidate.n_trees = min(2 * candidate.n_trees or _FIRST_TREES, forest.n_estimators)
    family.grow_to(n_trees, limits_to_grow)
    parts = [] if candidate.is_complete else [range(n_trees // 2), range(n_trees // 2, n_trees)]
    *halves, (values, counts) = (
        family.estimates(forest, candidate.limits, trees) for trees in [*parts, range(n_trees)]
    )
    if candidate.is_complete:
        if not counts.any():
            raise ValueError(
                f"With {candidate.parameters}, every tree draws every row, so none is out of bag "
                "to score it. Lower max_samples."
            )
        candidate.score = candidate.score_of(values)
    elif counts.mean() >= _FEWEST_PER_ROW:
        try:
            candidate.score = candidate.score_of(values)
            gain = _gain_to_come(candidate, values, counts, halves)
        except ValueError:  # as when no row of some class has been out of bag yet
            gain = np.nan
        hope = candidate.score + _OPTIMISM * gain
        candidate.hope = np.inf if np.isnan(hope) else hope


def _gain_to_come(
    candidate: Candidate, values: Array, counts: Array, halves: list[tuple[Array, Array]]
) -> float:
    """Extrapolate from each half of the trees, through all so far, to the complete forest.

    Few trees hurt most where trees differ most, so their scores alone would favour large leaves.
    The loss is about proportional to the variance of a row's mean, and so to 1 / its trees.
    """
    known = counts > 0
    scores, noises = [], []
    for half_values, half_counts in halves:
        has_say = half_counts > 0  # the other rows keep their values, so that all scores share rows
        scores.append(candidate.score_of(np.where(has_say[:, None], half_values, values)))
        noises.append(np.mean(1 / np.where(has_say, half_counts, counts)[known]))
    noise = np.mean(1 / counts[known])
    final_noise = candidate.n_trees / candidate.forest.n_estimators / counts.mean()
    gained = np.maximum(candidate.score - np.mean(scores), 0)
    return float(gained * (noise - final_noise) / (np.mean(noises) - noise))
