"""A raw table to explain, and Shapley values from their definition: by every coalition."""

from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd
from samples import with_gaps


def raw_table(n_rows=400):
    rng = np.random.default_rng(0)
    day = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 500, n_rows), "D")
    town, shop = rng.integers(0, 3, n_rows), rng.integers(0, 90, n_rows)
    size = with_gaps(rng.normal(size=n_rows))
    X = pd.DataFrame(
        {
            "day": day,
            "town": np.array(["Ayr", "Bath", None])[town],
            "shop": [f"shop {number}" for number in shop],
            "size": size,
        }
    )
    return X, 3 * (day.day_of_week >= 5) * (town + 1) + shop % 4 + np.nan_to_num(size)


def coalitions(players):
    return [frozenset(c) for size in range(len(players) + 1) for c in combinations(players, size)]


def shapley_values(worth, n_players):
    """`worth(coalition)` is an array by row and entry. Players become the second axis."""
    worths = {known: worth(known) for known in coalitions(range(n_players))}
    values = [
        sum(
            factorial(len(known))
            * factorial(n_players - len(known) - 1)
            / factorial(n_players)
            * (worths[known | {player}] - worths[known])
            for known in worths
            if player not in known
        )
        for player in range(n_players)
    ]
    return np.stack(values, axis=1)


def interaction_values(worth, n_players):
    """Half of what a player's value gains when another is always known, and the rest for itself."""
    worths = {known: worth(known) for known in coalitions(range(n_players))}
    values = shapley_values(worths.get, n_players)
    pairs = np.stack(
        [
            shapley_values(lambda known, j=j: worths[known | {j}] - worths[known - {j}], n_players)
            for j in range(n_players)
        ],
        axis=1,
    )
    pairs /= 2
    for player in range(n_players):
        pairs[:, player, player] = values[:, player] - pairs[:, player].sum(axis=1)
    return pairs
