"""Brute-force answers in plain NumPy, and a check of every node of a tree against them."""

from itertools import combinations

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import kl_div, xlogy

from rforest._estimators.access import forest_of
from rforest._forest.statistics import node_statistics
from rforest._forest.tree import CATEGORY_BITS, CATEGORY_LIST, FLOAT32_THRESHOLD

CLASSIFIER_CRITERIA = ("gini", "entropy", "misclassification")
REGRESSOR_CRITERIA = ("squared_error", "poisson", "absolute_error")


def median(y, w):
    order = np.argsort(y)
    y, below = y[order], np.cumsum(w[order])
    half = below[-1] / 2
    return (
        y[np.argmax(below >= half * (1 - 1e-14))] + y[np.argmax(below > half * (1 + 1e-14))]
    ) / 2


def value(criterion, y, w):
    """Return a node's number; for two classes, the share of class 1."""
    return median(y, w) if criterion == "absolute_error" else np.average(y, weights=w)


def loss(criterion, Y, w):
    """Return weight times impurity, averaged over the outputs."""
    return np.mean([_loss(criterion, y, w) for y in Y.T])


def _loss(criterion, y, w):
    if criterion in CLASSIFIER_CRITERIA:
        shares = np.bincount(y, w) / w.sum()
        return (
            w.sum()
            * {
                "gini": 1 - shares @ shares,
                "entropy": -xlogy(shares, shares).sum() / np.log(2),
                "misclassification": 1 - shares.max(),
            }[criterion]
        )
    centre = value(criterion, y, w)
    if criterion == "poisson":
        return w @ kl_div(y, centre)
    return w @ np.abs(y - centre) ** (2 if criterion == "squared_error" else 1)


def left_sides(x, categorical):
    """Yield every way to part a column's rows, as a mask of those that go left."""
    missing = np.isnan(x)
    levels = np.unique(x[~missing])
    if categorical:
        subsets = (s for n in range(1, len(levels) + 1) for s in combinations(levels, n))
        yield from (np.isin(x, subset) for subset in subsets)
        return
    for level in levels:
        yield x <= level
        if missing.any():
            yield (x <= level) | missing


def goes_left(tree, branch, x):
    if branch["kind"] in (CATEGORY_BITS, CATEGORY_LIST):
        start = int(branch["threshold"])
        words = tree.categories[start + 1 : start + 1 + tree.categories[start]]
        if branch["kind"] == CATEGORY_BITS:
            words = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
        return np.isin(x + 1, words) == bool(branch["missing_right"])
    seen = x.astype(np.float32) if branch["kind"] == FLOAT32_THRESHOLD else x
    return np.where(np.isnan(x), not branch["missing_right"], seen <= branch["threshold"])


