"""Cervical cancer risk: reproduce published figures, and see why they flatter the model."""

import common
import matplotlib.pyplot as plt
import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.metrics import RocCurveDisplay, accuracy_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import rforest

LABELS = ["hinselmann", "schiller", "cytology", "biopsy"]
SOURCE = "risk_factors_cervical_cancer.csv, from https://archive.ics.uci.edu/dataset/383"
URL = "https://archive.ics.uci.edu/static/public/383/data.csv"

options = common.parser(__doc__, SOURCE).parse_args()
frame = common.download(
    lambda: common.read_table(options.data or URL, options.decimal, LABELS), SOURCE
)
common.require_numbers(frame)
common.require_values(frame[LABELS])
X, y = frame.drop(columns=LABELS), frame[LABELS].to_numpy()
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)


def stumps() -> rforest.RandomForestClassifier:
    return rforest.RandomForestClassifier(n_estimators=50, max_depth=1, random_state=0)


models = {
    "Imputed and scaled": make_pipeline(SimpleImputer(), MinMaxScaler(), stumps()),
    "Gaps left in": stumps(),
}
print(f"Always predicting 'negative': accuracy {accuracy_score(y_test, 0 * y_test):.2%}")
figure, panels = plt.subplots(1, 2, figsize=(10, 5), layout="constrained")
for (name, model), ax in zip(models.items(), panels, strict=True):
    model.fit(X_train, y_train)
    n_positive = model.predict(X_test).sum()
    print(
        f"{name}: accuracy {model.score(X_test, y_test):.2%}, {n_positive:.0f} positive predictions"
    )
    for label, truth, shares in zip(LABELS, y_test.T, model.predict_proba(X_test), strict=True):
        # Pooling the columns of both classes rewards a model for knowing that most are negative.
        pooled = roc_auc_score(np.c_[1 - truth, truth].ravel(), shares.ravel())
        real = roc_auc_score(truth, shares[:, 1])
        print(f"  {label:<10} pooled AUC {pooled:.3f}, real AUC {real:.3f}")
        RocCurveDisplay.from_predictions(truth, shares[:, 1], name=label, ax=ax)
    ax.plot([0, 1], [0, 1], "k:")
    ax.set(title=name, xlabel="False positive rate", ylabel="True positive rate")
print("The published accuracy is that of always predicting 'negative', and the published AUCs pool")
print("both class columns. The real AUCs show that these models are little better than chance.")
common.save(figure, options.out, "cervical_cancer_roc")

# Does depth help? Bagged trees see all features.
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
depths, errors = [1, 2, 3, 7, 15], {}
for n_trees in (1, 50, 100, 500):
    forests = (
        rforest.RandomForestClassifier(n_trees, max_depth=depth, max_features=None, random_state=0)
        for depth in depths
    )
    name = f"{n_trees} trees" if n_trees > 1 else "1 tree"
    errors[name] = [1 - forest.fit(X_train, y_train).score(X_test, y_test) for forest in forests]
    print(f"Error at depths {depths}, {name}: {np.round(errors[name], 3)}")
ax = rforest.plot.curves(depths, errors, xlabel="Depth", ylabel="Rows with any label wrong")
common.save(ax.figure, options.out, "cervical_cancer_depth")
