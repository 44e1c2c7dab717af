from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Ints: TypeAlias = NDArray[np.int32]

def preorder_ids(lefts: _Ints) -> _Ints: ...
def depths(lefts: _Ints) -> _Ints: ...
def first_tests(lefts: _Ints, is_test: NDArray[np.uint8]) -> _Ints: ...
def mix_upwards(lefts: _Ints, shares: NDArray[np.float64], values: NDArray[np.float64]) -> None: ...
def least_gain(settings: object, scale: float) -> float: ...
def select_splits(
    lefts: _Ints,
    gains: NDArray[np.float64],
    is_allowed: NDArray[np.uint8],
    settings: object,
    scale: float,
) -> NDArray[np.intp]: ...
def count_paths(leaves: NDArray[np.intp], depths: _Ints, lengths: NDArray[np.int64]) -> None: ...
def write_paths(
    leaves: NDArray[np.intp],
    parents: _Ints,
    depths: _Ints,
    first_id: int,
    ends: NDArray[np.int64],
    out: NDArray[np.int32 | np.int64],
) -> None: ...
