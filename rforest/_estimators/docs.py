"""The documentation of parameters and attributes, written once for all classes."""

import inspect
import textwrap
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)

_ROWS = "An int is a number of distinct rows, and a float is a fraction of all rows."
#: A type and a meaning for each parameter. A class's `_docs` add to these, or replace them.
_PARAMETERS = {
    "n_estimators": ("int", "The number of trees."),
    "criterion": (
        "str",
        "The impurity that splits reduce. Classifiers take 'gini', 'entropy' (or 'log_loss') and "
        "'misclassification'. Regressors take 'squared_error', 'absolute_error' and 'poisson'.",
    ),
    "splitter": (
        "{'best', 'random'}",
        "Whether a node tries every threshold of each feature that it draws, or one at random.",
    ),
    "max_depth": ("int or None", "The most splits between the root and a leaf. None is no limit."),
    "min_samples_split": ("int or float", f"A node with fewer rows is not split. {_ROWS}"),
    "min_samples_leaf": (
        "int or float",
        f"The fewest rows that a leaf may have. Larger values give smoother models. {_ROWS}",
    ),
    "min_weight_fraction_leaf": (
        "float",
        "The smallest fraction of a tree's total sample weight that a leaf may have.",
    ),
    "max_features": (
        "int, float, {'sqrt', 'log2'} or None",
        "How many columns each node draws to look for its split. A float is a fraction of the "
        "columns, and None is all of them.",
    ),
    "max_leaf_nodes": (
        "int or None",
        "The most leaves in a tree. The splits that reduce the impurity most are made first.",
    ),
    "min_impurity_decrease": (
        "float",
        "A node is split only if that lowers its impurity, times its share of the tree's weight, "
        "by at least this much.",
    ),
    "bootstrap": ("bool", "Whether each tree draws its own sample of the rows, or gets all rows."),
    "oob_score": (
        "bool, str or callable",
        "Whether to score each training row by the trees that did not draw it, which estimates the "
        "score on new rows. True gives accuracy or R^2. For another score, give a scorer, its name "
        "(such as 'roc_auc'), or a ``metric(y_true, y_pred)``.",
    ),
    "n_jobs": (
        "int or None",
        "The number of threads; -1 uses all cores. Results do not depend on it.",
    ),
    "random_state": (
        "int, RandomState or None",
        "Seeds the draws of rows, columns and thresholds.",
    ),
    "verbose": ("int", "If nonzero, `fit` shows a progress bar."),
    "warm_start": ("bool", "Whether `fit` keeps the trees that exist, and adds to them."),
    "class_weight": (
        "dict, list of dicts, 'balanced' or None",
        "A weight for each class, which multiplies the weights of its rows. 'balanced' gives all "
        "classes the same total. Forests also take 'balanced_subsample', which does so in each "
        "tree's own sample.",
    ),
    "ccp_alpha": (
        "float",
        "Strength of cost-complexity pruning. Larger values give smaller trees; 0 turns it off.",
    ),
    "max_samples": (
        "int, float or None",
        "How many rows each tree draws. A float is a fraction of the rows, whatever their "
        "weights. None draws as many rows as X has.",
    ),
    "monotonic_cst": (
        "array-like of {-1, 0, 1}, dict or None",
        "For each column, whether predictions must fall (-1) or rise (1) with it, or are free "
        "(0). A dict names only the constrained columns.",
    ),
    "categorical_features": (
        "array-like of bool, int or str, 'from_dtype' or None",
        "The columns that hold categories, such as numeric codes. Text, and category types whose "
        "values are not numbers, are categories without being listed.",
    ),
    "aggregation": (
        "str",
        "How the trees are combined: by their 'mean', their 'vote' (classifiers) or their 'median' "
        "(regressors). It can be changed without fitting again.",
    ),
    "replace": (
        "bool",
        "Whether rows are drawn with replacement. Without it, a tree draws 63.2% of the rows, "
        "unless `max_samples` says otherwise.",
    ),
    "max_features_per_tree": (
        "int, float, {'sqrt', 'log2'} or None",
        "The size of each tree's own random subset of the columns. Nodes draw their "
        "`max_features` from that subset.",
    ),
    "skip_constant_features": (
        "bool",
        "Whether a node draws again when a column is constant in it, so that `max_features` counts "
        "only columns that can split it. This helps with one-hot and sparse data.",
    ),
    "honest": (
        "bool",
        "Whether a tree chooses its splits by some rows, and fills its leaves with others. This "
        "gives predictions a standard error, and usually costs some accuracy. Each tree then draws "
        "from half of the rows, without replacement, and `max_samples` is a share of that half.",
    ),
    "default_quantiles": (
        "float, array-like of float or 'mean'",
        "The quantiles that `predict` returns if it is called without `quantiles`, as it is in a "
        "pipeline or a search.",
    ),
    "calibration": (
        "{'sigmoid', 'isotonic'} or None",
        "The method that calibrates the probabilities, as in `CalibratedClassifierCV`. It is "
        "fitted on out-of-bag rows, and needs no further data. 'isotonic' suits thousands of rows.",
    ),
    "decision_threshold": (
        "float, str, callable, 2 x 2 costs or None",
        "For two classes, `predict` returns the second class if its probability is at least this. "
        "Given a scorer, its name (such as 'f1') or a table of costs, as "
        "``costs[true][predicted]``, `fit` tunes the threshold on held-out rows. A number can be "
        "set without fitting again. None predicts the most likely class.",
    ),
}
_OF_ALL = {
    "n_features_in_": ("int", "The number of columns seen in `fit`."),
    "feature_names_in_": ("ndarray of str", "The names of those columns, if all are strings."),
    "n_outputs_": ("int", "The number of columns of `y`, or 1 if there is none."),
    "is_categorical_": (
        "ndarray of bool, or None",
        "Whether each column is an unordered category; None if no column is categorical.",
    ),
    "categories_": ("dict", "The levels of each categorical column, by its name or position."),
    "feature_importances_": (
        "ndarray of shape (n_features,)",
        "Each column's share of the decrease in impurity. This favours columns with many values, "
        "which `rforest.inspection.oob_permutation_importance` does not.",
    ),
}
_ONLY_IF_SCORED = "It exists only if `oob_score` is set. A row that every tree drew has NaN."
#: The attributes of the classes that have a certain method or parameter.
_ATTRIBUTES: dict[str, dict[str, tuple[str, str] | None]] = {
    "n_estimators": {
        "estimators_": (
            "list of trees",
            "The fitted trees. Predictions follow edits of this list.",
        ),
        "estimator_": ("tree", "An unfitted tree of the class that the forest grows."),
        "estimators_samples_": ("list of ndarray", "The rows that each tree drew."),
    },
    "splitter": {
        "tree_": ("Tree", "The nodes in scikit-learn's form, read-only."),
        "max_features_": ("int", "How many features each node drew."),
    },
    "predict_proba": {
        "classes_": (
            "ndarray, or a list for several outputs",
            "The labels, in the order of the columns of `predict_proba`.",
        ),
        "n_classes_": ("int, or a list for several outputs", "The number of classes."),
    },
    "oob_score": {
        "oob_score_": (
            "float",
            "The score of the training rows, each predicted by the trees that did not draw it and "
            "weighted by `sample_weight`. It exists only if `oob_score` is set.",
        ),
        "oob_prediction_": ("ndarray", f"The out-of-bag predictions. {_ONLY_IF_SCORED}"),
    },
    "decision_threshold": {
        "decision_threshold_": ("float or None", "The threshold that `predict` uses, if any."),
    },
    "calibration": {
        "oob_prediction_": None,
        "oob_decision_function_": (
            "ndarray",
            f"The out-of-bag class probabilities. {_ONLY_IF_SCORED}",
        ),
    },
}


