"""Find copies of rows, as oversampling or a table appended to itself leaves them.

A copy in a tree's bag would give away the target of a row that the tree left out. But rows can also
be equal by chance, and then new rows are as well. The numbers below were chosen on 18 real tables,
as they came and with rows copied in four ways.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._core.data.hashes import hash_dense_rows, hash_sparse_rows, number_distinct
from .targets import Targets
from .threads import count_worth_starting, map_in_threads
from .types import Array, Matrix, as_floats, sparse_pattern

# Fewer copies than this, or than this share of their class, change no score by much.
_FEWEST_COPIES, _LEAST_SHARE = 5, 0.02
# A row is suspect if it repeats this many times more often than independent columns would explain.
_ROOM_FOR_DEPENDENCE = 100
# Features repeat by nature if those of most suspects also come with another target, or if there
# are this many such rows for each repeat.
_OTHER_TARGETS_PER_COPY = 0.15
# Rows that come k times, over the most that any random sample allows. The real tables reached 1.4.
_MOST_NATURAL_PEAK = 1.7
_COUNTING_NOISE = 5
# By chance, this share of so many distinct rows come an even number of times once in 200,000.
_SHARE_APPENDED, _FEWEST_APPENDED = 0.9, 30
# A designed grid has each row this often or more, and so has a look-up table that is no sample.
_ROWS_PER_ENTRY = 4
_SHARE_THAT_TELLS_APART = 0.9

_CELLS_PER_TASK = 1 << 16  # are hashed in the time that a thread takes to start


def hash_rows(X: Matrix, n_threads: int = 1) -> Array:
    """Return a uint64 for each row, whatever the matrix's type and layout."""
    if isinstance(X, np.ndarray):
        n_threads = count_worth_starting(n_threads, X.size // _CELLS_PER_TASK)
        blocks = np.array_split(as_floats(X), n_threads)
        return np.concatenate(map_in_threads(lambda _: hash_dense_rows, blocks, n_threads))
    X = X.tocsr()
    return hash_sparse_rows(np.require(X.data, np.float64, ["C", "A"]), *sparse_pattern(X))


def hash_targets(targets: Targets) -> Array:
    parts = [part for part in (targets.numbers, targets.labels) if part is not None]
    parts = parts if targets.has_times else parts[:1]  # the ranks of equal numbers differ
    return hash_rows(np.hstack(parts)) * np.uint64(3)  # or a feature and a target could swap


def count_distinct(hashes: Array) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(hashes))))


def find_copies(
    X: Matrix, targets: Targets, n_categories: Array, n_threads: int = 1
) -> Array | None:
    """Number the rows so that copies share a number, or return None if too few are copies."""
    hashes, n_rows = hash_rows(X, n_threads) + hash_targets(targets), X.shape[0]
    if n_rows - count_distinct(hashes) < _FEWEST_COPIES:
        return None
    firsts, sets, counts = number_distinct(hashes)
    sizes = DistinctRows(X[firsts], targets.of_rows(firsts), counts).set_sizes(n_categories)
    if sizes.max() == 1:
        return None
    order, originals = sets.argsort(kind="stable"), np.empty(n_rows, np.intp)
    places = np.arange(n_rows)
    originals[order] = order[places - count_earlier(sets[order]) % sizes[sets[order]]]
    return np.unique(originals, return_inverse=True)[1].astype(np.int32)


