"""Write one of our trees as scikit-learn's `Tree`: a faithful copy, or a guarded view."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from .._core.tree.topology import depths
from .._forest.statistics import node_statistics
from .._forest.tree import CATEGORY_KINDS, FLOAT64_THRESHOLD, Tree
from .._forest.types import FLOAT32_MAX, Array
from .._input.kinds import Numbers
from .._input.schema import Schema
from .._sklearn import HAS_CATEGORIES, private
from .limits import ExportError
from .sklearn_nodes import (
    BITSET_KIND,
    LEAF_KIND,
    MISSING_CODE,
    MOST_CATEGORIES,
    TREE_LEAF,
    TREE_UNDEFINED,
    SklearnTree,
    bitset_of,
    value_slots,
)

#: The parts of a `Tree` that send rows down it, or that would copy it into one that does.
_ROUTING = (
    *("threshold", "apply", "predict", "decision_path", "compute_partial_dependence"),
    *("__getstate__", "__reduce__", "__reduce_ex__"),
)
_OUR_TOOLS = (
    "rforest's own tools take any model: inspection.shap_values, inspection.export_text, plot.tree."
)


class _ReadOnly:
    """A view of one of our trees. It refuses edits, and any reading that would mislead."""

    def __getattribute__(self, name: str) -> object:
        if reason := super().__getattribute__("__dict__").get("refused", {}).get(name):
            raise ExportError(f"{reason} {_OUR_TOOLS}")
        value = super().__getattribute__(name)
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        return value

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("tree_ is read-only; edit the result of to_sklearn() instead.")

    def compute_node_depths(self) -> Array:
        """scikit-learn's own method asks for writable arrays. The root's depth is 1."""
        return vars(self)["source"].routes[1].astype(np.int64) + 1


@cache
def _read_only_class() -> type:
    return type("ReadOnlyTree", (_ReadOnly, private("Tree")), {})


def view_of(tree: Tree, schema: Schema) -> SklearnTree:
    """Return a tree's `tree_`. Its sizes, structure and values can always be read."""
    branches = tree.branches()
    refused, codes = {}, {}
    if reason := _obstacle(branches, schema):
        refused = dict.fromkeys(_ROUTING, reason)
    elif features := _split_categories(branches):
        codes = {feature: np.arange(schema.n_categories[feature]) for feature in features}
        refused["threshold"] = (
            f"The tree splits the categories of {schema.column_title(features[0])}, which tools "
            "that read tree_.threshold, such as shap, treelite and plot_tree, take for numbers."
        )
    view = _filled(_read_only_class(), tree, schema, codes)
    view.__dict__.update(refused=refused, source=tree)
    return view


def copy_of(tree: Tree, schema: Schema, codes: Mapping[int, Array]) -> SklearnTree:
    """`codes` gives, for each categorical column, our code of each of scikit-learn's."""
    if reason := _obstacle(tree.branches(), schema):
        raise ExportError(reason)
    return _filled(private("Tree"), tree, schema, codes)


def column_obstacle(schema: Schema, column: int) -> str | None:
    """Say why scikit-learn's trees cannot split a column, if they cannot."""
    kind, name = schema.kind_of(column), schema.column_title(column)
    if isinstance(kind, Numbers):
        return None
    if column not in schema.levels:
        return f"scikit-learn's trees cannot read the {kind.holds} in {name}."
    if HAS_CATEGORIES and schema.n_categories[column] <= MOST_CATEGORIES:
        return None
    return (
        f"The model takes {schema.n_categories[column]} categories in {name}. "
        f"scikit-learn's trees can do so from version 1.10, for up to {MOST_CATEGORIES}."
    )


def _obstacle(branches: Array, schema: Schema) -> str | None:
    splits = branches[branches["left"] != 0]
    columns = schema.column_of_feature[splits["feature"]]
    for column in [] if schema.is_numeric else np.unique(columns).tolist():
        if reason := column_obstacle(schema, column):
            return reason
    if len(fine := columns[splits["kind"] == FLOAT64_THRESHOLD]):
        return (
            f"The model splits {schema.column_title(fine[0])} between values that scikit-learn's "
            "float32 cannot tell apart. Subtract its offset, or cast it to float32, before fitting."
        )
    return None


def _split_categories(branches: Array) -> list[int]:
    return np.unique(branches["feature"][np.isin(branches["kind"], CATEGORY_KINDS)]).tolist()


def _filled(kind: type, tree: Tree, schema: Schema, codes: Mapping[int, Array]) -> SklearnTree:
    branches, statistics = tree.branches(), node_statistics(tree)
    lefts = branches["left"]
    ids, is_split = tree.public_ids(lefts), lefts != 0
    columns = schema.column_of_feature[branches["feature"]]
    thresholds = np.where(branches["threshold"] == FLOAT32_MAX, np.inf, branches["threshold"])
    is_by_category = np.isin(branches["kind"], CATEGORY_KINDS)

    nodes = np.zeros(len(lefts), private("NODE_DTYPE"))
    nodes["left_child"] = np.where(is_split, ids[lefts], TREE_LEAF)
    nodes["right_child"] = np.where(is_split, ids[lefts + is_split], TREE_LEAF)
    nodes["feature"] = np.where(is_split, columns, TREE_UNDEFINED)
    nodes["threshold"] = np.where(is_split & ~is_by_category, thresholds, TREE_UNDEFINED)
    nodes["impurity"] = statistics.impurities
    nodes["n_node_samples"] = statistics.n_rows
    nodes["weighted_n_node_samples"] = statistics.weights
    nodes["missing_go_to_left"] = is_split & (branches["missing_right"] == 0)
    if HAS_CATEGORIES:
        nodes["split_kind"] = np.where(is_split, BITSET_KIND * is_by_category, LEAF_KIND)
    for feature, our_codes in codes.items():
        own = np.flatnonzero(is_by_category & (branches["feature"] == feature))
        missing = schema.kind_of(feature).read(np.nan)
        nodes["left_cat_bitset"][own] = _left_bitsets(tree, branches[own], our_codes, missing)

    slots = value_slots(tree.shape)
    values = np.zeros((len(lefts), *slots.shape))
    values[:, slots] = statistics.values

    extra = (schema.n_categories[: schema.n_columns].astype(np.intp),) if HAS_CATEGORIES else ()
    result = kind(schema.n_columns, slots.sum(axis=1, dtype=np.intp), len(slots), *extra)
    order = np.argsort(ids)
    sizes = {"max_depth": depths(lefts).max(), "node_count": len(lefts)}
    result.__setstate__(sizes | {"nodes": nodes[order], "values": values[order]})
    return result


def _left_bitsets(tree: Tree, splits: Array, codes: Array, missing: float) -> Array:
    goes_left = tree.levels_going_left(splits)
    entries = np.r_[codes, np.nan_to_num(missing, nan=-1)].astype(np.intp) + 1
    flags = np.zeros((len(splits), MOST_CATEGORIES + 1), bool)
    flags[:, np.r_[: len(codes), MISSING_CODE]] = goes_left[:, entries]
    return bitset_of(flags)
