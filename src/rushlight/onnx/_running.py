"""Checking an ONNX model, and running it."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from rushlight._core import dtypes
from rushlight._core.location import warn
from rushlight._core.op import quietly
from rushlight._core.storage import Array
from rushlight._export.errors import refusal
from rushlight._export.recording import Trace
from rushlight.onnx._complex import array_as_reals
from rushlight.onnx._files import loadable

Runner = Callable[[Sequence[Array]], list[Array]]


class _Unloadable(Exception):
    """ONNX Runtime refuses the model."""


def _session(source: bytes | str) -> Any:
    """None if ONNX Runtime is not installed."""
    if importlib.util.find_spec("onnxruntime") is None:
        return None
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # what goes wrong is raised
    try:
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # those of ONNX Runtime have no other base
        raise _Unloadable(f"ONNX Runtime {onnxruntime.__version__} cannot load the file: {error}".strip()) from None


def _runner(model: onnx.ModelProto, session: Any) -> Runner:
    names = [each.name for each in model.graph.input]
    if session is None:
        from onnx.reference import ReferenceEvaluator

        session = ReferenceEvaluator(model)

    def run(arrays: Sequence[Array]) -> list[Array]:
        feeds = dict(zip(names, map(array_as_reals, arrays), strict=False))
        return list(map(np.asarray, quietly(session.run, None, feeds)))

    return run


def runner(model: onnx.ModelProto) -> Runner:
    """Runs a model in ONNX Runtime if that is installed and loads it, and otherwise by ONNX's slow reference."""
    with loadable(model) as source:
        try:
            return _runner(model, _session(source))
        except _Unloadable:
            return _runner(model, None)


def check(model: onnx.ModelProto, trace: Trace, weights: Sequence[Array], verify: bool) -> None:
    """Warn if ONNX Runtime refuses the model. To `verify` it, compare its results with those of the traced call."""
    with loadable(model) as source:
        onnx.checker.check_model(source, full_check=True)
        try:
            session = _session(source)
        except _Unloadable as problem:
            message = f"{problem}\nIt has few kernels for bfloat16 and float64, and none for an opset newer than itself"
            if verify:
                raise refusal(message) from None
            warn(message)
            return
    if verify:
        try:
            results = _runner(model, session)([*trace.inputs, *weights])
        except Exception as error:
            raise refusal(f"the ONNX graph fails on the example: {error}") from error
        for name, got, expected in zip(trace.output_names, results, trace.outputs, strict=True):
            if not _agree(got, array_as_reals(expected)):
                raise refusal(f"its {name} for the example differs from the ONNX graph's")


def _agree(got: Array, expected: Array) -> bool:
    """Loosely enough for any order of summation."""
    if got.shape != expected.shape:
        return False
    dtype = dtypes.from_numpy(expected.dtype)
    if not dtype.is_floating_point:
        return np.array_equal(got, expected)
    tolerance, wanted = 5e-2 if dtype in dtypes.HALVES else 1e-3, expected.astype(np.float64)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=tolerance)
    return np.allclose(got.astype(np.float64), wanted, rtol=0, atol=tolerance * scale, equal_nan=True)
