"""The survival forest."""

import pickle

import numpy as np

import rforest

OUTCOME = np.dtype([("event", bool), ("time", float)])


def censored(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return ten columns, of which four matter, and distinct times, of which 40% are censored."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 10))
    log_hazard = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2
    events, ends = rng.exponential(np.exp(-log_hazard)), rng.exponential(2, n_rows)
    y = np.empty(n_rows, OUTCOME)
    y["event"], y["time"] = events <= ends, np.minimum(events, ends)
    return X, y


class Survival:
    def setup(self):
        self.X, self.y = censored(20_000)
        self.model = rforest.RandomSurvivalForest(20, random_state=0).fit(self.X, self.y)

    def time_fit(self):
        self.model.fit(self.X, self.y)

    def time_score(self):
        self.model.score(self.X, self.y)

    def time_curves(self):
        self.model.predict_survival_function(self.X, times=np.linspace(0, 3, 50))

    def track_bytes(self):
        return len(pickle.dumps(self.model))
