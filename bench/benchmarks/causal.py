"""Simulated studies whose true effects are known.

The first three are those of Athey, Tibshirani and Wager, "Generalized random forests" (2019), and
A to D those of Nie and Wager, "Quasi-oracle estimation of heterogeneous treatment effects" (2021).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import beta

#: From the features: the chance of treatment, the outcome halfway between the arms, and the effect.
Truth = tuple[np.ndarray | float, np.ndarray | float, np.ndarray | float]


class Study(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    treatment: np.ndarray
    effects: np.ndarray


def _steps(x: np.ndarray, is_confounded: bool, varies: bool) -> Truth:
    effect = (1 + expit(20 * (x[:2] - 1 / 3))).prod(axis=0) * varies
    if not is_confounded:
        return 0.5, 0.0, effect
    return (1 + beta.pdf(x[2], 2, 4)) / 4, 2 * x[2] - 1, effect


def _a(x: np.ndarray) -> Truth:
    wave = np.sin(np.pi * x[0] * x[1])
    return wave.clip(0.1, 0.9), wave + 2 * (x[2] - 0.5) ** 2 + x[3] + x[4] / 2, (x[0] + x[1]) / 2


def _b(x: np.ndarray) -> Truth:
    baseline = np.maximum(x[0] + x[1], x[2]).clip(0) + (x[3] + x[4]).clip(0)
    return 0.5, baseline, x[0] + np.logaddexp(0, x[1])


def _c(x: np.ndarray) -> Truth:
    return expit(-x[1] - x[2]), 2 * np.logaddexp(0, x[:3].sum(axis=0)), 1.0


def _d(x: np.ndarray) -> Truth:
    first, second = x[:3].sum(axis=0).clip(0), (x[3] + x[4]).clip(0)
    return 1 / (1 + np.exp(-x[0]) + np.exp(-x[1])), (first + second) / 2, first - second


class Design(NamedTuple):
    truth: Callable[[np.ndarray], Truth]
    is_uniform: bool
    n_rows: int
    n_features: int

    def draw(self, seed: int, n_rows: int | None = None) -> Study:
        rng, shape = np.random.default_rng(seed), (n_rows or self.n_rows, self.n_features)
        X = rng.random(shape) if self.is_uniform else rng.normal(size=shape)
        propensity, baseline, effect = self.truth(X.T)
        treatment = 1.0 * (rng.random(len(X)) < propensity)
        y = baseline + (treatment - 0.5) * effect + rng.normal(size=len(X))
        return Study(X, y, treatment, effect + np.zeros(len(X)))


DESIGNS = {
    "varying": Design(partial(_steps, is_confounded=False, varies=True), True, 1600, 10),
    "confounded": Design(partial(_steps, is_confounded=True, varies=False), True, 1600, 10),
    "both": Design(partial(_steps, is_confounded=True, varies=True), True, 1600, 10),
    "A": Design(_a, True, 1000, 12),
    "B": Design(_b, False, 1000, 12),
    "C": Design(_c, False, 1000, 12),
    "D": Design(_d, False, 1000, 12),
}


class Trial(NamedTuple):
    """The arguments of a fit, and the truth."""

    X: pd.DataFrame
    y: np.ndarray
    options: dict[str, np.ndarray]
    effects: np.ndarray
    average: float  # in the population


def trial(kind: str, seed: int, varies: bool, n_rows: int = 1000) -> Trial:
    """Return a study with one of the `COMPLICATIONS`. Unless it varies, the effect is 0."""
    rng, options = np.random.default_rng(seed), {}
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    noise, luck = rng.normal(size=n_rows), rng.random(n_rows)
    chances = expit(X.b.to_numpy() / 2)
    if kind in ("groups", "dominant group"):  # of unequal sizes, treated whole
        power = 1.5 if kind == "groups" else 4.5  # the largest has 7% of the rows, or 40%
        groups = options["sample_groups"] = (rng.random(n_rows) ** power * 60).astype(int)
        X["b"], X["c"], shocks = rng.normal(size=(3, 60))[:, groups]
        noise, luck, chances = noise + shocks, rng.random(60)[groups], 0.5
    elif kind == "weights":  # rows of high weight are noisier
        weights = options["sample_weight"] = rng.lognormal(0, 0.7, n_rows)
        noise *= weights**0.25
    elif kind == "levels":  # about three rows each
        levels = rng.integers(n_rows // 3, size=n_rows)
        X["shop"] = [f"shop {level}" for level in levels]
        noise += rng.normal(size=n_rows)[levels]
    elif kind == "few values":
        X = (X > 0).astype(float)
        chances = 0.4 + 0.2 * X.b.to_numpy()
    elif kind == "sites":  # numbered, each with its own chance of treatment and its own outcomes
        X["site"] = sites = rng.integers(50, size=n_rows)
        chances = rng.uniform(0.25, 0.75, 50)[sites]
        noise += 5 * chances
    elif kind == "rare treatment":
        chances = chances / 5
    treatment = 1.0 * (luck < chances)
    if kind == "dose":
        treatment = X.b.to_numpy() / 2 + rng.normal(size=n_rows) * (0.5 + expit(X.a.to_numpy()))
    elif kind == "uneven dose":  # whose variance rises a hundredfold with the effect
        treatment = np.exp(0.6 * X.a.to_numpy()) * (1 + rng.normal(size=n_rows))
    effects = varies * (X.a.to_numpy() if kind == "few values" else expit(2 * X.a.to_numpy()))
    y = (X.b + np.sin(X.c)).to_numpy() + effects * treatment + noise
    return Trial(X, y, options | {"treatment": treatment}, effects, varies / 2)


COMPLICATIONS = (
    "none",
    "groups",
    "weights",
    "levels",
    "few values",
    "rare treatment",
    "dose",
    "uneven dose",
    "sites",
    "dominant group",
)
