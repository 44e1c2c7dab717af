"""From a raw table, with text, dates and gaps, to the explanation of one row's prediction."""

import common
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import rforest
from rforest.inspection import partial_dependence, shap_values

N_SHOWN = 10


def bookings(n_rows: int = 6000) -> pd.DataFrame:
    """Make up hotel bookings whose price has known causes. The guest's country is none of them."""
    rng = np.random.default_rng(0)
    rooms = {"single": 0, "double": 25, "family": 45, "suite": 110}
    table = pd.DataFrame(
        {
            "arrival": pd.Timestamp("2023-01-01")
            + pd.to_timedelta(rng.integers(0, 730, n_rows), "D"),
            "room": rng.choice(list(rooms), n_rows, p=[0.3, 0.45, 0.15, 0.1]),
            "days_ahead": rng.exponential(50, n_rows).round(),
            "country": rng.choice(["DE", "ES", "FR", "GB", "PT", "US"], n_rows),
            "breakfast": rng.random(n_rows) < 0.6,
        }
    )
    table.loc[rng.random(n_rows) < 0.1, "days_ahead"] = np.nan  # guests who walk in
    summer = -30 * np.cos(2 * np.pi * table.arrival.dt.day_of_year / 365)
    weekend = 15 * table.arrival.dt.day_of_week.isin([4, 5])
    late = (30 * np.exp(-table.days_ahead / 30)).fillna(40)
    price = 70 + table.room.map(rooms) + summer + weekend + late + 12 * table.breakfast
    return table.assign(price=price + rng.normal(0, 6, n_rows))


parser = common.parser(__doc__, "a CSV file; default: made-up hotel bookings")
parser.add_argument("--target", type=str.lower, default="price", help="the column to predict")
parser.add_argument("--dates", type=str.lower, nargs="*", default=[], help="columns of ISO dates")
options = parser.parse_args()
table = bookings()
if options.data:
    table = common.read_table(options.data, options.decimal, [options.target, *options.dates])
    table[options.dates] = table[options.dates].apply(pd.to_datetime, format="ISO8601")
table = table.dropna(subset=options.target)
X, X_test, y, y_test = train_test_split(
    table.drop(columns=options.target), table[options.target], random_state=0
)

model = rforest.RandomForestRegressor(n_jobs=-1, random_state=0).fit(X, y)
print(f"R2 on unseen rows: {model.score(X_test, y_test):.3f}")

# Which columns matter, and how?
explanation = shap_values(model, X_test[:1000])
ranked = X.columns[np.argsort(-np.abs(explanation.values).mean(axis=0))]
print("Columns by importance:", ", ".join(ranked[:N_SHOWN]))
figure, axes = plt.subplots(2, 2, figsize=(11, 7), layout="constrained")
rforest.plot.importances(explanation, top=N_SHOWN, ax=axes.flat[0])
for name, ax in zip(ranked, axes.flat[1:], strict=False):
    resolution = None if pd.api.types.is_datetime64_any_dtype(X[name]) else 20
    curve = partial_dependence(model, X, name, grid_resolution=resolution)
    rforest.plot.partial_dependence(curve, ax=ax)
common.save(figure, options.out, "explain_prices")

# Why is the highest prediction so high?
row = explanation.values.sum(axis=1).argmax()
base, values = explanation.base_values[row], explanation.values[row]
title = (
    f"From a base of {base:.1f} to a prediction of {model.predict(X_test[row : row + 1])[0]:.1f}"
)
cells = X_test[row : row + 1].astype(str).fillna("missing").iloc[0]
labels = [f"{name} = {cell}" for name, cell in cells.items()]
shown = np.argsort(-np.abs(values))[:N_SHOWN]
print(title, *(f"{values[column]:+8.1f}  {labels[column]}" for column in shown), sep="\n")

figure, ax = plt.subplots(figsize=(7, 1.5 + 0.35 * len(shown)), layout="constrained")
bars = ax.barh(range(len(shown)), values[shown], color=np.where(values[shown] > 0, "C3", "C0"))
ax.bar_label(bars, fmt="%+.1f", padding=3)
ax.set_yticks(range(len(shown)), [labels[column] for column in shown], parse_math=False)
ax.set(title=title, xlabel="SHAP value", xmargin=0.15)
ax.invert_yaxis()
common.save(figure, options.out, "explain_prices_row")
