"""Check what a causal forest is given for each row, besides X and y."""

import zlib

import numpy as np
from narwhals.dependencies import get_pandas
from numpy.typing import ArrayLike

from .._forest.types import Array
from . import containers
from .cells import with_nan_for_missing

_LARGEST_DOSE = 1e100
_FEW_ROWS, _SMALL_SHARE = 10, 0.02
_FOR_TREATMENTS = " Say which rows were treated, as in treatment=(arm == 'drug')."


def read_treatment(treatment: ArrayLike, counts: Array) -> tuple[Array, bool]:
    """Return it, and whether it is binary in the rows that count. Two values become 0 and 1."""
    values = read_row_numbers(treatment, "treatment", len(counts), _FOR_TREATMENTS)
    counted = values[counts]
    low, high = counted.min(), counted.max()
    if low == high:
        raise ValueError(
            f"treatment is {low:g} in every row with weight, so there is nothing to compare."
        )
    is_binary = bool(((counted == low) | (counted == high)).all())
    can_square = max(-low, high) > 1 / _LARGEST_DOSE and abs(values).max() < _LARGEST_DOSE
    if not (is_binary or can_square):
        raise ValueError("The values of treatment are too large or small to square; rescale them.")
    if not is_binary:
        _check_dose(treatment, counted)
    return 1.0 * (values == high) if is_binary else values, is_binary


def _check_dose(given: ArrayLike, values: Array) -> None:
    """Refuse the names of several arms, and two arms with a few stray codes."""
    if getattr(getattr(given, "dtype", None), "ordered", None) is False:
        raise ValueError(
            "treatment is a category with more than two arms. Fit each arm against the control, "
            "or convert it to numbers if it is a dose."
        )
    distinct, counts = np.unique(values, return_counts=True)
    usual = np.sort(distinct[np.argsort(counts, kind="stable")[-2:]])
    is_stray, squares = ~np.isin(values, usual), np.square(values - values.mean())
    are_few = is_stray.sum() < min(max(_FEW_ROWS, _SMALL_SHARE * len(values)), np.sort(counts)[-2])
    if are_few and squares[is_stray].sum() > squares[~is_stray].sum():
        raise ValueError(
            f"treatment is {usual[0]:g} or {usual[1]:g} in all but {is_stray.sum()} of the rows. "
            f"Values such as {values[squares.argmax()]:g} would make it a dose, and decide its "
            "effect. If they mark missing values, drop those rows."
        )


def index_checksums(given: object) -> Array | None:
    """Return two checksums of a pandas index: one that ignores its order, and one that does not."""
    pandas = get_pandas()
    if pandas is None or not isinstance(given, pandas.Series | pandas.DataFrame):
        return None
    hashes = pandas.util.hash_pandas_object(given.index).to_numpy().astype("<u8")
    return np.array([zlib.crc32(own.data) for own in (np.sort(hashes), hashes)], np.int64)


def check_order(of_rows: Array | None, /, **arguments: object) -> None:
    """Arguments are matched to the rows by position, where pandas would match them by label."""
    if of_rows is None:
        return
    for name, given in arguments.items():
        if (own := index_checksums(given)) is not None and (own == of_rows).tolist() == [1, 0]:
            raise ValueError(
                f"{name} has the index of the training rows, but in another order. Pass "
                f"{name}.loc[X.index] to match by label, or {name}.to_numpy() to match by position."
            )


def read_row_numbers(given: ArrayLike, name: str, n_rows: int, hint: str = "") -> Array:
    """Return a finite number for each row. One number stands for all."""
    if isinstance(given, str):
        raise ValueError(f"{name} takes a column's values, not its name: pass table[{given!r}].")
    values = _one_per_row(np.full(n_rows, given) if np.isscalar(given) else given, name, n_rows)
    values = with_nan_for_missing(values)
    if values.dtype.kind not in "bfiu":
        raise ValueError(f"{name} must hold numbers, not values such as {str(values[0])!r}.{hint}")
    numbers = values.astype(np.float64)
    if not (is_finite := np.isfinite(numbers)).all():
        raise ValueError(
            f"{name} is missing or infinite in row {is_finite.argmin()}, and in "
            f"{np.count_nonzero(~is_finite):,} of {n_rows:,} rows in all. Leave those rows out."
        )
    return numbers


def read_subset(subset: ArrayLike | None, n_rows: int) -> Array:
    """Return a flag for each training row."""
    if subset is None:
        return np.ones(n_rows, bool)
    flags = _one_per_row(subset, "subset", n_rows)
    if flags.dtype.kind != "b" and not all(isinstance(flag, bool | np.bool_) for flag in flags):
        raise ValueError("subset must be True or False for each training row, and never missing.")
    if not flags.any():
        raise ValueError("subset is False in every row.")
    return flags.astype(bool)


def _one_per_row(given: ArrayLike, name: str, n_rows: int) -> Array:
    values = containers.as_array(given)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must have one value for each of the {n_rows} training rows, but its shape is "
            f"{values.shape}."
        )
    return values.ravel()
