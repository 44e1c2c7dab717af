"""A model as an ONNX file of its own, made without skl2onnx."""

import re
from collections.abc import Sequence
from importlib.metadata import version

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper
from sklearn.base import BaseEstimator

from ..._input.schema import Schema
from ..._model.fitted import FittedForest
from .features import input_type
from .graph import ML_DOMAIN, TEXT, TRIMMING_OPSET, Graph, Input
from .predictions import add_predictions, outputs_of

# The oldest versions that will do, so that the most runtimes read the file.
_OPSET, _ML_OPSET = 15, 3
_FLOAT64 = np.dtype(np.float64)
# To ONNX an empty name means no input. Runtimes end a name at a NUL, and protobuf takes only UTF-8.
_VALID_NAME = re.compile("[^\0\ud800-\udfff]+")


def to_onnx(forest: FittedForest, model: BaseEstimator) -> ModelProto:
    writer, wanted = _Writer(), outputs_of(forest, model)
    inputs = _inputs_for(forest.schema, writer)
    opset = TRIMMING_OPSET if any(given.dtype == TEXT for given in inputs) else _OPSET
    graph = Graph(writer.add_node, writer.unique_name, opset)
    results, outputs = add_predictions(graph, forest, model, inputs, _FLOAT64), []
    for result, (name, shape, label_type) in zip(results, wanted, strict=True):
        outputs.append(_declare(writer.unique_name(name), label_type or _FLOAT64, shape))
        graph.name(result, outputs[-1].name)
    declared = [_declare(given.name, given.dtype, [None, given.n_columns]) for given in inputs]
    return helper.make_model_gen_version(
        helper.make_graph(writer.nodes, type(model).__name__, declared, outputs),
        opset_imports=[helper.make_opsetid("", opset), helper.make_opsetid(ML_DOMAIN, _ML_OPSET)],
        producer_name="rforest",
        producer_version=version("rforest"),
    )


def _inputs_for(schema: Schema, writer: "_Writer") -> list[Input]:
    types = [input_type(schema.kind_of(column)) for column in range(schema.n_columns)]
    if set(types) == {_FLOAT64}:
        return [Input(writer.unique_name("X"), _FLOAT64, schema.n_columns)]
    wanted = map(schema.feature_name, range(schema.n_columns))
    # Columns that can keep their names go first, so that no stand-in takes one of those.
    names = [writer.unique_name(name) if _VALID_NAME.fullmatch(name) else "" for name in wanted]
    return [
        Input(name or writer.unique_name(f"x{column}"), dtype, 1)
        for column, (name, dtype) in enumerate(zip(names, types, strict=True))
    ]


def _declare(name: str, dtype: np.dtype, shape: Sequence[int | None]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


class _Writer:
    def __init__(self) -> None:
        self.taken: set[str] = set()
        self.nodes: list[NodeProto] = []

    def unique_name(self, name: str) -> str:
        while name in self.taken:
            name += f"_{len(self.taken)}"
        self.taken.add(name)
        return name

    def add_node(
        self, op_type: str, inputs: list[str], outputs: list[str], **attributes: object
    ) -> None:
        attributes.pop("op_version", None)  # `_ML_OPSET` covers them all
        domain = str(attributes.pop("op_domain", ""))
        self.nodes.append(
            helper.make_node(op_type, inputs, outputs, None, None, domain, None, **attributes)
        )
