from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Branches: TypeAlias = NDArray[np.void]
_Nodes: TypeAlias = NDArray[np.uint32 | np.uint64]

BRANCH: np.dtype[np.void]
ORDER_RANK_BITS: int
ORDER_ALIGNMENT: int

def pack(array: _Branches, n_features: int, wide: bool = False) -> _Nodes: ...
def unpack(nodes: _Nodes, n_features: int) -> _Branches: ...
def levels_going_left(
    splits: _Branches, pool: NDArray[np.uint32], n_levels: int
) -> NDArray[np.bool_]: ...
def check_nodes(
    nodes: _Nodes, n_categories: NDArray[np.int32], pool: NDArray[np.uint32]
) -> None: ...
def narrowest(values: NDArray[np.uint32 | np.int64 | np.float64]) -> NDArray[np.number]: ...
