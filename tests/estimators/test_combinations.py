"""Seeded property tests over types, layouts and combinations of parameters.

Set RFOREST_FUZZ to a number of seeds for a longer run.
"""

import os
import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from samples import ESTIMATORS, TREES, outputs
from sklearn.base import clone, is_classifier

import rforest

SEEDS = range(int(os.environ.get("RFOREST_FUZZ", "150")))
OPTIONS = {
    "max_depth": [1, 4, 2**40],
    "min_samples_split": [5, 0.3],
    "min_samples_leaf": [2, 0.1],
    "min_weight_fraction_leaf": [0.05, 0.5],
    "max_features": [1, 0.5, "log2", None, 99],
    "max_leaf_nodes": [2, 9],
    "min_impurity_decrease": [1e-3],
    "ccp_alpha": [1e-3, 9.0],
    "class_weight": ["balanced"],
    "max_features_per_tree": [1, 0.6],
}


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_case(rng):
    kind = pick(rng, ESTIMATORS)
    model = kind(random_state=0) if kind in TREES else kind(3, random_state=0)
    n_rows, n_columns = pick(rng, [1, 2, 3, 9, 70, 140, 900]), pick(rng, [1, 2, 9, 20])
    X = rng.normal(size=(n_rows, n_columns)) * 10.0 ** rng.integers(0, 4, n_columns)
    X = (X * (rng.random(X.shape) < pick(rng, [0.03, 0.5, 1]))).round(pick(rng, [0, 0, 9]))
    n_outputs, n_values = pick(rng, [1, 1, 3]), pick(rng, [1, 2, 2, 5, 60])
    y = rng.integers(n_values, size=(n_rows, n_outputs)) + 1
    weights = pick(
        rng, [None, None, rng.integers(1, 4, n_rows), np.exp(40 * rng.normal(size=n_rows))]
    )

    for name in sorted(OPTIONS.keys() & model.get_params()):
        if rng.random() < 0.15:
            model.set_params(**{name: pick(rng, OPTIONS[name])})
    model.set_params(
        criterion=pick(rng, sorted(kind._parameter_constraints["criterion"][0].options))
    )
    if kind not in TREES:
        model.set_params(
            bootstrap=rng.random() < 0.6,
            aggregation=pick(rng, sorted(kind._parameter_constraints["aggregation"][0].options)),
        )
        model.set_params(replace=not model.bootstrap or rng.random() < 0.7)
    extra = rng.random()
    if extra < 0.25 and model.criterion != "absolute_error":
        model.set_params(categorical_features=[0])
    elif extra < 0.5 and n_outputs == 1 and n_values < 3 and kind is not ESTIMATORS[-1]:
        model.set_params(monotonic_cst=rng.integers(-1, 2, n_columns))
    if rng.random() < 0.3:
        X[rng.random(X.shape) < pick(rng, [0.1, 0.9])] = np.nan
    return model, X, y[:, 0] if n_outputs == 1 else y, weights


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("seed", SEEDS)
def test_any_combination_gives_a_sound_model(seed, tmp_path):
    rng = np.random.default_rng(seed)
    model, X, y, weights = random_case(rng)
    expected = outputs(model.fit(X, y, weights), X)
    if is_classifier(model):
        assert expected.min() >= 0
        assert_allclose(expected.sum(axis=1), model.n_outputs_)
    else:
        assert y.min() - 1e-9 <= expected.min() <= expected.max() <= y.max() + 1e-9
    assert model.feature_importances_.min() >= 0
    assert round(model.feature_importances_.sum(), 9) in (0, 1)

    layouts = [np.asfortranarray(X), X.astype(">f8"), X.tolist(), X.repeat(2, axis=1)[:, ::2]]
    if model.categorical_features is None and not np.isnan(X).any():
        layouts.append(scipy.sparse.coo_array(X))
    for other in layouts:
        assert_array_equal(outputs(model, other), expected)
    assert_array_equal(outputs(clone(model).fit(pick(rng, layouts[:4]), y, weights), X), expected)
    assert np.isfinite(outputs(clone(model).fit(layouts[-1], y, weights), X)).all()

    rforest.save(model, tmp_path / "model")
    for copy in rforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(outputs(copy, X), expected)
