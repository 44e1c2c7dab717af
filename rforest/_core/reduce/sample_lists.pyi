import numpy as np
from numpy.typing import NDArray

from ..._forest.samples import Samples

def group_by_leaf(
    rising_rows: NDArray[np.int32],
    rising_entries: NDArray[np.uint32],
    leaf_of_row: NDArray[np.int32],
    counts: NDArray[np.int64],
    next_places: NDArray[np.int64],
    out_entries: NDArray[np.uint32],
    out_counts: NDArray[np.int64],
) -> None: ...
def encode(
    ends: NDArray[np.int64], entries: NDArray[np.uint32], counts: NDArray[np.int64]
) -> tuple[NDArray[np.uint32], NDArray[np.uint8]]: ...
def find_checkpoints(samples: Samples) -> NDArray[np.void]: ...
