"""Evaluate the user's collections once, and keep rows, targets and weights together."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import dask
import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import scipy.sparse
from dask.delayed import Delayed
from numpy.typing import ArrayLike

from ..._input import containers
from ..tasks import Sized, shared

Collection: TypeAlias = dask.array.Array | dask.dataframe.DataFrame | dask.dataframe.Series
Block: TypeAlias = ArrayLike | pd.DataFrame | pd.Series | scipy.sparse.sparray

# The names of some of Dask's tasks.
_FRAME_TO_ARRAY = re.compile(r"(.+-)?values-[0-9a-f]+")
_SHUFFLE_ON_DISK = re.compile(r"zpartd-.+")


@dataclass(frozen=True, eq=False)
class RawPartition(Sized):
    """Some rows as the user gave them."""

    X: Block
    y: Block | None
    sample_weight: Block | None


def blocks_of(data: Collection) -> list[Delayed]:
    """Return a collection's runs of whole rows."""
    if not dask.is_dask_collection(data) or not hasattr(data, "to_delayed"):
        raise TypeError(f"X must be a Dask array or data frame, not {type(data).__name__}.")
    # Optimising X and y apart would give each its own copy of the tasks that they share.
    if not isinstance(data, dask.array.Array):
        return list(data.to_delayed(optimize_graph=False))
    whole_rows = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def evaluate_once(
    X: Collection, y: Collection | ArrayLike, sample_weight: Collection | ArrayLike | None
) -> list[Delayed]:
    """Return a `RawPartition` for each partition of X that has rows, kept on the workers."""
    others = {"y": y, "sample_weight": sample_weight}
    lazy = {name: blocks_of(data) for name, data in others.items() if dask.is_dask_collection(data)}
    (blocks,) = dask.persist({"X": blocks_of(X)} | lazy)
    _refuse_unpaired([X, y, sample_weight], lazy, blocks)
    (sizes,) = dask.compute({name: [*map(dask.delayed(_length), blocks[name])] for name in blocks})
    n_rows = sum(sizes["X"])
    if not n_rows:
        raise ValueError("X has no rows.")

    edges = np.cumsum([0, *sizes["X"]]).tolist()
    columns = [blocks["X"]]
    for name, data in others.items():
        if name in blocks:
            _check_length(name, sum(sizes[name]), n_rows)
            columns.append(_cut_blocks(blocks[name], sizes[name], edges))
        else:
            columns.append(_cut_local(name, data, edges))
    bundles = map(dask.delayed(RawPartition), *columns)
    kept = [bundle for bundle, size in zip(bundles, sizes["X"], strict=True) if size]
    return list(dask.persist(*kept))


def _refuse_unpaired(
    inputs: Sequence[object], lazy: dict[str, list[Delayed]], evaluated: dict[str, list[Delayed]]
) -> None:
    """Refuse arrays that were made one by one from a frame whose rows have no fixed order.

    Dask gives each such array a copy of the frame's tasks, so nothing can keep their rows paired.
    """
    arrays = [data for data in inputs if isinstance(data, dask.array.Array)]
    tasks = {str(key[0] if isinstance(key, tuple) else key) for a in arrays for key in a.dask}
    n_copies = len(list(filter(_FRAME_TO_ARRAY.fullmatch, tasks)))
    has_frame = any(isinstance(d, dask.dataframe.DataFrame | dask.dataframe.Series) for d in inputs)
    if n_copies + has_frame < 2:
        return
    checksum = dask.delayed(_checksum)
    once, twice = (
        dask.compute(*(checksum(block) for name in lazy for block in blocks[name]))
        for blocks in (evaluated, lazy)
    )
    if once != twice or any(map(_SHUFFLE_ON_DISK.fullmatch, tasks)):
        raise ValueError(
            "The inputs were turned into arrays one by one, from a frame whose rows have no fixed "
            "order, so their rows do not match. Pass the frame's columns as they are, without "
            ".values or .to_dask_array()."
        )


def _checksum(block: Block) -> int:
    return zlib.crc32(pd.util.hash_array(np.asarray(block).ravel()))


def _length(block: Block) -> int:
    return int(np.shape(block)[0])


def _check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {n_rows} rows, but {name} has {length}."
        )


def _cut_local(name: str, data: Block | None, edges: list[int]) -> list[Block | Delayed | None]:
    """Cut data that the client holds. What has no rows to cut is judged by each partition."""
    if not (containers.is_frame(data) or scipy.sparse.issparse(data) or data is None):
        array = containers.as_array(data)
        data = array if array.ndim else data
    if not np.shape(data) or scipy.sparse.issparse(data):
        return [data] * (len(edges) - 1)
    _check_length(name, _length(data), edges[-1])
    return [shared(_slice(data, *ends)) for ends in pairwise(edges)]


def _cut_blocks(blocks: list[Delayed], sizes: list[int], edges: list[int]) -> list[Delayed]:
    """Return the same rows in blocks that have the given edges."""
    own = np.cumsum([0, *sizes])
    if own.tolist() == edges:
        return blocks
    recut = []
    for start, stop in pairwise(edges):
        overlapping = np.flatnonzero((own[:-1] < stop) & (own[1:] > start))
        pieces = [
            dask.delayed(_slice)(blocks[index], max(start - own[index], 0), stop - own[index])
            for index in overlapping
        ]
        recut.append(dask.delayed(_join)(pieces))
    return recut


def _slice(block: Block, start: int, stop: int) -> Block:
    return getattr(block, "iloc", block)[start:stop]


def _join(pieces: Sequence[Block]) -> Block:
    if isinstance(pieces[0], pd.DataFrame | pd.Series):
        return pd.concat(pieces)
    return np.concatenate([containers.as_array(piece) for piece in pieces])
