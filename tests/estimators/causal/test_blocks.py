"""Experiments that deal a fixed set of treatments out in each block, against fixed effects."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import rforest


class Experiment(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    treatment: np.ndarray
    schools: np.ndarray
    classes: np.ndarray | None

    def fit(self, **options):
        options |= {"treatment": self.treatment, "sample_groups": self.classes}
        return rforest.CausalForest(64, random_state=0).fit(self.X, self.y, **options)

    def school_means(self, values):
        return pd.Series(values).groupby(self.schools).transform("mean").to_numpy()

    def fixed_effects(self):
        """Return the slope within schools, and its error with schools as clusters."""
        w, y = (own - self.school_means(own) for own in (self.treatment, self.y))
        slope = w @ y / (w @ w)
        return slope, np.linalg.norm(np.bincount(self.schools, w * (y - slope * w))) / (w @ w)


def named(level):
    return f"no. {level}"


def experiment(plans, class_size=4, form=named, seed=0):
    """A school deals its line of `plans` to its classes. The effect is 1, and schools confound."""
    rng, plans = np.random.default_rng(seed), np.array(plans, float)
    classes = np.arange(plans.size).repeat(class_size)
    schools, treatment = classes // plans.shape[1], rng.permuted(plans, axis=1).ravel()[classes]
    X = pd.DataFrame({"school": map(form, schools), "x": rng.random(len(classes))})
    y = (8 * plans.mean(axis=1) + rng.normal(size=len(plans)))[schools] + treatment
    y += rng.normal(size=plans.size)[classes] / 2 + rng.normal(size=len(y))
    return Experiment(X, y, treatment, schools, classes if class_size > 1 else None)


def assert_is_like_fixed_effects(model, study):
    found, (slope, error) = model.average_effect(), study.fixed_effects()
    assert found.estimate == pytest.approx(slope, abs=error / 2)
    assert found.standard_error == pytest.approx(error, rel=0.15)


@pytest.mark.parametrize("is_known", [False, True])
@pytest.mark.parametrize("form", [named, int])
@pytest.mark.parametrize("plan", [[0, 1], [0, 0, 1, 1], [0, 1, 2]])
def test_classes_that_were_drawn_within_schools_are_compared_within_them(plan, form, is_known):
    study = experiment([plan] * 80, form=form)
    model = study.fit(propensity=np.mean(plan) if is_known else None)
    assert np.abs(model.propensity_ - np.mean(plan)).mean() < 0.05
    assert_is_like_fixed_effects(model, study)


@pytest.mark.parametrize("plan", [[0, 0, 1, 1], [0, 1, 2, 3]])
def test_a_few_blocks_do_not_give_their_treatments_away(plan):
    for seed in range(3):
        study = experiment([plan] * 19, 10, seed=seed)
        errors = study.fit().propensity_ - np.mean(plan)
        assert np.mean(errors * study.treatment) < 0.03 * np.var(plan)


@pytest.mark.parametrize("class_size", [1, 4])
@pytest.mark.parametrize("plans", [[[0, 0, 0, 1], [0, 0, 1, 1]], [[0, 1, 2], [0, 2, 2]]])
def test_blocks_with_other_plans_and_outcomes_do_not_confound(plans, class_size):
    study = experiment(plans * 100, class_size)
    model = study.fit()
    assert np.abs(model.propensity_ - study.school_means(study.treatment)).mean() < 0.05
    assert_is_like_fixed_effects(model, study)


def test_a_trait_of_classes_with_many_levels_is_not_taken_for_a_confounder():
    ratios = []
    for seed in range(6):
        study = experiment([[0, 1]] * 60, 15, seed=seed)
        study.X["teacher's age"] = np.random.default_rng(seed).integers(25, 65, 120)[study.classes]
        study = study._replace(y=study.y - study.school_means(study.y))
        ratios.append(study.fit().average_effect().standard_error / study.fixed_effects()[1])
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)


def test_pairs_that_lost_a_row_add_nothing_to_the_average_or_its_certainty():
    whole, kept = experiment([[0, 1]] * 600, 1), np.random.default_rng(0).random(1200) < 0.7
    study = Experiment(*(own[kept] for own in whole[:4]), None)
    model, is_alone = study.fit(), np.bincount(study.schools)[study.schools] == 1
    assert_allclose(model.propensity_[is_alone], study.treatment[is_alone])
    assert_is_like_fixed_effects(model, study)


def test_the_other_class_of_a_pair_does_not_leak_its_luck_into_the_effects():
    study = experiment([[0, 1]] * 400, 10)
    luck = study.school_means((study.treatment - 0.5) * study.y)
    assert abs(np.corrcoef(study.fit().oob_prediction_, luck)[0, 1]) < 0.15


def test_a_column_that_decides_within_pairs_is_in_the_propensity():
    rng, pairs = np.random.default_rng(0), np.arange(2000) // 2
    x = rng.normal(size=2000)
    scores = x + rng.gumbel(size=2000)
    X = pd.DataFrame({"pair": map(named, pairs), "x": x})
    treated = scores == np.maximum(scores[::2], scores[1::2])[pairs]
    model = Experiment(X, x + treated, treated, pairs, None).fit()
    assert np.abs(model.propensity_ - expit(x[:, None] - x).mean(axis=1)).mean() < 0.04


def test_a_kind_of_school_that_treats_no_class_is_refused():
    study = experiment([[0, 0, 1, 1]] * 255 + [[0] * 4] * 45)
    study.X["is_private"] = study.schools >= 255
    with pytest.raises(ValueError, match=r"overlap is poor.* 'is_private'"):
        study.fit()


def test_levels_that_are_never_treated_are_refused():
    rng = np.random.default_rng(0)
    shops = rng.integers(50, size=2000)
    X = pd.DataFrame({"shop": map(named, shops), "x": rng.random(2000)})
    treated = (rng.random(2000) < 0.5) & (shops >= 10)
    with pytest.raises(ValueError, match=r"overlap is poor.* 'shop'"):
        Experiment(X, rng.random(2000), treated, shops, None).fit()


@pytest.mark.parametrize("form", [named, int])
def test_rows_whose_block_is_missing_leave_the_others_their_blocks(form):
    study = experiment([[0, 0, 0, 1], [0, 0, 1, 1]] * 150, 1, form)
    is_known = np.random.default_rng(1).random(len(study.y)) > 0.15
    with pytest.warns(UserWarning, match=f"{(~is_known).sum()} rows have no block"):
        model = study._replace(X=study.X.assign(school=study.X["school"].where(is_known))).fit()
    slope, error = Experiment(*(own[is_known] for own in study[:4]), None).fixed_effects()
    assert model.average_effect().estimate == pytest.approx(slope, abs=1.5 * error)
    assert np.isin(model.propensity_[~is_known], [0, 1]).all()


def test_rows_whose_block_is_missing_count_in_the_average():
    """A third of the pairs have no label, and their effect is 4 where the others' is 1."""
    study = experiment([[0, 1]] * 450, 1)
    is_known = study.schools >= 150
    study = study._replace(y=study.y + 3 * study.treatment * ~is_known)
    model = study._replace(X=study.X.assign(school=study.X["school"].where(is_known))).fit()
    assert model.average_effect().estimate == pytest.approx(2, abs=0.3)
    assert model.average_effect(subset=~is_known).estimate == pytest.approx(4, abs=0.6)


