"""SHAP values and partial dependence."""

import rforest
from rforest import inspection

from . import datasets


class Explaining:
    params = (2, 26)
    param_names = ("classes",)

    def setup(self, n_classes):
        self.X, self.rows, y, _ = datasets.classes(2500, n_classes)
        self.model = rforest.RandomForestClassifier(30, random_state=0).fit(self.X, y)

    def time_shap_values(self, _):
        inspection.shap_values(self.model, self.rows)

    def time_shap_values_of_one_row(self, _):
        inspection.shap_values(self.model, self.rows[:1])

    def time_shap_values_with_a_background(self, _):
        inspection.shap_values(self.model, self.rows, background=self.X[:100])

    def time_shap_interactions(self, _):
        inspection.shap_values(self.model, self.rows[:64], interactions=True)

    def time_partial_dependence(self, _):
        inspection.partial_dependence(self.model, self.X, 0)
