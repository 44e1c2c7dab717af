"""Small aids to building Dask graphs."""

from collections.abc import Callable, Sequence
from typing import Any

import dask
from dask.delayed import Delayed
from dask.sizeof import sizeof

_FAN_IN = 16  # the most results that one task has to hold


class Sized:
    """An object that is as large as its attributes, so that Dask knows what to spill."""

    def __sizeof__(self) -> int:
        return sum(map(sizeof, vars(self).values()))


def shared(value: object) -> Delayed:
    """Put a value into a graph once, as it is, for any number of tasks to use."""
    return dask.delayed(value, traverse=False)


def on_each(
    function: Callable[..., object], items: Sequence[Delayed], *arguments: object
) -> list[Delayed]:
    """Return a task of `function(item, *arguments)` for each item. They share the arguments."""
    task, common = dask.delayed(function), list(map(shared, arguments))
    return [task(item, *common) for item in items]


def compute_each(
    function: Callable[..., object], items: Sequence[Delayed], *arguments: object
) -> tuple[Any, ...]:
    return dask.compute(*on_each(function, items, *arguments))


def combine_all(
    combine: Callable[..., object], items: Sequence[Delayed], *arguments: object
) -> Delayed:
    """Apply `combine(list, *arguments)` in stages, and always in the same order."""
    starts = range(0, len(items), _FAN_IN)
    fewer = [dask.delayed(combine)(items[start : start + _FAN_IN], *arguments) for start in starts]
    return fewer[0] if len(fewer) == 1 else combine_all(combine, fewer, *arguments)