@pytest.mark.parametrize("arm", [0, 1])
def test_blocks_of_one_arm_leave_the_errors_of_both_arms_averages_alike(arm):
    """The effect is the same everywhere, and the same pairs are all that tell of it."""
    study = experiment([[0, 1]] * 300 + [[arm, arm]] * 300, 1)
    model, error = study.fit(), np.sqrt(2 * 1.25 / 300)
    for target in "treated", "untreated":
        assert model.average_effect(target).standard_error == pytest.approx(error, rel=0.25)


def test_a_row_whose_block_is_missing_takes_that_of_its_group():
    study = experiment([[0, 1]] * 80)
    X = study.X.assign(school=study.X["school"].where(study.X.index != 5))
    assert_is_like_fixed_effects(study._replace(X=X).fit(), study)


def test_a_subset_is_judged_by_its_blocks_that_have_both_arms():
    study = experiment([[0, 1]] * 400 + [[0, 0], [1, 1]] * 100, 1)
    model, has_both = study.fit(), study.schools < 400
    error = study.fixed_effects()[1]
    assert model.average_effect(subset=has_both).standard_error == pytest.approx(error, rel=0.15)
    with pytest.raises(ValueError, match="has 0, outside blocks of one arm"):
        model.average_effect(subset=~has_both)


