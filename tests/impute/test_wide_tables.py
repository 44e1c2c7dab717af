"""Tables with so many columns that each is predicted from a few of the others."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from stored_models import frame

import rforest
from rforest._input.schema import Schema
from rforest.impute import ForestImputer, _filling, _predictors


def imputer(n_estimators=16, **parameters):
    return ForestImputer(n_estimators, n_nearest_features=4, random_state=0, **parameters)


def with_gaps(X, share=0.1):
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)


def predictors_of(model, column):
    return set(model.__getstate__()["imputation"]["columns"][column]["predictors"])


def test_curves_products_and_levels_are_found_among_noise():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 800))
    level = rng.integers(8, size=800)
    effect = np.array([1, -1, 0, 1, -1, 1, -1, 0])[level]
    X = np.c_[a * a, b * c, effect, rng.normal(size=(800, 30)), a, b, c, level]
    model = imputer(2, max_iter=1, categorical_features=[36]).fit(with_gaps(X))
    for column, needed in enumerate([{33}, {34, 35}, {36}]):
        assert needed < predictors_of(model, column)
    assert 2 in predictors_of(model, 36)


def test_many_alike_columns_do_not_crowd_out_a_weaker_one():
    rng = np.random.default_rng(0)
    strong, weak = rng.normal(size=(2, 400, 1))
    X = np.c_[strong + 0.5 * weak, weak, strong + 0.05 * rng.normal(size=(400, 12))]
    assert 1 in predictors_of(imputer(2).fit(X), 0)


def test_rows_with_weight_choose_the_predictors():
    X = np.random.default_rng(0).normal(size=(600, 20))
    is_heavy = np.arange(600) < 100
    X[:, 0] = np.where(is_heavy, X[:, 19], X[:, 1:9].sum(axis=1) / 3)
    for lightest in 0, 1e-6:
        model = imputer(2).fit(X, sample_weight=np.where(is_heavy, 1, lightest))
        assert 19 in predictors_of(model, 0)


@pytest.mark.parametrize("drawn", [False, True])
def test_columns_that_go_missing_together_get_other_predictors_too(drawn):
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 600, 1))
    whole = np.c_[first, first + 0.3 * second + 0.02 * rng.normal(size=(600, 10)), second]
    is_gap = (rng.random((600, 1)) < 0.2) & (np.arange(12) % 11 > 0)
    filled = imputer(sample_posterior=drawn).fit_transform(np.where(is_gap, np.nan, whole))
    assert (filled - whole)[is_gap].std() < 0.3


def test_the_choice_of_predictors_does_not_flatter_the_errors():
    X = np.random.default_rng(0).normal(size=(40, 80))
    assert imputer().fit(X).oob_errors_.mean() > 1.04


def test_rare_values_that_nothing_explains_get_the_error_of_a_constant():
    """Many columns have none of their ones among the rows that measure the errors."""
    X = np.random.default_rng(0).permuted(np.eye(200, 4).sum(axis=1) * np.ones((40, 1)), axis=1).T
    errors = imputer().fit(X).oob_errors_
    assert np.all((errors > 0.8) & (errors < 1.3))
    errors = imputer(categorical_features=[*range(40)]).fit(X).oob_errors_
    np.testing.assert_allclose(errors, 4 / 200, atol=0.01)


@pytest.mark.parametrize(
    ("setting", "n_columns", "expected"),
    [("auto", 100, None), ("auto", 101, 48), (None, 101, None), (7, 9, 7), (8, 9, None), (1, 3, 1)],
)
def test_how_many_predictors_a_column_gets(setting, n_columns, expected):
    X = np.random.default_rng(0).normal(size=(12, n_columns))
    model = ForestImputer(1, n_nearest_features=setting).fit(X)
    predictors = model.__getstate__()["imputation"]["columns"][0].get("predictors")
    assert (None if predictors is None else len(predictors)) == expected


@pytest.mark.parametrize("as_groups", [False, True])
def test_the_rows_that_choose_share_no_copy_or_group_with_the_others(as_groups):
    rng, units = np.random.default_rng(0), np.arange(120) % 40
    X = with_gaps(rng.normal(size=(40, 8)))[units] + as_groups * rng.normal(size=(120, 8))
    rows = _predictors.split_rows(X, np.arange(120), units if as_groups else None, rng)
    assert sorted(np.bincount(units[rows], minlength=40)) == [0] * 10 + [3] * 30


def test_scores_do_not_depend_on_the_order_of_a_sum():
    X = with_gaps(np.random.default_rng(0).normal(size=(500, 8)))
    screens = (
        _predictors.Screen(Schema(8, {}), [*range(8)], rows, np.isnan(rows), None)
        for rows in (X, X[::-1])
    )
    np.testing.assert_array_equal(*(one._scores(one._by_column[0]) for one in screens))


def test_later_rounds_do_not_give_values_away():
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(3000, 4)).repeat(3, axis=1) + 0.2 * rng.normal(size=(3000, 12))
    gappy = with_gaps(whole, 0.3)
    model = imputer().fit(gappy[:1500])
    assert model.n_iter_ > 1
    errors = (model.transform(gappy) - whole)[1500:][np.isnan(gappy[1500:])]
    assert model.oob_errors_.mean() == pytest.approx(errors.std() / whole.std(), rel=0.08)


def test_the_walks_of_a_fit_and_of_draws_grow_only_as_the_columns_do(monkeypatch):
    predict, widths = _filling.ColumnModel.predict, []

    def counted(self, forest, X, *arguments):
        widths.append(X.shape[1])
        return predict(self, forest, X, *arguments)

    monkeypatch.setattr(_filling.ColumnModel, "predict", counted)
    X = with_gaps(np.random.default_rng(0).normal(size=(60, 60)))
    imputer(2, max_iter=2, sample_posterior=True).fit_transform(X)
    assert set(widths) == {5}
    assert len(widths) < 20 * X.shape[1]


@pytest.mark.parametrize("drawn", [False, True])
def test_every_kind_of_column_is_filled_and_stored(drawn):
    whole = frame(np.arange(150)).assign(once=[1.0] + [np.nan] * 149, constant=1.0)
    X = whole.mask(np.random.default_rng(0).random(whole.shape) < 0.1).assign(once=whole["once"])
    model = imputer(4, sample_posterior=drawn).fit(X, sample_groups=np.arange(150) // 3)
    filled = model.transform(X)
    assert filled.drop(columns=["gaps", "name"]).notna().all(axis=None)
    rforest.save(model, file := io.BytesIO())
    for other in pickle.loads(pickle.dumps(model)), rforest.load(io.BytesIO(file.getvalue())):
        pd.testing.assert_frame_equal(other.transform(X), filled, check_exact=True)
    if not drawn:
        pd.testing.assert_frame_equal(model.transform(X[5:6]), filled[5:6])


@pytest.mark.parametrize("n_rows", [1, 2])
def test_the_shortest_tables(n_rows):
    X = np.arange(8.0 * n_rows).reshape(n_rows, 8)
    assert np.isin(imputer(2).fit(X).transform(np.full((1, 8), np.nan)), X).all()


@pytest.mark.parametrize("predictors", [[1, 2, 3, 8], [-1, 1, 2, 3], [1.0, 2, 3, 4], [1]])
def test_damaged_predictors_are_refused(predictors):
    state = imputer().fit(np.random.default_rng(0).normal(size=(50, 8))).__getstate__()
    state["imputation"]["columns"][0]["predictors"] = np.array(predictors)
    with pytest.raises(ValueError, match="The model is damaged"):
        ForestImputer().__setstate__(state)
