"""Forests without a target."""

import numpy as np

import rforest


def with_outliers(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return rows around five centres, and which hundredth of them is spread more widely."""
    rng = np.random.default_rng(0)
    is_outlier = rng.random(n_rows) < 0.01
    centres = rng.normal(size=(5, 20))[rng.integers(5, size=n_rows)]
    return centres + rng.normal(size=centres.shape) * (1 + is_outlier[:, None] / 2), is_outlier


class Isolation:
    def setup(self):
        self.X = with_outliers(100_000)[0]
        self.model = rforest.IsolationForest(random_state=0).fit(self.X)

    def time_fit(self):
        self.model.fit(self.X)

    def time_score_samples(self):
        self.model.score_samples(self.X)


class Embedding:
    def setup(self):
        self.X = with_outliers(20_000)[0]

    def time_fit_transform(self):
        rforest.RandomTreesEmbedding(random_state=0).fit_transform(self.X)
