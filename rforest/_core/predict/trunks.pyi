import numpy as np
from numpy.typing import NDArray

from ..._forest.tree import Tree

def trim_trees(
    trees: list[Tree], least_share: float
) -> tuple[
    NDArray[np.void],
    NDArray[np.int64],
    NDArray[np.int32],
    NDArray[np.int32],
    NDArray[np.int64],
    float,
]: ...
def sort_by_feature(
    features: NDArray[np.int32], items: NDArray[np.int64], next_places: NDArray[np.int64]
) -> NDArray[np.int64]: ...
def lay_out_index(
    items: NDArray[np.int64], counts: NDArray[np.int64], all_splits: NDArray[np.void]
) -> tuple[NDArray[np.void], NDArray[np.int32], int]: ...