def documented(cls: Class) -> Class:
    """List a class's parameters and attributes, and let pickles use its public name."""
    own: dict[str, Any] = getattr(cls, "_docs", {})
    parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]  # type: ignore[misc]
    attributes: dict[str, Any] = {}
    for needed, entries in _ATTRIBUTES.items():
        if hasattr(cls, needed) or any(one.name == needed for one in parameters):
            attributes |= entries
    attributes |= _OF_ALL | {name: entry for name, entry in own.items() if name.endswith("_")}

    summary, heading, examples = inspect.cleandoc(cls.__doc__ or "").partition("\nExamples\n")
    lines = [summary, "Parameters", "----------"]
    for one in parameters:
        kind, meaning = (_PARAMETERS | own)[one.name]
        lines += _entry(one.name, f"{kind}, default={one.default!r}", meaning)
    lines += ["", "Attributes", "----------"]
    lines += [line for name, entry in attributes.items() if entry for line in _entry(name, *entry)]
    examples = examples.replace(">>> ", ">>> import rforest\n>>> ", 1)
    cls.__doc__ = "\n".join([*lines, heading + examples])
    cls.__module__ = "rforest"
    return cls


def _entry(name: str, kind: str, meaning: str) -> list[str]:
    return [
        f"{name} : {kind}",
        *textwrap.wrap(meaning, 80, initial_indent=" " * 4, subsequent_indent=" " * 4),
    ]
