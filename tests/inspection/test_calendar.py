"""Partial dependence of a date, by weekday, season or trend."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rforest
from rforest.inspection import partial_dependence

WEEK = np.array([0, 1, 2, 3, 4, 10, 15])
MONTHS = 10 * np.sin(np.arange(12) / 2)


def demand(days):
    """A tree learns this by heart, so the model's curve is the truth."""
    X = pd.DataFrame({"day": days.repeat(2), "shop": ["a", "b"] * len(days)})
    trend = 0.1 * (X.day - days[0]).dt.days
    y = trend + WEEK[X.day.dt.day_of_week] + MONTHS[X.day.dt.month - 1] + 8 * (X.shop == "b")
    return rforest.DecisionTreeRegressor(random_state=0).fit(X, y), X, y


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("n_days", [900, 7000])
def test_each_part_is_recovered_without_the_others(n_days, zone):
    model, X, y = demand(pd.date_range("2010-03-15", periods=n_days, tz=zone))
    week, year, trend = (
        partial_dependence(model, X, "day", by=by) for by in ("weekday", "season", "trend")
    )
    assert list(week.grid_values[0]) == ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
    assert list(year.grid_values[0][[0, -1]]) == ["Jan", "Dec"]
    assert np.ptp(week.average[0] - WEEK) < 0.01
    assert np.ptp(year.average[0] - MONTHS) < 0.01
    days = (pd.DatetimeIndex(trend.grid_values[0]) - X.day[0]) / pd.Timedelta(days=1)
    assert np.ptp(trend.average[0] - 0.1 * days) < 0.01
    assert week.average.mean() == pytest.approx(y.mean(), rel=0.01)


def test_less_than_a_year_leaves_the_trend_in_the_months_and_gives_it_by_week():
    model, X, y = demand(pd.date_range("2024-01-01", periods=140))
    year = partial_dependence(model, X, "day", by="season")
    without_week = (y - WEEK[X.day.dt.day_of_week] + WEEK.mean()).groupby(X.day.dt.month).mean()
    assert_allclose(year.average[0], without_week, atol=0.05)
    assert partial_dependence(model, X, "day", by="trend").average.shape == (1, 20)


@pytest.mark.parametrize("n_rows", [20, 50, 80])
def test_few_dates_give_a_rough_curve_and_no_wild_one(n_rows):
    days = pd.date_range("2010-01-01", periods=3000)
    X = pd.DataFrame({"day": days})
    y = WEEK[days.day_of_week] + np.random.default_rng(0).normal(size=len(days))
    model = rforest.DecisionTreeRegressor(random_state=0).fit(X, y)
    for seed in range(20):
        rows = X.sample(n_rows, random_state=seed)
        for by in "weekday", "season":
            curve = partial_dependence(model, rows, "day", by=by).average
            assert y.min() < curve.min() <= curve.max() < y.max()


@pytest.mark.parametrize("grid_resolution", [None, 1000])
def test_the_hours_of_one_year_make_up_no_season(grid_resolution):
    X = pd.DataFrame({"at": pd.date_range("2023-01-01", periods=8760, freq="h")})
    model = rforest.DecisionTreeRegressor().fit(X, X["at"].dt.hour)
    year = partial_dependence(model, X, "at", by="season", grid_resolution=grid_resolution)
    assert np.ptp(year.average) < 1e-6


def test_hours_follow_the_local_clock():
    X = pd.DataFrame({"at": pd.date_range("2024-03-20", periods=600, freq="h", tz="Europe/Paris")})
    model = rforest.DecisionTreeRegressor().fit(X, X["at"].dt.hour + 5 * X["at"].dt.day_of_week)
    result = partial_dependence(model, X, "at", by="hour")
    assert np.ptp(result.average[0] - result.grid_values[0]) < 1e-6


def test_rows_a_second_column_and_given_dates():
    model, X, _ = demand(pd.date_range("2024-01-01", periods=28))
    result = partial_dependence(model, X, ["day", "shop"], by="weekday", kind="both")
    assert_allclose(result.average[0] - result.average[0, 0, 0], WEEK[:, None] + [0, 8], atol=1e-9)
    assert_allclose(result.individual.mean(axis=1), result.average)
    given = {"day": ["2024-01-06", "2024-01-07"]}
    weekend = partial_dependence(model, X, "day", by="weekday", custom_values=given)
    assert_allclose(
        weekend.average, partial_dependence(model, X, "day", custom_values=given).average
    )
    assert partial_dependence(model, X[:1], "day", by="trend").average.shape == (1, 1)


def test_by_needs_one_column_of_dates():
    model, X, _ = demand(pd.date_range("2024-01-01", periods=28))
    with pytest.raises(ValueError, match="needs one column of dates"):
        partial_dependence(model, X, "shop", by="weekday")
    with pytest.raises(ValueError, match="by must be one of"):
        partial_dependence(model, X, "day", by="month")
    with pytest.raises(ValueError, match="all have the same hour"):
        partial_dependence(model, X, "day", by="hour")
    with pytest.raises(ValueError, match="no missing date"):
        partial_dependence(model, X, "day", by="trend", custom_values={"day": [None]})
