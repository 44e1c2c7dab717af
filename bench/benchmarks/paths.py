"""Time and memory of fit and predict, on every path."""

import numpy as np

import rforest

from . import cases, datasets


class Paths:
    params = (tuple(cases.CASES),)
    param_names = ("case",)

    def setup(self, name):
        self.case = cases.CASES[name]
        n_rows, n_trees = self.case.size or (10_000, 20)
        self.data = self.case.data(n_rows)
        self.model = self.case.fit(self.case.model(self.data, n_trees), self.data)

    def time_fit(self, name):
        self.case.fit(self.model, self.data)

    def time_predict(self, name):
        self.model.predict(self.data.X_test)


class Threads:
    params = (("binary", "regression"), (1, 2))
    param_names = ("task", "n_jobs")

    def setup(self, task, n_jobs):
        self.data = getattr(datasets, task)(20_000)
        self.model = cases.forest_for(self.data, n_estimators=20, n_jobs=n_jobs)

    def time_fit(self, task, n_jobs):
        self.model.fit(self.data.X, self.data.y)

    def peakmem_fit(self, task, n_jobs):
        self.model.fit(self.data.X, self.data.y)


class Scaling:
    """Ten times the rows should take a little over ten times the time, whatever their order."""

    params = (("random", "sorted", "constant", "repeated"), (50_000, 500_000))
    param_names = ("columns", "n_rows")

    def setup(self, columns, n_rows):
        X, self.y = datasets.noisy(n_rows, 6)
        self.X = {
            "random": lambda: X,
            "sorted": lambda: np.sort(X, axis=0),
            "constant": lambda: X * [0, 0, 1, 0, 0, 0],
            "repeated": lambda: X.round(),
        }[columns]()
        self.y = np.sort(self.y) if columns == "sorted" else self.y

    def time_fit(self, columns, n_rows):
        rforest.RandomForestRegressor(2, random_state=0).fit(self.X, self.y)

    def peakmem_fit(self, columns, n_rows):
        rforest.RandomForestRegressor(2, random_state=0).fit(self.X, self.y)


class LargeSparse:
    """100,000 x 100,000, with about 5 million cells."""

    def setup(self):
        self.data = datasets.words(125_000, 100_000, 55)

    def peakmem_fit(self):
        rforest.RandomForestClassifier(1, random_state=0).fit(self.data.X, self.data.y)
