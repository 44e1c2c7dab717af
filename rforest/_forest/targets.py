"""Targets, as the builder reads them."""

import math
import zlib
from dataclasses import dataclass, replace

import numpy as np

from .settings import Criterion, Gain
from .types import Array

# Scaled targets span about 2 to this power. Their squares are then finite, and the squares of
# targets that an outlier dwarfs do not vanish.
_SCALED_RANGE_BITS = 450


@dataclass(frozen=True, eq=False)
class Targets:
    n_classes: tuple[int, ...]  # per output; empty for regression
    numbers: Array | None  # (rows, outputs)
    labels: Array | None  # classes numbered through all outputs, or the ranks of numbers or times
    scale: float = 1.0  # a power of two; impurities are those of the targets times this
    has_times: bool = False  # for survival: `numbers` tell events, and `labels` rank the times

    @classmethod
    def of_classes(cls, codes: Array, n_classes: tuple[int, ...]) -> "Targets":
        return cls(n_classes, None, np.ascontiguousarray(codes + first_classes(n_classes), "i4"))

    @classmethod
    def of_numbers(cls, y: Array, criterion: Criterion) -> "Targets":
        numbers = np.require(y, np.float64, ["C", "A"])
        ranks = None
        if criterion.gain is Gain.ABSOLUTE:
            ranks = np.empty(numbers.shape, np.int32)
            positions = np.arange(len(numbers))[:, None]
            np.put_along_axis(ranks, numbers.argsort(axis=0, kind="stable"), positions, axis=0)
        exponent = math.frexp(np.ptp(numbers, axis=0).max())[1]
        return cls((), numbers, ranks, math.ldexp(1.0, min(_SCALED_RANGE_BITS - exponent, 1022)))

    @classmethod
    def of_survival(cls, event: Array, time: Array) -> "Targets":
        ranks = np.unique(time, return_inverse=True)[1].astype(np.int32)
        return cls((), event.astype(np.float64)[:, None], ranks[:, None], has_times=True)

    @property
    def values(self) -> Array:
        """The numbers, or for classification the labels."""
        values = self.labels if self.numbers is None else self.numbers
        assert values is not None
        return values

    @property
    def n_outputs(self) -> int:
        return int(self.values.shape[1])

    @property
    def codes(self) -> Array:
        """Each output's classes, numbered from 0."""
        return self.values - first_classes(self.n_classes)

    def of_rows(self, rows: Array | slice) -> "Targets":
        numbers, labels = (a if a is None else a[rows] for a in (self.numbers, self.labels))
        return replace(self, numbers=numbers, labels=labels)

    def checksum(self) -> int:
        """Ranks of numbers follow from those. Ranks of times do not."""
        checksum = zlib.crc32(self.values.data)
        if self.has_times and self.labels is not None:
            return zlib.crc32(self.labels.data, checksum)
        return checksum


def first_classes(n_classes: tuple[int, ...]) -> Array:
    """Return the number of each output's first class, when counting through all outputs."""
    return np.cumsum((0, *n_classes[:-1]), dtype=np.int32)
