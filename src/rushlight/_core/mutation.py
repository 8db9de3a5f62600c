"""Writing to tensors. Every in-place op comes down to computing a result and copying it."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from rushlight._core import dispatch
from rushlight._core.acceleration import LEAST_WORK, Request, accelerated
from rushlight._core.calls import Call, Run
from rushlight._core.conjugation import Conjugated, origin
from rushlight._core.device import CPU, META, RUNTIMES
from rushlight._core.dtypes import within_range
from rushlight._core.elementwise import PointwiseOp
from rushlight._core.errors import DTypeError, RushlightError, ShapeError
from rushlight._core.interpreters import Arguments, thread
from rushlight._core.layout import Layout, broadcast_strides, mixed_devices
from rushlight._core.op import QUIET, Op, has_sparse, needs_tape, quietly, readable, tracer_for
from rushlight._core.promotion import can_cast
from rushlight._core.schema import Schema
from rushlight._core.sizes import identical
from rushlight._core.storage import ReadOnly, Storage
from rushlight._core.tensor import Tensor, allocated, fetched


class _ReadOnlyError(RushlightError, ValueError):
    """The target's memory cannot be changed."""


class Write(Op):
    """Copy a tensor into another, broadcasting and casting it. It is the one op that crosses devices."""

    mutates = True

    def __init__(self, schema: str) -> None:
        super().__init__(Schema.parse(schema), type(self).__doc__)
        self.differentiable = True

    def apply(self, args: Arguments) -> Tensor:
        target = args[0]
        if thread.transforms:
            target = self._transformed(args)
        elif thread.grad_enabled and needs_tape(args):
            dispatch.tape.write(self, *args)
        else:
            self.execute(args, args)
        base = target if target._view is None else target._view.base
        is_passed_on = thread.observer is not None and thread.observer.wrote(target)
        if base._write_back is not None and not is_passed_on:
            base._write_back(base)
        return target

    def execute(self, args: Arguments, tensors: Any) -> Tensor:
        target, source = args
        check_writable(target._layout)
        if type(origin(target._storage)) is ReadOnly:
            raise _ReadOnlyError(
                "this tensor shares the memory of a read-only array or buffer, so it cannot be written to; "
                "clone() it first, or make it with tensor(), which copies"
            )
        if source._layout is not target._layout and not identical(source._layout.shape, target._layout.shape):
            broadcast_strides(source._layout, target._layout.shape)
        super().execute(args, tensors)
        target._version_counter[0] += 1
        return target

    def prepare(self, call: Call) -> Run:
        target, source = call.args
        # NumPy takes a float that is out of range to another integer than a cast does.
        if not (call.is_on_cpu and target.dense) or (source.dtype._is_inexact and not target.dtype._is_inexact):
            return self._copy
        request = Request(_write, call.args, (), target.numel, is_exact=True, is_elementwise=True, written=1)
        return accelerated(request, self._copy)

    def _copy(self, args: Arguments) -> None:
        target, values = args[0], readable(args[1])
        if values is None and target._layout.device is CPU:
            values = fetched(args[1])
        if target._layout.device is not CPU:
            self._evaluate_on_device(target, args[1], values)
        elif type(target._storage) is Conjugated:
            quietly(target._storage.store, values, target._layout, target._offset)
        else:
            quietly(np.copyto, target._array, within_range(values, target._layout.dtype), "unsafe")

    def _evaluate_on_device(self, target: Tensor, source: Tensor, values: Any) -> None:
        device = target._layout.device
        if device is not META:
            if source._layout.device is not device:
                source = allocated(source._layout.packed().on(device), fetched(source) if values is None else values)
            RUNTIMES[device].run(self, (target, source), ())


copy_into = Write("_copy_(Tensor(a!) self, Tensor src) -> Tensor(a!)")
"""The old values get a gradient of zero."""
store_result = Write("_store_(Tensor(a!) self, Tensor result) -> Tensor(a!)")
"""The old values get their gradient through `result`, which was computed from them."""


def _write(target: Tensor, source: Tensor) -> None:
    copy_into.apply((target, source))


