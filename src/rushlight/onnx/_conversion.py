"""From a model and an example to a checked ONNX model."""

from __future__ import annotations

import contextlib
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from rushlight._core import dtypes
from rushlight._core.errors import ValueRangeError
from rushlight._core.op import quietly
from rushlight._core.storage import Array
from rushlight._export.constants import Constants
from rushlight._export.recording import Example, Trace, refusal
from rushlight.onnx import _layers, _rules
from rushlight.onnx._dynamic import Axes, Sample, Samples, named_axes, sampled
from rushlight.onnx._proto import Dimensions, model_proto
from rushlight.onnx._sizes import generalize
from rushlight.onnx._translation import Translation, tidied
from rushlight.onnx._wiring import Body, NoForm, Wire

_OLDEST_OPSET = 11
_RULES = {op: [*_layers.RULES.get(op, ()), *_rules.RULES.get(op, ())] for op in _layers.RULES | _rules.RULES}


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
        self, example: Example, input_names: list[str], output_names: Any, dynamic: Mapping[str, Any], verify: bool
    ) -> onnx.ModelProto:
        trace = example.settled_trace()
        output_names = completed(output_names, trace.output_names, "output")
        names = [*input_names, *output_names]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueRangeError(f"inputs and outputs need distinct names, got {repeated[0]!r} more than once")
        if unknown := [name for name in dynamic if name not in names]:
            raise ValueRangeError(f"dynamic_axes has {unknown[0]!r}, but the inputs and outputs are {names}")
        arrays = [*trace.inputs, *trace.outputs]
        axes = [named_axes(name, dynamic.get(name, ()), array.ndim) for name, array in zip(names, arrays, strict=True)]

        first, input_axes = Sample(trace, self._translate(trace)), axes[: len(input_names)]
        alike, others = (
            sampled(example, first, input_axes, self._translate) if any(input_axes) else Samples([first], [])
        )
        body = alike[0].body
        try:
            generalize([sample.body for sample in alike], self.opset)
        except NoForm as obstacle:
            raise refusal(f"its axes cannot be dynamic: {obstacle}") from None

        ends = [*body.inputs[: len(input_names)], *body.outputs]
        shapes: dict[Wire, Dimensions] = {wire: wire.shape or () for wire in body.inputs}
        shapes.update(zip(ends, _dimensions(names, axes, [sample.trace for sample in alike]), strict=True))
        for wire, name in zip(ends, names, strict=True):
            wire.name = name
        if clashes := [wire.name for wire in body.inputs[len(input_names) :] if wire.name in names]:
            raise ValueRangeError(f"{clashes[0]!r} is the name of a weight, so no other input or output may have it")
        model = model_proto(body, shapes, self.opset)
        onnx.checker.check_model(model, full_check=True)
        if unproven := [*others, *(sample.trace for sample in alike if verify)]:
            self._check(model, unproven)
        return model

    def _translate(self, trace: Trace) -> Body:
        graph = tidied(trace.graph)
        wires, given = [Wire(value.dtype, value.shape) for value in graph.parameters], {}
        body, count = Body(wires[: len(trace.inputs)]), len(trace.inputs)
        for value, wire, (name, array) in zip(graph.parameters[count:], wires[count:], trace.weights, strict=True):
            wire.name, wire.array = name, array if self.stores_weights or name is None else None
            if self.weights_are_inputs and name is not None:
                body.inputs.append(wire)
            else:
                given[value] = array
        Translation(body, self.opset, _RULES, Constants(graph, given)).finish(graph, wires)
        body.prune()
        return body

    def _check(self, model: onnx.ModelProto, traces: Sequence[Trace]) -> None:
        """Compare the model's results with those of the traced calls, loosely enough for any order of summation."""
        run = runner(model)
        for trace in traces:
            weights = [array for name, array in trace.weights if name is not None and not self.stores_weights]
            shapes = [array.shape for array in trace.inputs]
            differs = f"it differs from the ONNX graph for shapes {shapes}; does it call squeeze() or test a size?"
            try:
                results = run([*trace.inputs, *weights])
            except Exception as error:  # those of ONNX Runtime have no other base
                raise refusal(differs) from error
            if not all(map(_agree, results, trace.outputs)):
                raise refusal(differs)


def runner(model: onnx.ModelProto) -> Callable[[Sequence[Array]], list[Array]]:
    """Runs a model in ONNX Runtime if that is installed and has the kernels, and otherwise by ONNX's slow reference."""
    session, names = None, [each.name for each in model.graph.input]
    if importlib.util.find_spec("onnxruntime") is not None:
        import onnxruntime
        from onnxruntime.capi import onnxruntime_pybind11_state as errors

        with contextlib.suppress(errors.NotImplemented, errors.Fail, errors.InvalidGraph):
            session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    if session is None:
        from onnx.reference import ReferenceEvaluator

        session = ReferenceEvaluator(model)
    return lambda arrays: list(map(np.asarray, quietly(session.run, None, dict(zip(names, arrays, strict=False)))))


def _agree(got: Array, expected: Array) -> bool:
    if got.shape != expected.shape:
        return False
    dtype = dtypes.from_numpy(expected.dtype)
    if not dtype.is_floating_point:
        return np.array_equal(got, expected)
    tolerance, wanted = 5e-2 if dtype in dtypes.HALVES else 1e-3, expected.astype(np.float64)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=tolerance)
    return np.allclose(got.astype(np.float64), wanted, rtol=0, atol=tolerance * scale, equal_nan=True)


def completed(given: Any, defaults: Sequence[str], what: str) -> list[str]:
    """The names that the user gave, then the defaults for the rest."""
    names = [] if given is None else [given] if isinstance(given, str) else list(given)
    if isinstance(given, str) or not all(isinstance(name, str) and name for name in names):
        raise ValueRangeError(f"{what}_names must be a list of strings that are not empty, got {given!r}")
    if len(names) > len(defaults):
        raise ValueRangeError(f"got {len(names)} {what}_names for {len(defaults)} {what}s")
    return [*names, *defaults[len(names) :]]


def _dimensions(names: Sequence[str], axes: Sequence[Axes], traces: Sequence[Trace]) -> list[Dimensions]:
    """An axis that varies and was given no name takes that of an earlier one that varies alike."""
    labels: dict[tuple[int, ...], str] = {}
    found: list[Dimensions] = []
    for at, (name, own) in enumerate(zip(names, axes, strict=True)):
        dimensions: list[int | str] = []
        for axis, sizes in enumerate(zip(*([*each.inputs, *each.outputs][at].shape for each in traces), strict=True)):
            label = own.get(axis)
            usual = sizes[0] if len(set(sizes)) == 1 else labels.setdefault(sizes, label or f"{name}_size_{axis}")
            dimensions.append(label or usual)
        found.append(dimensions)
    return found
