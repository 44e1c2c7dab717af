"""One row's curve, as a function of time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..._forest.types import Array


@dataclass(frozen=True, eq=False)
class StepFunction:
    """A function that is `y[i]` from `x[i]` until the next `x`, and `start` before the first.

    Attributes
    ----------
    x : ndarray
        Rising times.
    y : ndarray
        The value at each of them.
    start : float
        1 for survival, and 0 for a cumulative hazard.
    """

    x: Array
    y: Array
    start: float

    @property
    def domain(self) -> tuple[float, float]:
        """The times that were observed. Beyond them, the function keeps its last value."""
        return 0.0, float(self.x[-1])

    def __call__(self, times: ArrayLike) -> float | Array:
        """Return the value at a time, or at each of several."""
        steps = self.x.searchsorted(times, "right")
        values = np.where(steps > 0, self.y[steps - 1], self.start)
        return np.where(np.isnan(times), np.nan, values)[()]
