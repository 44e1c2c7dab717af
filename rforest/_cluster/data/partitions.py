"""Evaluate the user's collections once, and keep rows, targets and weights together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest

import dask
import numpy as np
import pandas as pd
import scipy.sparse
from dask.delayed import Delayed
from numpy.typing import ArrayLike

from ..._input import containers
from ..tasks import Sized, on_each, shared
from .blocks import Block, Collection, blocks_of, check_collection, is_collection
from .pairing import Input, labels_of, matching_rows


@dataclass(frozen=True, eq=False)
class RawPartition(Sized):
    """Some rows as the user gave them. Dask keeps, loses and computes the three as one."""

    X: Block
    y: Block | None
    sample_weight: Block | None


def evaluate_once(
    X: Collection, y: Collection | ArrayLike, sample_weight: Collection | ArrayLike | None
) -> list[Delayed]:
    """Return a `RawPartition` for each partition of X that has rows, kept on the workers."""
    check_collection(X)
    given = {"X": X, "y": y, "sample_weight": sample_weight}
    lazy = [blocks_of(data) if is_collection(data) else [] for data in given.values()]
    sources = [dask.delayed(RawPartition)(*own) for own in zip_longest(*lazy)]
    kept, facts = dask.persist(sources, on_each(_describe, sources))
    lengths, likenesses = zip(*dask.compute(*facts), strict=True)
    own_edges, *other_edges = np.cumsum([(0, 0, 0), *lengths], axis=0).T.tolist()
    if not own_edges[-1]:
        raise ValueError("X has no rows.")

    table, *others = (
        Input(name, data, [getattr(partition, name) for partition in kept[: len(blocks)]])
        for (name, data), blocks in zip(given.items(), lazy, strict=True)
    )
    runs = {number: run for number, run in enumerate(pairwise(own_edges)) if run[0] < run[1]}
    recut: dict[str, Sequence[object]] = {}
    for other, edges, is_alike in zip(others, other_edges, np.all(likenesses, axis=0), strict=True):
        is_in_place = is_alike and edges == own_edges and table.is_evaluated_with(other)
        if other.data is not None and not is_in_place:
            recut[other.name] = _cut_like(table, other, edges, list(runs.values()))
    if not recut:
        return [kept[number] for number in runs]
    return [
        dask.delayed(replace)(kept[number], **{name: own[index] for name, own in recut.items()})
        for index, number in enumerate(runs)
    ]


def _describe(raw: RawPartition) -> tuple[list[int], list[bool]]:
    """Return the blocks' lengths, and whether y and the weights are labelled as X is, if at all."""
    blocks = list(vars(raw).values())
    ours, *others = map(labels_of, blocks)
    are_alike = [ours is None or theirs is None or ours.equals(theirs) for theirs in others]
    return [0 if block is None else block.shape[0] for block in blocks], are_alike


def _cut_like(
    X: Input, other: Input, edges: list[int], runs: list[tuple[int, int]]
) -> Sequence[object]:
    """Return what belongs to each run of X's rows. What cannot be cut is judged with each."""
    data, blocks = other.data, other.blocks
    if np.isscalar(data) or scipy.sparse.issparse(data):
        return [data] * len(runs)
    if blocks:
        _check_length(other.name, edges[-1], runs[-1][1])
    else:
        whole: Block = (
            data if containers.is_frame(data) else np.atleast_1d(containers.as_array(data))
        )
        _check_length(other.name, len(whole), runs[-1][1])
    if (rows := matching_rows(X, other)) is not None:
        whole = (pd.concat(dask.compute(*blocks)) if blocks else whole).take(rows)
    elif blocks:
        return [_cut_blocks(blocks, edges[: len(blocks) + 1], *run) for run in runs]
    return [shared(_slice(whole, *run)) for run in runs]


def _check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {n_rows} rows, but {name} has {length}."
        )


def _cut_blocks(blocks: Sequence[Delayed], edges: list[int], start: int, stop: int) -> Delayed:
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
