"""Count the same sets of values in the training table and in new rows, and test the difference."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import rel_entr

from .._forest.types import FLOAT32_MAX, Array, Matrix
from .._input.kinds import Categories, Dates, Empty, Identifiers, Kind, Numbers
from .._input.schema import Schema
from .._model.summary import TableSummary

_FALSE_ALARMS = 1e-3  # per batch, over all its columns
_MOST_NAMED = 4  # levels, in the words for a change
# A count that leaves out the levels of one row moves in steps of two, which doubles its variance.
_VARIANCE_LEFT_OUT = 2


@dataclass(frozen=True)
class Shares:
    """The shares of rows in some sets of values, as (columns, sets). The first set is the gaps."""

    summary: TableSummary
    n_new: int
    columns: Array
    expected: Array
    found: Array
    describe: Callable[[int, int], str]  # a set but the first, given its row and place here
    #: The share of each column's values that training did not have, under its name in a result.
    novel: dict[str, Array]
    variances: Array | float = 1.0  # of each set's training count, over that of a plain one
    n_causes: int = 1  # a change in these first sets changes the others too, so it is named first

    def figures(self) -> dict[str, Array]:
        shift = np.abs(self.found - self.expected).max(axis=1)
        gaps = {"missing": self.found[:, 0], "training_missing": self.expected[:, 0]}
        return {"shift": shift} | gaps | self.novel

    def changes(self, min_shift: float, n_columns: int) -> Iterator[tuple[int, str]]:
        """Yield each row here that has drifted, with its clearest change in words."""
        n_tests = 2 * max(n_columns, 1) * self.found.shape[1]  # a share can rise or fall
        is_large = np.abs(self.found - self.expected) >= min_shift
        evidence = self._log_likelihood_ratios() * is_large
        is_sure = evidence > np.log(n_tests / _FALSE_ALARMS)
        for row in np.flatnonzero(is_sure.any(axis=1)).tolist():
            among = self.n_causes if is_sure[row, : self.n_causes].any() else None
            place = int(evidence[row, :among].argmax())
            what = self.describe(row, place) if place else "missing"
            found, expected = self.found[row, place], self.expected[row, place]
            yield row, f"{what}: {found:.1%} of rows, expected {expected:.1%}"

    def _log_likelihood_ratios(self) -> Array:
        """Of two shares against one for both tables. Chance exceeds t with about exp(-t) at most.

        New rows are taken to come in groups as large as those of the training table.
        """
        size = self.summary.group_size
        n_old, n_new = self.summary.n_rows / size / self.variances, max(self.n_new / size, 1)
        pairs = (self.expected, self.found), (1 - self.expected, 1 - self.found)
        ratios = np.zeros(self.found.shape)
        for old, new in pairs:
            pooled = (n_old * old + n_new * new) / (n_old + n_new)
            ratios += n_old * rel_entr(old, pooled) + n_new * rel_entr(new, pooled)
        return ratios


def schema_for_counting(schema: Schema, is_sparse: bool) -> Schema:
    """Return the schema that gives a category's gaps its last code, and only new levels NaN."""
    kinds: dict[int, Kind] = dict(schema.kinds)
    for column, kind in schema.kinds.items():
        if isinstance(kind, Identifiers) or (isinstance(kind, Empty) and not is_sparse):
            kinds[column] = Identifiers([None])
        elif isinstance(kind, Categories):
            kinds[column] = Categories([*_named_levels(kind), None], folds=kind.folds)
        elif isinstance(kind, Dates):
            kinds[column] = replace(kind, parts=())
    return replace(schema, kinds=kinds)


def count_shares(schema: Schema, summary: TableSummary, X: Matrix) -> Iterator[Shares]:
    """X has been read by the `schema_for_counting`."""
    counts, holds_numbers = summary.by_level(schema), np.ones(len(summary.columns), bool)
    for place, column in enumerate(summary.columns.tolist()):
        kind = schema.kind_of(column)
        holds_numbers[place] = not isinstance(kind, Categories | Empty)
        if isinstance(kind, Identifiers | Empty):
            yield _of_gaps(summary, column, kind, X)
        elif isinstance(kind, Categories):
            yield _of_levels(summary, column, kind, counts[column], X[:, column])
    yield _of_numbers(schema, summary, holds_numbers, X)


def _named_levels(kind: Categories) -> list[object]:
    return [level for level in kind.levels if level is not None]