def check_writable(target: Layout) -> None:
    if not target.dense and any(not step and size > 1 for size, step in zip(target.shape, target.strides, strict=True)):
        raise ShapeError("several elements of the tensor being written share one location; clone() it first")


def check_result_fits(result: Layout, target: Layout) -> None:
    if result.device is not target.device:
        raise mixed_devices(target.device, result.device)
    if result.shape != target.shape:
        raise ShapeError(f"a result of shape {result.shape} does not fit in {target.shape}")
    if not can_cast(result.dtype, target.dtype):
        raise DTypeError(f"a result of {result.dtype} cannot be stored in {target.dtype}")


def check_apart(target: Tensor, operand: Tensor) -> None:
    """Refuse an operand in the target's storage that an element-by-element write would change before reading it."""
    written, read, shift = target._layout, operand._layout, operand._offset - target._offset
    is_same = not shift and written.numel == read.numel and written.strides == read.strides
    if written.dense and read.dense and not is_same and max(0, shift) < min(written.numel, shift + read.numel):
        raise ShapeError("an operand shares some memory locations with the tensor being written; clone() it first")


class InPlace(Op):
    """The form of an op that stores its result in its first argument."""

    def __init__(self, schema: Schema, functional: Op) -> None:
        self.accepts_numbers, self.takes_numbers = functional.accepts_numbers, functional.takes_numbers
        super().__init__(schema, f"In-place form of `{functional.name}`.")
        self.functional = functional

    def apply(self, args: Arguments) -> Tensor:
        op, target = self.functional, args[0]
        tensors = op.tensors(args)
        if len(tensors) > 1 and op.is_elementwise and not thread.transforms:
            for operand in tensors:
                if operand is not target and operand._storage is target._storage:
                    check_apart(target, operand)
        if thread.grad_enabled and needs_tape(tensors):
            unknown = not op.rules or thread.transforms  # what a composite or a transform's rule will save
            if unknown or any(args[at] is target for rule in op.rules for at in rule.saves if at < len(args)):
                old = target.clone()  # the derivative may need what is about to be overwritten
                args = tuple(old if arg is target else arg for arg in args)
        elif op.inplace_kernel is not None and type(target._storage) is Storage and _is_plain(tensors):
            check_writable(target._layout)
            self.evaluate(args) if thread.deferral is None else thread.deferral.apply(self, args)
            target._version_counter[0] += 1
            return target
        elif op.as_pointwise is not None and _is_large_and_plain(target, tensors):
            check_writable(target._layout)
            pointwise, operands = op.as_pointwise(*args)
            _in_place(pointwise).evaluate(operands)
            target._version_counter[0] += 1
            return target
        if has_sparse(tensors):
            return self.apply_sparse((target, *args[1:]))
        result = op.apply(args)
        check_result_fits(result._layout, target._layout)
        return store_result.apply((target, result))

    def prepare(self, call: Call) -> Run:
        op, target = self.functional, call.args[0]
        if isinstance(op, PointwiseOp) and call.is_on_cpu and target.dense:
            result = op._typing(*call.args).result
            check_result_fits(result, target)
            # The work and the exactness are those of the op, so that both of its forms give the same bits.
            if result.dtype is target.dtype and (request := op.request_for(call, result)) is not None:
                return accelerated(request._replace(results=(), written=1), self._overwrite)
        return self._overwrite

    def _overwrite(self, args: Arguments) -> None:
        op = self.functional
        if op.inplace_kernel is None or not QUIET.copy().run(op.inplace_kernel, *args):
            result = op.evaluate(args)
            check_result_fits(result._layout, args[0]._layout)
            store_result.evaluate((args[0], result))


def _is_plain(tensors: list[Tensor]) -> bool:
    return not thread.transforms and tracer_for(tensors) is None


def _is_large_and_plain(target: Tensor, tensors: list[Tensor]) -> bool:
    base = target if target._view is None else target._view.base
    is_direct = type(target._storage) is Storage and base._write_back is None and thread.deferral is None
    return is_direct and _is_plain(tensors) and target._layout.numel >= LEAST_WORK


@functools.cache
def _in_place(op: PointwiseOp) -> InPlace:
    """It is only evaluated, so the op's own schema serves."""
    return InPlace(op.schema, op)
