"""Tensors in the memory of an evaluator's device. An eager op there is a graph of one op, compiled once."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np

from rushlight._backends.cache import ExecutableCache
from rushlight._backends.executable import Executable, Updates, array_at
from rushlight._backends.protocol import Evaluator, compiled_by, unplaced
from rushlight._core.conjugation import Conjugated, origin
from rushlight._core.device import CPU, Device, Runtime
from rushlight._core.elementwise import PointwiseOp, Typing
from rushlight._core.errors import KernelError
from rushlight._core.interpreters import Arguments, plainly
from rushlight._core.layout import layout
from rushlight._core.locking import lock
from rushlight._core.op import Op, quietly
from rushlight._core.storage import Array, DeviceStorage
from rushlight._core.tensor import Tensor, make_tensor, map_tensors
from rushlight._ir.graph import Graph, Value
from rushlight._ir.passes import prune
from rushlight._tracing.decompose import decompose
from rushlight._tracing.tracer import Tracer, run_of

_MOST_EAGER_OPS = 4096


class DeviceRuntime(Runtime):
    """The device of an evaluator that has memory of its own. No other can reach that, so it gets every node."""

    def __init__(self, evaluator: Evaluator, device: Device) -> None:
        self.evaluator, self.device = evaluator, device
        self._cache: ExecutableCache[Executable] = ExecutableCache(_MOST_EAGER_OPS)

    def allocate(self, nbytes: int) -> int:
        address = self.evaluator.allocate(self.device, nbytes)
        if type(address) is not int or not 0 < address < 1 << 64:
            raise KernelError(f"allocate() of {self.evaluator.name!r} must give a positive int, got {address!r}")
        return address

    def free(self, address: int) -> None:
        self.evaluator.free(address)

    def copy_to_device(self, address: int, array: Array) -> None:
        self.evaluator.copy_to_device(address, array)

    def copy_to_host(self, array: Array, address: int) -> None:
        self.evaluator.copy_to_host(array, address)

    def compile(self, graph: Graph, updates: Updates, on_device: Collection[int]) -> Executable:
        graph = prune(decompose(graph, keeps=self.evaluator.claims))
        for node in graph.nodes:
            if not self.evaluator.claims(node):
                raise unplaced(node, self.device, [self.evaluator])
        return _Staged(compiled_by(self.evaluator, graph, updates), self.device, on_device)

    def run(self, op: Any, args: Arguments, results: tuple[Tensor, ...]) -> None:
        with plainly():
            if op.mutates and _may_overlap(*args):
                args = args[0], args[1].clone()
            is_pointwise = isinstance(op, PointwiseOp)
            key: Any = op, *[type(arg) if is_pointwise and not isinstance(arg, Tensor) else _key(arg) for arg in args]
            with lock:
                executable = self._cache.get(key) or self._cache.put(key, self._compile_op(op, args))
            numbers = _numbers(op, args) if is_pointwise else []
            buffers = [*map(_start_of, op.tensors(args)), *[each.ctypes.data for each in numbers]]
            if not executable._launch(buffers + [_start_of(each) for each in results or args[: op.mutates]]):
                op.evaluate(map_tensors(Tensor.cpu, args))  # which raises the error of the check that failed
                raise KernelError(f"{self.evaluator.name!r} reported a failed check, and the CPU finds none")

    def _compile_op(self, op: Op, args: Arguments) -> Executable:
        tracer, tensors = _OpTracer(op.name), op.tensors(args)
        given = map_tensors(tracer.stand_in, args)
        made = tracer.apply(op, given)
        outputs = given[:1] if op.mutates else made if type(made) is tuple else (made,)
        graph = tracer.graph
        graph.outputs = [tracer.contents(tracer.cell_of(each)) for each in outputs]
        on_device = [at for at, each in enumerate(tensors) if each.device is not CPU]
        on_device += range(len(graph.parameters), len(graph.parameters) + len(outputs))
        return self.compile(graph, {0: 0} if op.mutates else {}, on_device)


class _OpTracer(Tracer):
    """The parameters are the memory of each tensor, and then each number of a pointwise op, which may then vary."""

    def stand_in(self, tensor: Tensor) -> Tensor:
        own, lead = tensor._layout, _lead(tensor)
        storage = self.argument(run_of(lead + own.span, own.dtype, own))._storage
        is_conjugated = type(tensor._storage) is Conjugated
        return make_tensor(Conjugated(storage, own.dtype) if is_conjugated else storage, own, lead, None)

    def _number(self, op: PointwiseOp, position: int, number: float, typing: Typing) -> Value:
        return self._broadcast(self.graph.parameter(layout((), typing.computed)), typing.result.shape)


def _numbers(op: PointwiseOp, args: Arguments) -> list[Array]:
    typing = op.typing(args)
    return [np.array(quietly(op.number, arg, typing)) for arg in args if not isinstance(arg, Tensor)]


def _lead(tensor: Tensor) -> int:
    """The elements that its parameter has before it. In a conjugate's parts, an odd place is an imaginary one."""
    return tensor._offset % 2 if type(tensor._storage) is Conjugated else 0


def _start_of(tensor: Tensor) -> int:
    return origin(tensor._storage).address + (tensor._offset - _lead(tensor)) * tensor.dtype.itemsize


def _may_overlap(*tensors: Tensor) -> bool:
    first, second = sorted(tensors, key=_start_of)
    return _start_of(second) < _start_of(first) + (_lead(first) + first._layout.span) * first.dtype.itemsize


def _key(arg: Any) -> Hashable:
    if isinstance(arg, Tensor):
        return arg._layout, type(arg._storage) is Conjugated, _lead(arg)
    if type(arg) is tuple:
        return tuple(map(_key, arg))
    return repr(arg) if type(arg) in (bool, float, complex) else arg  # -0.0 equals 0.0, and NaN nothing


class _Staged(Executable):
    """An executable on a device, for a caller that has only some of its buffers there. The others are copied."""

    def __init__(self, inner: Executable, device: Device, on_device: Collection[int]) -> None:
        super().__init__(inner.graph, inner.updates)
        self.fallback_ops, self.kernel_count = inner.fallback_ops, inner.kernel_count
        self._inner, self._device = inner, device
        count, values = len(self.graph.parameters), [*self.graph.parameters, *self.graph.outputs]
        elsewhere = {*on_device, *(count + output for output in self.updates)}
        # For each buffer on the CPU: its position, its type, and whether it is copied in and out.
        self._on_host = [
            (at, value.type, at < count, at >= count or at in self.updates.values())
            for at, value in enumerate(values)
            if at not in elsewhere and value.type.numel
        ]

    def run(self, buffers: Sequence[int]) -> bool:
        addresses, staged = list(buffers), []
        for at, type, is_read, is_written in self._on_host:
            array = array_at(buffers[at], type).reshape(-1).view(np.uint8)
            storage = DeviceStorage(self._device, array.nbytes, array if is_read else None)
            addresses[at] = storage.address
            staged.append((array, storage, is_written))
        if not self._inner._launch(addresses):
            return False
        for array, storage, is_written in staged:
            if is_written:
                storage.runtime.copy_to_host(array, storage.address)
        return True
