"""Grow the structure of a part of a tree, with the builder that grows whole trees."""

import numpy as np

from ..._core.grow import Builder
from ..._forest.grow.growing import builder_seed
from ..._forest.grow.table import rank_table
from ..._forest.settings import Settings
from ..._forest.targets import Targets
from ..._forest.threads import InterruptCheck, allow_signals
from ..._forest.types import Array, Matrix
from .plan import ClusterPlan
from .structure import Structure


class Engine:
    """Some rows, ranked once for the parts of several trees. Threads share it."""

    def __init__(self, matrix: Matrix, targets: Targets, plan: ClusterPlan) -> None:
        n_categories, random_cuts = plan.shape.n_categories, plan.settings.random_cuts
        self._table = rank_table(matrix, n_categories, plan.n_threads, random_cuts)
        self._targets, self._plan = targets, plan

    def grow(
        self,
        weights: Array,
        settings: Settings,
        seed: int,
        node: int,
        check_interrupt: InterruptCheck = allow_signals,
    ) -> tuple[Structure, Array]:
        """Grow from a node of the tree with this seed. Also return each drawn row's leaf."""
        seed, n_features = builder_seed(seed), self._plan.shape.n_features
        random = np.random.default_rng(seed)
        features = random.permutation(n_features)[: settings.features_per_tree].astype(np.int32)
        builder = Builder(self._table, self._targets, settings, check_interrupt)
        leaves = np.zeros(len(weights), np.int32)
        arrays = builder.build(weights / 2**20, features, node << 32 | seed, leaves)
        structure = Structure(arrays["branches"], arrays.get("categories", np.empty(0, np.uint32)))
        return structure, structure.leaves[leaves]
