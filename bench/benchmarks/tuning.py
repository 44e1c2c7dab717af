"""What forests learn from their out-of-bag rows."""

import rforest
from rforest.model_selection import OutOfBagSearch

from . import datasets


class Search:
    def setup(self):
        self.data = datasets.regression(2500)
        self.model = rforest.RandomForestRegressor(random_state=0)

    def time_default_grid(self):
        OutOfBagSearch(self.model).fit(self.data.X, self.data.y)

    def time_grid_of_cuts(self):
        grid = {"max_depth": [4, 8, 16, None], "min_samples_split": [2, 10, 40]}
        OutOfBagSearch(self.model, grid).fit(self.data.X, self.data.y)


class Intervals:
    def setup(self):
        self.data = datasets.regression(5000)
        self.model = rforest.RandomForestQuantileRegressor(min_samples_leaf=5, random_state=0)
        self.model.fit(self.data.X, self.data.y)

    def time_predict_interval(self):
        self.model.predict_interval(self.data.X_test)


class Calibration:
    params = ("sigmoid", "isotonic")
    param_names = ("method",)

    def setup(self, method):
        self.data = datasets.binary(5000)

    def time_fit(self, method):
        model = rforest.RandomForestClassifier(calibration=method, random_state=0)
        model.fit(self.data.X, self.data.y)
