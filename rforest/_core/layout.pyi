from typing import Any

from numpy import dtype
from numpy.typing import NDArray

BRANCH: dtype[Any]

def pack(branches: NDArray[Any], n_features: int, wide: bool = False) -> NDArray[Any]: ...
def unpack(nodes: NDArray[Any], n_features: int) -> NDArray[Any]: ...
def check_nodes(nodes: NDArray[Any], n_categories: NDArray[Any], pool: NDArray[Any]) -> None: ...
