"""Decide which row of y or of the weights belongs to each row of X.

Dask gives the rows of a shuffle in another order each time, and shuffles anew for each result that
is computed, persisted or turned into an array. Positions pair only what shares its shuffles.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import dask
import dask.array
import numpy as np
import pandas as pd
import scipy.sparse
from dask.base import tokenize
from dask.dataframe.dask_expr import new_collection
from dask.delayed import Delayed
from dask.optimization import cull

from ..._forest.types import Array
from ..tasks import compute_each
from .blocks import Block, Frame, blocks_of, is_collection

# Words in the names of Dask's tasks, which are all that an array keeps of a frame's history.
_JOINS = {"hashjoinp2p", "broadcastjoin"}
_SHUFFLES = {"diskshuffle", "simpleshuffle", "taskshuffle", "p2pshuffle", *_JOINS}
_NEW_INDEXES = {"reset_index", "blockwisemerge", *_JOINS}
_RUNNING_TOTALS = {"cumulativefinalize"}
_TO_ARRAY = {"values"}
_SOURCES = {"frompandas", "read_parquet", "read_csv"}
# The steps that follow a shuffle, as the name of a task that was fused from them begins.
_AFTER_SHUFFLE = re.compile(
    r"getitem-(operation-(getitem|sort_index|values|\w{32}$)|(getitem-)*blockwisemerge)"
)


@dataclass(frozen=True, eq=False)
class Input:
    """An argument of the fit, and the blocks that it gave if it is a Dask collection."""

    name: str
    data: object
    blocks: Sequence[Delayed]

    @cached_property
    def tasks(self) -> set[str]:
        return _names(self.data.__dask_graph__()) if is_collection(self.data) else set()

    @cached_property
    def labels(self) -> pd.Index | None:
        if not isinstance(self.data, Frame):
            return labels_of(self.data)
        first, *rest = compute_each(labels_of, self.blocks)
        return None if first is None else first.append(rest)

    @cached_property
    def shuffles(self) -> set[str]:
        return shuffles_of(self.data)

    @cached_property
    def has_fixed_order(self) -> bool:
        """Whether the rows come in one order, however and whenever they are evaluated."""
        if not is_collection(self.data):
            return True
        if isinstance(self.data, dask.array.Array) and not self.has_step(_TO_ARRAY):
            return True
        if self.shuffles or self._may_be_a_stored_shuffle():
            return False
        return all(dask.compute(*map(dask.delayed(_are_equal), self.blocks, blocks_of(self.data))))

    def has_step(self, words: set[str]) -> bool:
        return bool(_with_words(self.tasks, words))

    def has_lasting_labels(self) -> bool:
        """Labels that were handed out after a shuffle name other rows each time."""
        assert self.labels is not None
        may_be_new = self.labels.is_monotonic_increasing or self.has_step(_NEW_INDEXES)
        may_count = (self.labels.names == [None] and may_be_new) or self.has_step(_RUNNING_TOTALS)
        return not may_count or self.has_fixed_order

    def is_evaluated_with(self, other: "Input") -> bool:
        # Dask gives each array that is made from a frame a copy of the frame's tasks.
        copies = [_with_words(tasks, _TO_ARRAY) for tasks in (self.tasks, other.tasks)]
        shares_tasks = not self.tasks.isdisjoint(other.tasks)
        return shares_tasks and copies[0] == copies[1] and self.shuffles == other.shuffles

    def was_sorted_on_entry(self) -> bool:
        """`from_pandas` sorts by the index unless it is told not to, which is easily missed."""
        if not isinstance(self.data, Frame):
            return False
        steps = [step for step in self.data.expr.walk() if type(step).__name__ == "FromPandas"]
        indexes = [step.operand("frame").index for step in steps if step.operand("sort")]
        # A shorter table is only one that values are looked up in.
        lengths = [len(index) for index in indexes if not index.is_monotonic_increasing]
        return bool(lengths) and self.labels is not None and max(lengths) >= len(self.labels)

    def stores_in_another_order(self, other: "Input") -> bool:
        """Tell whether a shuffled frame that was persisted whole has `other` in another order."""
        is_shuffled = isinstance(self.data, Frame) and any(map(_AFTER_SHUFFLE.match, self.tasks))
        if not is_shuffled or is_collection(other.data) or np.ndim(cast(Any, other.data)) != 1:
            return False
        given = pd.Series(np.asarray(other.data))
        columns = (frame[name] for frame in self._stored_frames for name in self._others_in(frame))
        own = (pd.Series(column.compute().to_numpy()) for column in columns)
        counts = given.value_counts().to_dict()
        alike = [one.equals(given) for one in own if one.value_counts().to_dict() == counts]
        return bool(alike) and not any(alike)

    @cached_property
    def _stored_frames(self) -> list[Any]:
        steps = cast(Any, self.data).expr.walk()
        return [new_collection(step) for step in steps if type(step).__name__ == "FromGraph"]

    def _others_in(self, frame: Any) -> set[str]:
        return set(frame.expr.columns) - set(cast(Any, self.data).expr.columns)

    def _may_be_a_stored_shuffle(self) -> bool:
        """What is persisted keeps only the names of its last steps, and the index they left."""
        if not isinstance(self.data, Frame):
            return any(map(_AFTER_SHUFFLE.match, _with_words(self.tasks, _TO_ARRAY)))
        if all(self._others_in(frame) for frame in self._stored_frames):
            return False  # nothing was persisted, or the whole frame was
        if any(map(_AFTER_SHUFFLE.match, self.tasks)):
            return True
        # Targets are stored from a frame whose order shows in X, so only X's index is doubted.
        if self.name != "X" or self.labels is None or self.has_step(_SOURCES):
            return False
        if any(name.startswith("getitem-reset_index") for name in self.tasks):
            return True
        if not self.labels.is_monotonic_increasing:
            return self.labels.is_unique
        # `dask.persist(X, y)` fuses nothing, and keeps the two together.
        is_plain = all(name.rpartition("-")[0] == "getitem" for name in self.tasks)
        return self.labels.has_duplicates and not is_plain


def labels_of(block: object) -> pd.Index | None:
    return block.index if isinstance(block, pd.DataFrame | pd.Series) else None


def shuffles_of(data: object) -> set[str]:
    """Name the shuffles that the rows pass through.

    What every partition depends on, such as a table of counts to look values up in, moves no rows.
    """
    if not is_collection(data):
        return set()
    blocks = blocks_of(data)
    graph = dict(blocks[0].dask)
    first, last = (cull(graph, [block.key])[0].keys() for block in (blocks[0], blocks[-1]))
    common = first & last if len(blocks) > 1 else set()
    return _with_words(_names(graph.keys() - common), _SHUFFLES)


def matching_rows(X: Input, other: Input) -> Array | None:
    """Return the position in `other` of each row of X, or None if that is the row's own."""
    theirs = other.labels
    ours = None if theirs is None else X.labels
    if ours is None or theirs is None or not _are_same_labels(ours, theirs):
        if not _positions_hold(X, other):
            raise _unpaired_error(other.name, "they have no index in common")
        hides_its_source = X.has_step(_TO_ARRAY) or other.has_step(_TO_ARRAY)
        if X.was_sorted_on_entry() != other.was_sorted_on_entry() and not hides_its_source:
            raise ValueError(
                f"from_pandas has sorted rows by their index, which X and {other.name} do not "
                "have in common. Give both the same index, or pass sort=False to from_pandas."
            )
        return None

    is_key = ours.is_unique and ours.names == theirs.names
    is_key = is_key and X.has_lasting_labels() and other.has_lasting_labels()
    if ours.equals(theirs) and (is_key or _positions_hold(X, other)):
        return None
    if not is_key:
        raise _unpaired_error(other.name, "their indexes repeat labels or label different things")
    if (_are_row_numbers(ours) or _are_row_numbers(theirs)) and _positions_hold(X, other):
        raise ValueError(
            f"X and {other.name} have the same index labels in different orders, but one index "
            f"may only count the rows. Pass {other.name} as a pandas object in the order of X's "
            "index to pair them by label, or as a NumPy array to pair them by position."
        )
    return theirs.get_indexer(ours)


