"""Candidates that share their trees: fewer are a prefix of more, and shallower ones truncated."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .._forest.grow.backends import count_threads, grow_trees
from .._forest.grow.growing import ForestPlan
from .._forest.predict.ensemble import Ensemble
from .._forest.predict.visits import in_bag_bits
from .._forest.sampling import Bag
from .._forest.tree import Tree
from .._forest.types import Array, Matrix
from .._model.reducers import Reducer
from .truncation import StoppingRules, TruncatedTree


@dataclass(eq=False)
class _Grown:
    tree: Tree
    rules: StoppingRules
    leaves: Array  # per training row; -1 if it is in the bag
    truncated: TruncatedTree | None = None


@dataclass(eq=False)
class Family:
    """The trees, so far, of forests that differ only in their `StoppingRules` and sizes."""

    matrix: Matrix
    seeds: list[int]
    make_plan: Callable[[StoppingRules], ForestPlan]
    n_jobs: int | None
    _plans: dict[StoppingRules, ForestPlan] = field(default_factory=dict)
    _grown: list[_Grown] = field(default_factory=list)
    #: The sums of truncated trees' values, by their rules and then their range.
    _totals: dict[StoppingRules, dict[range, Array]] = field(default_factory=dict)

    def plan(self, rules: StoppingRules) -> ForestPlan:
        if rules not in self._plans:
            self._plans = {rules: self.make_plan(rules)}
        return self._plans[rules]

    def grow_to(self, n_trees: int, rules: StoppingRules) -> None:
        """Add any trees that are missing. The rules may only tighten from call to call."""
        if not (seeds := self.seeds[len(self._grown) : n_trees]):
            return
        plan, n_threads = self.plan(rules), count_threads(self.n_jobs)
        trees = grow_trees(plan, seeds, self.n_jobs, verbose=False)
        bags = in_bag_bits(
            [Bag(plan.sampling, seed) for seed in seeds], plan.table.n_rows, n_threads
        )
        leaves = Ensemble(trees).map_rows(
            self.matrix, lambda found: found, n_threads, bags, rows_last=True
        )
        self._grown += [_Grown(t, rules, row) for t, row in zip(trees, leaves, strict=True)]

    def release(self) -> None:
        self._plans, self._grown, self._totals = {}, [], {}

    def leaves(self, trees: range) -> Array:
        return np.stack([grown.leaves for grown in self._grown[trees.start : trees.stop]])

    def estimates(
        self, reducer: Reducer, rules: StoppingRules, trees: range
    ) -> tuple[Array, Array]:
        """Return each row's out-of-bag values from some trees, and how many of them had a say."""
        chosen = self._grown[trees.start : trees.stop]
        leaves = self.leaves(trees)
        counts = np.count_nonzero(leaves >= 0, axis=0)
        if all(grown.rules == rules for grown in chosen):
            ensemble = Ensemble([grown.tree for grown in chosen])
            return reducer.reduction(ensemble)(leaves), counts
        with np.errstate(invalid="ignore"):
            return self._truncated_totals(rules, trees) / counts[:, None], counts

    def _truncated_totals(self, rules: StoppingRules, trees: range) -> Array:
        """Add up the trees' values, reusing the sums of the ranges that were asked for before."""
        known = self._totals.setdefault(rules, {})
        totals, start = np.zeros(()), trees.start
        for part in sorted(known, key=lambda part: part.start):
            if part.start == start and part.stop <= trees.stop:
                totals, start = totals + known.pop(part), part.stop
        for grown in self._grown[start : trees.stop]:
            grown.truncated = grown.truncated or TruncatedTree(grown.tree)
            totals = totals + grown.truncated.values(grown.leaves, rules)
        known[trees] = totals
        return totals

    def trees(self, n_trees: int, rules: StoppingRules) -> list[Tree]:
        """Return real trees. Those that were only truncations of deeper ones are grown now."""
        pairs = list(zip(self.seeds, self._grown[:n_trees], strict=False))
        seeds = [seed for seed, grown in pairs if grown.rules != rules]
        regrown = iter(grow_trees(self.plan(rules), seeds, self.n_jobs, verbose=False))
        return [grown.tree if grown.rules == rules else next(regrown) for _, grown in pairs]
