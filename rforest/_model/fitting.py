"""From a spec and the user's data to a fitted forest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .._forest.grow.backends import grow_trees
from .._forest.grow.categories import LevelRows, read_level_rows
from .._forest.grow.gathering import gather_rows
from .._forest.grow.growing import ForestPlan
from .._forest.grow.table import RankedTable
from .._forest.sampling import Bag, Sampling
from .._forest.tree import of_one_width
from .._forest.types import Array, Matrix
from .._input import labels
from .._input.containers import TableLike, as_table
from .._input.survey import require_same_for_warm_start
from .fitted import FittedForest
from .identifiers import without_identifiers
from .out_of_bag import OutOfBag
from .seen_rows import SeenRows
from .spec import ForestSpec
from .summary import TableSummary
from .training_data import TrainingData


def read_training_data(
    spec: ForestSpec,
    X: TableLike,
    y: ArrayLike | None,
    sample_weight: ArrayLike | None = None,
    sample_groups: ArrayLike | None = None,
    earlier: FittedForest | None = None,
    n_threads: int = 1,
) -> TrainingData:
    """Check the data. A warm start gives the `earlier` forest."""
    known = None if earlier is None else earlier.schema
    table = as_table(X, None if known is None else known.names)
    table.n_threads = n_threads
    n_rows, columns = table.shape[0], labels.target_columns(y)
    weights = labels.read_weights(sample_weight, n_rows)
    schema = spec.columns.schema(table, known)
    outcome, targets = spec.targets.read(columns, weights, spec.criterion)
    labels.check_length(len(columns[0]), n_rows)
    for what, before in {} if earlier is None else earlier.outcome.identity().items():
        require_same_for_warm_start(what, before == outcome.identity()[what])
    groups = labels.read_groups(sample_groups, n_rows)
    data = TrainingData(
        schema, outcome, schema.encode(table), targets, weights, X, *groups, n_threads
    )
    return without_identifiers(data, known) if spec.columns.guards_categories else data


def reread_training_data(
    forest: FittedForest, features: Matrix, X: TableLike, y: ArrayLike, n_threads: int
) -> OutOfBag:
    """Return a forest with its training rows, of which X has been encoded already."""
    columns = labels.target_columns(y)
    labels.check_length(len(columns[0]), features.shape[0])
    outcome, targets = forest.outcome.read(columns, None, forest.ensemble.trees[0].criterion)
    if outcome.classes and outcome.identity() != forest.outcome.identity():
        raise ValueError("y is not the training data: it has other classes.")
    data = TrainingData(
        forest.schema, forest.outcome, features, targets, None, X, n_threads=n_threads
    )
    rows = OutOfBag(forest, data, data.fingerprints())
    if np.unpackbits(np.bitwise_and.reduce(rows.in_bag), count=data.n_rows).all():
        raise ValueError(
            "Every tree drew every row, so none is out of bag. Fit with a lower max_samples."
        )
    return rows


def plan_forest(
    spec: ForestSpec, data: TrainingData, table: RankedTable | None = None
) -> ForestPlan:
    """Return all that trees are grown from. X is ranked, unless it comes as `table` already."""
    sampling = spec.sampler.sampling(data, spec.needs_out_of_bag)
    settings = spec.settings(data)
    table = table or data.table_for_growth(settings)
    sampling = replace(sampling, fingerprint=data.fingerprint(table))
    return ForestPlan(
        table,
        data.targets,
        sampling,
        settings,
        payload=spec.payload and spec.payload(data),
        level_rows=level_rows_of(spec, data, sampling, table),
    )


def level_rows_of(
    spec: ForestSpec, data: TrainingData, sampling: Sampling, table: RankedTable
) -> LevelRows | None:
    """Return what the trees' encodings of categories are learnt from, if they have any."""
    is_guarded = data.schema.levels and spec.columns.guards_categories
    targets = is_guarded and data.outcome.targets_to_encode(data.targets, data.weights)
    if not targets:
        return None
    X, copies = data.features, data.copies
    rows = read_level_rows(
        X, table.n_categories, targets, sampling, copies, table.row_order, data.n_threads
    )
    return rows if len(rows.plan.encoded) else None


def _plan_on_drawn_rows(
    spec: ForestSpec, data: TrainingData, sampling: Sampling, seeds: Sequence[int]
) -> tuple[ForestPlan, Array | slice]:
    """Rank only the rows that the trees draw, and return them too. Infinity is merely large."""
    assert sampling.n_draws is not None
    rows, draws = gather_rows(sampling, seeds)
    settings = spec.growth.settings(spec, data.schema, data.shape, sampling.n_draws)
    table = data.table_of_rows(rows)
    payload = spec.payload and spec.payload(data)
    return ForestPlan(table, data.targets.of_rows(rows), draws, settings, payload=payload), rows


def fit_forest(
    spec: ForestSpec,
    data: TrainingData,
    seeds: Sequence[int],
    n_jobs: int | None = None,
    verbose: bool = False,
    earlier: FittedForest | None = None,
    table: RankedTable | None = None,
) -> OutOfBag:
    """Add a tree for each seed to an earlier forest, or to none. The result has the `forest`.

    Forests that share a `table` get no summary of it.
    """
    plan: ForestPlan | None = None
    rows: Array | slice = slice(None)
    if spec.sampler.draws_few_rows:
        sampling = spec.sampler.sampling(data, must_be_fair=False)
        if seeds:
            plan, rows = _plan_on_drawn_rows(spec, data, sampling, seeds)
    else:
        plan = plan_forest(spec, data, table)
        sampling = plan.sampling
    trees = of_one_width(grow_trees(plan, seeds, n_jobs, verbose)) if plan else []
    forest = start_forest(spec, data, plan.table if plan and table is None else None, earlier, rows)
    forest = forest.with_trees(trees, [Bag(sampling, seed) for seed in seeds])
    return OutOfBag(forest, data, {sampling.fingerprint}).learnt()


def summarize(
    data: TrainingData, table: RankedTable, rows: Array | slice = slice(None)
) -> TableSummary | None:
    """The `rows` have been ranked as `table`. Those without weight are left out."""
    if data.weights is not None and not data.weights[rows].all():
        rows = np.arange(data.n_rows)[rows][data.weights[rows] != 0]
        table = data.table_of_rows(rows)
    return TableSummary.of(data.schema, data.features, table.quantiles, data.groups, rows)


def start_forest(
    spec: ForestSpec,
    data: TrainingData,
    table: RankedTable | None,
    earlier: FittedForest | None = None,
    rows: Array | slice = slice(None),
) -> FittedForest:
    """Return a forest for this data, with no trees or with those of an earlier one.

    Its summary is that of the `rows` that have been ranked as `table`.
    """
    summary = earlier.summary if earlier and earlier.schema == data.schema else None
    if table is not None:
        summary = summarize(data, table, rows)
    seen_rows = SeenRows.of(data) if spec.tags_rows else None
    forest = FittedForest(data.schema, data.outcome, spec.reducer, [], [], [], summary, seen_rows)
    if earlier is None:
        return forest
    trees = earlier.trees
    if earlier.schema != data.schema:
        trees = [replace(tree, shape=forest.shape) for tree in trees]
    return replace(forest, trees=trees, bags=earlier.bags, weights=earlier.weights)
