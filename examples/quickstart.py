"""Fit rforest and scikit-learn on the same handwritten digits. Only the import differs."""

import time

import sklearn.ensemble
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import rforest

X_train, X_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

for name, library in ("rforest", rforest), ("scikit-learn", sklearn.ensemble):
    model = library.RandomForestClassifier(n_estimators=500, random_state=0)
    start = time.perf_counter()
    model.fit(X_train, y_train)
    fitted = time.perf_counter()
    accuracy = model.score(X_test, y_test)
    scored = time.perf_counter()
    print(
        f"{name:>12}: accuracy {accuracy:.1%}, "
        f"fit {1e3 * (fitted - start):.0f} ms, predict {1e3 * (scored - fitted):.1f} ms"
    )
