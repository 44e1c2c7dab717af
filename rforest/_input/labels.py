"""Check the user's targets, weights and groups."""

from collections.abc import Hashable, Mapping
from typing import TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from .._core.data.draws import balancing_weights
from .._forest.settings import Criterion
from .._forest.targets import Targets
from .._forest.types import MAX_CLASSES, Array
from . import containers
from .cells import factorize, is_missing, with_nan_for_missing

ClassWeights: TypeAlias = Mapping[Hashable, float] | list[Mapping[Hashable, float]]


class SparseTargetError(ValueError, TypeError):
    """scikit-learn's forests raise the one, and its trees the other."""


def target_columns(y: containers.TableLike | None) -> list[Array]:
    """Return each output in its own type."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if scipy.sparse.issparse(y):
        raise SparseTargetError("sparse multilabel-indicator for y is not supported.")
    if not containers.is_frame(y):
        y = containers.as_array(y)
        y = y[:, None] if y.ndim == 1 else y
    table = containers.wrap(y)
    if len(shape := table.shape) != 2 or shape[1] == 0:
        raise ValueError(f"y must have a label, or a row of labels, per row of X; got {shape}.")
    if shape[0] == 0:
        raise ValueError("y has no rows.")
    return [table.array_of(output) for output in range(shape[1])]


def check_length(n_labels: int, n_rows: int) -> None:
    if n_labels != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {[n_rows, n_labels]}. "
            f"Number of labels={n_labels} does not match number of samples={n_rows}."
        )


def read_numbers(columns: list[Array], criterion: Criterion) -> Targets:
    y = np.column_stack([finite_numbers(column) for column in columns])
    with np.errstate(over="ignore"):
        if np.isinf(np.ptp(y, axis=0)).any():
            raise ValueError("The range of y is too large for dtype('float64'); scale it down.")
    if criterion is Criterion.POISSON:
        if y.min() < 0:
            raise ValueError(
                "Some value(s) of y are negative which is not allowed for Poisson regression."
            )
        if y.max() == 0:
            raise ValueError(
                "Sum of y is not strictly positive which is necessary for Poisson regression: "
                "y is not positive anywhere, so there is no Poisson rate to learn."
            )
    return Targets.of_numbers(y, criterion)


def finite_numbers(column: Array) -> Array:
    if column.dtype.kind in "mMc":
        what = "Complex data" if column.dtype.kind == "c" else "Dates and durations are"
        raise ValueError(f"{what} not supported as y; convert it to real numbers.")
    column = with_nan_for_missing(column)
    try:
        numbers = column.astype(np.float64, copy=False)
    except ValueError as error:
        raise ValueError(f"A regressor needs numbers as y ({error}); use a classifier.") from None
    if not np.isfinite(numbers).all():
        row = np.isfinite(numbers).argmin()
        what = "NaN" if np.isnan(numbers[row]) else "infinity"
        raise ValueError(f"Input y contains {what}, in row {row}.")
    return numbers


def read_classes(
    columns: list[Array], known: list[Array] | None = None
) -> tuple[Targets, list[Array]]:
    """Return the targets and each output's classes, which are `known` or else found."""
    classes, codes = [], []
    for output, column in enumerate(columns):
        found, indices = encode_labels(column, "y")
        if found.dtype.kind == "O" and any(isinstance(c, float) and c % 1 for c in found):
            raise ValueError("Unknown label type: continuous. Use a regressor for such a target.")
        if found.dtype.kind in "fc" or 2 * len(found) > len(column):
            # This refuses continuous targets, and warns of ones that look so.
            check_classification_targets(indices if found.dtype.kind in "OS" else column)
        classes.append(found if known is None else known[output])
        codes.append(classes[-1].searchsorted(found).astype(np.int32)[indices])
    n_classes = tuple(map(len, classes))
    if sum(n_classes) > MAX_CLASSES:
        raise ValueError(f"y has {sum(n_classes):,} classes; the limit is {MAX_CLASSES:,}.")
    return Targets.of_classes(np.column_stack(codes), n_classes), classes


