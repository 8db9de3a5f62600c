"""Naming the wires of a graph, and writing it as ONNX's protocol buffer."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Mapping, Sequence

import onnx
from onnx import helper

from rushlight._version import __version__
from rushlight.onnx._wiring import Body, OnnxNode, Wire, element_type

Dimensions = Sequence[int | str]

_SHARED_SIZE = 16  # equal constants of up to this many elements are stored once


def model_proto(body: Body, shapes: Mapping[Wire, Dimensions], opset: int) -> onnx.ModelProto:
    """The inputs and outputs have names already, and `shapes` has their dimensions."""
    writer = _Writer([*body.inputs, *body.outputs], shapes)
    imports = [helper.make_opsetid("", opset)]
    model = helper.make_model(
        writer.graph(body, "main"),
        opset_imports=imports,
        ir_version=helper.find_min_ir_version_for(imports),
        producer_name="rushlight",
        producer_version=__version__,
    )
    for name, array in writer.arrays.items():  # in place, since protobuf cannot copy a message of over 2 GB
        tensor = model.graph.initializer.add(name=name, dims=array.shape)
        tensor.data_type, tensor.raw_data = helper.np_dtype_to_tensor_dtype(array.dtype), array.tobytes()
    return model


class _Writer:
    def __init__(self, named: Sequence[Wire], shapes: Mapping[Wire, Dimensions]) -> None:
        self._shapes = shapes
        self._names: dict[Hashable, str] = {wire: str(wire.name) for wire in named}
        self._taken = set(self._names.values())
        self._counts: collections.Counter[str] = collections.Counter()
        self.arrays = {str(wire.name): wire.array for wire in named if wire.array is not None}

    def graph(self, body: Body, name: str) -> onnx.GraphProto:
        inputs = [self._described(wire) for wire in body.inputs]
        nodes = [self._node(node) for node in body.nodes]
        return helper.make_graph(nodes, name, inputs, [self._described(wire) for wire in body.outputs])

    def _node(self, node: OnnxNode) -> onnx.NodeProto:
        name = self._fresh(node.message or node.op)
        inputs = ["" if wire is None else self._name(wire) for wire in node.inputs]
        attributes = {
            key: self.graph(each, f"{name}_{key}") if isinstance(each, Body) else each
            for key, each in node.attributes.items()
        }
        return helper.make_node(node.op, inputs, [self._name(wire) for wire in node.outputs], name, **attributes)

    def _described(self, wire: Wire) -> onnx.ValueInfoProto:
        """The sizes inside a loop or a branch are left open, since they may follow a dynamic axis."""
        shape = self._shapes.get(wire, None if wire.shape is None else [None] * len(wire.shape))
        return helper.make_tensor_value_info(self._name(wire), element_type(wire.dtype), shape)

    def _name(self, wire: Wire) -> str:
        array, key = wire.array, wire
        if array is not None and wire.name is None and array.size <= _SHARED_SIZE:
            key = wire.dtype, array.shape, array.tobytes()  # type: ignore[assignment]
        if key not in self._names:
            stem = wire.node.op.lower() if wire.node else "state" if array is None else "constant"
            self._names[key] = self._fresh(wire.name or stem)
            if array is not None:
                self.arrays[self._names[key]] = array
        return self._names[key]

    def _fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name
