"""Why forests work: averaging helps, and it helps more when the trees differ."""

import common
import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedKFold, cross_val_score

import rforest
from rforest.inspection import oob_curve

options = common.parser(__doc__, "a CSV file of numbers with the class last; default: digits")
options = options.parse_args()
if options.data:
    frame = common.read_table(options.data, options.decimal)
    if frame.shape[1] < 2:
        raise SystemExit(f"Expected at least two columns with values, but found {list(frame)}.")
    common.require_numbers(frame.iloc[:, :-1])
    common.require_values(frame.iloc[:, -1:])
    X, y = frame.iloc[:, :-1].to_numpy(), frame.iloc[:, -1].to_numpy()
else:
    X, y = load_digits(return_X_y=True)

N_TREES = 150
folds = StratifiedKFold(5, shuffle=True, random_state=0)
forest = rforest.RandomForestClassifier(N_TREES, random_state=0)
models = {
    "Bagging (all features)": clone(forest).set_params(max_features=None),
    "Forest": forest,
    "Forest, without replacement": clone(forest).set_params(replace=False),
}


def errors_as_trees_are_added(
    model: rforest.RandomForestClassifier, train: list, test: list
) -> list:
    model.fit(X[train], y[train])
    totals = np.cumsum([tree.predict_proba(X[test]) for tree in model.estimators_], axis=0)
    return np.mean(model.classes_[totals.argmax(axis=2)] != y[test], axis=1)


one_tree = (
    1 - cross_val_score(rforest.DecisionTreeClassifier(random_state=0), X, y, cv=folds).mean()
)
print(f"One tree: 5-fold error {one_tree:.1%}")
by_folds, out_of_bag = {}, {}
for name, model in models.items():
    by_folds[name] = np.mean(
        [errors_as_trees_are_added(model, *f) for f in folds.split(X, y)], axis=0
    )
    out_of_bag[name] = 1 - oob_curve(model.fit(X, y), X, y)
    print(f"{name}: 5-fold error {by_folds[name][-1]:.1%}, out-of-bag {out_of_bag[name][-1]:.1%}")

figure, panels = plt.subplots(1, 2, figsize=(10, 4.2), sharey=True, layout="constrained")
for title, errors, ax in zip(("5-fold", "Out of bag"), (by_folds, out_of_bag), panels, strict=True):
    ax.axhline(one_tree, color="black", linestyle=":", label="One tree, 5-fold")
    rforest.plot.curves(np.arange(1, N_TREES + 1), errors, xlabel="Trees", ylabel="Error", ax=ax)
    ax.set_title(title)
panels[0].set_ylim(bottom=0)
common.save(figure, options.out, "why_forests_work")
