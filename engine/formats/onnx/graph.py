"""Builds an ONNX graph one operator at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from engine.arrays import Array

ML = "ai.onnx.ml"
OPSETS = {"": 21, ML: 5}
IR_VERSION = 10
DOUBLE, INT64, STRING = onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64, onnx.TensorProto.STRING

# The name of a tensor in the graph.
Tensor = str
Operand = Tensor | Array | float | Sequence[int]


class OnnxGraphBuilder:
    def __init__(self) -> None:
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        graph = helper.make_graph([], "treevote", [], [])
        self.model = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="treevote"
        )
        self._graph, self._names = self.model.graph, set[str]()

    def add_input(self, name: str, dtype: int, width: int) -> Tensor:
        name = self._reserve_name(name)
        self._graph.input.append(helper.make_tensor_value_info(name, dtype, ["rows", width]))
        return name

    def add_output(self, name: str, tensor: Tensor, dtype: int, *width: int) -> None:
        name = self._reserve_name(name)
        self._graph.node.append(helper.make_node("Identity", [tensor], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, dtype, ["rows", *width]))

    def add(self, operator: str, *operands: Operand, **attributes: Any) -> Tensor:
        return self.add_many(operator, 1, *operands, **attributes)[0]

    def add_many(self, operator: str, n_results: int, *operands: Operand, **attributes: Any) -> list[Tensor]:
        """Add a node with `n_results` outputs. A non-string operand becomes an int64 or double constant."""
        inputs = [
            operand if isinstance(operand, str) else self._add_constant(operand) for operand in operands
        ]
        results = [self._reserve_name(f"/{operator}{len(self._names)}") for _ in range(n_results)]
        for name, value in attributes.items():
            attributes[name] = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        self._graph.node.append(helper.make_node(operator, inputs, results, **attributes))
        return results

    def select_column(self, matrix: Tensor, index: int) -> Tensor:
        """Return column `index` of `matrix`, as [rows, 1]."""
        return self.add("Gather", matrix, [index], axis=1)

    def _add_constant(self, value: Operand) -> Tensor:
        name = self._reserve_name(f"/constant{len(self._names)}")
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _reserve_name(self, name: str) -> str:
        """Return `name`, made unique. All tensors share one namespace, and inputs reserve their names first."""
        while not name or name in self._names:
            name += "_"
        self._names.add(name)
        return name
