"""Iris: one tree beside a forest, and where each goes wrong."""

import common
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.lines import Line2D
from sklearn.datasets import load_iris

import rforest

options = common.parser(__doc__, "a CSV file with a header: four measurements, then the species")
options = options.parse_args()
if options.data:
    frame = common.read_table(options.data, options.decimal)
    if frame.shape[1] != 5:
        raise SystemExit(f"Expected five columns with values, but found {list(frame)}.")
    common.require_numbers(frame.iloc[:, :4])
    common.require_values(frame.iloc[:, 4:])
    X, y = frame.iloc[:, :4], frame.iloc[:, 4].astype(str).to_numpy()
else:
    iris = load_iris(as_frame=True)
    X, y = iris.data, iris.target_names[iris.target]

train, test = np.split(np.random.RandomState(1234).permutation(len(y)), [len(y) * 2 // 3])
models = {
    "One tree": rforest.DecisionTreeClassifier(criterion="gini", random_state=0),
    "Forest": rforest.RandomForestClassifier(criterion="gini", random_state=0),
}
RING = {"marker": "o", "color": "red", "markersize": 13, "fillstyle": "none", "linestyle": ""}

plt.rcParams["text.parse_math"] = False  # names from the file stay text
figure, panels = plt.subplots(1, 2, figsize=(10, 4.6), sharey=True, layout="constrained")
first, second = X.to_numpy()[:, :2].T
for (name, model), ax in zip(models.items(), panels, strict=True):
    wrong = test[model.fit(X.iloc[train], y[train]).predict(X.iloc[test]) != y[test]]
    title = f"{name}: {1 - len(wrong) / len(test):.0%} of the test rows right"
    print(title)
    colours = np.array([f"C{index}" for index in model.classes_.searchsorted(y)])
    ax.scatter(first[train], second[train], c=colours[train], marker="o", alpha=0.45)
    ax.scatter(first[test], second[test], c=colours[test], marker="^", edgecolors="black")
    ax.plot(first[wrong], second[wrong], **RING)
    ax.set(title=title, xlabel=X.columns[0])
panels[0].set_ylabel(X.columns[1])

keys = [(name, "s", f"C{index}") for index, name in enumerate(model.classes_)]
keys += [("train", "o", "grey"), ("test", "^", "black")]
handles = [Line2D([], [], label=n, marker=m, color=c, linestyle="") for n, m, c in keys]
figure.legend(handles=[*handles, Line2D([], [], label="mistake", **RING)], loc="outside right")
common.save(figure, options.out, "iris")