def _of_levels(
    summary: TableSummary, column: int, kind: Categories, by_level: Array, codes: Array
) -> Shares:
    """The sets are the gaps, unknown levels, the levels up to each, and each level.

    New rows have an unknown level about as often as training rows have one that no other row
    or group has (Good and Turing). Rows that repeat the training table have none, so any share
    between is expected.
    """
    counts, lone = by_level
    levels, n_levels, n_old = _named_levels(kind), len(counts), summary.n_rows
    by_code = np.bincount(np.fmin(codes, n_levels + 1).astype(np.intp), minlength=n_levels + 2)
    known, n_gaps = by_code[:n_levels] * (counts > 0), by_code[n_levels]
    n_unknown, old_gaps = len(codes) - n_gaps - known.sum(), n_old - counts.sum()
    found = np.r_[n_gaps, n_unknown, known.cumsum(), by_code[:n_levels]] / len(codes)
    least = np.r_[old_gaps, 0, (counts - lone).cumsum(), counts] / n_old
    most = np.r_[old_gaps, lone.sum(), counts.cumsum(), counts] / n_old

    def describe(_: int, place: int) -> str:
        if place == 1:
            return "unknown levels"
        is_alone, at = divmod(place - 2, n_levels)
        if is_alone or at == 0:
            return f"level {levels[at]!r}"
        if at < _MOST_NAMED:
            return f"levels {', '.join(map(repr, levels[: at + 1]))}"
        return f"the {at + 1} levels from {levels[0]!r} to {levels[at]!r} in categories_"

    return Shares(
        summary,
        len(codes),
        np.array([column]),
        found.clip(least, most)[None],
        found[None],
        describe,
        {"unknown": found[1:2]},
        np.repeat([1, _VARIANCE_LEFT_OUT, 1], [1, n_levels + 1, n_levels]),
        n_causes=2,
    )


def _of_gaps(summary: TableSummary, column: int, kind: Kind, X: Matrix) -> Shares:
    """Of an identifier, and of a column that was empty, the model knows only the gaps."""
    n_numbers = summary.counts[summary.columns.searchsorted(column), -1]  # an identifier's gap is 0
    expected = 1.0 if isinstance(kind, Empty) else n_numbers / summary.n_rows
    found = np.mean(X[:, column] == 0) if isinstance(X, np.ndarray) else 0.0
    shares = np.array([[expected]]), np.array([[found]])
    return Shares(summary, X.shape[0], np.array([column]), *shares, lambda *_: "", {})


def _of_numbers(schema: Schema, summary: TableSummary, chosen: Array, X: Matrix) -> Shares:
    """The sets are the gaps, the values below and above the range, and up to each quantile."""
    columns, quantiles = summary.columns[chosen], summary.quantiles[chosen]
    counts, n_new = summary.counts[chosen].astype(np.int64), X.shape[0]
    quantiles[np.isnan(quantiles)] = -np.inf  # every value lies above a column that had none
    with np.errstate(over="ignore"):
        below = np.nextafter(quantiles[:, :1], np.float32(-np.inf))
    edges = np.hstack([below, quantiles, np.full_like(below, np.inf)])
    new = _count_up_to(X, columns, edges)
    n_below, n_above = new[:, 0], new[:, -1] - new[:, -2]
    expected = np.c_[summary.n_rows - counts[:, -1], np.zeros((len(columns), 2)), counts]
    found = np.c_[n_new - new[:, -1], n_below, n_above, new[:, 1:-1]]

    def describe(row: int, place: int) -> str:
        relation, at = {1: ("below", 0), 2: ("above", -1)}.get(place, ("up to", place - 3))
        kind, value = schema.kind_of(columns[row]), float(quantiles[row, at])
        if np.isinf(value):
            return "not missing"
        if kind.name == "boolean" and relation == "up to":
            return "not missing" if value else "False"
        return (
            f"{relation} {f'{value:.6g}' if isinstance(kind, Numbers) else kind.describe(value, 2)}"
        )

    novel = {"out_of_range": (n_below + n_above) / n_new}
    shares = expected / summary.n_rows, found / n_new
    return Shares(summary, n_new, columns, *shares, describe, novel)


def _count_up_to(X: Matrix, columns: Array, edges: Array) -> Array:
    """Count each column's values that are at most each of its edges, as float32 sees them."""
    if isinstance(X, np.ndarray):
        cells, n_zeros = (X[:, column] for column in columns), np.zeros((len(columns), 1), int)
    else:
        by_column = X.tocsc()
        starts = by_column.indptr
        cells = (by_column.data[starts[column] : starts[column + 1]] for column in columns)
        n_zeros = X.shape[0] - np.diff(starts)[columns, None]
    counts = n_zeros.astype(np.int64) * (edges >= 0)
    with np.errstate(over="ignore"):
        for row, own in enumerate(cells):
            rising = own.astype(np.float32)
            rising.clip(-FLOAT32_MAX, FLOAT32_MAX, out=rising).sort()  # as the ranker saw infinity
            counts[row] += rising.searchsorted(edges[row], "right")
    return counts
