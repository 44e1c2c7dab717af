"""What a causal forest reports, against simulated truth and formulas worked by hand."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr
from scipy.stats import t as student

import rforest
from rforest._model.causal import ranking


def fit(X, y, treatment, n_estimators=128, seed=0, max_depth=None, **options):
    model = rforest.CausalForest(n_estimators, max_depth=max_depth, random_state=seed)
    return model.fit(X, y, treatment=treatment, **options)


def named(levels):
    return [f"shop {level}" for level in levels]


def confounded(n_rows, seed=0):
    """The effect is 1 plus the sign of the first column. The second drives treatment and y."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    treated, effects = rng.random(n_rows) < expit(X[:, 1]), 1 + np.sign(X[:, 0])
    return X, 2 * X[:, 1] + effects * treated + rng.normal(size=n_rows), treated, effects


def test_effects_are_found_despite_confounding():
    X, y, treated, effects = confounded(3000)
    model, (X_new, _, _, new_effects) = fit(X, y, treated, 400), confounded(1000, seed=1)
    low, high = model.predict_interval(X_new).T
    assert y[treated].mean() - y[~treated].mean() > 2.4
    assert model.average_effect().estimate == pytest.approx(1, abs=0.15)
    assert np.abs(model.predict(X_new) - new_effects).mean() < 0.25
    assert np.abs(model.oob_prediction_ - effects).mean() < 0.25
    assert np.abs(model.propensity_ - expit(X[:, 1])).mean() < 0.04
    assert np.mean((low < new_effects) & (new_effects < high)) > 0.85
    assert np.mean(high - low) < 1.3
    assert model.heterogeneity_test().p_value < 1e-6
    assert model.feature_importances_[0] > 0.7
    # The best half has an effect of 2, and the other none.
    curve = model.gain_curve()
    assert_allclose(curve.gain, 2 * curve.shares.clip(0, 0.5), atol=0.2)
    assert curve.gain[-1] == pytest.approx(model.average_effect().estimate)


CASES = "plain", "groups", "copies", "weights", "levels", "few values", "constant effect"


@cache
def results_of_one_effect(case):
    """Return three statistics, and the share of rows that are covered, for each seed."""
    effect = 3 * (case == "constant effect")
    found, n_rows = [], 300
    for seed in range(32):
        rng, options = np.random.default_rng(seed), {}
        X, (noise, luck) = pd.DataFrame(rng.normal(size=(n_rows, 2))), rng.normal(size=(2, n_rows))
        units = np.arange(n_rows) // 5
        if case == "groups":
            X[1], noise, luck = X[1].to_numpy()[units], noise / 2 + noise[units], luck[units]
            options["sample_groups"] = units
        elif case == "copies":
            X, noise, luck = X.iloc[units], noise[units], luck[units]
        elif case == "weights":
            options["sample_weight"] = rng.lognormal(size=n_rows)
        elif case == "levels":
            X[1], noise = named(units), noise + noise[::-1][units]
        elif case == "few values":
            X = np.sign(X)
        x = X[0].to_numpy()
        treated = luck + x / 4 > 0
        model = fit(X, x + noise + effect * treated, treated, 64, seed, **options)
        average, curve = model.average_effect(), model.gain_curve(coverage=0.68)
        advantage, reach = curve.interval[25].mean(), np.ptp(curve.interval[25]) / 2
        statistic = model.heterogeneity_test().statistic
        low, high = model.predict_interval(X[:30]).T
        covered = np.mean((low < effect) & (high > effect))
        deviation = (average.estimate - effect) / average.standard_error
        found.append([deviation, statistic, advantage / reach, covered])
    return np.transpose(found)


@pytest.mark.parametrize("case", CASES)
def test_with_one_effect_for_all_every_statistic_is_standard_normal(case):
    *statistics, covered = results_of_one_effect(case)
    assert_allclose(np.mean(statistics, axis=1), 0, atol=0.7)
    assert_allclose(np.std(statistics, axis=1), 1, atol=0.5)
    assert covered.mean() > 0.92