def _positions_hold(X: Input, other: Input) -> bool:
    if X.is_evaluated_with(other):
        return True
    return X.has_fixed_order and other.has_fixed_order and not X.stores_in_another_order(other)


def _unpaired_error(name: str, flaw: str) -> ValueError:
    return ValueError(
        f"The rows of {name} cannot be paired with those of X. They have no fixed order in common, "
        f"as after a shuffle, sort_values, set_index or merge, and {flaw}. Take X and {name} as "
        "columns of one frame, and do not compute or persist them apart, nor make arrays of them."
    )


def _are_same_labels(ours: pd.Index, theirs: pd.Index) -> bool:
    return ours.equals(theirs) or (
        ours.nlevels == theirs.nlevels and ours.isin(theirs).all() and theirs.isin(ours).all()
    )


def _are_row_numbers(labels: pd.Index) -> bool:
    return labels.names == [None] and labels.equals(pd.RangeIndex(len(labels)))


def _are_equal(once: Block, again: Block) -> bool:
    if scipy.sparse.issparse(once):
        return tokenize(once) == tokenize(again)
    return pd.DataFrame(once).equals(pd.DataFrame(again))


def _names(keys: Iterable[object]) -> set[str]:
    return {str(key[0] if isinstance(key, tuple) else key) for key in keys}


def _with_words(names: set[str], words: set[str]) -> set[str]:
    return {name for name in names if not words.isdisjoint(name.split("-"))}
