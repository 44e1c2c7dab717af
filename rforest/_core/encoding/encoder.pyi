import numpy as np
from numpy.typing import NDArray

FOLDS: int

def draw_folds(units: NDArray[np.int64], seed: int) -> NDArray[np.uint8]: ...
def draw_scores(
    targets: NDArray[np.int32 | np.float64], n_values: int, seed: int
) -> NDArray[np.float64]: ...
def sum_levels(
    levels: NDArray[np.unsignedinteger],
    starts: NDArray[np.int64],
    folds: NDArray[np.uint8],
    scores: NDArray[np.float64],
    weights: NDArray[np.float64],
    weight_scale: float,
) -> NDArray[np.float64]: ...
def look_up_ranks(
    levels: NDArray[np.unsignedinteger],
    starts: NDArray[np.int64],
    folds: NDArray[np.uint8],
    ranks: NDArray[np.int32],
    codes: NDArray[np.unsignedinteger],
) -> None: ...
def make_encodings(
    sums: NDArray[np.float64],
    starts: NDArray[np.int64],
    rows_to_unfold: NDArray[np.float64],
    seed: int,
) -> tuple[NDArray[np.float32], NDArray[np.int32], NDArray[np.float32], NDArray[np.int64]]: ...
def split_levels_in_order(
    array: NDArray[np.void],
    pool: NDArray[np.uint32],
    n_features: int,
    sources: NDArray[np.int32],
    starts: NDArray[np.int64],
    encoded: NDArray[np.float32],
) -> tuple[NDArray[np.uint32], list[int]]: ...
