"""How trees are grown from checked data, for every kind of estimator."""

from dataclasses import replace

from .._forest.grow.backends import count_threads
from .._forest.grow.categories import key_rows
from .._forest.grow.growing import ForestPlan, LeafPayload
from .._forest.grow.table import RankedTable
from .._forest.sampling import Sampling
from .._forest.settings import Settings
from .._forest.targets import Targets
from .base import Estimator, TrainingData


class Recipe(Estimator):
    """An estimator whose trees follow from a sampler, targets, a criterion and a leaf payload.

    A kind of estimator supplies these in `_read_sampling`, `_read_targets`, `_read_settings` and
    `_leaf_payload`.
    """

    # What a kind of estimator gets if it lacks the parameter.
    n_jobs: int | None = None

    def _read_sampling(self, data: TrainingData) -> Sampling:
        """Return which rows each tree gets, and with what weights."""
        raise NotImplementedError

    def _read_settings(self, n_rows: int) -> Settings:
        """Return the criterion, and the limits on growth."""
        raise NotImplementedError

    def _leaf_payload(self, data: TrainingData) -> LeafPayload | None:
        """Return what fills the leaves with more than their values."""
        return None

    def _level_targets(self, data: TrainingData) -> Targets | None:
        """Return the targets by which trees order the levels of categories; None for subsets."""
        return None

    def _plan(self, data: TrainingData, table: RankedTable | None = None) -> ForestPlan:
        """Return all that trees are grown from. X is ranked, unless it comes as `table` already."""
        sampling = self._read_sampling(data)
        settings = self._read_settings(data.features.shape[0])
        if table is None:
            table = data.table_for_growth(settings, count_threads(self.n_jobs))
        sampling = replace(sampling, fingerprint=data.fingerprint(table))
        keyed_rows = None
        if data.schema.levels and (targets := self._level_targets(data)) is not None:
            keyed_rows = key_rows(
                data.features, table.n_categories, targets, sampling, data.copies, table.row_order
            )
        payload = self._leaf_payload(data)
        return ForestPlan(
            table, data.targets, sampling, settings, payload=payload, keyed_rows=keyed_rows
        )
