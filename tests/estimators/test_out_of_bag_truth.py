"""What a forest says about itself out of bag is what new rows then show."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import rforest
from rforest.inspection import oob_curve, oob_permutation_importance

N, N_NEW = 800, 2500
#: What a table may have. Each has been known to flatter a score.
TRAITS = [
    *("serial codes", "identifier", "dates", "missing levels", "appended", "partly copied"),
    *("resampled", "few values", "survey weights", "void rows", "groups", "rare class"),
    *("joined", "nearly appended"),
]
PAIRS = list(itertools.combinations(TRAITS, 2))[::6]


def table(traits, seed):
    """Return a table, its targets and the arguments of a fit, and then the same for new rows."""
    rng, n = np.random.default_rng(seed), N + N_NEW
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    if "few values" in traits:
        X = (X > 0).astype(int)
    y, weights, groups = X["a"] + rng.normal(size=n), np.ones(n), np.arange(n)
    if "serial codes" in traits:
        numbers = rng.permutation(n)
        numbers[1:20] = numbers[21:40]
        X["order"], y = [f"A{i:05}" for i in numbers], y + 2 * np.sin(numbers / 300)
    if "identifier" in traits:
        X["name"] = [f"customer {i}" for i in rng.permutation(n)]
    if "dates" in traits:
        X["day"] = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(500, size=n), "D")
        y += X["day"].dt.day_of_week >= 5
    if "missing levels" in traits:
        shop, is_missing = rng.integers(600, size=n), rng.random(n) < 0.3
        X["shop"] = np.where(is_missing, None, [f"shop {i}" for i in shop])
        y += np.where(is_missing, 3, rng.normal(size=600)[shop])
    if "groups" in traits:
        groups = np.arange(n) // 4
        X["clinic"], y = rng.random(n)[groups], y + rng.normal(size=n)[groups]
    if "survey weights" in traits:
        weights = np.where(y > 1, 8.0, 1.0)
    labels = y > np.quantile(y, 0.93 if "rare class" in traits else 0.5)
    if "void rows" in traits:
        is_void = rng.random(n) < 0.4
        weights, y, labels = weights * ~is_void, y.mask(is_void, -99), labels ^ is_void

    rows = np.arange(N)
    for trait, more in ("appended", rows), ("partly copied", rows[::2]):
        rows = np.r_[rows, more] if trait in traits else rows
    if "nearly appended" in traits:
        rows = np.r_[rows, rows[1:]]
    if "joined" in traits:
        rows = rows.repeat(rng.integers(2, 7, len(rows)))
    if "resampled" in traits:
        rows = rng.choice(rows, 3 * N)
    options = {"sample_groups": groups[rows]} if "groups" in traits else {}
    if np.ptp(weights):
        options["sample_weight"] = weights[rows]
    old = X.iloc[rows], y.to_numpy()[rows], labels.to_numpy()[rows], options
    return old, (X[N:], y[N:], labels[N:], weights[N:])


def gaps(traits, seed):
    """Return how far R², the log loss and the coverage read from those of new rows."""
    (X, y, labels, options), (X_new, y_new, labels_new, weights) = table(traits, seed)
    common = {"n_estimators": 60, "min_samples_leaf": 2, "random_state": seed}
    forest = rforest.RandomForestQuantileRegressor(
        default_quantiles="mean", oob_score=True, **common
    )
    low, high = forest.fit(X, y, **options).predict_interval(X_new, 0.9).T
    classifier = rforest.RandomForestClassifier(
        oob_score="neg_log_loss", calibration=("sigmoid", "isotonic")[seed % 2], **common
    )
    shares = classifier.fit(X, labels, **options).predict_proba(X_new)
    return (
        forest.oob_score_ - forest.score(X_new, y_new, weights),
        classifier.oob_score_ + metrics.log_loss(labels_new, shares, sample_weight=weights),
        0.9 - np.average((low <= y_new) & (y_new <= high), weights=weights),
    )


def are_small(found):
    # Each row has only a third of the trees, which costs a little. Chance does the rest.
    allowed = np.array([0.04, 0.025, 0.02]) + 3 * np.std(found, 0, ddof=1) / np.sqrt(len(found))
    return (np.abs(np.mean(found, axis=0)) < allowed).all()


@pytest.mark.filterwarnings("ignore:Some inputs")
@pytest.mark.parametrize("traits", [(trait,) for trait in TRAITS] + PAIRS, ids=" and ".join)
def test_scores_and_coverage_are_those_of_new_rows(traits):
    found = [gaps(traits, seed) for seed in range(6)]
    if not are_small(found):  # six tables can mislead, and forty leave less room for a true gap
        found += [gaps(traits, seed) for seed in range(6, 40)]
    assert are_small(found), np.mean(found, axis=0)


def test_a_serial_code_has_no_importance():
    (X, y, _, _), _ = table(["serial codes"], 0)
    model = rforest.RandomForestRegressor(random_state=0).fit(X, y)
    assert abs(oob_permutation_importance(model, X, y, random_state=0).importances_mean[2]) < 0.03


def test_the_tools_keep_copies_together_in_a_forest_that_did_not():
    (X, y, _, _), (X_new, y_new, _, _) = table(["appended"], 0)
    model = rforest.RandomForestRegressor(300, random_state=0).fit(X, y)
    assert oob_curve(model, X, y)[-1] == pytest.approx(model.score(X_new, y_new), abs=0.12)
    X, y = pd.concat([X] * 4), np.tile(y, 4)
    with pytest.raises(ValueError, match=r"Their copies put rows .*oob_score=True"):
        oob_curve(model.set_params(n_estimators=20).fit(X, y), X, y)


@pytest.mark.parametrize("is_rare_class_copied", [True, False])
def test_copies_do_not_turn_an_identifier_into_a_feature(is_rare_class_copied):
    (X, _, labels, _), (X_new, *_) = table(["identifier", "rare class"], 0)
    rows = np.r_[:N, np.flatnonzero(labels | (not is_rare_class_copied)).repeat(5)]
    model = rforest.RandomForestClassifier(20, random_state=0).fit(X.iloc[rows], labels[rows])
    assert model.categories_ == {"name": []}
    assert model.feature_importances_[2] == 0
    assert model.predict(X_new).any()


def test_a_table_of_prices_by_product_keeps_its_product():
    rng = np.random.default_rng(0)
    product = rng.integers(300, size=3000)
    X = pd.DataFrame({"product": [f"p{i}" for i in product], "aisle": product % 5})
    y = rng.normal(size=300)[product]
    model = rforest.RandomForestRegressor(30, oob_score=True, random_state=0)
    assert model.fit(X, y).oob_score_ > 0.9


@pytest.mark.parametrize("kind", [rforest.RandomForestRegressor, rforest.IsolationForest])
@pytest.mark.parametrize("share_missing", [0, 0.3])
def test_a_file_holds_no_identifier(kind, share_missing):
    (X, y, _, _), _ = table(["identifier"], 0)
    is_missing = np.arange(N) < share_missing * N
    X, file = X.assign(name=X["name"].mask(is_missing)), io.BytesIO()
    model = kind(n_estimators=10, random_state=0).fit(X, y + 10 * is_missing)
    rforest.save(model, file)
    assert b"customer" not in file.getvalue()
    if share_missing and kind is rforest.RandomForestRegressor:
        assert np.array_equal(model.predict(X) > 6, is_missing)


def test_a_warm_start_learns_levels_that_begin_to_repeat():
    X = pd.DataFrame({"x": np.arange(40.0), "name": [f"n{i}" for i in range(40)]})
    model = rforest.RandomForestRegressor(5, warm_start=True, random_state=0).fit(X, X["x"])
    before = model.predict_trees(X)
    model.set_params(n_estimators=10).fit(X.assign(name=np.repeat([*"ab"], 20)), X["x"])
    assert model.categories_ == {"name": ["a", "b"]}
    assert np.array_equal(model.predict_trees(X)[:, :5], before)


@pytest.mark.parametrize("second", [slice(0, 1200), slice(800, 1600), slice(1199, 399, -1)])
def test_a_warm_start_on_other_rows_is_scored_by_all_trees(second):
    _, (X, y, _, _) = table([], 0)
    model = rforest.RandomForestQuantileRegressor(
        default_quantiles="mean", warm_start=True, oob_score=True, random_state=0
    )
    model.fit(X[:800], y[:800]).set_params(n_estimators=105).fit(X[second], y[second])
    low, high = model.predict_interval(X[1600:], 0.9).T
    assert np.mean((low <= y[1600:]) & (y[1600:] <= high)) == pytest.approx(0.9, abs=0.045)
    assert model.oob_score_ == pytest.approx(model.score(X[1600:], y[1600:]), abs=0.1)
    assert not np.isnan(model.oob_prediction_).any()


@pytest.mark.parametrize("revision", ["features", "targets", "later visits"])
def test_old_trees_have_no_say_on_rows_that_they_saw_in_another_form(revision):
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(3000, 3)), rng.normal(size=3000), None
    later = X + 1e-3 * (revision != "targets"), y + 1e-3 * (revision != "features")
    if revision == "later visits":
        groups = np.array([f"patient {number}" for number in range(3000)])
    model = rforest.RandomForestRegressor(90, warm_start=True, oob_score=True, random_state=0)
    model.fit(X, y, sample_groups=groups).set_params(n_estimators=100)
    rows = rng.permutation(3000)[:2000]
    groups = None if groups is None else groups[rows]
    assert model.fit(later[0][rows], later[1][rows], sample_groups=groups).oob_score_ < 0


def test_a_join_that_repeats_rows_of_few_numbers_makes_copies():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice([*"abcdefgh"], (N, 7))).assign(age=rng.integers(60, size=N))
    rows = np.arange(N).repeat(rng.integers(2, 7, N))
    model = rforest.RandomForestRegressor(50, oob_score=True, random_state=0)
    assert model.fit(X.iloc[rows].rename(columns=str), rng.normal(size=N)[rows]).oob_score_ < 0


def test_trees_that_forgot_their_rows_give_no_out_of_bag_results():
    _, (X, y, _, _) = table([], 0)
    model = rforest.RandomForestQuantileRegressor(20).fit(X[:200], y[:200])
    model.set_params(warm_start=True, n_estimators=25).fit(X[:300], y[:300])
    with pytest.raises(ValueError, match="warm_start=True in every fit"):
        model.predict_interval(X)
    with pytest.raises(ValueError, match="20 of the 30 trees were grown on other data"):
        model.set_params(oob_score=True, n_estimators=30).fit(X[:300], y[:300])


@pytest.mark.parametrize("change", ["float32", "moved and scaled", "other groups", "float labels"])
def test_old_trees_know_their_rows_after_ordinary_changes(change):
    rng = np.random.default_rng(0)
    X, y, people = rng.normal(size=(900, 3)), rng.integers(2, size=900), np.arange(900) // 2
    model = rforest.RandomForestClassifier(90, warm_start=True, oob_score=True, random_state=0)
    if change in ("other groups", "float labels"):
        X, y = X[people] + X / 1000, y[people]
    first, later = {
        "float32": ((X, y), (X[::-1].astype(np.float32), y[::-1])),
        "moved and scaled": ((X[:800], y[:800]), (2 * X[50:], y[50:])),
        "other groups": ((X, y, None, np.arange(900)), (X, y, None, people)),
        "float labels": (
            (X[::2], y[::2], None, people[::2]),
            (X[:0:-2], y[:0:-2], None, 1.0 * people[:0:-2]),
        ),
    }[change]
    assert model.fit(*first).set_params(n_estimators=110).fit(*later).oob_score_ < 0.62


@pytest.mark.parametrize("kind", [rforest.RandomForestRegressor, rforest.RandomForestClassifier])
@pytest.mark.parametrize("popularity", ["even", "skewed"])
def test_levels_that_decide_the_target_and_seldom_repeat_are_learnt(kind, popularity):
    rng = np.random.default_rng(0)
    shop = rng.integers(1000, size=4000) if popularity == "even" else rng.zipf(1.3, 4000) % 2000
    X = pd.DataFrame({"shop": [f"s{i}" for i in shop], "town": [f"t{i % 40}" for i in shop]})
    y = rng.integers(10, size=2000)[shop]
    model = kind(50, oob_score=True, random_state=0).fit(X[:3000], y[:3000])
    assert (score := model.score(X[3000:], y[3000:])) > 0.6
    assert model.oob_score_ == pytest.approx(score, abs=0.12)


def test_an_ordered_level_of_one_row_has_no_rank_out_of_bag():
    def rows(numbers):
        codes = pd.Categorical([f"A{number:05}" for number in numbers], ordered=True)
        return pd.DataFrame({"code": codes}), np.sin(numbers / 100)

    numbers = np.random.default_rng(0).permutation(2000)
    model = rforest.RandomForestRegressor(oob_score=True, random_state=0).fit(*rows(numbers[:1000]))
    assert model.oob_score_ == pytest.approx(model.score(*rows(numbers[1000:])), abs=0.2)


def test_rows_without_weight_lend_no_values_to_importances():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(2000, 2)), np.arange(2000) % 2
    y = X.sum(axis=1)
    X[weights == 0, 0] = -999
    model = rforest.RandomForestRegressor(50, oob_score=True, random_state=0).fit(X, y, weights)
    first, second = oob_permutation_importance(model, X, y, random_state=0).importances_mean
    assert first == pytest.approx(second, rel=0.3)
