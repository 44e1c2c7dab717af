"""Dask's collections as runs of whole rows."""

from typing import TypeAlias, TypeGuard

import dask.array
import dask.dataframe
import pandas as pd
import scipy.sparse
from dask.delayed import Delayed

from ..._forest.types import Array

Frame: TypeAlias = dask.dataframe.DataFrame | dask.dataframe.Series
Collection: TypeAlias = dask.array.Array | Frame
Block: TypeAlias = Array | pd.DataFrame | pd.Series | scipy.sparse.sparray


def is_collection(data: object) -> TypeGuard[Collection]:
    return isinstance(data, Collection)


def check_collection(X: object) -> None:
    if not is_collection(X):
        raise TypeError(f"X must be a Dask array or data frame, not {type(X).__name__}.")


def blocks_of(data: Collection, optimize: bool = False) -> list[Delayed]:
    """Return a collection's runs of whole rows.

    Collections that are optimised apart each get their own copy of the tasks that they shared.
    """
    if not isinstance(data, dask.array.Array):
        return list(data.to_delayed(optimize_graph=optimize))
    whole_rows = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    return list(whole_rows.to_delayed(optimize_graph=optimize).ravel())
