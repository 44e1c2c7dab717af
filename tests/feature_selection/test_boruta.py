"""Which columns the selector keeps, on tables whose true signals are known."""

import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.signal
import scipy.sparse
import sklearn.ensemble
from samples import FRAME_CHECKS
from scipy.stats import binom, norm
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import rforest
from rforest import RandomForestClassifier, RandomForestRegressor
from rforest._model import training_data
from rforest.feature_selection import BorutaSelector, _shadows
from rforest.feature_selection._evidence import Evidence


def selector(forest=None, **parameters):
    forest = RandomForestRegressor() if forest is None else forest
    return BorutaSelector(forest, **{"random_state": 0} | parameters)


def every_kind(rng, n_rows):
    return pd.DataFrame(
        {
            "number": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "flag": rng.random(n_rows) < 0.3,
            "few": rng.choice([*"abc"], n_rows),
            "many": rng.choice([f"level {i}" for i in range(30)], n_rows),
            "day": np.datetime64("2020-01-01") + rng.integers(800, size=n_rows),
        }
    )


@pytest.fixture(scope="module")
def problem():
    """The first five columns are signals, and the others are noise of the same kinds."""
    rng = np.random.default_rng(0)
    X = every_kind(rng, 400).join(every_kind(rng, 400).add_suffix(" noise"))
    effects = [
        X["number"].fillna(0) > 0,
        X["flag"],
        X["few"] == "b",
        X["many"].str[-1] < "5",
        X["day"].dt.day_of_week > 4,
    ]
    return X, np.sum(effects, axis=0) + 0.3 * rng.normal(size=400)


@pytest.fixture(scope="module")
def fitted(problem):
    return selector(alpha=0.02, n_estimators=10).fit(*problem)