def encode_labels(column: Array, name: str) -> tuple[Array, Array]:
    """Return the sorted distinct labels, in the column's type, and each row's index among them."""
    distinct, indices = factorize(column)
    if missing := [index for index, value in enumerate(distinct) if is_missing(value)]:
        row = np.isin(indices, missing).argmax()
        raise ValueError(f"Input {name} contains NaN or another missing value, in row {row}.")
    try:
        order = sorted(range(len(distinct)), key=distinct.__getitem__)
    except TypeError:
        types = sorted({type(value).__name__ for value in distinct})
        raise ValueError(f"Unknown label type: {name} mixes {' and '.join(types)}.") from None
    labels = np.fromiter((distinct[index] for index in order), column.dtype, len(order))
    return labels, np.argsort(order)[indices] if column.dtype.kind == "O" else indices


def count_groups(groups: Array, weights: Array | None) -> int:
    """Return how many groups have a row with weight."""
    return int(np.count_nonzero(np.bincount(groups, None if weights is None else weights != 0)))


def read_groups(groups: ArrayLike | None, n_rows: int) -> tuple[Array | None, Array | None]:
    """Return each row's group, numbered from 0, and the groups' labels."""
    if groups is None:
        return None, None
    groups = containers.as_array(groups)
    if groups.shape != (n_rows,):
        raise ValueError(f"sample_groups has shape {groups.shape}, expected {(n_rows,)}.")
    names, numbers = encode_labels(groups, "sample_groups")
    return numbers.astype(np.int32), names


def read_weights(sample_weight: ArrayLike | None, n_rows: int) -> Array | None:
    weights = row_weights(sample_weight, n_rows)
    return None if weights is None else check_total(weights)


def row_weights(sample_weight: ArrayLike | None, n_rows: int) -> Array | None:
    """Check each weight, but not their total."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        containers.as_array(sample_weight),
        ensure_2d=False,
        dtype=np.float64,
        copy=True,
        input_name="sample_weight",
    )
    if weights.ndim != 1:
        raise ValueError("Sample weights must be 1D array or scalar.")
    if len(weights) != n_rows:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}!")
    return weights


def check_total(weights: Array) -> Array:
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.isfinite(np.abs(weights).sum()):
            raise ValueError("The weights must have a finite sum in float64; scale them down.")
    if weights.sum() <= 0:
        raise ValueError("The weights must have a positive sum, but too many are negative.")
    return weights


def weigh_classes(
    class_weight: ClassWeights | str,
    weights: Array | None,
    targets: Targets,
    classes: list[Array],
) -> Array:
    """Return the weights times the weights of each row's classes."""
    if isinstance(class_weight, str):
        factors = balancing_weights(targets.values, weights)
    else:
        factors = class_factors(class_weight, classes)[targets.values].prod(axis=1)
    return check_total(factors if weights is None else weights * factors)


def class_factors(class_weight: ClassWeights, classes: list[Array]) -> Array:
    """Return the weight of each class, of one output after another."""
    tables = [class_weight] if isinstance(class_weight, Mapping) else class_weight
    if len(tables) != len(classes) or not all(isinstance(table, dict) for table in tables):
        raise ValueError(
            "For multi-output, number of elements in class_weight should match number of outputs: "
            f"give a list of {len(classes)} dicts."
        )
    pairs = zip(tables, classes, strict=True)
    return np.concatenate([_look_up(table, found.tolist()) for table, found in pairs])


def _look_up(table: Mapping[Hashable, float], labels: list[Hashable]) -> Array:
    # A fold may lack a class, and a class may be left at 1; both at once look like a typo.
    unweighted = [label for label in labels if label not in table]
    if unweighted and len(labels) - len(unweighted) != len(table):
        raise ValueError(f"The classes, {unweighted}, are not in class_weight")
    return np.array([table.get(label, 1) for label in labels], np.float64)