class TreeChecker:
    """Checks a tree that was offered all features. Labels and categories must be 0, 1, 2, ..."""

    def __init__(self, model, X, y, w=None):
        self.model, self.tree, self.X = model, forest_of(model).trees[0], np.array(X, float)
        self.given = X
        for feature in np.flatnonzero(self.tree.shape.n_categories >= 0):
            x = self.X[:, feature]
            x[np.isnan(x)] = np.nanmax(x) + 1  # missing values are the last level
        self.Y = y.reshape(len(y), -1)
        self.w = np.ones(len(y)) if w is None else w
        self.criterion = model.criterion
        self.min_weight = model.min_weight_fraction_leaf * self.w.sum()
        self.directions = model.monotonic_cst or [0] * self.X.shape[1]

    def check(self):
        branches, statistics = self.tree.branches(), node_statistics(self.tree)
        ids = self.tree.public_ids(branches["left"])
        found = self.model.apply(self.given)
        waiting = [(0, np.flatnonzero(self.w), 0, (-np.inf, np.inf))]
        while waiting:
            node, rows, depth, bounds = waiting.pop()
            self.check_statistics(statistics, node, rows, bounds)
            branch = branches[node]
            if not branch["left"]:
                assert (found[rows] == ids[node]).all()
                self.check_leaf(rows, depth, bounds)
                continue
            left = goes_left(self.tree, branch, self.X[rows, branch["feature"]])
            self.check_split(rows, left, branch, bounds)
            children = self.child_bounds(rows, left, branch["feature"], bounds)
            waiting.append((branch["left"], rows[left], depth + 1, children[0]))
            waiting.append((branch["left"] + 1, rows[~left], depth + 1, children[1]))

    def loss(self, rows):
        return loss(self.criterion, self.Y[rows], self.w[rows])

    def value(self, rows):
        return value(self.criterion, self.Y[rows, 0], self.w[rows])

    def check_statistics(self, statistics, node, rows, bounds):
        Y, w = self.Y[rows], self.w[rows]
        assert statistics.n_rows[node] == len(rows)
        assert_allclose(statistics.weights[node], w.sum())
        assert_allclose(statistics.impurities[node] * w.sum(), self.loss(rows), 1e-7, 1e-10)
        if self.model.monotonic_cst:
            assert_allclose(
                statistics.values[node, -1], np.clip(self.value(rows), *bounds), 0, 1e-9
            )
        elif self.criterion in CLASSIFIER_CRITERIA:
            counts = zip(Y.T, self.tree.shape.n_classes, strict=True)
            shares = np.concatenate([np.bincount(y, w, k) for y, k in counts]) / w.sum()
            assert_allclose(statistics.values[node], shares, atol=1e-12)
        else:
            values = [value(self.criterion, y, w) for y in Y.T]
            assert_allclose(statistics.values[node], values, atol=1e-12)

    def is_legal(self, rows, left, feature, bounds, margin):
        """A positive margin asks for legal beyond doubt; a negative one allows rounding."""
        sides = rows[left], rows[~left]
        for side in sides:
            if len(side) < self.model.min_samples_leaf:
                return False
            if self.w[side].sum() < self.min_weight * (1 + margin):
                return False
            if self.criterion == "poisson" and not self.Y[side].any(axis=0).all():
                return False
        if direction := self.directions[feature]:
            low, high = (self.value(side) for side in sides[::direction])
            return min(high - low, low - bounds[0], bounds[1] - high) >= margin
        return True

    def least_loss(self, rows, bounds):
        losses = [
            self.loss(rows[left]) + self.loss(rows[~left])
            for feature, x in enumerate(self.X[rows].T)
            for left in left_sides(x, self.tree.shape.n_categories[feature] >= 0)
            if self.is_legal(rows, left, feature, bounds, 1e-9)
        ]
        return min(losses, default=np.inf)

    def check_split(self, rows, left, branch, bounds):
        assert self.is_legal(rows, left, branch["feature"], bounds, -1e-9)
        x = self.X[rows, branch["feature"]]
        if not np.isnan(x).any():
            assert branch["missing_right"] == (left.sum() <= (~left).sum())
        if self.model.splitter == "random":
            return
        reached = self.loss(rows[left]) + self.loss(rows[~left])
        assert reached <= self.least_loss(rows, bounds) + 1e-10 * self.loss(rows)
        if branch["kind"] == FLOAT32_THRESHOLD and not np.isnan(x[~left]).all():
            middle = (np.nanmax(x[left]) + np.nanmin(x[~left])) / 2
            assert_allclose(branch["threshold"], middle, 1e-6, 1e-6)

    def check_leaf(self, rows, depth, bounds):
        is_pure = (self.Y[rows] == self.Y[rows[0]]).all()
        if not (is_pure or depth == self.model.max_depth or self.model.splitter == "random"):
            assert self.least_loss(rows, bounds) == np.inf

    def child_bounds(self, rows, left, feature, bounds):
        if not self.directions[feature]:
            return bounds, bounds
        middle = (self.value(rows[left]) + self.value(rows[~left])) / 2
        return [(bounds[0], middle), (middle, bounds[1])][:: self.directions[feature]]
