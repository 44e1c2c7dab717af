"""What the imputer fills in, and what it says of itself, against the cells that were removed."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from samples import FRAME_CHECKS
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from stored_models import frame

import rforest
from rforest.impute import ForestImputer, _rounds, _values


def imputer(**parameters):
    return ForestImputer(**{"n_estimators": 30, "random_state": 0} | parameters)


def correlated(n_rows, share=0.2, n_columns=4, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    whole = rng.normal(size=(n_rows, 1)) + noise * rng.normal(size=(n_rows, n_columns))
    return whole, np.where(rng.random(whole.shape) < share, np.nan, whole)


def true_errors(whole, gappy, filled):
    squares = np.where(np.isnan(gappy), (filled - whole) ** 2, np.nan)
    return np.sqrt(np.nanmean(squares, axis=0)) / whole.std(axis=0)


def least_error(whole, gappy):
    """Return the error of the true conditional means, for the default columns of `correlated`."""
    means = np.nansum(gappy, axis=1) / (np.isfinite(gappy).sum(axis=1) + 0.5**2)
    return true_errors(whole, gappy, means[:, None]).mean()


@pytest.fixture(scope="module")
def every_kind():
    whole = frame(np.arange(300))
    return whole.mask(np.random.default_rng(0).random(whole.shape) < 0.1)


@estimator_checks.parametrize_with_checks([ForestImputer(4, random_state=0)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("check", FRAME_CHECKS)
def test_checks_of_frames(check):
    getattr(estimator_checks, check)("ForestImputer", ForestImputer(4, random_state=0))


def test_fills_come_close_to_the_best_possible():
    whole, gappy = correlated(2000)
    filled = imputer().fit_transform(gappy)
    assert true_errors(whole, gappy, filled).mean() < 1.12 * least_error(whole, gappy)
    np.testing.assert_array_equal(filled[~np.isnan(gappy)], whole[~np.isnan(gappy)])


def test_the_errors_are_those_in_new_rows_even_if_fills_could_give_values_away():
    """With so many gaps, a missForest loop reports an error that is a quarter too low."""
    model = imputer().fit(correlated(3000, share=0.4, n_columns=6, noise=0.2)[1])
    assert max(len(one.forests) for one in model._imputation.models.values()) > 1
    whole, gappy = correlated(10_000, share=0.4, n_columns=6, noise=0.2, seed=1)
    truth = true_errors(whole, gappy, model.transform(gappy))
    assert model.oob_errors_.mean() == pytest.approx(truth.mean(), rel=0.08)


def test_the_error_of_a_category_is_its_share_of_wrong_fills():
    rng = np.random.default_rng(0)
    x = rng.normal(size=8000)
    whole = pd.DataFrame({"x": x, "sign": np.where(x + rng.normal(size=8000) > 0, "up", "down")})
    model = imputer().fit(whole[:3000])
    wrong = model.transform(whole[3000:].assign(sign=None))["sign"] != whole["sign"][3000:]
    assert model.oob_errors_[1] == pytest.approx(wrong.mean(), abs=0.03)


def test_later_rounds_lower_the_true_error_of_close_columns():
    whole, gappy = correlated(1500, share=0.3, n_columns=10, noise=0.05)
    once, often = (
        true_errors(whole, gappy, imputer(max_iter=n).fit_transform(gappy)) for n in (1, 4)
    )
    assert often.mean() < 0.9 * once.mean()


def test_a_column_of_noise_gets_larger_leaves_and_better_fills():
    whole, gappy = correlated(2000, n_columns=3, noise=10)
    models = [imputer(min_samples_leaf=size).fit(gappy) for size in (None, 2)]
    own, small = (true_errors(whole, gappy, one.transform(gappy)).mean() for one in models)
    assert own < small
    assert len(pickle.dumps(models[0])) < 0.6 * len(pickle.dumps(models[1]))


@pytest.mark.parametrize(("most_rows", "same"), [(100, 100), (1000, None)])
def test_a_tree_draws_as_many_rows_as_there_are_up_to_a_bound(most_rows, same, monkeypatch):
    monkeypatch.setattr(_rounds, "_AUTO_ROWS", most_rows)
    gappy = correlated(300)[1]
    auto, given, fewer = (imputer(max_samples=n).fit(gappy).oob_errors_ for n in ("auto", same, 70))
    np.testing.assert_array_equal(auto, given)
    assert (auto != fewer).all()


def test_the_errors_do_not_depend_on_the_unit():
    gappy = correlated(200)[1]
    usual, tiny = (imputer().fit(gappy * unit).oob_errors_ for unit in (1, 2.0**-600))
    np.testing.assert_allclose(tiny, usual, rtol=0.1)


def test_donors_that_were_stored_without_partners_draw_as_before():
    gappy = correlated(100)[1]
    model, loaded = imputer(n_estimators=4, sample_posterior=True).fit(gappy), ForestImputer()
    state = model.__getstate__()
    for column in state["imputation"]["columns"].values():
        del column["donors"]["partners"], column["donors"]["n_lacking"]
    loaded.__setstate__(state)
    np.testing.assert_array_equal(loaded.transform(gappy), model.transform(gappy))


def test_rounds_stop_when_the_error_does_not_fall():
    gappy = correlated(300)[1][:, :1]
    assert imputer(max_iter=50).fit(gappy).n_iter_ < 8
    assert imputer().fit(correlated(100)[0]).n_iter_ == 1


def test_a_fit_without_gaps_fills_rows_with_several():
    model = imputer().fit(correlated(2000, seed=1)[0])
    whole, gappy = correlated(2000, share=0.3)
    assert true_errors(whole, gappy, model.transform(gappy)).mean() < 1.15 * least_error(
        whole, gappy
    )


@pytest.mark.parametrize("as_groups", [False, True])
def test_copies_and_groups_do_not_flatter_the_errors(as_groups):
    rng = np.random.default_rng(0)
    groups = np.arange(900) // 3
    X = rng.normal(size=(300, 3))[groups] + as_groups * 1e-3 * rng.normal(size=(900, 3))
    X[(rng.random((300, 3)) < 0.1)[groups]] = np.nan
    model = imputer().fit(X, sample_groups=groups if as_groups else None)
    assert model.oob_errors_.min() > 0.95


def test_weights_decide_the_fills_the_draws_and_the_errors():
    x = np.arange(600.0) % 20
    is_heavy = np.arange(600) < 300
    X, query = np.c_[x, np.where(is_heavy, x, -x - 1)], np.c_[x, np.nan * x]
    for lightest in 0, 1e-6:
        model = imputer(sample_posterior=True).fit(X, sample_weight=np.where(is_heavy, 1, lightest))
        assert model.oob_errors_[1] < 0.1
        assert model.transform(query).min() >= 0
        assert (
            abs(model.set_params(sample_posterior=False).transform(query) - x[:, None]).mean() < 0.2
        )
    with pytest.raises(ValueError, match="no negative weights"):
        imputer().fit(X, sample_weight=x - 1)


def test_identifiers_and_empty_columns_are_passed_through(every_kind):
    mails = pd.Series([f"user{i % 280}@example.org" for i in range(300)]).mask(
        every_kind["few"].isna()
    )
    X = every_kind.assign(mail=mails)
    model = imputer(n_estimators=4)
    filled = model.fit_transform(X)
    passed = ["gaps", "name", "mail"]
    pd.testing.assert_frame_equal(filled[passed], X[passed])
    assert filled.drop(columns=passed).notna().all(axis=None)
    assert X.columns[np.isnan(model.oob_errors_)].tolist() == passed
    assert b"name 17" not in pickle.dumps(model)
    assert b"@example.org" not in pickle.dumps(model)
    assert b"@example.org" not in pickle.dumps(model.fit(X[["mail"]]))


def test_rows_that_every_tree_drew_are_no_donors_for_the_highest_values():
    x = np.arange(500.0)
    model = imputer(n_estimators=2, max_features=None, sample_posterior=True).fit(np.c_[x, x])
    assert model.transform(np.tile([499, np.nan], (200, 1)))[:, 1].min() > 400


def missing_together(n_rows, seed, share=0.2):
    """The last three columns are nearly one, and the first tells them with an error of 0.45."""
    rng = np.random.default_rng(seed)
    known, hidden = rng.normal(size=(2, n_rows, 1))
    whole = np.c_[known, known + 0.5 * hidden + 0.02 * rng.normal(size=(n_rows, 3))]
    return whole, np.where(rng.random((n_rows, 1)) < [0, share, share, share], np.nan, whole)


@pytest.mark.parametrize("share", [0.02, 0.2])
def test_columns_that_go_missing_together_are_filled_well_and_scored_truly(share):
    model = imputer().fit(missing_together(1500, 0, share)[1])
    whole, gappy = missing_together(3000, 1, share=1)
    errors = np.sqrt(np.mean((model.transform(gappy) - whole) ** 2, axis=0)) / whole.std(axis=0)
    assert errors.max() < 0.56
    np.testing.assert_allclose(model.oob_errors_[1:], errors[1:], rtol=0.12)
    alone = np.where([0, 1, 0, 0], np.nan, whole)
    assert (model.transform(alone) - whole)[:, 1].std() < 0.2


def test_their_draws_keep_their_spread_and_suit_each_other():
    model = imputer(sample_posterior=True).fit(missing_together(1500, 0)[1])
    drawn = model.transform(missing_together(3000, 1, share=1)[1])
    residuals = drawn[:, 1:] - drawn[:, :1]
    np.testing.assert_allclose(residuals.std(axis=0), 0.5, rtol=0.2)
    assert np.corrcoef(residuals.T).min() > 0.8


def test_a_short_column_with_many_rare_levels_is_no_identifier():
    homes = [f"home {i}" for i in range(40)] + ["Naboo"] * 30 + [None] * 5
    assert imputer().fit_transform(pd.DataFrame({"home": homes, "x": 0}))["home"].notna().all()


@pytest.mark.parametrize(("weights", "groups"), [(None, [7] * 4), ([1, 1, 0, 0], [7, 7, 8, 9])])
def test_one_group_is_refused(weights, groups):
    with pytest.raises(ValueError, match="in one group"):
        imputer().fit(np.eye(4), None, weights, groups)


def test_declared_categories_are_not_averaged():
    X = np.c_[np.zeros(100), np.repeat([1, 5, 9, np.nan], [50, 5, 40, 5])]
    assert imputer().fit_transform(X)[-1, 1] == 5
    assert imputer(categorical_features=[1], max_samples=None).fit_transform(X)[-1, 1] == 1


def test_a_long_column_keeps_a_bounded_number_of_values(monkeypatch):
    monkeypatch.setattr(_values, "_MOST_NUMBERS", 50)
    whole, gappy = correlated(1000)
    filled = imputer(sample_posterior=True).fit_transform(gappy)
    assert 40 < len(np.unique(filled[np.isnan(gappy[:, 0]), 0])) <= 50
    assert true_errors(whole, gappy, filled).mean() < 1


@pytest.mark.parametrize("drawn", [False, True])
@pytest.mark.parametrize(
    ("X", "expected"),
    [
        ([[3.0], [np.nan]], [[3], [3]]),
        ([[np.nan]], [[np.nan]]),
        ([[1, np.nan], [np.nan, 2]], [[1, 2]] * 2),
    ],
)
def test_the_smallest_tables(X, expected, drawn):
    np.testing.assert_array_equal(imputer(sample_posterior=drawn).fit_transform(X), expected)


def test_a_row_gets_the_same_fills_alone_as_among_others(every_kind):
    model = imputer(n_estimators=4).fit(every_kind)
    alone = pd.concat(model.transform(every_kind[row : row + 1]) for row in range(12))
    pd.testing.assert_frame_equal(alone, model.transform(every_kind)[:12])


def test_draws_keep_spreads_and_correlations_that_best_guesses_distort():
    whole, gappy = correlated(4000, noise=1)
    model = imputer(sample_posterior=True).fit(gappy)
    drawn, guessed = (
        model.transform(gappy),
        model.set_params(sample_posterior=False).transform(gappy),
    )
    pairs = np.triu_indices(4, 1)
    assert drawn.std() == pytest.approx(whole.std(), rel=0.03)
    assert guessed.std() < 0.95 * whole.std()
    assert np.corrcoef(drawn.T)[pairs].mean() == pytest.approx(0.5, abs=0.05)
    assert np.corrcoef(guessed.T)[pairs].mean() > 0.55


def test_draws_keep_the_shares_of_levels():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": rng.normal(size=3000), "level": rng.choice([*"abc"], 3000, p=[0.7, 0.2, 0.1])}
    )
    drawn = (
        imputer(sample_posterior=True)
        .fit(X)
        .transform(X.assign(x=rng.normal(size=3000), level=None))
    )
    np.testing.assert_allclose(
        drawn["level"].value_counts(normalize=True), [0.7, 0.2, 0.1], atol=0.04
    )


def test_draws_follow_the_seed_and_differ_between_rows_that_come_alone():
    gappy = correlated(300)[1]
    model = imputer(n_estimators=4, sample_posterior=True).fit(gappy)
    first = model.transform(gappy)
    np.testing.assert_array_equal(model.transform(gappy), first)
    assert (model.set_params(random_state=1).transform(gappy) != first).any()
    assert len({model.transform([[np.nan, 1e-9 * i, 0, 0]])[0, 0] for i in range(20)}) > 3
    with pytest.raises(ValueError, match="turned on after the fit"):
        imputer(n_estimators=2).fit(gappy).set_params(sample_posterior=True).transform(gappy)


@pytest.mark.parametrize("drawn", [False, True])
def test_threads_pickles_and_files_give_the_same_table(every_kind, drawn):
    model = imputer(n_estimators=8, sample_posterior=drawn).fit(every_kind)
    rforest.save(model, file := io.BytesIO())
    threaded = imputer(n_estimators=8, sample_posterior=drawn, n_jobs=64).fit(every_kind)
    for other in (
        threaded,
        pickle.loads(pickle.dumps(model)),
        rforest.load(io.BytesIO(file.getvalue())),
    ):
        pd.testing.assert_frame_equal(
            other.transform(every_kind), model.transform(every_kind), check_exact=True
        )
        np.testing.assert_array_equal(other.oob_errors_, model.oob_errors_)
    assert b"rforest.impute._" not in pickle.dumps(model)


@pytest.mark.parametrize(
    "damage",
    [
        lambda column: column["values"].update(cells=column["values"]["cells"][1:]),
        lambda column: column["forests"].clear(),
        lambda column: column["forests"][0]["nodes"]["joined"].fill(2**32 - 1),
        lambda column: column["donors"]["fills"].fill(10**6),
        lambda column: column["donors"]["n_lacking"].fill(9),
        lambda column: column["donors"].update(partners=np.array([4])),
        lambda column: column["values"]["cells"].fill(np.nan),
        lambda column: column["values"].update(cells=column["values"]["cells"][::-1]),
        lambda column: column["donors"].update(predictions=column["donors"]["predictions"][::-1]),
    ],
)
def test_a_damaged_state_is_refused(damage):
    state = imputer(n_estimators=2, sample_posterior=True).fit(correlated(50)[1]).__getstate__()
    damage(state["imputation"]["columns"][0])
    with pytest.raises(ValueError, match="The model is damaged"):
        ForestImputer().__setstate__(state)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: state.pop("imputation"), "damaged"),
        (lambda state: state["imputation"]["columns"].pop(0), "a column's model is missing"),
        (lambda state: state["attributes"].update(feature_names_in_=["a"]), "names disagree"),
        (lambda state: state["imputation"].update(later=1), "'later', which comes from a newer"),
        (lambda state: state["imputation"]["columns"][0].update(later=1), "from a newer"),
    ],
)
def test_a_state_with_too_little_or_too_much_is_refused(damage, message):
    state = imputer(n_estimators=2).fit(correlated(50)[1]).__getstate__()
    damage(state)
    with pytest.raises(ValueError, match=message):
        ForestImputer().__setstate__(state)


def test_a_failed_fit_changes_nothing_and_a_new_one_forgets_old_names():
    gappy = correlated(60)[1]
    model = imputer(n_estimators=2).fit(pd.DataFrame(gappy).add_prefix("x"))
    with pytest.raises(ValueError, match="infinity"):
        model.fit([[np.inf, 1]])
    assert model.get_feature_names_out().tolist() == ["x0", "x1", "x2", "x3"]
    assert not hasattr(model.fit(gappy), "feature_names_in_")


@pytest.mark.parametrize(
    "last", [LinearRegression(), rforest.RandomForestRegressor(20, random_state=0)]
)
def test_in_a_pipeline(last):
    whole, gappy = correlated(600)
    y = whole.sum(axis=1)
    assert (
        make_pipeline(imputer(), last).fit(gappy[:400], y[:400]).score(gappy[400:], y[400:]) > 0.9
    )


def test_progress_is_shown_only_if_asked_for(capsys):
    gappy = correlated(60)[1]
    imputer(n_estimators=2).fit(gappy)
    assert capsys.readouterr().err == ""
    imputer(n_estimators=2, verbose=1).fit(gappy)
    assert "Round 1: 100%" in capsys.readouterr().err


def test_a_weak_signal_in_many_dummy_columns_is_learnt():
    """Each dummy takes a split of its own, so the trees must be free to grow deep."""
    rng = np.random.default_rng(0)
    levels, effects = rng.integers(24, size=1500), np.tile([-0.55, 0.55], 12)
    X = np.c_[effects[levels] + rng.normal(size=1500), np.eye(24)[levels]]
    new = np.c_[np.full(24, np.nan), np.eye(24)]
    fills = ForestImputer(10, max_iter=1, random_state=0).fit(X).transform(new)[:, 0]
    assert np.abs(fills - effects).mean() < 0.17
