"""Every private name of scikit-learn's that rforest imports, each only when it is first used.

So if a release renames one, `import rforest`, `load` and predictions still work.
"""

from collections.abc import Iterable
from importlib import import_module
from inspect import signature
from typing import Any, NamedTuple

import sklearn.tree

#: From version 1.10, a node can hold a set of categories.
HAS_CATEGORIES = "categorical_features" in signature(sklearn.tree.DecisionTreeRegressor).parameters

_MODULES = {
    "sklearn.tree._tree": ("Tree", "NODE_DTYPE"),
    "sklearn.utils._param_validation": (
        "Interval",
        "InvalidParameterError",
        "RealNotInt",
        "StrOptions",
    ),
    "sklearn.utils.validation": ("_check_feature_names_in",),
}


def private(name: str) -> Any:
    [module] = (module for module, names in _MODULES.items() if name in names)
    return getattr(import_module(module), name)


class Between(NamedTuple):
    """A range of numbers that a parameter may take. `float` stands for any but whole numbers."""

    kind: type
    low: float
    high: float | None
    closed: str


def constraints(rules: Iterable[object]) -> list[object]:
    """Turn sets of words and ranges into what `_parameter_constraints` lists."""

    def convert(rule: object) -> object:
        if isinstance(rule, Between):
            kind = private("RealNotInt") if rule.kind is float else rule.kind
            return private("Interval")(kind, rule.low, rule.high, closed=rule.closed)
        return private("StrOptions")(rule) if isinstance(rule, set) else rule

    return list(map(convert, rules))
