"""Gather the rows that some trees draw, so that the rest of a large table is never read."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..sampling import Draw, Sampling
from ..types import Array


@dataclass(frozen=True, eq=False)
class GatheredSampling(Sampling):
    """The draws of some seeds, as positions among the gathered rows."""

    draws: dict[int, Array] = field(default_factory=dict)

    def draw(self, seed: int) -> Draw:
        return Draw(seed, self.n_draws, drawn=self.draws[seed])


def gather_rows(sampling: Sampling, seeds: Sequence[int]) -> tuple[Array | slice, Sampling]:
    """Return the rows that any of the seeds draws, rising, and the same draws from those alone.

    If the draws outnumber the rows, few rows would be spared, and all are kept.
    """
    if sampling.n_draws is None or len(seeds) * sampling.n_draws >= sampling.n_rows:
        return slice(None), sampling
    drawn = np.array([sampling.draw_rows(seed) for seed in seeds])
    rows, positions = np.unique(drawn, return_inverse=True)
    draws = dict(zip(seeds, positions.reshape(drawn.shape).astype(np.int32), strict=True))
    return rows, GatheredSampling(len(rows), sampling.n_draws, draws=draws)
