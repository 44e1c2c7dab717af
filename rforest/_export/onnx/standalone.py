"""A model as an ONNX file of its own, made without skl2onnx."""

from collections.abc import Sequence
from importlib.metadata import version

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper

from ..._input.schema import Schema
from ..predictor import Predictor
from .features import input_type
from .graph import ML_DOMAIN, TEXT, TRIMMING_OPSET, Graph, Input
from .predictions import add_predictions, label_table, output_shapes

# The oldest versions that will do, so that the most runtimes read the file.
_OPSET, _ML_OPSET = 15, 3
_FLOAT64 = np.dtype(np.float64)


def to_onnx(predictor: Predictor, name: str) -> ModelProto:
    inputs = _inputs_for(predictor.schema)
    writer = _Writer({given.name for given in inputs})
    opset = TRIMMING_OPSET if any(given.dtype == TEXT for given in inputs) else _OPSET
    graph = Graph(writer.add_node, writer.unique_name, opset)
    results = add_predictions(graph, predictor, inputs, _FLOAT64)
    types = {"variable": _FLOAT64}
    if predictor.classes:
        types = {"label": label_table(predictor.classes)[0].dtype, "probabilities": _FLOAT64}
    outputs = []
    for result, wanted, shape in zip(results, types, output_shapes(predictor), strict=True):
        outputs.append(_declare(writer.unique_name(wanted), types[wanted], shape))
        graph.name(result, outputs[-1].name)
    declared = [_declare(given.name, given.dtype, [None, given.n_columns]) for given in inputs]
    return helper.make_model_gen_version(
        helper.make_graph(writer.nodes, name, declared, outputs),
        opset_imports=[helper.make_opsetid("", opset), helper.make_opsetid(ML_DOMAIN, _ML_OPSET)],
        producer_name="rforest",
        producer_version=version("rforest"),
    )


def _inputs_for(schema: Schema) -> list[Input]:
    types = [input_type(schema.kind_of(column)) for column in range(schema.n_columns)]
    if set(types) == {_FLOAT64}:
        return [Input("X", _FLOAT64, schema.n_columns)]
    return [Input(schema.feature_name(column), dtype, 1) for column, dtype in enumerate(types)]


def _declare(name: str, dtype: np.dtype, shape: Sequence[int | None]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


class _Writer:
    def __init__(self, taken: set[str]) -> None:
        self.taken = taken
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
