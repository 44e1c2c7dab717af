"""Prediction intervals from a quantile forest, and how often they hold the truth."""

import cars
import common
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import KFold

import rforest

options = common.parser(__doc__, f"{cars.SOURCE}; default: the bundled diabetes data").parse_args()
if options.data:
    X, y = cars.load(options.data, options.decimal)
else:
    X, y = load_diabetes(return_X_y=True, as_frame=True)

# Each row's interval comes from a forest that did not see it.
medians, intervals = np.empty(len(y)), np.empty((len(y), 2))
for train, test in KFold(5, shuffle=True, random_state=0).split(X):
    model = rforest.RandomForestQuantileRegressor(min_samples_leaf=10, random_state=0)
    model.fit(X.iloc[train], y.iloc[train])
    medians[test] = model.predict(X.iloc[test])
    intervals[test] = model.predict_interval(X.iloc[test], coverage=0.9)

order = medians.argsort()
(low, high), median, truth = intervals[order].T, medians[order], y.to_numpy()[order]
inside = (low <= truth) & (truth <= high)
title = f"90% intervals hold {inside.mean():.1%} of the true values"
print(f"{title}; their mean width is {np.mean(high - low):.1f}")

figure, ax = plt.subplots(figsize=(9, 4.5), layout="constrained")
rows = np.arange(len(y))
ax.fill_between(rows, low, high, step="mid", alpha=0.25, linewidth=0, label="90% interval")
ax.plot(rows, median, label="median")
ax.plot(rows[inside], truth[inside], "k.", markersize=3, label="truth, inside")
ax.plot(rows[~inside], truth[~inside], "rx", markersize=5, label="truth, outside")
ax.set(title=title, xlabel="Rows, by predicted median", ylabel=y.name)
ax.legend()
common.save(figure, options.out, "intervals")