def test_a_saved_study_whose_variances_allow_for_blocks_of_one_arm_gives_the_same_answers():
    study = experiment([[0, 1]] * 400 + [[0, 0], [1, 1]] * 100, 1).fit()._study()
    saved, subset = replace(study, variances=study.variances * 2 / 3), np.arange(1200) > 200
    for target in "all", "treated":
        found, expected = (own.average_effect(target, subset) for own in (saved, study))
        assert_allclose(found.interval(0.95), expected.interval(0.95))
    assert_allclose(saved.advantage(0.5).interval(0.95), study.advantage(0.5).interval(0.95))


@pytest.mark.parametrize("is_known", [False, True])
def test_doses_that_differ_by_rounding_are_no_choice(is_known):
    study = experiment([[0, 0.1, 0.2]] * 400 + [[0.1, 0.3 - 0.2, 0.4 - 0.3]] * 20, 1)
    means = study.school_means(study.treatment).astype(np.float32)
    model = study.fit(propensity=means if is_known else None)
    with pytest.raises(ValueError, match="has 0, outside blocks of one arm"):
        model.average_effect(subset=study.schools >= 400)


@pytest.mark.parametrize("form", [named, int])
def test_large_blocks_have_effects_of_their_own_which_are_not_luck(form):
    study = experiment([[0, 1] * 30] * 40, 1, form)
    effects = 4 * (study.schools >= 20)
    study = study._replace(y=study.y + effects * (study.treatment - 0.5))
    model = study.fit()
    assert np.corrcoef(model.predict(study.X), effects)[0, 1] > 0.9
    assert model.heterogeneity_test().p_value < 1e-6
    # The noise has a variance of 1.25, which counts four times, and the effects have one of 4.
    assert model.average_effect().standard_error == pytest.approx(np.sqrt(9 / 2400), rel=0.15)
    of_schools = study._replace(classes=study.schools).fit().average_effect()
    assert of_schools.standard_error == pytest.approx(np.sqrt(4 / 40), rel=0.15)


def test_large_blocks_stay_large_if_some_rows_have_none():
    study = experiment([[0, 1] * 30] * 40, 1, int)
    X = study.X.assign(school=study.X["school"].where(study.X.index % 12 > 0))
    y = study.y + 4 * (study.schools >= 20) * (study.treatment - 0.5)
    # Counting the blocks would give 0.3.
    assert study._replace(X=X, y=y).fit().average_effect().standard_error < 0.1


@pytest.mark.parametrize("is_known", [False, True])
@pytest.mark.parametrize("plans", [np.tri(4, 5), np.tri(5, 6)[::4]])
def test_small_blocks_whose_shares_vary_widely_do_not_confound(plans, is_known):
    """The first shares vary just as much as those of tossed coins, and the second ones more."""
    deviations = []
    for seed in range(3):
        study = experiment(np.tile(plans, (80, 1)), 1, seed=seed)
        model = study.fit(propensity=study.school_means(study.treatment) if is_known else None)
        slope, error = study.fixed_effects()
        deviations.append((model.average_effect().estimate - slope) / error)
    assert np.mean(deviations) == pytest.approx(0, abs=0.7)


def test_classes_that_were_drawn_across_schools_have_the_standard_error_of_their_luck():
    ratios = []
    for seed in range(6):
        rng, classes = np.random.default_rng(seed), np.arange(200).repeat(8)
        X = pd.DataFrame({"school": classes // 3, "age": rng.integers(25, 65, 200)[classes]})
        y, treated = rng.normal(size=200)[classes], (rng.permutation(200) < 100)[classes]
        model = Experiment(X, y, treated, classes // 3, classes).fit()
        ratios.append(model.average_effect().standard_error / (y.std() * np.sqrt(4 / 200)))
    # Adjusting for columns that say nothing adds a little real noise.
    assert 0.9 < np.mean(ratios) < 1.35
