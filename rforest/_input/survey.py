"""Learn a schema from training data, whole or in parts. Parts give what the whole would."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from .._forest.types import Array
from .kinds import NUMBERS, Categories, Dates, Kind
from .parameters import CategoricalFeatures, Constraints, declared_categories, read_directions
from .schema import Schema, column_title, naming_errors, refuse_sparse
from .summaries import Ambiguity, Measured, Summary, Tally, merge_summaries, summarize
from .table import Table

_NUMERIC = Measured("number")


@dataclass(frozen=True)
class Survey:
    """What some rows show of their columns. Nothing is decided until `schema` is called."""

    n_rows: int
    n_columns: int
    labels: Sequence[Hashable] | None
    names: tuple[str, ...] | None
    declared: frozenset[int]
    summaries: dict[int, Summary]  # a column without one holds numbers

    @classmethod
    def of(cls, table: Table, categorical_features: CategoricalFeatures) -> "Survey":
        names, declared = table.names, frozenset(declared_categories(table, categorical_features))
        if declared:
            refuse_sparse(table)
        summaries: dict[int, Summary] = {}
        if table.numbers is None:
            to_read = set(range(table.shape[1]))
        else:
            to_read = {*declared, *_start_with_nan(table.numbers)}
            summaries = dict.fromkeys(table.boolean_columns(), Measured("boolean"))

        def summarize_column(index: int) -> Summary:
            with naming_errors(table.labels, index):
                cells = table.column(index)
                return Tally.of(cells) if index in declared else summarize(cells)

        indices = sorted(to_read)
        summaries |= zip(indices, table.map_columns(summarize_column, indices), strict=True)
        return cls(*table.shape, table.labels, names, declared, summaries)

    @staticmethod
    def merge(surveys: Iterable["Survey"]) -> "Survey":
        """Return the survey of some parts' rows, one part after another."""
        return reduce(Survey._followed_by, surveys)

    def _followed_by(self, other: "Survey") -> "Survey":
        if (self.n_columns, self.names) != (other.n_columns, other.names):
            raise ValueError("The parts of X do not have the same columns.")
        summaries = {}
        for index in sorted(self.summaries.keys() | other.summaries.keys()):
            first, second = (part.summaries.get(index, _NUMERIC) for part in (self, other))
            with naming_errors(self.labels, index):
                summaries[index] = merge_summaries(first, second, self.n_rows)
        n_rows, declared = self.n_rows + other.n_rows, self.declared | other.declared
        return Survey(n_rows, self.n_columns, self.labels, self.names, declared, summaries)

    def schema(self, monotonic_cst: Constraints = None) -> Schema:
        """Decide each column's kind, or raise one error for all that are ambiguous."""
        kinds: dict[int, Kind] = {}
        doubts: dict[int, Ambiguity] = {}
        for index, summary in sorted(self.summaries.items()):
            with naming_errors(self.labels, index):
                if index in self.declared and isinstance(summary, Tally):
                    kinds[index] = summary.categories()
                elif isinstance(found := summary.kind(), Ambiguity):
                    doubts[index] = found
                elif found != NUMBERS:
                    kinds[index] = found
            if isinstance(kind := kinds.get(index), Categories) and self._has_missing(summary):
                kinds[index] = kind.with_missing()
        if doubts:
            raise ValueError(self._explain(doubts))
        if dates := {index: kind for index, kind in kinds.items() if isinstance(kind, Dates)}:
            # The calendar parts of a constrained date would let predictions fall as it rises.
            directions = read_directions(monotonic_cst, self.names, self.n_columns)
            kinds |= {i: replace(kind, parts=()) for i, kind in dates.items() if directions[i]}
        return Schema(self.n_columns, kinds, self.names)

    def _has_missing(self, summary: Summary) -> bool:
        return isinstance(summary, Tally) and summary.counts.sum() < self.n_rows

    def _explain(self, doubts: dict[int, Ambiguity]) -> str:
        """Name each column, and give each remedy once."""
        lines, remedies = [], set()
        for index, doubt in doubts.items():
            title = column_title(self.labels, index)
            line = f"{title} holds text ({doubt.cell!r} in row {doubt.row})."
            if doubt.remedy not in remedies:
                remedies.add(doubt.remedy)
                line += (
                    f" {doubt.remedy}; if the column is a category, list it in "
                    "categorical_features."
                )
            lines.append(line)
        return "\n".join(lines)


def _start_with_nan(numbers: Array) -> list[int]:
    """Return the only columns of a matrix that can be empty."""
    is_dense = isinstance(numbers, np.ndarray)
    return np.flatnonzero(np.isnan(numbers[0])).tolist() if is_dense else []


def require_same_for_warm_start(what: str, is_same: bool) -> None:
    if not is_same:
        raise ValueError(
            f"A warm start needs the same {what} as the first fit, or old and new trees "
            "would mean different things. Set warm_start=False to start over."
        )


def extend_schema(
    schema: Schema, table: Table, categorical_features: CategoricalFeatures
) -> Schema:
    """Return the schema for a warm start: every value that old trees know keeps its number."""
    declared = declared_categories(table, categorical_features)
    are_categories = all(
        index in schema.levels or schema.kind_of(index).name == "empty" for index in declared
    )
    for what, is_same in (
        ("features", table.shape[1] == schema.n_columns),
        ("feature names", table.names == schema.names),
        ("categorical features", are_categories),
    ):
        require_same_for_warm_start(what, is_same)
    kinds, summaries = dict(schema.kinds), {}
    for index, kind in schema.kinds.items():
        if isinstance(kind, Categories):
            refuse_sparse(table)
            with naming_errors(table.labels, index):
                kinds[index] = kind.extended(table.column(index))
        elif kind.name == "empty":
            del kinds[index]
            if not table.is_sparse:
                summarize_cells = Tally.of if index in declared else summarize
                summaries[index] = summarize_cells(table.column(index))
    # Calendar parts would renumber the features, so a column that was empty gets none.
    filled = Survey(*table.shape, table.labels, table.names, frozenset(declared), summaries)
    kinds |= filled.schema(np.ones(schema.n_columns)).kinds
    return schema if kinds == schema.kinds else replace(schema, kinds=kinds)
