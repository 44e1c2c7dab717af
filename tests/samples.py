"""Small seeded data sets, and the estimator classes in groups."""

import numpy as np
from oracle import CLASSIFIER_CRITERIA
from sklearn.base import is_classifier

import rforest

TREES = [
    rforest.DecisionTreeClassifier,
    rforest.DecisionTreeRegressor,
    rforest.ExtraTreeClassifier,
    rforest.ExtraTreeRegressor,
]
FORESTS = [
    rforest.RandomForestClassifier,
    rforest.RandomForestRegressor,
    rforest.ExtraTreesClassifier,
    rforest.ExtraTreesRegressor,
]
BOOSTED = [rforest.BoostedForestClassifier, rforest.BoostedForestRegressor]
DROP_INS = TREES + FORESTS
ESTIMATORS = [*DROP_INS, rforest.RandomForestQuantileRegressor]

#: scikit-learn's checks of transformers that `parametrize_with_checks` leaves out.
FRAME_CHECKS = [
    "check_set_output_transform",
    "check_set_output_transform_pandas",
    "check_set_output_transform_polars",
    "check_global_output_transform_pandas",
    "check_global_set_output_transform_polars",
    "check_transformer_get_feature_names_out",
    "check_transformer_get_feature_names_out_pandas",
    "check_dataframe_column_names_consistency",
]

#: Every tree sees every row and every feature, so answers can be worked out by hand.
EXACT = {"n_estimators": 2, "bootstrap": False, "max_features": None, "random_state": 0}


def small(kind, **parameters):
    """Return a seeded estimator; a forest has few trees."""
    size = {} if kind in TREES else {"max_iter" if kind in BOOSTED else "n_estimators": 8}
    return kind(**{"random_state": 0} | size | parameters)


def tree_for(criterion, **parameters):
    return TREES[criterion not in CLASSIFIER_CRITERIA](criterion=criterion, **parameters)


def column(values):
    return np.asarray(values).reshape(-1, 1)


def features(rng, n_rows):
    """Continuous, heavily repeated, skewed and two-valued columns, all exact in float32."""
    columns = [
        rng.normal(size=n_rows),
        rng.integers(-3, 4, n_rows),
        rng.exponential(size=n_rows) ** 3 * (rng.random(n_rows) < 0.5),
        rng.random(n_rows) < 0.3,
    ]
    return np.column_stack(columns).astype(np.float32).astype(float)


def targets(rng, X, criterion, n_outputs=1, n_classes=3):
    signal = np.nan_to_num(X[:, :1] + 0.5 * X[:, 1:2]) + rng.normal(size=(len(X), n_outputs))
    if criterion in CLASSIFIER_CRITERIA:
        Y = signal.argsort(axis=0).argsort(axis=0) * n_classes // len(X)
    else:
        Y = rng.poisson(np.exp(signal / 2)).astype(float) if criterion == "poisson" else signal
    return Y[:, 0] if n_outputs == 1 else Y


def data_for(model, n_rows=120, n_outputs=1, n_classes=3, seed=0):
    rng = np.random.default_rng(seed)
    X = features(rng, n_rows)
    return X, targets(rng, X, model.criterion, n_outputs, n_classes)


def with_gaps(X, share=0.15, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def outputs(model, X):
    """Return the model's finest output, as one array."""
    if not is_classifier(model):
        return model.predict(X)
    shares = model.predict_proba(X)
    return np.hstack(shares) if isinstance(shares, list) else shares
