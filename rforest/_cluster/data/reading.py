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
from .rows import Partition, changed_error


@dataclass(frozen=True, eq=False)
class Dataset:
    partitions: list[Delayed]
    without_features: list[Delayed]  # the same, for passes that need only targets and weights
    checksums: Sequence[int]
    n_rows: int
    scale: float  # of the targets; see `Targets`
    percentiles: Array  # roughly, as (percentiles, outputs)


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

    encode, common = dask.delayed(_encode), (shared(draft._schema), shared(draft._class_lists()))
    partitions = [encode(number, own, *common) for number, own in enumerate(raw)]
    # In one graph, so that each partition is seen to before it is spilled.
    partitions, light, facts = dask.persist(
        partitions,
        list(map(dask.delayed(Partition.without_features), partitions)),
        list(map(dask.delayed(_describe), partitions)),
    )
    sizes, checksums, spreads = zip(*dask.compute(*facts), strict=True)
    if sum(sizes) > MAX_ROWS:
        raise ValueError(f"X has {sum(sizes):,} rows; the limit is {MAX_ROWS:,}.")
    percentiles = _percentiles(np.concatenate(spreads))
    return Dataset(partitions, light, checksums, sum(sizes), scale, percentiles)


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
        raise changed_error(number)
    return Partition.of(number, matrix, targets, weights)


def _overflows(matrix: Array) -> bool:
    with np.errstate(over="ignore"):
        return bool(np.isinf(matrix.astype(np.float32, copy=False)).any())


def _holds_all(classes: Array, output: Array) -> bool:
    return set(labels.encode_labels(output, "y")[0].tolist()) <= set(classes.tolist())


def _describe(partition: Partition) -> tuple[int, int, Array]:
    return len(partition.rows), partition.checksum, _percentiles(partition.rows.targets)


def _percentiles(targets: Array) -> Array:
    return np.percentile(targets, np.arange(101), axis=0, method="nearest")


@contextmanager
def _naming(number: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        error.add_note(f"This is in partition {number} of those with rows, counted from its start.")
        raise
