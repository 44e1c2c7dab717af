"""Scores from importances whose means and spreads are known."""

import numpy as np

from rforest.feature_selection._evidence import Evidence

SWINGS = np.tile([1, -1], 10)


def evidence(columns, shadows):
    """Take the cube roots of one column's importances and its shadow's, as (forests, rounds)."""
    return Evidence(np.transpose([columns, shadows], (2, 0, 1))[..., None] ** 3)


def test_a_columns_own_noise_does_not_lower_its_score():
    shadow = 0.03 + 0.01 * SWINGS
    for noise in 0, 0.04:
        found = evidence([0.08 + noise * np.sort(SWINGS)], [shadow])
        np.testing.assert_allclose(found.scores, 0.05 / 0.01, rtol=1e-3)


def test_a_lone_column_loses_what_its_shadow_gains():
    share = 0.4 + 0.1 * SWINGS
    column, shadow = np.cbrt([1 - share, share])
    leads = column - shadow
    np.testing.assert_allclose(evidence([column], [shadow]).scores, leads.mean() / leads.std())


def test_two_forests_are_also_scored_by_their_mean():
    """Their shadows' noise is independent, so the mean has half the variance."""
    columns, shadows = np.full((2, 20), 0.0303), 0.03 + 1e-4 * np.array([SWINGS, np.sort(SWINGS)])
    np.testing.assert_allclose(evidence(columns[:1], shadows[:1]).scores, 3, rtol=0.01)
    np.testing.assert_allclose(evidence(columns, shadows).scores, 3 * np.sqrt(2), rtol=0.01)