@pytest.mark.filterwarnings("ignore:No features were selected")
@estimator_checks.parametrize_with_checks(
    [selector(RandomForestClassifier(), n_estimators=3, alpha=0.4, max_iter=4)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "weighted draws are not repeated rows"
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.filterwarnings("error:No features were selected")
@pytest.mark.parametrize("check", FRAME_CHECKS)
def test_checks_of_frames(check):
    """Their tables are noise, so only a high alpha keeps columns to check."""
    model = selector(RandomForestClassifier(max_depth=5), n_estimators=3, alpha=0.99, max_iter=20)
    getattr(estimator_checks, check)("BorutaSelector", model)


def test_signals_of_every_kind_are_kept_and_noise_is_not(problem, fitted):
    assert fitted.get_feature_names_out().tolist() == problem[0].columns[:5].tolist()
    assert fitted.n_features_ == 5
    np.testing.assert_array_equal(fitted.support_, fitted.pvalues_ <= 0.02)
    np.testing.assert_array_equal(fitted.ranking_ == 1, fitted.support_)
    np.testing.assert_array_equal(fitted.ranking_ == 2, fitted.support_weak_)
    by_falling_score = np.argsort(-fitted.scores_)
    assert (np.diff(fitted.ranking_[by_falling_score]) >= 0).all()
    assert (np.diff(fitted.pvalues_[by_falling_score]) >= 0).all()


def test_weak_flags_are_found_among_continuous_noise():
    """Each agrees with y in 59% of the rows. Many noise columns have a higher importance."""
    rng, y = np.random.default_rng(0), np.arange(1000) % 2
    flags = [y ^ (rng.permutation(1000) < 410) for _ in range(4)]
    X = np.column_stack([*flags, rng.normal(size=(1000, 10))])
    assert RandomForestClassifier(30, random_state=0).fit(X, y).feature_importances_.argmax() > 3
    assert selector(RandomForestClassifier(), n_estimators=30).fit(X, y).support_[:4].all()


@pytest.mark.parametrize(
    "forest",
    [
        RandomForestClassifier(),
        RandomForestClassifier(max_depth=20),
        RandomForestRegressor(),
        rforest.ExtraTreesClassifier(),
    ],
    ids=repr,
)
def test_a_flag_is_found_by_deep_trees_on_a_noisy_target(forest):
    """It raises a risk from 4% to 10%. Its shadow gains as much by chance, in small nodes."""
    flag, place = np.divmod(np.arange(4000), 2000)
    X = np.c_[flag, np.random.default_rng(0).normal(size=(4000, 3))]
    y = 1 * (place < np.where(flag, 200, 80))
    assert selector(forest, n_estimators=30).fit(X, y).support_[0]


@pytest.mark.parametrize("limit", [{"max_depth": 1}, {"max_leaf_nodes": 2}], ids=repr)
def test_stumps_do_not_hide_the_weakest_signal(limit):
    X = np.random.default_rng(0).normal(size=(1000, 16))
    X[:, 1:15] = X[:, :1] + 0.3 * X[:, 1:15]  # so that nearly every root has a stronger column
    y = X[:, 0] + 0.4 * X[:, 15] > 0
    assert selector(RandomForestClassifier(**limit), n_estimators=60).fit(X, y).support_[15]


@pytest.mark.parametrize("seed", range(3))
def test_a_weak_trend_in_a_date_is_found(seed):
    """Its correlation is 0.13. The date's calendar parts add only noise."""
    rng, days = np.random.default_rng(seed), np.arange(2000)
    X = pd.DataFrame(rng.normal(size=(2000, 3)), columns=[*"abc"])
    X.insert(0, "day", np.datetime64("2010-01-01") + 3 * days)
    noise = scipy.signal.detrend(rng.normal(size=2000))
    y = 0.13 * days / days.std() + noise / noise.std()
    model = selector(RandomForestRegressor(max_features="sqrt"), n_estimators=80)
    assert model.fit(X, y).support_[0]


def independent_noise(rng):
    X = np.c_[rng.normal(size=(80, 3)), rng.integers(2, size=(80, 2)), rng.poisson(0.1, 80)]
    return X, rng.normal(size=80), None, None


def noise_of_every_kind(rng):
    return every_kind(rng, 100), rng.normal(size=100), None, None


def one_column(rng):
    return rng.normal(size=(100, 1)), rng.normal(size=100), None, None


def correlated_noise(rng):
    X = rng.normal(size=(80, 2)).repeat(3, 1) + rng.normal(0, 0.2, (80, 6))
    return X, rng.normal(size=80), None, None


def copied_rows(rng):
    return *(part.repeat(3, axis=0) for part in correlated_noise(rng)[:2]), None, None


def copied_rows_with_a_row_number(rng):
    rows = np.arange(80).repeat(rng.integers(1, 5, 80))
    X, y = (part[rows] for part in correlated_noise(rng)[:2])
    return np.c_[np.arange(len(y)), X], y, None, None


def unequal_groups(rng):
    groups = np.arange(24).repeat(rng.choice([1, 3, 20], 24))
    X = np.c_[rng.normal(size=(len(groups), 3)), rng.normal(size=(24, 3))[groups]]
    return X, rng.normal(size=24)[groups] + 0.5 * rng.normal(size=len(groups)), None, groups


def visits(rng):
    """In each column and in y, every patient has a level and a slope of their own."""
    groups, time = np.arange(30).repeat(8), np.tile(np.linspace(-2, 2, 8), 30)[:, None]
    levels, slopes = rng.normal(size=(2, 30, 5))[:, groups]
    table = levels + slopes * time + 0.3 * rng.normal(size=(240, 5))
    return table[:, 1:], table[:, 0], None, groups


def visits_in_any_order(rng):
    (X, y, _, groups), rows = visits(rng), rng.permutation(240)
    return X[rows], y[rows], None, groups[rows]


def classes_of_visits_in_any_order(rng):
    X, y, _, groups = visits_in_any_order(rng)
    return X, 1.0 * (y > 0), None, groups


def weights_by_a_column(rng):
    X = rng.normal(size=(500, 3))
    return X, rng.normal(size=500), np.exp(1.5 * X[:, 0]), None


def weights_by_a_column_and_y(rng):
    X, y = rng.normal(size=(500, 3)), 1.0 * (rng.random(500) < 0.1)
    return X, y, np.exp(X[:, 0]) * (1 + 8 * y), None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "n_tables", "max_depth"),
    [
        (independent_noise, 60, 3),
        (one_column, 200, None),
        (noise_of_every_kind, 40, None),
        (correlated_noise, 60, 3),
        (copied_rows, 60, 3),
        (copied_rows_with_a_row_number, 30, 3),
        (unequal_groups, 60, 3),
        (visits, 60, 5),
        (visits_in_any_order, 60, 5),
        (classes_of_visits_in_any_order, 60, 5),
        (weights_by_a_column, 60, 3),
        (weights_by_a_column_and_y, 60, 3),
    ],
)
def test_false_picks_keep_to_the_stated_rate(make, n_tables, max_depth):
    """At a true rate of 5%, the limit is passed less than once in 200 runs."""
    model = selector(RandomForestRegressor(max_depth=max_depth), n_estimators=30)
    n_false = sum(
        model.set_params(random_state=seed).fit(*make(np.random.default_rng(seed))).support_.any()
        for seed in range(n_tables)
    )
    assert n_false <= binom.ppf(0.995, n_tables, 0.05)


