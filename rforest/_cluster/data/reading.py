"""Check and encode partitions as a local fit would check and encode them all together."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import dask
import numpy as np
from dask.delayed import Delayed

from ..._estimators.base import Classifier
from ..._estimators.forest_base import Forest
from ..._estimators.parameters import CRITERIA
from ..._forest.types import MAX_ROWS, Array
from ..._input import labels
from ..._input.containers import as_table
from ..._input.parameters import CategoricalFeatures
from ..._input.schema import Schema
from ..._input.survey import Survey
from ..tasks import combine_all, shared
from .partitions import RawPartition
from .rows import Partition, Rows


@dataclass(frozen=True, eq=False)
class Dataset:
    partitions: list[Delayed]
    n_rows: int
    scale: float  # of the targets; see `Targets`


@dataclass(frozen=True, eq=False)
class _Findings:
    """What some partitions hold."""

    columns: Survey
    outputs: list[Array]  # each one's classes, or its least and greatest number


def read_dataset(draft: Forest, raw: Sequence[Delayed]) -> Dataset:
    """Check the data, and set the attributes of `draft` that describe it."""
    has_classes = isinstance(draft, Classifier)
    survey, declared = dask.delayed(_survey), shared(draft.categorical_features)
    surveys = [survey(number, own, declared, has_classes) for number, own in enumerate(raw)]
    found = combine_all(_merge, surveys, has_classes).compute()
    draft._set_schema(found.columns.schema(draft.monotonic_cst))
    draft.n_outputs_, scale = len(found.outputs), 1.0
    if isinstance(draft, Classifier):
        draft._set_classes(found.outputs)
    else:
        scale = labels.read_numbers(found.outputs, CRITERIA[draft.criterion]).scale

    encode, schema, classes = dask.delayed(_encode), shared(draft._schema), draft._class_lists()
    encoded = dask.persist(
        *(encode(number, own, schema, shared(classes)) for number, own in enumerate(raw))
    )
    sizes, checksums = zip(*dask.compute(*map(dask.delayed(_describe), encoded)), strict=True)
    if sum(sizes) > MAX_ROWS:
        raise ValueError(f"X has {sum(sizes):,} rows; the limit is {MAX_ROWS:,}.")
    partitions = dask.persist(*map(dask.delayed(_unchanged), encoded, checksums))
    return Dataset(list(partitions), sum(sizes), scale)


def _survey(
    number: int, raw: RawPartition, declared: CategoricalFeatures, has_classes: bool
) -> _Findings:
    with _naming(number):
        table, outputs = as_table(raw.X), labels.target_columns(raw.y)
        if not has_classes:
            outputs = list(map(labels.finite_numbers, outputs))
        return _Findings(Survey.of(table, declared), _distil(outputs, has_classes))


def _merge(findings: Sequence[_Findings], has_classes: bool) -> _Findings:
    by_output = zip(*(found.outputs for found in findings), strict=True)
    outputs = _distil(list(map(np.concatenate, by_output)), has_classes)
    return _Findings(Survey.merge([found.columns for found in findings]), outputs)


def _distil(outputs: list[Array], has_classes: bool) -> list[Array]:
    if has_classes:
        return [labels.encode_labels(output, "y")[0] for output in outputs]
    return [np.array([output.min(), output.max()]) for output in outputs]


def _encode(number: int, raw: RawPartition, schema: Schema, classes: list[Array]) -> Partition:
    with _naming(number):
        table, outputs = as_table(raw.X), labels.target_columns(raw.y)
        matrix = schema.encode(table)
        if not isinstance(matrix, np.ndarray):
            matrix = matrix.tocsr()
        elif _overflows(matrix):
            raise schema.too_large_error(matrix)
        if classes:
            targets = labels.read_classes(outputs, classes)[0].values
        else:
            targets = np.column_stack(list(map(labels.finite_numbers, outputs)))
        weights = labels.row_weights(raw.sample_weight, len(targets))
    if len(targets) != matrix.shape[0] or not all(map(_holds_all, classes, outputs)):
        raise _changed_error(number)
    return Partition.of(number, Rows(matrix, targets, weights))


def _overflows(matrix: Array) -> bool:
    with np.errstate(over="ignore"):
        return bool(np.isinf(matrix.astype(np.float32, copy=False)).any())


def _holds_all(classes: Array, output: Array) -> bool:
    return set(labels.encode_labels(output, "y")[0].tolist()) <= set(classes.tolist())


def _describe(partition: Partition) -> tuple[int, int]:
    return len(partition.rows), partition.checksum


def _unchanged(partition: Partition, checksum: int) -> Partition:
    """Dask repeats this step too when it computes a lost partition again."""
    if partition.checksum != checksum:
        raise _changed_error(partition.number)
    return partition


def _changed_error(number: int) -> RuntimeError:
    return RuntimeError(
        f"Partition {number} was lost with a worker, and its source gave other rows the second "
        "time. Give any random step a seed, or write the data to files and fit on those."
    )


@contextmanager
def _naming(number: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        error.add_note(f"This is in partition {number} of those with rows, counted from its start.")
        raise