def count_earlier(rising: Array) -> Array:
    """Return how many equal values come before each."""
    return np.arange(len(rising)) - rising.searchsorted(rising)


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """A table's distinct rows, or those of a sample that has all or none of the rows of a kind."""

    X: Matrix
    targets: Targets
    counts: Array

    def set_sizes(self, n_categories: Array, n_rows: int | None = None) -> Array:
        """Return how many of each row's repeats are one row and its copies.

        For a sample, give the table's `n_rows`.
        """
        times = self._count_appended()
        once, n_rows = replace(self, counts=-(-self.counts // times)), n_rows or self.counts.sum()
        return np.where(once._are_copied(n_categories, n_rows // times), self.counts, times)

    def _count_appended(self) -> int:
        """Return how often the whole table comes. A designed grid has its rows equally often."""
        # The smallest counts are likely to be those of rows that the first table had once.
        likely = np.quantile(self.counts, 1 - _SHARE_APPENDED, method="higher")
        divisors = np.flatnonzero(likely % np.arange(1, likely + 1) == 0) + 1
        times = int(max(k for k in divisors if np.mean(self.counts % k == 0) >= _SHARE_APPENDED))
        is_grid = times >= _ROWS_PER_ENTRY and not np.ptp(self.counts)
        return 1 if len(self.counts) < _FEWEST_APPENDED or is_grid else times

    def _are_copied(self, n_categories: Array, n_rows: int) -> Array:
        none = np.zeros(len(self.counts), bool)
        if not self._are_many(self.counts - 1):
            return none
        is_suspect = self.counts - 1 > self.most_by_chance(n_rows)
        n_copies = (self.counts - 1) * is_suspect
        if not self._are_many(n_copies) or self._are_look_up_table(n_categories, n_copies):
            return none
        _, alike, n_targets = number_distinct(hash_rows(self.X))
        of_others = n_copies[is_suspect & (n_targets[alike] > 1)]
        is_natural = (
            max(len(of_others) / _OTHER_TARGETS_PER_COPY, 2 * of_others.sum()) >= n_copies.sum()
        )
        return none if is_natural and _look_random(self.counts) else is_suspect

    def most_by_chance(self, n_rows: int) -> Array:
        """Return how often each row could repeat among so many rows, without being copied."""
        most = _ROOM_FOR_DEPENDENCE * n_rows
        chances = _log_chances(self.X, self.counts, -np.log(most))
        chances += _log_shares(hash_targets(self.targets), self.counts / self.counts.sum())
        return most * np.exp(chances)

    def _are_look_up_table(self, n_categories: Array, n_copies: Array) -> bool:
        """Tell whether levels recur with their targets, as products do with their prices."""

        def tell_rows_apart(columns: Array) -> bool:
            n_distinct = count_distinct(hash_rows(self.X[:, columns]))
            return n_distinct >= _SHARE_THAT_TELLS_APART * len(self.counts)

        if n_categories.max() < 0 or tell_rows_apart(n_categories < 0):
            return False
        # Oversampling spares the commonest class, and a join seldom looks like a random sample.
        classes = self._classes[:, 0]
        is_common = classes == np.bincount(classes).argmax()
        repeats = n_copies > 0
        if _look_random(self.counts) and 2 * repeats[is_common].mean() > repeats.mean():
            return True
        has_name = any(map(tell_rows_apart, np.argwhere(n_categories >= 0)))
        return has_name and np.median(self.counts) >= _ROWS_PER_ENTRY

    @property
    def _classes(self) -> Array:
        """Each row's class in each output. Numbers count as one class."""
        targets = self.targets
        return targets.values if targets.n_classes else np.zeros((len(self.counts), 1), np.intp)

    def _are_many(self, n_copies: Array) -> bool:
        classes, n_outputs = self._classes.ravel(), self._classes.shape[1]
        copies, rows = (np.bincount(classes, n.repeat(n_outputs)) for n in (n_copies, self.counts))
        return bool((copies >= np.maximum(_LEAST_SHARE * rows, _FEWEST_COPIES)).any())


def _log_chances(distinct: Matrix, sizes: Array, low_enough: float) -> Array:
    """Return the log of each distinct row's probability, if the columns were independent."""
    shares = sizes / sizes.sum()
    if not isinstance(distinct, np.ndarray):
        cells = distinct.tocoo()  # zeros count as certain
        logs = _log_shares(hash_rows(np.c_[cells.col, cells.data]), shares[cells.row])
        return np.bincount(cells.row, logs, len(sizes)).astype(np.float64)
    chances = np.zeros(len(sizes))
    for column in distinct.T:
        chances += _log_shares(hash_rows(column[:, None]), shares)
        if chances.max() < low_enough:
            break
    return chances


def _log_shares(hashes: Array, shares: Array) -> Array:
    """Return for each row the log of the total share of the rows with its hash."""
    values = number_distinct(hashes)[1]
    return np.log(np.bincount(values, shares))[values]


def _look_random(sizes: Array) -> bool:
    """Tell whether a random sample can have rows that come so often.

    If N(k) distinct rows come k times, then k! N(k) is log-convex for any distribution of rows. A
    table that was appended to itself has a peak at N(2).
    """
    counts = np.append(np.bincount(sizes), 0)
    k = np.arange(2, len(counts) - 1)
    around = (counts[k - 1] + _COUNTING_NOISE) * (counts[k + 1] + _COUNTING_NOISE)
    return bool((counts[k] <= _MOST_NATURAL_PEAK * np.sqrt(around * (k + 1) / k)).all())
