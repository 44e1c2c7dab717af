"""Teach skl2onnx our estimators, alone and inside its pipelines and searches.

A fit can import this, so skl2onnx's private names are looked up only during a conversion.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
import skl2onnx
from onnx import helper
from skl2onnx.common.data_types import (
    FloatTensorType,
    Int64TensorType,
    SequenceType,
    StringTensorType,
)
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin

from .._export.limits import ExportError
from .._export.onnx.graph import TEXT, Graph, Input
from .._export.onnx.predictions import add_predictions, outputs_of
from .._input.schema import Schema
from .access import forest_of, threshold_of
from .base import Estimator

if TYPE_CHECKING:
    from skl2onnx.common._container import ModelComponentContainer
    from skl2onnx.common._topology import Operator, Scope, Variable

REGISTERED: set[type] = set()
_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "output_class_labels": [False, True],
    "nocl": [True, False],
}
# An ensemble puts several models into one graph, whose size they share.
_BYTES_SO_FAR: WeakKeyDictionary[ModelComponentContainer, int] = WeakKeyDictionary()


def parse_unknown(model: BaseEstimator, scope: Scope, inputs: list[Variable]) -> list[Variable]:
    """Register the class of a model, and replace the operator that skl2onnx has just given it."""
    register(type(model))
    _, unknown = scope.operators.popitem()
    # skl2onnx returns this operator's outputs. Its own `extend` would claim them for it.
    list.extend(unknown.outputs, skl2onnx._parse._parse_sklearn(scope, model, inputs))
    return []


def register(kind: type) -> None:
    if kind in REGISTERED:
        return
    parser = None
    options: object = None
    if not issubclass(kind, Estimator):
        parser, options = _parse_search, "passthrough"
    elif issubclass(kind, ClassifierMixin):
        parser, options = _parse_classifier, _CLASSIFIER_OPTIONS
        if hasattr(kind, "decision_function"):  # which meta-estimators prefer to probabilities
            options = _CLASSIFIER_OPTIONS | {"raw_scores": [True, False]}
    elif issubclass(kind, OutlierMixin):
        parser, options = _parse_detector, {"score_samples": [True, False]}
    skl2onnx.update_registered_converter(
        kind, f"Rforest{kind.__name__}", _declare_outputs, _convert, parser=parser, options=options
    )
    REGISTERED.add(kind)


def _parse_search(
    scope: Scope, model: BaseEstimator, inputs: list[Variable], custom_parsers: object = None
) -> list[Variable]:
    """A search is converted as its best estimator, which gets its options."""
    scope.add_options(id(model.best_estimator_), scope.get_options(model))
    return skl2onnx._parse._parse_sklearn(scope, model.best_estimator_, inputs, custom_parsers)


def _parse_classifier(
    scope: Scope, model: BaseEstimator, inputs: list[Variable], custom_parsers: object = None
) -> list[Variable]:
    """By default skl2onnx ends with a ZipMap, which takes one output's probabilities in float32."""
    if len(forest_of(model).outcome.classes) > 1:
        scope.add_options(id(model), {"zipmap": False})
    outputs = skl2onnx._parse._parse_sklearn_classifier(scope, model, inputs, custom_parsers)
    if isinstance(outputs[-1].type, SequenceType):
        outputs[-1].type.element_type.value_type = FloatTensorType([])
        zipmap = list(scope.operators.values())[-1]
        zipmap.inputs[-1].set_type(FloatTensorType())
    return outputs


def _parse_detector(
    scope: Scope, model: BaseEstimator, inputs: list[Variable], custom_parsers: object = None
) -> list[Variable]:
    """skl2onnx heeds the option `score_samples` only for scikit-learn's own class."""
    outputs = skl2onnx._parse._parse_sklearn_simple_model(scope, model, inputs, custom_parsers)
    if scope.get_options(model, {"score_samples": False})["score_samples"]:
        outputs.append(scope.declare_local_variable("score_samples", type(outputs[-1].type)()))
    return outputs


def _declare_outputs(operator: Operator) -> None:
    model = operator.raw_operator
    for output, wanted in zip(operator.outputs, outputs_of(forest_of(model), model), strict=False):
        output.type.shape = wanted.shape
        if wanted.label_type is not None:
            label_type = StringTensorType if wanted.label_type == TEXT else Int64TensorType
            output.set_type(label_type(wanted.shape))


def _convert(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    model = operator.raw_operator
    forest, dtype = forest_of(model), _dtype_of(operator.outputs[-1])
    if threshold_of(model) is not None:
        _refuse_other_classifiers(scope)
    graph = Graph(container.add_node, scope.get_unique_variable_name, container.target_opset)
    graph.n_bytes = _BYTES_SO_FAR.get(container, 0)
    inputs = _inputs_of(operator.inputs, forest.schema)
    raw_scores = (container.get_options(model) or {}).get("raw_scores", False)
    results = add_predictions(graph, forest, model, inputs, dtype, raw_scores)
    _BYTES_SO_FAR[container] = graph.n_bytes
    for result, output in zip(results, operator.outputs, strict=False):
        graph.name(result, output.full_name)


def _refuse_other_classifiers(scope: Scope) -> None:
    """skl2onnx's votes and stacks make their labels from their members' probabilities."""
    for other in (operator.raw_operator for operator in scope.operators.values()):
        if isinstance(other, ClassifierMixin) and not isinstance(other, Estimator):
            raise ExportError(
                f"skl2onnx would ignore a decision_threshold inside a {type(other).__name__}. "
                "Set it to None, or export the forest alone, in a pipeline or in a search."
            )


def _inputs_of(variables: Sequence[Variable], schema: Schema) -> list[Input]:
    """Take one matrix, or a frame's columns, which are matched by name."""
    if len(variables) == 1:
        [matrix] = variables
        n_columns = matrix.type.shape[1] if len(matrix.type.shape) == 2 else None
        return [Input(matrix.full_name, _dtype_of(matrix), n_columns or schema.n_columns)]
    by_name = {variable.raw_name: variable for variable in variables}
    if schema.names and by_name.keys() & set(schema.names):
        if absent := [name for name in schema.names if name not in by_name]:
            raise ExportError(f"The model takes the columns {absent}, which are not ONNX inputs.")
        variables = [by_name[name] for name in schema.names]
    return [Input(v.full_name, _dtype_of(v), v.type.shape[-1] or 1) for v in variables]


def _dtype_of(variable: Variable) -> np.dtype:
    return helper.tensor_dtype_to_np_dtype(variable.type.to_onnx_type().tensor_type.elem_type)
