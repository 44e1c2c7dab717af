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
from sklearn.base import BaseEstimator, ClassifierMixin

from .._export.limits import ExportError, require_exportable
from .._export.onnx.graph import TEXT, Graph, Input
from .._export.onnx.predictions import add_predictions, label_table, output_shapes
from .._input.schema import Schema
from .access import forest_of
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


def _declare_outputs(operator: Operator) -> None:
    forest = require_exportable(forest_of(operator.raw_operator), operator.raw_operator)
    for output, shape in zip(operator.outputs, output_shapes(forest), strict=True):
        output.type.shape = shape
    if forest.outcome.classes:
        is_text = label_table(forest.outcome.classes)[0].dtype == TEXT
        label_type = StringTensorType if is_text else Int64TensorType
        operator.outputs[0].set_type(label_type(operator.outputs[0].type.shape))


def _convert(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    forest = require_exportable(forest_of(operator.raw_operator), operator.raw_operator)
    graph = Graph(container.add_node, scope.get_unique_variable_name, container.target_opset)
    graph.n_bytes = _BYTES_SO_FAR.get(container, 0)
    inputs = _inputs_of(operator.inputs, forest.schema)
    results = add_predictions(graph, forest, inputs, _dtype_of(operator.outputs[-1]))
    _BYTES_SO_FAR[container] = graph.n_bytes
    for result, output in zip(results, operator.outputs, strict=True):
        graph.name(result, output.full_name)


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
