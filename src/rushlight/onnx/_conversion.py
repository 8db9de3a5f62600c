"""From a model and an example to a checked ONNX model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from rushlight._core.errors import ValueRangeError
from rushlight._core.sizes import Dim, is_same
from rushlight._export.constants import Constants
from rushlight._export.declared import declared_axes, numbered, tensor_axes
from rushlight._export.recording import Example, Trace
from rushlight.onnx import _layers, _rules, _signals
from rushlight.onnx._complex import array_as_reals, as_reals
from rushlight.onnx._proto import Dimensions, model_proto
from rushlight.onnx._running import check
from rushlight.onnx._translation import Translation, tidied
from rushlight.onnx._wiring import Body, Wire

_OLDEST_OPSET = 11
_TABLES = _signals.RULES, _layers.RULES, _rules.RULES
_RULES = {op: [rule for each in _TABLES for rule in each.get(op, ())] for table in _TABLES for op in table}


@dataclass(frozen=True)
class Conversion:
    opset: int
    stores_weights: bool
    weights_are_inputs: bool

    def __post_init__(self) -> None:
        newest = onnx.defs.onnx_opset_version()
        if not isinstance(self.opset, int) or not _OLDEST_OPSET <= self.opset <= newest:
            raise ValueRangeError(f"opset_version must be from {_OLDEST_OPSET} to {newest}, got {self.opset!r}")

    def convert(
        self, example: Example, input_names: Any, output_names: Any, axes: Mapping[str, Any], shapes: Any, verify: bool
    ) -> onnx.ModelProto:
        """`axes` and `shapes` are the user's `dynamic_axes` and `dynamic_shapes`."""
        input_names = _completed(input_names, example.input_names, "input")
        of_inputs = {name: given for name, given in axes.items() if name in input_names}
        trace = example.settled_trace(declared_axes(example, shapes, of_inputs, input_names))
        names = [*input_names, *_completed(output_names, trace.output_names, "output")]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueRangeError(f"inputs and outputs need distinct names, got {repeated[0]!r} more than once")
        if unknown := [name for name in axes if name not in names]:
            raise ValueRangeError(f"dynamic_axes has {unknown[0]!r}, but the inputs and outputs are {names}")

        body = self._translate(trace)
        for wire, name in zip([*body.inputs[: len(input_names)], *body.outputs], names, strict=True):
            wire.name = name
        if clashes := [wire.name for wire in body.inputs[len(input_names) :] if wire.name in names]:
            raise ValueRangeError(f"{clashes[0]!r} is the name of a weight, so no other input or output may have it")
        model = model_proto(body, _dimensions(body, trace, axes), self.opset)
        given = [array for name, array in trace.weights if name is not None and not self.stores_weights]
        check(model, trace, given, verify)
        return model

    def _translate(self, trace: Trace) -> Body:
        graph = tidied(trace.graph)
        types = [as_reals(value.type) for value in graph.parameters]
        wires, given = [Wire(each.dtype, each.shape) for each in types], {}
        body, count = Body(wires[: len(trace.inputs)]), len(trace.inputs)
        for value, wire, (name, array) in zip(graph.parameters[count:], wires[count:], trace.weights, strict=True):
            wire.name, wire.array = name, array_as_reals(array) if self.stores_weights or name is None else None
            if self.weights_are_inputs and name is not None:
                body.inputs.append(wire)
            else:
                given[value] = array
        Translation(body, self.opset, _RULES, Constants(graph, given), trace.sizes).finish(graph, wires)
        body.prune()
        return body


def _completed(given: Any, defaults: Sequence[str], what: str) -> list[str]:
    """The names that the user gave, then the defaults for the rest."""
    names = [] if given is None else [given] if isinstance(given, str) else list(given)
    if isinstance(given, str) or not all(isinstance(name, str) and name for name in names):
        raise ValueRangeError(f"{what}_names must be a list of strings that are not empty, got {given!r}")
    if len(names) > len(defaults):
        raise ValueRangeError(f"got {len(names)} {what}_names for {len(defaults)} {what}s")
    return [*names, *defaults[len(names) :]]


def _dimensions(body: Body, trace: Trace, dynamic_axes: Mapping[str, Any]) -> dict[Wire, Dimensions]:
    """Those of the inputs and outputs. An axis that varies and has no name takes that of an earlier, equal one."""
    found: dict[Wire, Dimensions] = {wire: wire.shape or () for wire in body.inputs}
    shapes = [as_reals(value.type).shape for value in trace.graph.outputs]
    ends = [(wire, wire.shape or (), own) for wire, own in zip(body.inputs, trace.sizes.axes, strict=False)]
    for wire, shape in zip(body.outputs, shapes, strict=True):
        name = str(wire.name)
        ends.append((wire, shape, tensor_axes(name, numbered(name, dynamic_axes.get(name, ())), shape)))
    labels: list[tuple[int, str]] = []
    for wire, shape, own in ends:
        dimensions: list[int | str] = list(shape)
        for axis, size in enumerate(shape):
            if type(size) is Dim:
                usual = next((label for other, label in labels if is_same(other, size)), f"{wire.name}_size_{axis}")
                dimensions[axis] = label = own[axis].name if axis in own else usual
                labels.append((size, label))
        found[wire] = dimensions
    return found