def test_a_trend_that_all_groups_share_is_found():
    X, y, _, groups = visits(np.random.default_rng(0))
    visit = np.arange(240) % 8
    assert selector().fit(np.c_[visit, X], y + visit, sample_groups=groups).support_[0]


def test_a_signal_is_found_in_copied_rows_with_a_row_number():
    X, noise, _, _ = copied_rows_with_a_row_number(np.random.default_rng(0))
    assert selector().fit(X, 2 * X[:, 1] + noise).support_[1]


@pytest.mark.parametrize(("lead", "expected"), [(8, True), (2.15, False), (0, True)])
def test_rounds_go_on_only_for_a_column_whose_verdict_could_change(lead, expected):
    """With the middle lead, no shadow has won yet, but three may in 40 further rounds."""
    importances = np.ones((20, 2, 1, 1))
    importances[:, 1, 0, 0] = (20 - lead + norm.ppf((np.arange(20) + 0.5) / 20)) ** 3
    importances[:, 0] = 20**3
    assert Evidence(importances / 1e6).is_settled(0.05, 60) == expected  # as shares


def test_a_signal_that_also_sets_the_weights_is_found():
    X, noise, _, _ = weights_by_a_column(np.random.default_rng(0))
    assert selector().fit(X, X[:, 0] + noise, np.exp(0.7 * X[:, 0])).support_[0]


def test_a_strong_signal_hides_neither_its_correlates_nor_a_weak_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 10))
    X[:, 2:4] = X[:, :1] + X[:, 2:4] * [0.6, 1]  # for correlations of 0.86 and 0.71
    y = 3 * X[:, 0] + 0.5 * X[:, 1] + 0.5 * rng.normal(size=500)
    assert selector().fit(X, y).support_[:4].all()


def test_noise_scores_zero_on_average_in_groups_of_unequal_size(monkeypatch):
    monkeypatch.setattr(_shadows, "_FEWEST_GROUPS_TO_FLIP", np.inf)  # which lowers every score
    tables = (unequal_groups(np.random.default_rng(seed)) for seed in range(20))
    forest = RandomForestRegressor(max_features="sqrt")  # the higher of two scores is not centred
    model = selector(forest, n_estimators=8, alpha=0.2, max_iter=9)
    scores = np.array([model.fit(*table).scores_ for table in tables])
    assert abs(scores[:, :3].mean()) < 0.4
    assert abs(scores[:, 3:].mean()) < 0.4


