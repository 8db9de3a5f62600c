"""`rushlight.onnx.export`, and what it gives back."""

from __future__ import annotations

import contextlib
import contextvars
import enum
import functools
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO

from rushlight._core.errors import ArgumentError, UnsupportedError
from rushlight._core.files import FilePath
from rushlight._core.tensor import Tensor
from rushlight._export.recording import Example, evaluating, named_tensors
from rushlight._ops.tensor.construction import tensor

_DEFAULT_OPSET = 20
_is_exporting = contextvars.ContextVar("is_exporting", default=False)


def is_in_onnx_export() -> bool:
    """Whether a model is being exported."""
    return _is_exporting.get()


class TrainingMode(enum.Enum):
    """The mode that a module is exported in."""

    EVAL = 0
    PRESERVE = 1
    TRAINING = 2


class OperatorExportTypes(enum.IntEnum):
    """The ops that a file may hold. There are only ONNX's own."""

    ONNX = 0


class ONNXProgram:
    """An exported model. `model_proto` is its `onnx.ModelProto`."""

    def __init__(self, model_proto: Any) -> None:
        self.model_proto = model_proto

    def save(self, destination: FilePath | BinaryIO, *, external_data: bool | None = None) -> None:
        """Write the model to a path or a binary file. An old file stays until the new is whole.

        The weights go to a second file, `destination`.data, with `external_data`, and by default if they near 2 GB.
        """
        from rushlight.onnx._files import save

        save(self.model_proto, destination, external_data)

    def __call__(self, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        """Run the model on the tensors among the arguments, in ONNX Runtime if that is installed."""
        arrays = [each._elements("an ONNXProgram") for _, each in named_tensors("", (args, kwargs))]
        return tuple(map(tensor, self._run(arrays)))

    @functools.cached_property
    def _run(self) -> Callable[..., Any]:
        from rushlight.onnx._running import runner

        return runner(self.model_proto)


def export(
    model: Callable[..., Any],
    args: Any = (),
    f: FilePath | BinaryIO | None = None,
    *,
    path: FilePath | None = None,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
    dynamic_shapes: Mapping[str, Any] | Sequence[Any] | None = None,
    opset_version: int | None = None,
    export_params: bool = True,
    keep_initializers_as_inputs: bool | None = False,
    training: TrainingMode = TrainingMode.EVAL,
    verify: bool = False,
    external_data: bool = True,
    dynamo: bool = True,
    verbose: bool | None = None,
    optimize: bool = True,
    do_constant_folding: bool = True,
    autograd_inlining: bool = True,
    **others: Any,
) -> ONNXProgram:
    """Trace `model(*args, **kwargs)` to an ONNX model, and write that to `f` (or `path`), a path or a binary file.

    The tensors among the arguments are its inputs. `dynamic_axes` maps the name of an input or an output to its axes
    that may have any size, as `{axis: name}` or a list. `dynamic_shapes` has `{axis: export.Dim}` or None for each
    argument. The file is right at every size in those ranges that the model takes, or else export raises. `verify` also
    runs the file on the example and compares its outputs. Weights that near 2 GB go to `f`.data, if `external_data`.

    A module is exported in evaluation mode, unless `training` is `TrainingMode.PRESERVE`. Its weights are inputs
    instead if not `export_params`, and as well with `keep_initializers_as_inputs`.

    The arguments from `verbose` on choose among ways to the same results, and are ignored.
    """
    if importlib.util.find_spec("onnx") is None:
        raise ModuleNotFoundError("export to ONNX needs the onnx package: pip install 'rushlight[onnx]'", name="onnx")
    from rushlight.onnx._conversion import Conversion

    _refuse_others(others)
    if f is not None and path is not None:
        raise ArgumentError("f and path are the same argument, so give only one")
    if training not in (TrainingMode.EVAL, TrainingMode.PRESERVE):
        raise UnsupportedError(f"training must be TrainingMode.EVAL or TrainingMode.PRESERVE, got {training!r}")
    opset = _DEFAULT_OPSET if opset_version is None else opset_version
    conversion = Conversion(opset, export_params, bool(keep_initializers_as_inputs) or not export_params)
    if not dynamo and kwargs is None and type(args) is tuple and args and type(args[-1]) is dict:
        args, kwargs = args[:-1], args[-1]  # as PyTorch's older exporter takes keywords
    example = Example(model, args, kwargs)

    token = _is_exporting.set(True)
    try:
        with evaluating(example.model) if training is TrainingMode.EVAL else contextlib.nullcontext():
            made = conversion.convert(example, input_names, output_names, dynamic_axes or {}, dynamic_shapes, verify)
    finally:
        _is_exporting.reset(token)
    program = ONNXProgram(made)
    if (destination := path if f is None else f) is not None:
        program.save(destination, external_data=None if external_data else False)
    return program


def _refuse_others(others: Mapping[str, Any]) -> None:
    """PyTorch's other arguments are accepted only where they ask for nothing."""
    known = (
        *("custom_translation_table", "custom_opsets", "export_modules_as_functions", "operator_export_type"),
        *("report", "profile", "dump_exported_program", "artifacts_dir"),
    )
    for name, value in others.items():
        if name not in known:
            raise ArgumentError(f"export has no argument {name!r}")
        if value and name != "artifacts_dir":
            raise UnsupportedError(f"export does not support {name}={value!r}")
