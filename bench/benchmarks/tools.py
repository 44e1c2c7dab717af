"""What users do with a fitted forest."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV

import rforest
from rforest import inspection

from . import datasets


class Fitted:
    def setup(self):
        self.data = datasets.binary(5000)
        self.model = rforest.RandomForestClassifier(random_state=0).fit(self.data.X, self.data.y)
        self.model.predict(self.data.X_test)

    def time_predict_one_row(self):
        self.model.predict(self.data.X_test[:1])

    def time_predict_proba(self):
        self.model.predict_proba(self.data.X_test)

    def time_predict_trees(self):
        self.model.predict_trees(self.data.X_test)

    def time_apply(self):
        self.model.apply(self.data.X_test)

    def time_decision_path(self):
        self.model.decision_path(self.data.X_test)

    def time_oob_permutation_importance(self):
        inspection.oob_permutation_importance(self.model, self.data.X, self.data.y)

    def time_oob_curve(self):
        inspection.oob_curve(self.model, self.data.X, self.data.y)

    def time_proximity(self):
        inspection.proximity(self.model, self.data.X, n_neighbors=10)

    def time_pickle(self):
        pickle.loads(pickle.dumps(self.model))

    def time_save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            rforest.save(self.model, Path(folder) / "model")
            rforest.load(Path(folder) / "model")

    def time_convert(self):
        rforest.from_sklearn(self.model.to_sklearn())

    def track_pickle_bytes(self):
        return len(pickle.dumps(self.model))


class Fitting:
    def setup(self):
        self.data = datasets.regression(5000)

    def time_quantiles(self):
        model = rforest.RandomForestQuantileRegressor(30, min_samples_leaf=5, random_state=0)
        model.fit(self.data.X, self.data.y).predict(self.data.X_test, [0.05, 0.5, 0.95])

    def time_groups(self):
        groups = np.arange(len(self.data.y)) // 10
        rforest.RandomForestRegressor(30).fit(self.data.X, self.data.y, sample_groups=groups)

    def time_progress_bar(self):
        rforest.RandomForestRegressor(30, verbose=1).fit(self.data.X, self.data.y)

    def time_grid_search_on_iris(self):
        search = GridSearchCV(rforest.RandomForestClassifier(), {"max_depth": [2, 4, None]})
        search.fit(*load_iris(return_X_y=True))


class Partitions:
    def setup(self):
        import dask.array

        data = datasets.regression(20_000)
        self.X, self.y = dask.array.from_array(data.X, (4000, -1)), data.y

    def time_fit_and_predict(self):
        model = rforest.dask.fit(rforest.RandomForestRegressor(20), self.X, self.y)
        rforest.dask.predict(model, self.X).compute()