def test_over_all_cases_the_standard_errors_are_right_to_a_fifth():
    statistics = np.hstack([results_of_one_effect(case)[:3] for case in CASES])
    assert_allclose(statistics.mean(axis=1), 0, atol=0.3)
    assert_allclose(statistics.std(axis=1), 1, atol=0.2)


def test_averages_are_the_doubly_robust_ones_of_the_textbooks():
    X, y, w, _ = confounded(500)
    e, m = expit(X[:, 1]), 2 * X[:, 1]
    model = fit(X, y, w, propensity=e, expected_outcome=m)
    untreated, treated = m - e * model.oob_prediction_, m + (1 - e) * model.oob_prediction_
    scores = treated - untreated + w * (y - treated) / e - ~w * (y - untreated) / (1 - e)
    for subset in np.ones(500, bool), X[:, 0] > 0:
        found, own = model.average_effect(subset=subset, coverage=0.9), scores[subset]
        # Each row is corrected for its leverage in its arm, and the smaller arm sets the freedom.
        arms = [(arm / arm.sum())[subset] for arm in (subset * w / e, subset * ~w / (1 - e))]
        n_units = min(1 / (shares @ shares) for shares in arms)
        changes = (own - own.mean()) / len(own) / (1 - np.maximum(sum(arms), 1 / len(own)))
        error = np.sqrt(changes @ changes * (1 - 1 / n_units))
        assert error == pytest.approx(own.std(ddof=1) / np.sqrt(len(own)), rel=0.05)
        assert_allclose([found.estimate, found.standard_error], [own.mean(), error])
        assert_allclose(found.interval, student.interval(0.9, n_units - 1, own.mean(), error))
    on_treated = (w - ~w * e / (1 - e)) @ (y - untreated) / w.sum()
    on_others = (w * (1 - e) / e - ~w) @ (y - treated) / (~w).sum()
    assert model.average_effect("treated").estimate == pytest.approx(on_treated)
    assert model.average_effect("untreated").estimate == pytest.approx(on_others)


def test_weights_choose_the_population_even_within_a_leaf():
    rng = np.random.default_rng(0)
    X, treated, responds = rng.random((3000, 2)), *(rng.random((2, 3000)) < 0.5)
    model = fit(X, 1.0 * treated * responds, treated, sample_weight=1 + 8 * responds)
    assert model.average_effect().estimate == pytest.approx(0.9, abs=0.03)
    assert model.predict(X).mean() == pytest.approx(0.9, abs=0.03)


def test_a_dose_has_an_effect_per_unit_whatever_its_spread():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    dose, effects = 50 + X[:, 1] + rng.normal(size=3000) * (1 + (X[:, 0] > 0)), 2.0 * (X[:, 0] > 0)
    model = fit(X, effects * (dose - 50) + X[:, 1] + rng.normal(size=3000), dose)
    assert model.average_effect().estimate == pytest.approx(1, abs=0.1)
    assert np.abs(model.oob_prediction_ - effects).mean() < 0.15


def test_levels_are_told_apart_by_their_effects_and_not_their_outcomes():
    rng = np.random.default_rng(0)
    levels, treated = rng.integers(60, size=4000), rng.random(4000) < 0.5
    X, effects = pd.DataFrame({"shop": named(levels), "x": rng.random(4000)}), levels % 2 * 2
    y = 3 * rng.normal(size=60)[levels] + effects * (treated - 0.5) + rng.normal(size=4000)
    assert np.corrcoef(fit(X, y, treated).oob_prediction_, effects)[0, 1] > 0.9


def test_rare_levels_do_not_leak_a_row_into_its_own_effect():
    rng = np.random.default_rng(0)
    levels, treated = rng.integers(1500, size=4000), rng.random(4000) < 0.5
    X = pd.DataFrame({"shop": named(levels), "x": rng.random(4000)})
    noise = rng.normal(size=4000)
    model = fit(X, rng.normal(size=1500)[levels] + noise, treated)
    assert abs(np.corrcoef(model.oob_prediction_, noise * (treated - 0.5))[0, 1]) < 0.07


