"""Running one call eagerly while recording its ops, and all that it takes from and leaves in tensors outside it."""

from __future__ import annotations

import bisect
import operator
import sys
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from rushlight._core import dtypes
from rushlight._core.call_hook import has_own_handler
from rushlight._core.conjugation import Conjugated, origin
from rushlight._core.device import CPU, META, Device
from rushlight._core.errors import CaptureError, DomainError
from rushlight._core.interpreters import Arguments, Selection, thread, using
from rushlight._core.layout import Layout
from rushlight._core.location import GradientLocation, Location, TracedLocation, user_location
from rushlight._core.observers import MODULE_CALLS
from rushlight._core.op import KernelOp, Op
from rushlight._core.sizes import SizeScope
from rushlight._core.sparse import SparseStorage
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, adopt, fetched
from rushlight._ir import limits, primitives
from rushlight._ir.graph import Graph, Value
from rushlight._ir.passes import with_sizes
from rushlight._jit.guards.snapshot import TensorState, tensor_state
from rushlight._jit.guards.watcher import unwatched
from rushlight._jit.problems import NeedsPlainSizes, Unreplayable
from rushlight._jit.replay.host_ops import HostOps
from rushlight._jit.replay.selections import Selections
from rushlight._jit.signatures import aliasing, gradient_inputs, overlapping_groups
from rushlight._ops.checks import check
from rushlight._tracing.control_flow import is_tracing_body
from rushlight._tracing.tracer import Cell, Tracer, run_of, whole_of
from rushlight.autograd._nodes import Edge, GraphNode, sequence_numbers

Source = int | Tensor
"""A tensor from outside: the position of an input, which may be another on each call, or else the tensor itself."""

_BEYOND = "it uses the memory around an argument, as loops, branches and as_strided can; pass a clone() of it"


def resolved(source: Source | None, inputs: Sequence[Tensor]) -> Any:
    return inputs[source] if type(source) is int else source


@dataclass(eq=False, slots=True)
class MemoryRegion:
    """A run of memory from outside. That of inputs covers only their span, and moves with the input `leader`."""

    storage: Storage
    start: int
    layout: Layout
    leader: int | None
    parameter: int = -1  # set when the call first uses it
    cell: Cell | None = None

    @property
    def written(self) -> bool:
        return self.cell is not None and self.cell.written

    @property
    def nbytes(self) -> int:
        return self.layout.numel * self.layout.dtype.itemsize


class External(NamedTuple):
    """A tensor that existed before the call, as it was when first used."""

    tensor: Tensor
    source: Source
    region: MemoryRegion
    state: TensorState
    requires_grad: bool
    nodes: tuple[Any, Any]  # its own and its base's
    version: int
    location: Location | None


class ScalarInput(NamedTuple):
    """A number that is read from a mapping before each replay."""

    mapping: Mapping[str, Any]
    key: str
    item: int | None
    value: float
    parameter: int


class GradRead(NamedTuple):
    """What `owner.grad` was: None, a tensor that was `known` already, or a further input with this `key`."""

    owner: Source
    known: Source | None
    key: Hashable | None
    parts: int = 0  # of further inputs, since a sparse one has several parts


class Recomputable(NamedTuple):
    """A tensor that was saved in a checkpoint, whose nodes begin at `start`. It has no `value` if it must be kept."""

    tensor: Tensor
    value: Value | None
    start: int


def nodes_of(tensor: Tensor) -> tuple[Any, Any]:
    return tensor._node, tensor._view and tensor._view.base._node


def _give_layout(result: Tensor, symbolic: Layout) -> None:
    own, wanted = result._layout, symbolic.as_traced
    assert own.shape == wanted.shape, f"a shape rule gave {wanted} for {own}"
    if own.strides != wanted.strides:  # as where the order of axes depends on a size that is 1 this time
        result._point_at(adopt(np.array(result._array), wanted))
    result._layout = symbolic


