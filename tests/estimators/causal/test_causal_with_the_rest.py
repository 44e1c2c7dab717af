"""A causal forest works with each other feature, or refuses it by name."""

import io
import pickle
import re
import sys
import tracemalloc
from functools import reduce
from operator import getitem
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn
from export_samples import flats
from isolation import run, run_isolated
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from samples import features
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rforest
from rforest import inspection, plot
from rforest.feature_selection import BorutaSelector
from rforest.model_selection import OutOfBagSearch

RNG = np.random.default_rng(0)
TABLE, RENT = flats(400)
X, W = features(RNG, 400), RNG.random(400) < 0.5
Y = X[:, 1] + W * (X[:, 0] > 0) + RNG.normal(size=400)
GROUPS, WEIGHTS = RNG.integers(80, size=400), RNG.integers(4, size=400) / 3


def fit(X=X, y=Y, treatment=W, parameters=(), **options):
    model = rforest.CausalForest(64, random_state=0).set_params(**dict(parameters))
    return model.fit(X, y, treatment=treatment, **options)


def results(model, X):
    reports = model.average_effect(), model.heterogeneity_test(), model.gain_curve()
    own = model.oob_prediction_, model.propensity_, model.feature_importances_
    return [model.predict_interval(X), *own, *map(dict, reports)]


@pytest.fixture(scope="module")
def model():
    return fit(TABLE, RENT, sample_weight=WEIGHTS, sample_groups=GROUPS)


def test_threads_pickles_and_files_change_no_bit(model):
    rforest.save(model, file := io.BytesIO())
    options = {"sample_weight": WEIGHTS, "sample_groups": GROUPS}
    for same in (
        fit(TABLE, RENT, parameters={"n_jobs": 64}, **options),
        pickle.loads(pickle.dumps(model)),
        rforest.load(io.BytesIO(file.getvalue())),
    ):
        assert_equal(results(same, TABLE), results(model, TABLE))


def test_threads_change_no_bit_on_a_table_that_they_share():
    rows, treated = RNG.random((33_000, 2)), RNG.random(33_000) < 0.5
    given = {"propensity": 0.5, "expected_outcome": 0.2}
    one, many = (
        fit(rows, rows[:, 0] * treated, treated, {"n_jobs": n, "max_samples": 0.2}, **given)
        for n in (1, 64)
    )
    assert_equal(results(many, rows), results(one, rows))
    assert np.abs(one.oob_prediction_ - rows[:, 0]).mean() < 0.05


def test_records_and_single_rows_get_what_the_table_does(model):
    assert_array_equal(
        model.predict_interval(TABLE[:1].to_dict("records")), model.predict_interval(TABLE)[:1]
    )
    assert_array_equal(model.predict(TABLE, return_std=True)[0], model.predict(TABLE))


def test_sparse_input_gives_what_dense_does():
    sparse = scipy.sparse.csc_array(X)
    assert_allclose(fit(sparse).predict_interval(sparse), fit().predict_interval(X))


@pytest.mark.parametrize(
    "treatment",
    [W + 1, 2 * W - 1, W.tolist(), pd.Series(W, dtype="boolean"), pl.Series(W), W[:, None]],
)
def test_any_two_values_are_a_binary_treatment(treatment):
    assert_array_equal(fit(treatment=treatment).oob_prediction_, fit().oob_prediction_)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("unit", [2.0**-600, 2.0**600])
def test_the_units_of_y_and_of_the_weights_do_not_matter(unit):
    found, plain = fit(y=Y * unit, sample_weight=WEIGHTS * unit), fit(sample_weight=WEIGHTS)
    assert_allclose(found.predict_interval(X) / unit, plain.predict_interval(X))
    assert_allclose(
        np.divide(found.average_effect().interval, unit), plain.average_effect().interval
    )
    assert_allclose(found.heterogeneity_test().statistic, plain.heterogeneity_test().statistic)


def test_rows_without_weight_have_no_say():
    options = {"sample_weight": WEIGHTS}
    spoilt = fit(X, np.where(WEIGHTS, Y, 8.0), np.where(WEIGHTS, W, ~W), **options)
    assert_allclose(spoilt.predict_interval(X), fit(**options).predict_interval(X))
    assert_allclose(spoilt.average_effect().interval, fit(**options).average_effect().interval)


@pytest.mark.parametrize(
    ("rows", "y", "effect"), [(X, 0 * Y + 3, 0), (X, 2.0 * W, 2), (0 * X, 2.0 * W, 2)]
)
def test_data_without_noise_gives_no_nan(rows, y, effect):
    found = fit(rows, y, propensity=0.5, expected_outcome=1 if effect else None)
    assert_allclose(found.predict_interval(rows), effect, atol=1e-9)
    assert_allclose(found.average_effect().interval, effect, atol=1e-9)
    assert 0 <= found.heterogeneity_test().p_value <= 1