def test_a_small_group_with_its_own_effect_is_split_off():
    rng = np.random.default_rng(0)
    X, treated = np.c_[rng.random(8000) < 0.03, rng.random(8000)], rng.random(8000) < 0.5
    model = fit(X, 3 * X[:, 0] * treated + rng.normal(size=8000), treated)
    assert model.oob_prediction_[X[:, 0] == 1].mean() == pytest.approx(3, abs=0.6)


def test_a_trend_in_the_effect_is_not_flattened():
    rng = np.random.default_rng(0)
    X, treated = rng.normal(size=(1500, 8)), rng.random(1500) < 0.5
    effects = X[:, :4].sum(axis=1)
    model = fit(X, effects * (treated - 0.5) + rng.normal(size=1500), treated)
    assert np.polyfit(model.oob_prediction_, effects, 1)[0] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("are_groups", [False, True])
@pytest.mark.parametrize("form", [named, np.asarray, pd.get_dummies])
def test_sites_are_adjusted_for_in_any_form(form, are_groups):
    rng = np.random.default_rng(0)
    sites = rng.integers(100, size=3000)
    chances = rng.uniform(0.2, 0.8, 100)[sites]
    treated, X = rng.random(3000) < chances, pd.DataFrame(form(sites)).assign(x=rng.random(3000))
    y = 5 * chances + treated + rng.normal(size=3000)
    model = fit(X.rename(columns=str), y, treated, 64, sample_groups=sites if are_groups else None)
    assert y[treated].mean() - y[~treated].mean() > 1.45
    assert model.average_effect().estimate == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("is_named", [False, True])
def test_matched_pairs_give_the_mean_of_their_differences(is_named):
    rng, pairs = np.random.default_rng(0), np.arange(600) // 2
    X = pd.DataFrame({"x": rng.random(300)[pairs], "z": rng.random(300)[pairs]})
    if is_named:
        X = X.assign(z=rng.random(600), pair=named(pairs))
    treated = (rng.integers(2, size=300)[pairs] + np.arange(600)) % 2 > 0
    y = 3 * rng.normal(size=300)[pairs] + 10 * treated + rng.normal(size=600)
    differences, found = y[treated] - y[~treated], fit(X, y, treated).average_effect()
    assert found.estimate == pytest.approx(differences.mean(), abs=0.15)
    assert found.standard_error == pytest.approx(differences.std() / np.sqrt(300), rel=0.5)


def test_a_rough_propensity_does_not_shrink_an_effect():
    rng = np.random.default_rng(0)
    X, treated = rng.random((2000, 2)), rng.random(2000) < 0.5
    model = fit(X, X[:, 0] + 10 * treated + rng.normal(size=2000) / 10, treated, propensity=0.45)
    assert model.average_effect().estimate == pytest.approx(10, abs=0.02)


def test_a_known_chance_may_be_low_if_enough_such_rows_were_treated():
    rng = np.random.default_rng(0)
    X = rng.random((10_000, 2))
    chances = np.where(X[:, 0] < 0.3, 0.01, 0.5)
    treated = rng.random(10_000) < chances
    model = fit(X, treated + rng.normal(size=10_000), treated, 64, propensity=chances)
    assert model.average_effect("treated").estimate == pytest.approx(1, abs=0.1)


def test_a_skewed_confounder_and_an_uneven_dose_leave_the_average_standard_normal():
    found = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.lognormal(0, 0.6, (500, 2))
        dose = X[:, 0] * (1 + rng.normal(size=500))
        average = fit(X, X[:, 0] ** 2 + dose + rng.normal(size=500), dose, 64).average_effect()
        found.append((average.estimate - 1) / average.standard_error)
    assert np.sqrt(np.mean(np.square(found))) < 1.4


def test_an_effect_that_rises_with_the_variance_of_the_dose_is_averaged_evenly():
    errors = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(0, 0.6, (2000, 2))
        dose, effects = np.exp(X[:, 0]) * rng.normal(size=2000), X[:, 0]
        model = fit(X, effects * dose + rng.normal(size=2000), dose, 64, max_depth=1)
        errors.append(model.average_effect().estimate - effects.mean())
    assert np.mean(errors) == pytest.approx(0, abs=0.05)


