"""The kind of forest that docs/architecture.md adds works with each tool, or is refused by name."""

import pickle
import re
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import dask.array as da
import numpy as np
import pytest
from export_samples import flats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.inspection import partial_dependence

import rforest
from rforest import inspection
from rforest._core.data.draws import Weigher
from rforest._estimators.access import forest_of
from rforest._model.reducers import Aggregation
from rforest.model_selection import OutOfBagSearch

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"
[CODE] = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
example = sys.modules["honest_example"] = ModuleType("honest_example")
exec(CODE, vars(example))
HonestForest = example.HonestForest

X, Y = flats(600)
WEIGHTS = np.random.default_rng(9).integers(3, size=len(Y)).astype(float)


def noise(n_rows=1000):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, 3)), rng.normal(size=n_rows)


def test_a_prediction_pools_the_rows_that_filled_its_leaves():
    model = HonestForest(5, min_samples_leaf=5, random_state=0).fit(X, Y)
    leaves, shares = model.apply(X), np.zeros((len(Y), len(Y)))
    for (sampling, seed), own in zip(forest_of(model).bags, leaves.T, strict=True):
        filling = sampling.count(seed) - Weigher(len(Y)).weigh(sampling.draw(seed))
        assert filling.sum() == len(Y) / 4
        shares += (own[:, None] == own) * filling
    assert_allclose(model.predict(X), shares @ Y / shares.sum(axis=1))


def test_noise_scores_nothing_out_of_bag():
    model = HonestForest(oob_score=True, random_state=0).fit(*noise(3000))
    assert -0.2 < model.oob_score_ < 0.02
    assert inspection.oob_curve(model, *noise(3000))[-1] == pytest.approx(model.oob_score_)
    found = inspection.oob_permutation_importance(model, *noise(3000), random_state=0)
    assert abs(found.importances_mean).max() < 0.05


def test_the_score_out_of_bag_is_that_of_new_rows():
    model = HonestForest(oob_score=True, random_state=0).fit(X, Y, WEIGHTS)
    assert model.oob_score_ == pytest.approx(model.score(*flats(3000, seed=1)), abs=0.05)


def test_threads_pickles_and_warm_starts_change_nothing():
    model = HonestForest(8, random_state=0).fit(X, Y, WEIGHTS)
    half = HonestForest(4, random_state=0, n_jobs=64, warm_start=True).fit(X, Y, WEIGHTS)
    whole = pickle.loads(pickle.dumps(half)).set_params(n_estimators=8).fit(X, Y, WEIGHTS)
    assert_array_equal(whole.predict(X), model.predict(X))
    assert {sampling.growing_share for sampling, _ in forest_of(whole).bags} == {0.5}


def test_a_search_scores_it_as_a_fit_does():
    forest = HonestForest(20, oob_score=True, random_state=0)
    search = OutOfBagSearch(forest, {"max_depth": [6, 7]}).fit(X, Y)
    alone = clone(forest).set_params(**search.best_params_).fit(X, Y)
    assert search.best_score_ == pytest.approx(alone.oob_score_)
    assert_array_equal(search.predict(X), alone.predict(X))


def test_partial_dependence_is_that_of_its_predictions():
    model = HonestForest(5, random_state=0).fit(X, Y)
    found = inspection.partial_dependence(model, X, "lift").average[0]
    assert_allclose(found, [model.predict(X.assign(lift=lift)).mean() for lift in (False, True)])


@pytest.mark.parametrize(
    "tool",
    [
        HonestForest.to_onnx,
        HonestForest.to_sklearn,
        lambda model: model.estimators_[0].tree_,
        lambda model: inspection.shap_values(model, noise(9)[0]),
        lambda model: partial_dependence(model, noise(9)[0], [0]),
    ],
)
def test_tools_for_sums_name_the_reducer(tool):
    with pytest.raises(ValueError, match="PooledMean"):
        tool(HonestForest(2).fit(*noise(50)))


def test_dask_names_what_it_cannot_honour():
    with pytest.raises(TypeError, match="honest trees"):
        rforest.dask.fit(HonestForest(2), *map(da.from_array, noise(50)))


def test_the_weights_of_trees_count_in_every_tool():
    rows, y = noise(200)
    model = rforest.RandomForestRegressor(3, max_depth=4, random_state=0).fit(rows, y)
    expected = model.predict_trees(rows) @ [3, -1, 0] / 3
    state = model.__getstate__()
    state["forest"]["weights"] = [3, -1, 0]
    model.__setstate__(state)
    for same in model, model.to_sklearn(), pickle.loads(pickle.dumps(model)):
        assert_allclose(same.predict(rows), expected)
    assert_allclose([tree.predict(rows) for tree in model.estimators_], model.predict_trees(rows).T)
    importances = [tree.feature_importances_ for tree in model]
    assert_allclose(model.feature_importances_, np.average(importances[:2], 0, [3, 1]))
    explained = inspection.shap_values(model, rows)
    assert_allclose(explained.base_values + explained.values.sum(axis=1), expected)


class Exponential(Aggregation):
    def __init__(self, offset):
        self.offset = offset

    def link(self, values):
        return np.exp(values) + self.offset


class LinkedForest(rforest.RandomForestRegressor):
    def _spec(self):
        return replace(super()._spec(), reducer=Exponential(10))


def test_a_link_is_kept_by_a_pickle_and_heeded_by_the_tools():
    rows, y = noise(50)
    model = pickle.loads(pickle.dumps(LinkedForest(3, random_state=0).fit(rows, y)))
    assert_allclose(model.predict(rows), np.exp(model.predict_trees(rows).mean(axis=1)) + 10)
    assert inspection.partial_dependence(model, rows, 0).average.min() > 10
    for tool in model.to_onnx, lambda: inspection.shap_values(model, rows), lambda: model[0].tree_:
        with pytest.raises(ValueError, match="Exponential"):
            tool()


def test_leaf_arrays_may_be_flat_and_follow_the_weights_of_trees():
    forest = forest_of(rforest.RandomForestRegressor(2).fit(*noise(20)))
    trees = [replace(tree, leaf_arrays={"n": np.arange(tree.n_leaves)}) for tree in forest.trees]
    ensemble = replace(forest, trees=trees, weights=[1, 10]).ensemble
    leaves = np.array([[1, 2, -1], [3, -1, 4]])
    assert ensemble.sum_of("n", leaves).tolist() == [[31], [2], [40]]


def test_a_subclass_with_its_own_predict_is_not_exported():
    class Doubled(rforest.RandomForestRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    with pytest.raises(ValueError, match="Doubled has its own predict"):
        Doubled(2).fit(*noise(20)).to_onnx()


def test_setting_aggregation_as_an_attribute_guards_the_trees():
    model = rforest.RandomForestRegressor(2).fit(*noise(20))
    model.aggregation = "median"
    assert not hasattr(model[0], "tree_")
