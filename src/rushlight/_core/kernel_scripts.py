"""A function of small ops, recorded once and written out as the calls of their NumPy kernels.

A small op costs more to dispatch than to compute. A script makes the same calls of kernels on the same layouts, and so
gives the same bits, but it dispatches nothing and makes no tensor for an intermediate value.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.device import CPU
from rushlight._core.elementwise import PointwiseOp
from rushlight._core.errors import CaptureError
from rushlight._core.interpreters import Arguments, using
from rushlight._core.interruptions import tracing_unasked
from rushlight._core.layout import Layout, layout
from rushlight._core.op import KernelOp, Op, quietly, readable
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, make_tensor

Results = Sequence[Tensor | None]
Script = Callable[..., Results | None]

CALLS_BEFORE_SCRIPT = 40
"""Writing a script takes about as long as it saves in so many."""
_NUMBER = layout((), dtypes.float64)


@tracing_unasked()
def script_of(function: Callable[..., Results], layouts: Sequence[Layout | type], written: int = 0) -> Script | None:
    """None if the function does more than call ops on its arguments, or if machine code may serve one of them.

    Where `float` stands for a layout, the script takes a number, and the function a float64 tensor with no dimensions.
    It may change the first `written` tensors, whose versions the caller sees to.
    The script gives None, with nothing changed, if its tensors are not of these layouts or have no plain memory.
    """
    writer = _Writer(written)
    try:
        arguments = [writer.argument(each) if isinstance(each, Layout) else writer.number() for each in layouts]
        with using(tracer=writer):
            results = function(*arguments)
        return writer.finished(arguments, results)
    except Exception:  # if it is the function's own, running the ops raises it again
        return None


class _Writer:
    """A tracer whose tensors have no memory, and whose graph is Python's source."""

    serial = sys.maxsize  # nothing is traced inside it

    def __init__(self, written: int) -> None:
        self._lines: list[str] = []
        self._constants: dict[str, Any] = {
            each.__name__: each for each in (np.asarray, np.copyto, np.ndarray, readable, make_tensor, Storage, _alias)
        }
        # For each storage, a tensor over all of it, and a number. The variables with that number are `tensor` and
        # `array`, and for what an op has made, `memory`.
        self._wholes: dict[Storage, tuple[Tensor, int]] = {}
        self._arguments, self._written = 0, written

    def argument(self, layout: Layout) -> Tensor:
        tensor, at = self._placeholder(layout)
        if at < self._written:
            self._lines.append(f"if type(tensor{at}._storage) is not Storage or tensor{at}._write_back: return None")
        self._lines += [
            f"array{at} = tensor{at}._array" if at < self._written else f"array{at} = readable(tensor{at})",
            f"if tensor{at}._layout is not {self._constant(layout)} or tensor{at}._window is None: return None",
        ]
        self._arguments += 1
        return tensor

    def number(self) -> Tensor:
        tensor, at = self._placeholder(_NUMBER)
        self._lines.append(f"array{at} = asarray(tensor{at}, float)")
        self._arguments += 1
        return tensor

    def apply(self, op: Op, args: Arguments) -> Any:
        if op.is_view:
            return op.evaluate(args)
        if op.mutates:
            target, source = args
            if self._written <= self._whole_of(target)[1] < self._arguments or target.dtype is not source.dtype:
                raise CaptureError("a script only copies into what it has made or may write")
            self._lines.append(f"copyto({self._operand(target)}, {self._operand(source)})")
            return None
        assert isinstance(op, KernelOp)
        found = op.result_layouts(args)
        if op.has_effect or op.request_for(op.call_of(args), found) is not None:
            raise CaptureError("the op is for dispatch to run")
        operands = self._promoted(op, args) if isinstance(op, PointwiseOp) else map(self._operand, args)
        call = f"{self._constant(op.kernel)}({', '.join(operands)})"
        if type(found) is not tuple:
            return self._result(call, found)
        self._lines.append(f"results = {call}")
        return tuple([self._result(f"results[{index}]", each) for index, each in enumerate(found)])

    def finished(self, arguments: Sequence[Tensor], results: Results) -> Script:
        given = {each: f"tensor{at}" for at, each in enumerate(arguments)}
        for result in results:
            if result is not None and result not in given:
                whole, at = self._whole_of(result)
                if whole not in given:
                    given[whole], layout = f"tensor{at}", self._constant(whole._layout)
                    self._lines.append(f"tensor{at} = make_tensor(Storage(memory{at}), {layout}, 0, array{at})")
                given.setdefault(result, f"_alias(tensor{at}, {self._constant(result._layout)}, {result._offset})")
        self._lines.append(f"return [{', '.join(['None' if each is None else given[each] for each in results])}]")
        header = f"def script({', '.join([given[each] for each in arguments])}):"
        # Under a name in the package, so that no error or warning takes it for the user's code.
        exec(compile("\n    ".join([header, *self._lines]), f"{__file__}:script", "exec"), self._constants)
        return functools.partial(quietly, self._constants.pop("script"))

    def _placeholder(self, layout: Layout) -> tuple[Tensor, int]:
        if layout.device is not CPU or (layout.dtype.itemsize <= 2 and layout.dtype.is_floating_point):
            raise CaptureError("kernels do not take such tensors as they are")
        tensor = make_tensor(Storage(None, self), layout, 0, None)
        entry = self._wholes[tensor._storage] = tensor, len(self._wholes)
        return entry

    def _whole_of(self, tensor: Tensor) -> tuple[Tensor, int]:
        entry = self._wholes.get(tensor._storage)
        if entry is None or entry[0].dtype is not tensor.dtype:
            raise CaptureError("the tensor is from outside, or shows memory as another dtype")
        return entry

    def _constant(self, value: Any) -> str:
        self._constants[name := f"constant{len(self._constants)}"] = value
        return name

    def _result(self, source: str, layout: Layout) -> Tensor:
        """As `adopt` makes it."""
        (tensor, at), dtype = self._placeholder(layout), self._constant(layout.dtype._numpy)
        if layout.contiguous:
            self._lines.append(f"array{at} = memory{at} = asarray({source}, {dtype}, 'C')")
        else:
            self._lines.append(f"memory{at} = asarray({source}.transpose({layout.order}), {dtype}, 'C')")
            self._lines.append(f"array{at} = {self._window(tensor)}")
        return tensor

    def _promoted(self, op: PointwiseOp, args: Arguments) -> list[str]:
        typing, operands = op.typing(args), []
        for position, arg in enumerate(args):
            if not isinstance(arg, Tensor):
                operands.append(self._constant(np.asarray(quietly(op.number, arg, typing))))
            elif position < op.promotion.conditions or arg.dtype is typing.computed:
                operands.append(self._operand(arg))
            else:
                operands.append(f"{self._operand(arg)}.astype({self._constant(typing.computed._numpy)})")
        return operands

    def _operand(self, arg: Any) -> str:
        if type(arg) is tuple and any(isinstance(each, Tensor) for each in arg):
            return f"({', '.join(map(self._operand, arg))},)"
        if not isinstance(arg, Tensor):
            return self._constant(arg)
        whole, at = self._whole_of(arg)
        return f"array{at}" if arg._layout is whole._layout and not arg._offset else self._window(arg)

    def _window(self, tensor: Tensor) -> str:
        at, layout = self._whole_of(tensor)[1], tensor._layout
        if at < self._arguments:
            return f"tensor{at}._storage.window({self._constant(layout)}, tensor{at}._offset + {tensor._offset})"
        start = tensor._offset * layout.dtype.itemsize if layout.numel else 0
        dtype = self._constant(layout.dtype._numpy)
        return f"ndarray({layout.shape}, {dtype}, memory{at}, {start}, {layout.byte_strides})"


def _alias(tensor: Tensor, layout: Layout, offset: int) -> Tensor:
    alias: Tensor = make_tensor(tensor._storage, layout, tensor._offset + offset, None)
    alias._version_counter = tensor._version_counter
    return alias