@pytest.mark.parametrize("lightest", [0, 1e-6])
@pytest.mark.parametrize("groups", [None, np.arange(400) // 2])
def test_only_rows_with_weight_count(lightest, groups):
    X, is_heavy = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) < 200
    y, weights = np.where(is_heavy, X[:, 0], X[:, 1]), np.where(is_heavy, 1, lightest)
    assert selector(n_estimators=8).fit(X, y, weights, groups).support_.tolist() == [True, False]


@pytest.mark.parametrize(
    ("forest", "target"),
    [
        (RandomForestClassifier(class_weight="balanced", calibration="sigmoid"), lambda y: y > 1),
        (rforest.ExtraTreesClassifier(), lambda y: np.where(y > 0, "yes", "no")),
        (RandomForestRegressor(monotonic_cst=[1, 0, -1]), np.asarray),
        (RandomForestRegressor(criterion="absolute_error", replace=False), np.asarray),
        (RandomForestRegressor(categorical_features=[1]), lambda y: np.c_[y, -y]),
        (rforest.RandomForestQuantileRegressor(), np.asarray),
        (rforest.RandomSurvivalForest(), lambda y: np.c_[y < 2, np.exp(y)]),
    ],
)
def test_any_forest_with_a_target_serves(forest, target):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=200), rng.integers(3, size=200), np.ones(200)]
    model = selector(forest, n_estimators=8).fit(X, target(X[:, 0] + 2 * (X[:, 1] == 1) - 0.5))
    assert model.support_.tolist() == [True, True, False]
    assert not hasattr(forest, "estimators_")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (selector(rforest.IsolationForest()), "Got rforest's IsolationForest"),
        (selector(rforest.DecisionTreeRegressor()), "Got rforest's DecisionTreeRegressor"),
        (selector(sklearn.ensemble.RandomForestRegressor()), "Got sklearn's RandomForestRegressor"),
        (selector(rforest.BoostedForestRegressor()), "Got rforest's BoostedForestRegressor"),
        (selector(RandomForestRegressor), "RandomForestRegressor instead. That is a class"),
        (selector(max_iter=10), "at least 19 rounds"),
        (selector(RandomForestRegressor(max_depth=0)), "max_depth"),
    ],
)
def test_what_cannot_work_is_refused_by_name(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(4), [0, 1, 2, 3])


@pytest.mark.parametrize(("weights", "groups"), [(None, [7] * 4), ([1, 1, 0, 0], [7, 7, 8, 9])])
def test_one_group_is_refused(weights, groups):
    with pytest.raises(ValueError, match="in one group"):
        selector().fit(np.eye(4), [0, 1, 2, 3], weights, groups)


def test_groups_without_weight_do_not_hide_a_signal():
    """Three groups are too few to flip, however many others there are."""
    rng, groups = np.random.default_rng(0), np.arange(400) // 40
    X = rng.normal(size=(400, 3))
    y, counts = X[:, 0] + 0.8 * rng.normal(size=400), groups < 3
    model = selector(RandomForestRegressor(max_depth=3, max_features="sqrt"), n_estimators=10)
    alone = model.fit(X[counts], y[counts], None, groups[counts]).scores_[0]
    assert model.fit(X, y, counts, groups).scores_[0] > 0.6 * alone > 1


def test_a_signal_is_found_by_a_forest_whose_trees_get_few_columns():
    X = np.random.default_rng(0).normal(size=(200, 12))
    forest = RandomForestRegressor(max_features_per_tree=2, max_depth=4)
    assert selector(forest, n_estimators=20).fit(X, X[:, 0]).support_[0]


def test_inverse_transform_takes_gaps_text_and_dates(problem, fitted):
    whole = fitted.inverse_transform(fitted.transform(problem[0]))
    kept = problem[0].iloc[:, :5]
    pd.testing.assert_frame_equal(
        pd.DataFrame(whole[:, :5], columns=kept.columns).astype(kept.dtypes), kept
    )
    assert (whole[:, 5:] == 0).all()


def test_inverse_transform_refuses_other_columns(problem, fitted):
    kept = fitted.transform(problem[0])
    with pytest.raises(ValueError, match=r"X has the columns \['day', 'many',"):
        fitted.inverse_transform(kept.iloc[:, ::-1])
    with pytest.raises(ValueError, match="but 5 columns were kept"):
        fitted.inverse_transform(problem[0])


@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.parametrize("slope", [0, 1])
@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array, scipy.sparse.csc_matrix])
def test_inverse_transform_keeps_a_matrix_dense_or_sparse(kind, slope):
    X = np.c_[np.ones(50), np.arange(50)]
    model = selector(n_estimators=2).fit(X, slope * X[:, 1])
    whole = model.inverse_transform(model.transform(kind(X)))
    np.testing.assert_array_equal(whole if kind is np.array else whole.toarray(), X * [0, slope])


def test_sparse_input_is_refused_by_name():
    with pytest.raises(TypeError, match="cannot shuffle sparse input"):
        selector().fit(scipy.sparse.eye(4), [0, 1, 2, 3])