@pytest.mark.parametrize(
    ("treatment", "propensity"), [(np.arange(20) % 2, None), (np.arange(20), 8.5)]
)
def test_the_smallest_study_gives_no_nan(treatment, propensity):
    found = fit(X[:20], Y[:20], treatment, propensity=propensity)
    assert np.isfinite([*found.predict_interval(X), *found.gain_curve().interval]).all()


def test_a_number_of_draws_is_the_same_as_its_share_of_the_half():
    number, share = (fit(parameters={"max_samples": asked}) for asked in (150, 0.75))
    assert_equal(results(number, X), results(share, X))


def test_progress_is_shown(capsys):
    fit(parameters={"verbose": 1})
    assert "64/64" in capsys.readouterr().err


def test_partial_dependence_is_that_of_the_effects(model):
    found = inspection.partial_dependence(model, TABLE, "lift", kind="both")
    expected = [model.predict(TABLE.assign(lift=lift)) for lift in (False, True)]
    assert_allclose(found.individual[0].T, expected)
    assert_allclose(found.average[0], np.mean(expected, axis=1))
    assert found.response == "effect"


def test_the_plot_shows_the_curve_and_its_band(model):
    curve = model.gain_curve()
    ax = plot.gain_curve(curve)
    assert_array_equal([line.get_ydata() for line in ax.lines], [curve.gain, curve.at_random])
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert heights.max() == (curve.at_random + curve.interval[:, 1]).max()


def test_a_pipeline_routes_the_treatment():
    expected = fit(StandardScaler().fit_transform(X)).oob_prediction_
    with sklearn.config_context(enable_metadata_routing=True):
        forest = rforest.CausalForest(64, random_state=0).set_fit_request(treatment=True)
        pipeline = clone(make_pipeline(StandardScaler(), forest)).fit(X, Y, treatment=W)
    assert_array_equal(pipeline[-1].oob_prediction_, expected)


@pytest.mark.parametrize(
    "tool",
    [
        rforest.CausalForest.to_onnx,
        lambda model: inspection.shap_values(model, TABLE),
        lambda model: inspection.shap_values(model, TABLE, output="mean"),
        lambda model: inspection.oob_permutation_importance(model, TABLE, RENT),
        lambda model: inspection.proximity(model, TABLE),
        inspection.export_text,
        lambda model: BorutaSelector(model).fit(TABLE, RENT),
        lambda model: OutOfBagSearch(model).fit(TABLE, RENT),
        lambda model: rforest.dask.fit(model, da.from_array(X), da.from_array(Y)),
    ],
)
def test_other_tools_refuse_it_by_name(model, tool):
    with pytest.raises((TypeError, ValueError), match="CausalForest"):
        tool(model)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"treatment": np.ones(400)}, "is 1 in every row"),
        ({"sample_weight": 1.0 * W}, "is 1 in every row with weight"),
        ({"treatment": np.arange(400) < 9}, "Only 9 rows with weight are treated"),
        ({"treatment": GROUPS > 5, "sample_groups": GROUPS}, "Only 6 groups .* are untreated"),
        ({"sample_groups": GROUPS % 7}, "at least 20 groups"),
        ({"treatment": np.where(W, "drug", "placebo")}, "Say which rows were treated"),
        ({"treatment": [*W[1:], None]}, "treatment is missing or infinite in row 399"),
        ({"treatment": 1e200 * Y}, "rescale them"),
        ({"treatment": np.where(WEIGHTS, Y, 1e200), "sample_weight": WEIGHTS}, "rescale them"),
        ({"treatment": W[1:]}, "one value for each of the 400"),
        ({"treatment": X[:, 1] > 0}, "overlap is poor.* column 1"),
        ({"treatment": W | (X[:, 0] > 0)}, "overlap is poor.* column 0"),
        ({"treatment": X[:, 0] * 2}, "overlap is poor: X explains"),
        ({"propensity": 0.001 + 0.998 * W}, "overlap is poor.* propensity that was given"),
        (
            {"treatment": np.where(X[:, 0] > 0, Y, 0)},
            "overlap is poor: .* hardly varies.* column 0",
        ),
        ({"propensity": 0.9}, "propensity averages 0.9, but the treatment averages 0.57"),
        ({"propensity": 0.001}, "propensity averages 0.001"),
        ({"treatment": Y, "propensity": 5}, "propensity averages 5"),
        ({"X": np.c_[X, W], "propensity": 0.5}, f"does not show.* column {X.shape[1]}"),
        ({"treatment": [99, 99, 99, *W[3:]]}, "0 or 1 in all but 3 of the rows.* 99"),
        ({"treatment": pd.Categorical(GROUPS % 3)}, "more than two arms"),
        ({"X": TABLE, "treatment": pd.Series(W)[::-1]}, "treatment has the index .* another order"),
        ({"X": TABLE, "y": pd.Series(Y)[::-1]}, "y has the index .* another order"),
        ({"propensity": 50}, "propensity is 50 in row 0"),
        ({"expected_outcome": np.nan}, "expected_outcome is missing"),
        ({"expected_outcome": Y}, "expected_outcome is y itself"),
        ({"X": np.c_[X, Y]}, f"holds the outcome itself, as column {X.shape[1]}"),
        ({"treatment": "drug"}, r"not its name: pass table\['drug'\]"),
        ({"y": np.c_[Y, Y]}, "one outcome"),
        ({"y": np.where(W, "yes", "no")}, "y must hold numbers"),
        ({"sample_weight": WEIGHTS - 0.1}, "no negative weights"),
        ({"parameters": {"n_estimators": 10}}, "n_estimators"),
    ],
)
def test_a_study_that_cannot_be_fitted_says_why(given, message):
    with pytest.raises(ValueError, match=message):
        fit(**given)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_stray_treated_rows_do_not_hide_a_large_region_without_overlap(seed):
    rng = np.random.default_rng(seed)
    rows = rng.random((2000, 2))
    is_treated = (rows[:, 0] > 0.8) & (rng.random(2000) < 0.5)
    is_treated[np.argsort(rows[:, 0])[np.arange(7) * 200]] = True
    with pytest.raises(ValueError, match="overlap is poor"):
        rforest.CausalForest(64, random_state=seed).fit(rows, rows[:, 0] ** 2, treatment=is_treated)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"subset": W}, "pass target='treated'"),
        ({"subset": np.arange(400)}, "True or False"),
        ({"subset": np.zeros(400, bool)}, "False in every row"),
        ({"subset": pd.Series(Y > 0)[::-1]}, "subset has the index .* another order"),
        ({"target": W}, "Pass rows as subset"),
        ({"coverage": 95}, "between 0 and 1"),
    ],
)
def test_an_average_that_cannot_be_taken_says_why(model, given, message):
    with pytest.raises(ValueError, match=message):
        model.average_effect(**given)