class CallTracer(Tracer):
    """The tracer and the observer of a call. Memory is told apart by the tensor object that it was reached through.

    `on_problem` hears of the first thing that rules out replay, after which ops are only run. Inputs that are
    `taken_apart` are recorded as if none overlapped, which is right as long as none of those that do is written.
    """

    def __init__(
        self,
        name: str,
        inputs: Sequence[Tensor],
        on_problem: Callable[[Unreplayable], None] | None,
        taken_apart: bool = False,
        scope: SizeScope | None = None,
    ) -> None:
        super().__init__(name, eager=True)
        self.scope = scope  # of the inputs' sizes, if any is a `Dim`
        self.inputs = list(inputs)  # gradients that the call reads are added
        self.leading_inputs = len(inputs)
        self.aliasing = aliasing(inputs)
        self.since = next(sequence_numbers)
        self.problem: Unreplayable | None = None
        self.device = CPU  # of the graph, which also does what the call did on the CPU
        self.regions: list[MemoryRegion] = []
        self.externals: dict[int, External] = {}
        self.aliases: dict[int, tuple[Tensor, MemoryRegion]] = {}  # of outside memory, made during the call
        self.borrowed_storages: weakref.WeakSet[Storage] = weakref.WeakSet()
        self.selections = Selections()
        self.scalar_inputs: list[ScalarInput] = []
        self.settings_readers: set[tuple[CodeType, int]] = set()  # the instructions that took `param_groups`
        self.choices: list[tuple[Callable[[], Any], Any]] = []
        self.grad_reads: list[GradRead] = []
        self.grad_writes: dict[int, External] = {}
        self.replaces_grads_first = True  # whether no op, which might fail, comes before any `.grad` is first set
        self.fresh_reads: dict[int, tuple[Source, bool]] = {}
        self.fresh_writes: dict[int, External] = {}
        self.restructured_at: dict[int, Location | None] = {}
        self.host_ops = HostOps()
        self.assumptions: list[bool] = []  # calls that differ in these have different graphs
        self._assumed: weakref.WeakKeyDictionary[Storage, bool] = weakref.WeakKeyDictionary()
        self._on_problem = on_problem
        # The tape's next sequence number whenever the user's line or the module changed, and that line.
        self._lines: list[tuple[int, TracedLocation | None]] = [(self.since, None)]
        self._backward_call: Location | None = None
        self._differentiated: TracedLocation | None = None
        self._read_grads: set[int] = set()
        self._whole_storages: dict[Storage, MemoryRegion] = {}
        self._input_regions: dict[int, tuple[int, MemoryRegion]] = {}
        for group in [[at] for at in range(len(inputs))] if taken_apart else overlapping_groups(inputs):
            self._add_inputs(group)

    def watching(self) -> Any:
        return using(tracer=self, observer=self, deferral=None)

    def apply(self, op: Op, args: Arguments) -> Any:
        for device in (thread.device or CPU, *[each._layout.device for each in op.tensors(args)]):
            if device is not CPU and device is not self.device:
                self._use_device(device)
        if self.problem is not None:
            return op.evaluate(args)
        try:
            result = unwatched(super().apply, op, args)
        except Exception as error:
            # If the function goes on, it has branched on values.
            if isinstance(op, KernelOp) and op.can_fail_for(nonzero_divisor=type(error) is not DomainError):
                self.problem = self.problem or Unreplayable(f"it handles an error of {op.name}", user_location())
            raise
        if op.mutates and origin(args[0]._storage) in self.borrowed_storages:
            self.unreplayable("it writes to a NumPy array through a tensor that it made of it")
        if len(self.graph.nodes) > limits.MOST_NODES:
            self.unreplayable(limits.too_large())
        return result

    def _evaluate(self, op: KernelOp, args: Arguments, layouts: tuple[Layout, ...]) -> Any:
        """Kernels see plain sizes, so their results are given the symbolic ones afterwards."""
        if self.scope is not None and Graph in map(type, args):
            values = {symbol: symbol.value for symbol in self.scope.symbols}
            args = tuple([with_sizes(arg, values) if type(arg) is Graph else arg for arg in args])
        results = op.evaluate(args)
        if self.scope is not None:
            for result, symbolic in zip(results if type(results) is tuple else (results,), layouts, strict=True):
                _give_layout(result, symbolic)
        return results

    def _use_device(self, device: Device) -> None:
        if device is META:
            self.unreplayable("it uses a meta tensor")
        elif self.device is not CPU:
            self.unreplayable(f"it uses both {self.device} and {device}")
        self.needs_plain_sizes(f"it uses the device {device}")
        self.device = device

    def _locate(self) -> Location | None:
        """An op of a derivative rule gets the line that it differentiates, which says more than that of `backward`."""
        line, latest = user_location(), self._lines[-1][1]
        location = self._differentiated if line == self._backward_call else None
        if location is None and line is not None:
            location = TracedLocation.of(line, _running_module())
        if location != latest or (location and location.module) != (latest and latest.module):
            self._lines.append((next(sequence_numbers), location))
        return location

    def going_through(self, nodes: Iterable[GraphNode]) -> Iterator[GraphNode]:
        outer, self._backward_call = (self._backward_call, self._differentiated), user_location()
        try:
            for node in nodes:
                position = bisect.bisect(self._lines, node._sequence, key=operator.itemgetter(0))
                line = self._lines[position - 1][1] if position else None
                self._differentiated = line and GradientLocation.of(line, line.module)
                yield node
        finally:
            self._backward_call, self._differentiated = outer

    def cell_of(self, tensor: Tensor) -> Cell:
        cell = self.cells.get(origin(tensor._storage)) or self.region_of(tensor).cell
        assert cell is not None
        return cell

    def is_outside(self, tensor: Tensor) -> bool:
        """Whether the tensor object existed before the call."""
        known = id(tensor)
        if known in self.externals or known in self._input_regions:
            return True
        return known not in self.aliases and origin(tensor._storage) not in self.cells and tensor._is_stored

    def region_of(self, tensor: Tensor) -> MemoryRegion:
        alias = self.aliases.get(id(tensor))
        region = alias[1] if alias else self.external(tensor).region
        item = tensor.dtype.itemsize  # a view of complex numbers as reals counts in other units than its region
        start, span = tensor._offset * item - region.start * region.layout.dtype.itemsize, tensor._layout.span * item
        if origin(tensor._storage) is not origin(region.storage) or (span and not 0 <= start <= region.nbytes - span):
            self.unreplayable(_BEYOND)
            return self._opened(self._whole_storage(tensor))
        return region

    def external(self, tensor: Tensor) -> External:
        found = self.externals.get(id(tensor))
        if found is None:
            if has_own_handler(tensor):  # even if that is disabled for now
                self.unreplayable(f"it uses a {type(tensor).__name__}, which has a __torch_function__")
            if type(tensor._storage) is Conjugated:
                self.unreplayable("it uses a conj() view from outside the call; use resolve_conj() of it")
            source, region = self._input_regions.get(id(tensor)) or (tensor, self._whole_storage(tensor))
            with using(tracer=None, observer=None):  # a view may have to catch up with its base's history
                state = tensor_state(tensor)
            before = state, tensor.requires_grad, nodes_of(tensor), tensor._version, user_location()
            found = self.externals[id(tensor)] = External(tensor, source, self._opened(region), *before)
        return found

    def _add_inputs(self, positions: Sequence[int]) -> None:
        tensors = [self.inputs[position] for position in positions]
        first = tensors[0]
        size = max(tensor._offset + tensor._layout.span for tensor in tensors) - first._offset
        region = MemoryRegion(first._storage, first._offset, run_of(size, first.dtype, first._layout), positions[0])
        for position, tensor in zip(positions, tensors, strict=True):
            self._input_regions.setdefault(id(tensor), (position, region))

    def _whole_storage(self, tensor: Tensor) -> MemoryRegion:
        storage = tensor._storage
        if storage not in self._whole_storages:
            whole = whole_of(storage, tensor._layout)
            self._whole_storages[storage] = MemoryRegion(storage, 0, whole, None)
        return self._whole_storages[storage]

    def _opened(self, region: MemoryRegion) -> MemoryRegion:
        """Parameters come in the order of first use, so a graph is the same whichever of its tensors are inputs."""
        if region.cell is None:
            region.parameter = len(self.graph.parameters)
            region.cell = Cell(self.graph.parameter(region.layout), region.layout, region.start)
            self.regions.append(region)
        return region

    def aliased(self, alias: Tensor, tensor: Tensor) -> None:
        if self.problem is None and tensor._is_stored and origin(tensor._storage) not in self.cells:
            region = self.region_of(tensor)
            if self.aliases.setdefault(id(alias), (alias, region))[1] is not region:
                self.unreplayable(_BEYOND)

    def selected(self, copy: Tensor, source: Tensor, selection: Selection) -> None:
        self.selections.add(copy, source, selection)

    def wrote(self, target: Tensor) -> bool:
        return not thread.transforms and self.selections.pass_on(target)

    def _refuse_sparse(self, tensor: Tensor) -> None:
        if type(storage := tensor._storage) is SparseStorage and not storage.is_made_by(self):
            self.unreplayable("it changes the entries of a sparse tensor from before the call, or uses its .grad")

    def read_grad(self, tensor: Tensor) -> None:
        self._refuse_sparse(tensor)
        if not self.is_outside(tensor) or id(tensor) in self.grad_writes or id(tensor) in self._read_grads:
            return
        self._read_grads.add(id(tensor))
        owner, grad = self.external(tensor).source, tensor._grad
        if grad is None:
            self.grad_reads.append(GradRead(owner, None, None))
        elif id(grad) in self.externals or id(grad) in self._input_regions:
            self.grad_reads.append(GradRead(owner, self.external(grad).source, None))
        else:
            with using(tracer=None, observer=None):
                parts, key = gradient_inputs(grad)
            for part in parts:
                if id(part) in self.externals:
                    self.unreplayable("it reaches a sparse gradient in two ways")
                self.inputs.append(part)
                self._add_inputs([len(self.inputs) - 1])
            self.grad_reads.append(GradRead(owner, None, key, len(parts)))

    def write_grad(self, tensor: Tensor, grad: Tensor | None) -> None:
        self._refuse_sparse(tensor)
        if self.is_outside(tensor):
            if self.graph.nodes and id(tensor) not in self.grad_writes:
                self.replaces_grads_first = False
            self.grad_writes[id(tensor)] = self.external(tensor)

    def read_fresh(self, tensor: Tensor) -> None:
        if self.is_outside(tensor) and id(tensor) not in self.fresh_writes:
            self.fresh_reads[id(tensor)] = self.external(tensor).source, tensor._fresh

    def write_fresh(self, tensor: Tensor, fresh: bool) -> None:
        if self.is_outside(tensor):
            self.fresh_writes[id(tensor)] = self.external(tensor)

    def restructure(self, tensor: Tensor) -> None:
        """Only the state afterwards counts, so this notes the state before."""
        self._refuse_sparse(tensor)
        if self.is_outside(tensor):
            self.external(tensor)
            self.restructured_at[id(tensor)] = user_location()

    def differentiate(self, nodes: Sequence[GraphNode], targets: Sequence[Edge]) -> None:
        old = {id(node): node for node in nodes if node._sequence < self.since}
        ends = {id(target) for target, _ in targets}
        goes_on = any(isinstance(target, Tensor) for target, _ in targets)
        for node in old.values():
            if goes_on or id(node) not in ends or node._hooks or any(id(edge[0]) in old for edge in node._edges):
                self.unreplayable("its backward pass reaches history from before the call; detach() what carries it")

    def assume(self, flag: Tensor) -> bool | None:
        if flag._storage not in self._assumed:
            holds = self._assumed[flag._storage] = bool(flag._array if flag.device is CPU else fetched(flag))
            self.assumptions.append(holds)
            check(flag if holds else ~flag, flag, "the call takes another branch than was traced", False)
        return self._assumed[flag._storage]

    def scalar(self, mapping: Mapping[str, Any], key: str, item: int | None) -> Tensor:
        value = float(mapping[key] if item is None else mapping[key][item])
        with using(tracer=None):
            tensor: Tensor = primitives.full((), value, dtypes.float64)
        self.scalar_inputs.append(ScalarInput(mapping, key, item, value, len(self.graph.parameters)))
        self.cells[tensor._storage] = Cell(self.graph.parameter(tensor._layout), tensor._layout)
        return tensor

    def read_settings(self) -> None:
        frame = sys._getframe(2)
        self.settings_readers.add((frame.f_code, frame.f_lasti))

    def choice(self, read: Callable[[], object], value: object) -> None:
        if (read, value) not in self.choices:
            self.choices.append((read, value))

    def position(self) -> int:
        return len(self.graph.nodes)

    def recomputable(self, tensor: Tensor, start: int | None) -> Recomputable:
        is_plain = thread.tracer is self and self.problem is None and self.device is CPU
        if start is None or not is_plain or type(tensor._storage) is not Storage or tensor._storage not in self.cells:
            return Recomputable(tensor, None, 0)
        return Recomputable(tensor, self.read(tensor), start)

    def borrowed(self, tensor: Tensor) -> None:
        storage = tensor._storage
        assert storage.array is not None
        self.borrowed_storages.add(storage)
        value = self.graph.add(primitives.constant, primitives.Literal(storage.array), at=user_location())
        self.cells[storage] = Cell(value, value.type)

    def host_call(self, name: str, code: Callable[..., Any], call: Callable[[], Any] | None) -> Any:
        if self.problem is not None:
            return call and call()
        result, reach = self.host_ops.run(name, code, call)
        if (
            any(origin(each._storage) in self.cells for each in reach.tensors)
            or any(id(each) in self.grad_writes for each in reach.tensors if reach.reads_grads)
            or reach.overlaps(region.storage.array for region in self.regions if region.written)
        ):
            self.unreplayable(reach.complaint)
        return result

    def traced_body(self, written: Sequence[Tensor]) -> None:
        if reason := self.host_ops.conflict_with_body(written):
            self.unreplayable(reason)

    def needs_plain_sizes(self, reason: str) -> None:
        if self.scope is not None and self.problem is None:
            self.problem = NeedsPlainSizes(reason, user_location())

    def unreplayable(self, reason: str, location: Location | None = None) -> None:
        if self.problem is None:
            self.problem = Unreplayable(reason, location or user_location())
            if self._on_problem is not None:
                self._on_problem(self.problem)
            if is_tracing_body():  # which can still be run as Python instead, before the act has happened
                raise CaptureError(reason)


def _running_module() -> int:
    """The id of the innermost module that this thread is calling, or zero."""
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_code not in MODULE_CALLS:
        frame = frame.f_back
    return 0 if frame is None else id(frame.f_locals["self"])