CONTAINERS = {
    "pandas": lambda X: X.set_axis(X.index[::-1]),
    "polars": pl.from_pandas,
    "arrow": lambda X: pa.Table.from_pandas(X).replace_schema_metadata(),
    "batch": lambda X: pa.RecordBatch.from_pandas(X).replace_schema_metadata(),
    "records": lambda X: X.fillna(0).to_dict("records"),
}


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_the_kept_columns_come_in_their_own_container(problem, fitted, convert):
    found, expected = fitted.transform(convert(problem[0])), convert(problem[0].iloc[:, :5])
    assert type(found) is type(expected)
    assert found == expected if isinstance(found, list) else found.equals(expected)


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_all_columns_or_none_may_be_kept(convert):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["a", "b"])
    model = selector(n_estimators=5).fit(convert(X), X["a"] + X["b"])
    assert model.ranking_.tolist() == [1, 1]
    assert model.n_iter_ == 19
    with pytest.warns(UserWarning, match="No features were selected"):
        nothing = model.fit_transform(convert(X), np.ones(100))
    assert nothing == [{}] * 100 if isinstance(nothing, list) else nothing.shape[1] == 0
    assert len(nothing) == 100
    assert model.pvalues_.tolist() == [1, 1]
    np.testing.assert_array_equal(model.inverse_transform(nothing), np.zeros((100, 2)), strict=True)


def test_in_a_pipeline_with_set_output(problem):
    X, y = pl.from_pandas(problem[0]), problem[1]
    forest = RandomForestRegressor(20, random_state=0)
    pipeline = make_pipeline(selector(n_estimators=8), forest).set_output(transform="pandas")
    assert pipeline.fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.5
    assert pipeline[0].transform(X).dtypes.iloc[:2].tolist() == [float, bool]


def test_threads_pickles_and_files_give_the_same_result(problem, fitted):
    rforest.save(fitted, file := io.BytesIO())
    seeded = RandomForestRegressor(n_jobs=64, random_state=0)
    threaded = BorutaSelector(seeded, alpha=0.02, n_estimators=10).fit(*problem)
    loaded = rforest.load(io.BytesIO(file.getvalue()))
    for other in threaded, pickle.loads(pickle.dumps(fitted)), loaded:
        np.testing.assert_array_equal(other.scores_, fitted.scores_)
        assert other.transform(problem[0]).equals(problem[0].iloc[:, :5])
    assert repr(loaded) == repr(fitted)


@pytest.mark.parametrize(
    "damage",
    [
        lambda attributes: attributes.update(support_=np.ones(1, bool)),
        lambda attributes: attributes.update(support_=np.ones(11, bool)),
        lambda attributes: attributes.update(support_=~attributes["support_"]),
        lambda attributes: attributes.pop("support_"),
        lambda attributes: attributes.pop("n_features_in_"),
        lambda attributes: attributes.update(shadow_scores_=np.ones(10)),
    ],
)
def test_a_damaged_state_is_refused(fitted, damage):
    state = fitted.__getstate__()
    damage(state["attributes"])
    with pytest.raises(ValueError, match="The model is damaged"):
        selector().__setstate__(state)


def test_the_table_is_ranked_once_and_progress_is_shown(problem, monkeypatch, capsys):
    calls, rank_table = [], training_data.rank_table
    monkeypatch.setattr(training_data, "rank_table", lambda *a: calls.append(1) or rank_table(*a))
    monkeypatch.setattr(training_data.TrainingData, "table_for_growth", None)
    selector(n_estimators=2, verbose=1).fit(*problem)
    assert len(calls) == 1
    assert "Selecting: 100%" in capsys.readouterr().err


def test_the_plot_has_a_bar_for_each_score(fitted):
    ax = rforest.plot.selection(fitted, top=7)
    order = np.argsort(fitted.scores_)[-7:]
    bars = sorted((bar for bars in ax.containers for bar in bars), key=lambda bar: bar.get_y())
    np.testing.assert_allclose([bar.get_width() for bar in bars], fitted.scores_[order])
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels == fitted.feature_names_in_[order].tolist()
    assert [len(bars) for bars in ax.containers if bars.get_label() == "Kept"] == [5]
    plt.close(ax.figure)