def test_a_confounder_that_no_line_follows_leaves_little_bias():
    errors = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.random((1000, 12))
        wave = np.sin(np.pi * X[:, 0] * X[:, 1]).clip(0.1, 0.9)
        y = wave + 2 * X[:, 2:5].sum(axis=1)
        errors.append(fit(X, y, rng.random(1000) < wave, 64).average_effect().estimate)
    assert np.mean(errors) == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("is_one_row", [False, True])
def test_a_unit_that_fills_most_of_an_arm_has_its_luck_in_the_standard_error(is_one_row):
    covered, ratios = [], []
    for seed in range(24):
        rng = np.random.default_rng(seed)
        groups = rng.integers(-40, 40, size=300).clip(0)
        sizes, arms = np.bincount(groups, minlength=40), rng.permutation(40) % 2 > 0
        X, y = rng.random((300, 1)), rng.normal(size=40)
        if is_one_row:
            model = fit(X[:40], y, arms, 64, sample_weight=sizes)
        else:
            model = fit(X, y[groups], arms[groups], 64, sample_groups=groups)
        # This is the spread of the difference between the arms' means.
        truth = np.sqrt(
            sum(np.square(own / own.sum()).sum() for own in (sizes[arms], sizes[~arms]))
        )
        covered.append(np.prod(model.average_effect().interval) < 0)
        ratios.append(model.average_effect().standard_error / truth)
    assert np.mean(covered) >= 0.95
    assert np.median(ratios) == pytest.approx(1.1, abs=0.3)


def test_rows_whose_dose_varies_little_do_not_get_the_effect_of_the_others():
    errors = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.random((2000, 2))
        dose, effects = np.exp(3 * X[:, 0]) * rng.normal(size=2000), X[:, 0]
        model = rforest.CausalForest(64, min_samples_leaf=0.2, random_state=seed)
        model.fit(X, effects * dose + rng.normal(size=2000), treatment=dose)
        errors.append(np.mean(model.predict(X) - effects))
    assert np.mean(errors) == pytest.approx(0, abs=0.08)


def test_the_mean_of_several_deals_rejects_no_more_often_than_it_says(monkeypatch):
    """With one binary column, a fold's forest finds the sign of the evidence before it."""
    rng = np.random.default_rng(0)
    in_study, factors = rng.normal(size=100_000), np.sqrt([0.1, 0.2, 0.3, 0.4])

    def deal():
        luck = rng.normal(size=(5, len(in_study)))
        in_folds = luck - luck.mean(axis=0) + in_study / np.sqrt(5)
        return factors @ (np.sign(in_folds.cumsum(axis=0)[:-1]) * in_folds[1:])

    monkeypatch.setattr(ranking, "_rank_in_turn", lambda *_: (None, deal()))
    _, statistics = ranking.rank_and_test(None, None, None, None, 2000)
    for level in 0.05, 0.01:
        assert level / 2 < np.mean(ndtr(-statistics) < level) < level


def test_more_trees_steady_the_test():
    rng = np.random.default_rng(0)
    X, treated = rng.random((200, 3)), rng.random(200) < 0.5
    y = X[:, 0] * treated + rng.normal(size=200)
    few, many = (
        np.std([fit(X, y, treated, n, seed).heterogeneity_test().statistic for seed in range(24)])
        for n in (64, 2000)
    )
    assert many < 0.8 * few


@pytest.mark.parametrize("form", [named, np.asarray])
def test_sites_that_confound_by_their_own_slopes_leave_little_bias(form):
    """Forests alone leave a bias of 0.7 here, and the standard error is 0.07."""
    rng = np.random.default_rng(0)
    sites, age = rng.integers(50, size=1500), rng.uniform(-1, 1, 1500)
    need = (-1) ** sites * age
    of_site = rng.uniform(-1, 1, 50)[sites]
    treatment = rng.random(1500) < 0.5 + 0.35 * need + 0.1 * of_site
    X = pd.DataFrame({"age": age, "noise": rng.random(1500), "site": form(sites)})
    model = fit(X, 2 * need + 4 * of_site + treatment + rng.normal(size=1500), treatment, 64)
    assert model.average_effect().estimate == pytest.approx(1, abs=0.28)