def test_a_dose_has_no_treated_rows_and_an_unfitted_model_no_average():
    with pytest.raises(ValueError, match="needs a binary treatment"):
        fit(treatment=W + Y).average_effect("treated")
    with pytest.raises(NotFittedError):
        rforest.CausalForest().average_effect()


@pytest.mark.parametrize(
    ("part", "name"),
    [("reducer", "unit"), *(("outcome", name) for name in ("units", "variances", "ranks"))],
)
def test_a_damaged_model_is_refused(model, part, name):
    state = model.__getstate__()
    state["forest"][part][name] = np.zeros(3)
    with pytest.raises(ValueError, match="damaged"):
        rforest.CausalForest().__setstate__(state)


@pytest.mark.parametrize(
    ("path", "factor"),
    [
        (("reducer", "unit"), -1),
        (("trees", "leaf_values", "joined"), 0),
        (("outcome", "treatment"), 7),
        (("outcome", "propensity"), 9),
        (("outcome", "ranks"), np.nan),
        (("outcome", "ranks"), 9),
        (("outcome", "weights"), 0),
    ],
)
def test_a_model_with_impossible_values_is_refused(model, path, factor):
    state = pickle.loads(pickle.dumps(model.__getstate__()))
    part = reduce(getitem, path[:-1], state["forest"])
    part[path[-1]] = part[path[-1]] * factor
    with pytest.raises(ValueError, match="damaged"):
        rforest.CausalForest().__setstate__(state)


def test_the_kernels_and_threads_of_blas_change_no_bit():
    def body():
        rng = np.random.default_rng(0)
        rows, treated = rng.random((500, 12)), rng.random(500) < 0.5
        y = rows[:, 0] + treated * rows[:, 1] + rng.random(500)
        model = rforest.CausalForest(64, random_state=0).fit(rows, y, treatment=treated)
        print(model.propensity_.tolist(), model.predict(rows).tolist())

    assert run_isolated(body, OPENBLAS_NUM_THREADS="2") == run_isolated(
        body, OPENBLAS_NUM_THREADS="1", OPENBLAS_CORETYPE="Nehalem"
    )


def test_sparse_input_is_never_made_dense():
    rng = np.random.default_rng(0)
    rows = scipy.sparse.random(10_000, 250, 0.005, "csr", random_state=0)
    y, treated = rng.normal(size=10_000), rng.random(10_000) < 0.5
    tracemalloc.start()
    try:
        fit(rows, y, treated, {"max_depth": 2, "max_features": 5})
        assert tracemalloc.get_traced_memory()[1] < 8 * np.prod(rows.shape)
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_the_example_agrees_with_the_published_estimates(tmp_path):
    example = Path(__file__).parents[3] / "examples" / "causal.py"
    printed = run([sys.executable, example, "--out", tmp_path])
    lines = re.findall(r"\((\S+) to (\S+)\); published: (\S+)", printed)
    assert len(lines) == 2
    assert all(float(low) < float(published) < float(high) for low, high, published in lines)
    assert (tmp_path / "causal.png").is_file()
