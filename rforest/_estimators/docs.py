"""Each parameter's documentation, written once for all classes."""

import inspect
import textwrap
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_PARAMETERS = {
    "n_estimators": ("int", "The number of trees."),
    "criterion": (
        "str",
        "The impurity that splits reduce. Classifiers: 'gini', 'entropy' (or 'log_loss') and "
        "'misclassification'. Regressors: 'squared_error', 'absolute_error' and 'poisson'.",
    ),
    "splitter": ("{'best', 'random'}", "Try every cut of a drawn feature, or one random cut."),
    "max_depth": ("int or None", "The most splits on any path."),
    "min_samples_split": (
        "int or float",
        "The fewest distinct rows in a node that is split; a float is a share of all rows.",
    ),
    "min_samples_leaf": (
        "int or float",
        "The fewest distinct rows in a leaf; a float is a share of all rows.",
    ),
    "min_weight_fraction_leaf": ("float", "The least share of the tree's weight in a leaf."),
    "max_features": (
        "int, float, {'sqrt', 'log2'} or None",
        "How many features each node draws; a float is a share, and None is all.",
    ),
    "max_leaf_nodes": ("int or None", "A budget of leaves, spent on the largest gains first."),
    "min_impurity_decrease": (
        "float",
        "The least decrease in impurity, times the node's share of the weight, worth a split.",
    ),
    "bootstrap": ("bool", "Whether each tree draws its own rows, or gets all of them."),
    "oob_score": (
        "bool, str or callable",
        "Whether to score each row by the trees that did not draw it: by accuracy or R^2, by a "
        "scorer or its name, such as 'roc_auc', or by a ``metric(y_true, y_pred)``.",
    ),
    "n_jobs": ("int or None", "How many threads to use; -1 is all cores. No result changes."),
    "random_state": ("int, RandomState or None", "Seeds the draws of rows, features and cuts."),
    "verbose": ("int", "If nonzero, fit shows a progress bar."),
    "warm_start": ("bool", "Whether fit keeps the trees that exist and adds to them."),
    "class_weight": (
        "dict, list of dicts, 'balanced' or None",
        "A weight per class, which multiplies the rows' weights. Forests also take "
        "'balanced_subsample', which balances each tree's own draw.",
    ),
    "ccp_alpha": ("float", "The price of a leaf in cost-complexity pruning."),
    "max_samples": (
        "int, float or None",
        "How many rows each tree draws. A float is a share of the rows, whatever their weights.",
    ),
    "monotonic_cst": (
        "array-like of {-1, 0, 1}, dict or None",
        "Per column, whether the prediction must fall, is free, or must rise with it. A dict names "
        "only the constrained columns.",
    ),
    "categorical_features": (
        "array-like of bool, int or str, 'from_dtype' or None",
        "The columns that hold categories. Text and category columns whose values are not numbers "
        "need no mention. The attribute `categories_` shows the levels.",
    ),
    "aggregation": (
        "str",
        "How the trees are combined: 'mean', 'vote' (classifiers) or 'median' (regressors).",
    ),
    "replace": ("bool", "Whether rows are drawn with replacement. Without, 63.2% by default."),
    "max_features_per_tree": (
        "int, float, {'sqrt', 'log2'} or None",
        "The size of each tree's own random subset of columns; max_features draws within it.",
    ),
    "skip_constant_features": (
        "bool",
        "Whether a node draws past features that are constant in it, so that max_features counts "
        "only those that can split it.",
    ),
    "default_quantiles": (
        "float, array-like of float or 'mean'",
        "What predict gives when it is not told, as inside a pipeline or a search.",
    ),
    "calibration": (
        "{'sigmoid', 'isotonic'} or None",
        "The kind of curve, learnt from out-of-bag rows, that turns class shares into "
        "probabilities.",
    ),
}


def documented(cls: Class) -> Class:
    """Make a class public: list its parameters, and let pickles name it by its public path.

    The class's `_parameter_docs`, if it has any, add to the shared ones or replace them.
    """
    docs = _PARAMETERS | getattr(cls, "_parameter_docs", {})
    lines = [inspect.cleandoc(cls.__doc__ or ""), "", "Parameters", "----------"]
    constructor = inspect.signature(cls.__init__)  # type: ignore[misc]
    for name, parameter in list(constructor.parameters.items())[1:]:
        kind, meaning = docs[name]
        lines.append(f"{name} : {kind}, default={parameter.default!r}")
        lines += textwrap.wrap(meaning, 80, initial_indent="    ", subsequent_indent="    ")
    cls.__doc__ = "\n".join(lines)
    cls.__module__ = "rforest"
    return cls
