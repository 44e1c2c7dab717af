"""Check and encode partitions as a local fit would check and encode them all together."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import dask
import numpy as np
from dask.delayed import Delayed

from ..._forest.tree import Shape
from ..._forest.types import MAX_ROWS, Array
from ..._input import labels
from ..._input.containers import as_table
from ..._input.parameters import CategoricalFeatures
from ..._input.schema import Schema
from ..._input.summaries import Tally
from ..._input.survey import Survey
from ..._model.identifiers import are_identifiers
from ..._model.outcomes import Classification, Outcome, Regression, shape_of
from ..._model.spec import ForestSpec
from ..tasks import combine_all, on_each, shared
from .copies import has_copies, with_copies_marked
from .partitions import RawPartition
from .rows import Partition, changed_error


@dataclass(frozen=True, eq=False)
class Dataset:
    schema: Schema
    outcome: Outcome
    partitions: list[Delayed]
    without_features: list[Delayed]  # the same, for passes that need only targets and weights
    checksums: Sequence[int]
    n_rows: int
    scale: float  # of the targets; see `Targets`
    percentiles: Array  # roughly, as (percentiles, outputs)
    has_copies: bool = False

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.schema, self.outcome)


@dataclass(frozen=True, eq=False)
class _Findings:
    """What some partitions hold."""

    columns: Survey
    outputs: list[Array]  # each one's classes, or its least and greatest number


def read_dataset(spec: ForestSpec, raw: Sequence[Delayed]) -> Dataset:
    has_classes = spec.targets is Classification
    survey, declared = dask.delayed(_survey), shared(spec.columns.categorical_features)
    surveys = [survey(number, own, declared, has_classes) for number, own in enumerate(raw)]
    found = combine_all(_merge, surveys, has_classes).compute()
    schema = found.columns.schema(spec.columns.monotonic_cst)
    schema = schema.without_levels(_identifiers(found.columns, schema))
    scale = 1.0 if has_classes else labels.read_numbers(found.outputs, spec.criterion).scale
    outcome = Classification(found.outputs) if has_classes else Regression(len(found.outputs))

    encode, common = dask.delayed(_encode), (shared(schema), shared(outcome.classes))
    partitions = [encode(number, own, *common) for number, own in enumerate(raw)]
    # In one graph, so that each partition is seen to before it is spilled.
    light, facts = on_each(Partition.without_features, partitions), on_each(_describe, partitions)
    partitions, light, facts = dask.persist(partitions, light, facts)
    sizes, checksums, spreads = zip(*dask.compute(*facts), strict=True)
    if sum(sizes) > MAX_ROWS:
        raise ValueError(f"X has {sum(sizes):,} rows; the limit is {MAX_ROWS:,}.")
    percentiles = _percentiles(np.concatenate(spreads))
    data = Dataset(schema, outcome, partitions, light, checksums, sum(sizes), scale, percentiles)
    minds_copies = spec.needs_out_of_bag or schema.levels
    if not (minds_copies and has_copies(partitions, data.shape, data.n_rows)):
        return data
    marked = on_each(with_copies_marked, partitions, data.shape, data.n_rows)
    marked, light = dask.persist(marked, on_each(Partition.without_features, marked))
    return replace(data, partitions=marked, without_features=light, has_copies=True)


def _identifiers(survey: Survey, schema: Schema) -> list[int]:
    """Return the categories that hold identifiers, unless they are all that there is."""
    columns = [
        column
        for column in schema.levels
        if isinstance(tally := survey.summaries[column], Tally) and are_identifiers(tally.counts)
    ]
    return columns if len(columns) < schema.n_features else []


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
        matrix = schema.refuse_too_large(schema.encode(table))
        matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
        if classes:
            targets = labels.read_classes(outputs, classes)[0].values
        else:
            targets = np.column_stack(list(map(labels.finite_numbers, outputs)))
        weights = labels.row_weights(raw.sample_weight, len(targets))
    if len(targets) != matrix.shape[0] or not all(map(_holds_all, classes, outputs)):
        raise changed_error(number)
    return Partition.of(number, matrix, targets, weights)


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
