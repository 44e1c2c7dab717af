"""Evaluate the user's collections once, and keep rows, targets and weights together."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from typing import TypeAlias, TypeGuard

import dask
import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import scipy.sparse
from dask.delayed import Delayed
from numpy.typing import ArrayLike

from ..._forest.types import Array
from ..._input import containers
from ..tasks import Sized, shared

Collection: TypeAlias = dask.array.Array | dask.dataframe.DataFrame | dask.dataframe.Series
Block: TypeAlias = Array | pd.DataFrame | pd.Series | scipy.sparse.sparray

# The names of some of Dask's tasks.
_FRAME_TO_ARRAY = re.compile(r"(.+-)?values-[0-9a-f]+")
_SHUFFLE_ON_DISK = re.compile(r"zpartd-.+")


@dataclass(frozen=True, eq=False)
class RawPartition(Sized):
    """Some rows as the user gave them. Dask keeps, loses and computes the three as one."""

    X: Block
    y: Block | None
    sample_weight: Block | None


def blocks_of(data: Collection, optimize: bool = False) -> list[Delayed]:
    """Return a collection's runs of whole rows.

    Collections that are optimised apart each get their own copy of the tasks that they shared.
    """
    if not _is_collection(data):
        raise TypeError(f"X must be a Dask array or data frame, not {type(data).__name__}.")
    if not isinstance(data, dask.array.Array):
        return list(data.to_delayed(optimize_graph=optimize))
    whole_rows = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    return list(whole_rows.to_delayed(optimize_graph=optimize).ravel())


def evaluate_once(
    X: Collection, y: Collection | ArrayLike, sample_weight: Collection | ArrayLike | None
) -> list[Delayed]:
    """Return a `RawPartition` for each partition of X that has rows, kept on the workers."""
    others = {"y": y, "sample_weight": sample_weight}
    _refuse_unpaired([X, *others.values()])
    lazy = [blocks_of(data) if _is_collection(data) else [] for data in others.values()]
    sources = [dask.delayed(RawPartition)(*own) for own in zip_longest(blocks_of(X), *lazy)]
    kept, lengths = dask.persist(sources, list(map(dask.delayed(_lengths), sources)))
    own_edges, *other_edges = np.cumsum([(0, 0, 0), *dask.compute(*lengths)], axis=0).T.tolist()
    if not own_edges[-1]:
        raise ValueError("X has no rows.")

    runs = {number: run for number, run in enumerate(pairwise(own_edges)) if run[0] < run[1]}
    recut: dict[str, Sequence[object]] = {}
    for (name, data), edges in zip(others.items(), other_edges, strict=True):
        if data is None:
            continue
        if not _is_collection(data):
            recut[name] = _cut_local(name, data, list(runs.values()))
        elif edges != own_edges:
            _check_length(name, edges[-1], own_edges[-1])
            blocks = [getattr(partition, name) for partition in kept]
            recut[name] = [_cut_blocks(blocks, edges, *run) for run in runs.values()]
    if not recut:
        return [kept[number] for number in runs]
    return [
        dask.delayed(replace)(kept[number], **{name: own[index] for name, own in recut.items()})
        for index, number in enumerate(runs)
    ]


def _is_collection(data: object) -> TypeGuard[Collection]:
    return isinstance(data, Collection)


def _lengths(raw: RawPartition) -> list[int]:
    return [0 if block is None else block.shape[0] for block in vars(raw).values()]


def _check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {n_rows} rows, but {name} has {length}."
        )


def _cut_local(name: str, data: ArrayLike, runs: list[tuple[int, int]]) -> list[object]:
    """Cut data that the client holds. What cannot be cut is judged by each partition."""
    if np.isscalar(data) or scipy.sparse.issparse(data):
        return [data] * len(runs)
    whole: Block = data if containers.is_frame(data) else np.atleast_1d(containers.as_array(data))
    _check_length(name, len(whole), runs[-1][1])
    return [shared(_slice(whole, *run)) for run in runs]


def _cut_blocks(blocks: list[Delayed], edges: list[int], start: int, stop: int) -> Delayed:
    """Return a run of the rows that the blocks have between their edges."""
    pieces = [
        dask.delayed(_slice)(block, max(start - first, 0), stop - first)
        for block, (first, end) in zip(blocks, pairwise(edges), strict=True)
        if max(first, start) < min(end, stop)
    ]
    return dask.delayed(_join)(pieces)


def _slice(block: Block, start: int, stop: int) -> Block:
    return getattr(block, "iloc", block)[start:stop]


def _join(pieces: Sequence[Block]) -> Block:
    if isinstance(pieces[0], pd.DataFrame | pd.Series):
        return pd.concat(pieces)
    return np.concatenate([containers.as_array(piece) for piece in pieces])


def _refuse_unpaired(inputs: Sequence[object]) -> None:
    """Refuse arrays that were made one by one from a frame whose rows have no fixed order.

    Dask gives each such array a copy of the frame's tasks, so nothing can keep their rows paired.
    """
    collections = list(filter(_is_collection, inputs))
    arrays = [data for data in collections if isinstance(data, dask.array.Array)]
    tasks = {str(key[0] if isinstance(key, tuple) else key) for a in arrays for key in a.dask}
    n_copies = len(list(filter(_FRAME_TO_ARRAY.fullmatch, tasks)))
    if n_copies + (len(arrays) < len(collections)) < 2:
        return
    if any(map(_SHUFFLE_ON_DISK.fullmatch, tasks)) or not _is_repeatable(collections[-1]):
        raise ValueError(
            "The inputs were turned into arrays one by one, from a frame whose rows have no fixed "
            "order, so their rows do not match. Pass the frame's columns as they are, without "
            ".values or .to_dask_array()."
        )


def _is_repeatable(data: Collection) -> bool:
    once, twice = (dask.compute(*map(dask.delayed(_checksum), blocks_of(data))) for _ in range(2))
    return bool(once == twice)


def _checksum(block: Block) -> int:
    return zlib.crc32(pd.util.hash_array(np.asarray(block).ravel()))
