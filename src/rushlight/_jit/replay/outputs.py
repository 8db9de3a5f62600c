"""Rebuilding a call's outputs after each replay, with the traced call's layouts, aliasing and containers."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from rushlight._core import operand_views, pytree
from rushlight._core.conjugation import Conjugated, origin
from rushlight._core.device import CPU
from rushlight._core.interpreters import Selection, plainly, using
from rushlight._core.layout import Layout
from rushlight._core.sparse import SparseForm, SparseStorage, sparse_tensor
from rushlight._core.storage import DeviceStorage, Storage
from rushlight._core.tensor import Tensor, ViewStep, make_tensor
from rushlight._ir.graph import Value
from rushlight._jit.dynamic.resizing import is_symbolic
from rushlight._jit.guards.snapshot import Snapshot
from rushlight._jit.problems import Unreplayable
from rushlight._jit.records import flatten
from rushlight._jit.replay.selections import view_at
from rushlight._jit.replay.tracer import CallTracer, Source
from rushlight._jit.signatures import Route, containers
from rushlight.autograd._engine import reachable
from rushlight.autograd._nodes import without_history


class OutputStep(Protocol):
    def run(self, registers: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        """Fill or complete registers in `registers`. `storages` holds the plan's outputs."""


@dataclass(slots=True, eq=False)
class _Existing:
    register: int
    source: Source

    def run(self, registers: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        registers[self.register] = inputs[self.source] if isinstance(self.source, int) else self.source


@dataclass(slots=True, eq=False)
class _Alias:
    """A tensor with no history over an output, or else over the storage of `anchor`, `offset` bytes from that's."""

    register: int
    kind: type[Tensor]
    layout: Layout
    offset: int
    output: int | None
    anchor: int
    version_sharer: int | None
    requires_grad: bool
    fresh: bool
    is_conjugated: bool

    def run(self, registers: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        if self.output is None:
            anchor = registers[self.anchor]
            storage = origin(anchor._storage)
            offset = (anchor._offset * anchor._layout.dtype.itemsize + self.offset) // self.layout.dtype.itemsize
        else:
            storage, offset = storages[self.output], self.offset
        tensor = registers[self.register] = tensor_over(storage, self.layout, offset, self.kind)
        if self.is_conjugated:
            tensor._storage, tensor._window = Conjugated(storage, self.layout.dtype.to_complex()), None
        tensor._requires_grad, tensor._fresh = self.requires_grad, self.fresh
        if self.version_sharer is not None:
            tensor._version_counter = registers[self.version_sharer]._version_counter


@dataclass(slots=True, eq=False)
class _View:
    """A view that is taken again, so that the tape knows of it as it would after an eager call."""

    register: int
    anchor: int
    steps: Sequence[ViewStep]
    tracked: bool
    kind: type[Tensor]

    def run(self, registers: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        with using(grad_enabled=self.tracked):
            view = registers[self.register] = operand_views.taken_again(self.steps, registers[self.anchor])
        view.__class__ = self.kind


@dataclass(slots=True, eq=False)
class _ViewAt:
    """`x[i]` for a tensor `i`, which can be the view that it is eagerly now that `i` is computed."""

    register: int
    anchor: int
    order: Sequence[int]
    indices: Sequence[int]
    tracked: bool

    def run(self, registers: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        registers[self.register] = view_at(
            registers[self.anchor], self.order, [registers[at] for at in self.indices], self.tracked
        )


class _Sparse(NamedTuple):
    register: int
    form: SparseForm
    parts: Sequence[int]

    def run(self, made: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        made[self.register] = sparse_tensor(self.form, [without_history(made[part]) for part in self.parts])


class _StandIn(NamedTuple):
    register: int
    layout: Layout

    def run(self, registers: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        registers[self.register] = make_tensor(Storage(None), self.layout, 0, None)


class _Number(NamedTuple):
    """A result that is computed from sizes."""

    register: int
    value: Any

    def run(self, registers: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        registers[self.register] = self.value


class _GradOf(NamedTuple):
    owner: int
    grad: int

    def run(self, registers: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        registers[self.owner]._grad = registers[self.grad]


def tensor_over(storage: Storage, layout: Layout, offset: int, kind: type[Tensor] = Tensor) -> Any:
    array = storage.array
    if array is None:  # on another device
        return make_tensor(storage, layout, offset, None, kind)
    is_whole = array.shape == layout.shape and layout.contiguous and array.strides == layout.byte_strides
    if not is_whole or array.itemsize != layout.dtype.itemsize:
        array = storage.window(layout, offset)
    return make_tensor(storage, layout, offset, array, kind)


def new_storage(type: Layout) -> Storage:
    if type.device is not CPU:
        return DeviceStorage(type.device, type.numel * type.dtype.itemsize)
    return Storage(np.empty(type.shape, type.dtype._numpy))


def own_attributes(tensor: Tensor) -> list[str]:
    return [name for name in tensor.__dict__ if name != "_write_back"]


class OutputBuilder:
    """Plans the steps that make the `wanted` tensors again. Each tensor gets a register.

    Running `steps` gives tensors with no history. Those in `with_history` and `views` need further steps, and
    `last_steps` follow them. `changes_state` tells whether the call did more than give results and draw numbers.
    """

    def __init__(self, tracer: CallTracer, wanted: Sequence[Tensor], changes_state: bool) -> None:
        self.tracer = tracer
        self.changes_state = changes_state
        self.size = 0
        self.outputs: list[Value] = []
        self.output_types: list[Layout] = []  # with their devices
        self.steps: list[OutputStep] = []
        self.with_history: list[tuple[Tensor, int]] = []
        self.views: list[tuple[Tensor, _View | _ViewAt]] = []
        self.last_steps: list[OutputStep] = []
        self.layouts: dict[int, Layout] = {}  # of the tensors in registers
        self._registers: dict[Hashable, int] = {}
        self._output_of: dict[Storage, int] = {}
        self._version_sharers: dict[int, int] = {}
        tensors = {id(tensor): tensor for tensor in wanted}
        owners = [each for each in tensors.values() if each._grad is not None and not tracer.is_outside(each)]
        tensors |= {id(owner._grad): owner._grad for owner in owners if owner._grad is not None}
        self._results_per_base = collections.Counter(
            id(each._view.base if each._view else each) for each in tensors.values()
        )
        self._wanted_views = {id(each._view.last_step): each for each in tensors.values() if each._view}
        self._parts = collections.defaultdict(set)  # the storages that would be one if `x[i]` were a view
        for tensor in tensors.values():
            self._parts[tracer.selections.origin(tensor)._storage].add(tensor._storage)
        for tensor in tensors.values():
            self.register_of(tensor)
        self.last_steps += [_GradOf(self._registers[id(each)], self._registers[id(each._grad)]) for each in owners]

    def register_of(self, tensor: Tensor) -> int:
        """The register of a wanted tensor, of one from outside, or of a leaf."""
        if id(tensor) not in self._registers:
            self._registers[id(tensor)] = self._add_new(tensor)
            self.layouts[self._registers[id(tensor)]] = tensor._layout
        return self._registers[id(tensor)]

    def register_of_values(self, tensor: Tensor) -> int:
        """The register of an alias, which has no history unless it is from outside."""
        if id(tensor) in self.tracer.externals:
            return self.register_of(tensor)
        key = id(tensor._storage), tensor._layout, tensor._offset, id(tensor._version_counter)
        if key not in self._registers:
            self._registers[key] = self._add_alias(tensor, Tensor, requires_grad=False)
            self.layouts[self._registers[key]] = tensor._layout
        return self._registers[key]

    def register_of_saved(self, tensor: Tensor) -> int:
        """`register_of_values` for an alias that no user sees. Over memory that never changes, one serves all calls."""
        alias = self.tracer.aliases.get(id(tensor))
        varies = is_symbolic(tensor._layout) or is_symbolic(tensor._offset)
        if alias is None or alias[1].leader is not None or id(tensor) in self.tracer.externals or varies:
            return self.register_of_values(tensor)
        key = "saved", id(tensor._storage), tensor._layout, tensor._offset, id(tensor._version_counter)
        if key not in self._registers:
            self._registers[key] = self._new_register()
            self.steps.append(_Existing(self._registers[key], without_history(tensor)))
            self.layouts[self._registers[key]] = tensor._layout
        return self._registers[key]

    def register_of_graph_value(self, value: Value) -> int:
        """The register of a row-major tensor that holds a value of the traced graph."""
        if value not in self._registers:
            tracer = self.tracer
            regions = () if value.node else tracer.regions
            region = next(
                (each for each in regions if each.cell and each.cell.value is value and not each.written), None
            )
            if region is None:
                tensor = tracer.placeholder(value, value.type)
            else:
                tensor = tensor_over(region.storage, region.layout, region.start)
                owner = next(each.tensor for each in tracer.externals.values() if each.region is region)
                tensor._version_counter = owner._version_counter
                tracer.aliases[id(tensor)] = tensor, region
            self._registers[value] = self.register_of_saved(tensor)
        return self._registers[value]

    def register_of_number(self, value: Any) -> int:
        self.steps.append(_Number(register := self._new_register(), value))
        return register

    def stand_in(self, layout: Layout) -> int:
        """The register of a tensor with no values, which only carries a history from one step to the next."""
        register = self._new_register()
        self.steps.append(_StandIn(register, layout))
        return register

    def _add_new(self, tensor: Tensor) -> int:
        tracer, view = self.tracer, tensor._view
        if tracer.is_outside(tensor):
            register = self._new_register()
            self.steps.append(_Existing(register, tracer.external(tensor).source))
            return register
        if names := own_attributes(tensor):
            raise Unreplayable(f"it gives one of its results the attribute {names[0]!r}")
        if type(tensor._storage) is SparseStorage:
            return self._add_sparse(tensor, tensor._storage)
        if link := tracer.selections.link_to_outside(tensor, tracer.cells):
            return self._add_view_at(tensor, link.source, link.selection)
        whole = tracer.selections.origin(tensor)._storage
        if whole is not tensor._storage and (whole not in tracer.cells or len(self._parts[whole]) > 1):
            raise Unreplayable("it returns x[i] for a tensor i along with x, or a part of x[i]; clone() it")
        if origin(tensor._storage) in tracer.borrowed_storages:
            raise Unreplayable("one of its results shares memory with a NumPy array; clone() it")
        node = tensor.grad_fn
        # Whether a tensor is a view shows only if something else of its base's can be seen.
        is_view = view is not None and (self._results_per_base[id(view.base)] > 1 or tracer.is_outside(view.base))
        if is_view and view is not None and (view.tracked or node is None):
            return self._add_view(tensor)
        register = self._add_alias(tensor, type(tensor), tensor.requires_grad)
        if node is not None:
            self.with_history.append((tensor, register))
        return register

    def _add_sparse(self, tensor: Tensor, storage: SparseStorage) -> int:
        if tensor._requires_grad or type(tensor) is not Tensor or not storage.is_made_by(self.tracer):
            raise Unreplayable("one of its results is a sparse tensor that needs a gradient or existed before the call")
        parts = list(map(self.register_of, storage.parts))
        self.steps.append(_Sparse(register := self._new_register(), storage.form, parts))
        return register

    def _add_alias(self, tensor: Tensor, kind: type[Tensor], requires_grad: bool) -> int:
        if type(tensor._storage) is SparseStorage:
            raise Unreplayable("it saves a sparse tensor for a later backward pass")
        tracer, counter = self.tracer, tensor._version_counter
        output, anchor, offset = None, -1, tensor._offset
        if (storage := origin(tensor._storage)) in tracer.cells:
            if storage not in self._output_of:
                self._output_of[storage] = len(self.outputs)
                self.outputs.append(tracer.contents(tracer.cells[storage]))
                self.output_types.append(self.outputs[-1].type.on(storage.device))
            output, sharer = self._output_of[storage], self._version_sharers.get(id(counter))
        else:
            region = tracer.region_of(tensor)
            neighbours = [each for each in tracer.externals.values() if each.region is region]
            sharing = [each for each in neighbours if each.tensor._version_counter is counter]
            nearest = (sharing or neighbours)[0]
            anchor = self.register_of(nearest.tensor)
            offset = offset * tensor.dtype.itemsize - nearest.state.offset * nearest.state.layout.dtype.itemsize
            sharer = anchor if sharing else self._version_sharers.get(id(counter))
        register = self._new_register()
        self._version_sharers.setdefault(id(counter), register)
        fields = kind, tensor._layout, offset, output, anchor, sharer, requires_grad, tensor._fresh
        self.steps.append(_Alias(register, *fields, storage is not tensor._storage))
        return register

    def _add_view(self, tensor: Tensor) -> int:
        view = tensor._view
        assert view is not None
        anchor, steps = view.base, view.last_step.in_order()
        # An argument that is itself a view may be taken from another base, by other steps, on the next call.
        argument_views = {
            id(each.tensor._view.last_step): each for each in self.tracer.externals.values() if each.tensor._view
        }
        for position in reversed(range(len(steps))):
            if external := argument_views.get(id(steps[position])):
                anchor, steps = external.tensor, steps[position + 1 :]
                break
            # A view of another result must send its gradient through that one, whose hooks and `.grad` see it.
            if (earlier := self._wanted_views.get(id(steps[position]))) is not None and _leads_to(tensor, earlier):
                anchor, steps = earlier, steps[position + 1 :]
                break
        is_unknown = self.tracer.is_outside(anchor) and id(anchor) not in self.tracer.externals
        if is_unknown or not _takes_same_view(anchor, steps, tensor):
            raise Unreplayable("one of its results is a view of a tensor whose shape or memory it then changed")
        anchor_register = self.register_of(anchor)
        step = _View(self._new_register(), anchor_register, steps, view.tracked, type(tensor))
        self.views.append((tensor, step))
        return step.register

    def _add_view_at(self, tensor: Tensor, source: Tensor, selection: Selection) -> int:
        anchor, indices = self.register_of(source), list(map(self.register_of_values, selection.indices))
        step = _ViewAt(self._new_register(), anchor, selection.order, indices, tensor.requires_grad)
        self.views.append((tensor, step))
        return step.register

    def _new_register(self) -> int:
        self.size += 1
        return self.size - 1


def _leads_to(view: Tensor, earlier: Tensor) -> bool:
    """Whether the view's history goes through the other's. A write to their base gives each a history of its own."""
    node, target = view.grad_fn, earlier.grad_fn
    return node is not None and target is not None and target in reachable(node._edges, target._sequence)[0]


def _takes_same_view(anchor: Tensor, steps: Sequence[ViewStep], expected: Tensor) -> bool:
    if origin(anchor._storage) is not origin(expected._storage):
        return False
    try:
        with plainly():
            view = operand_views.taken_again(steps, anchor)
    except (RuntimeError, IndexError):
        return False
    return view._layout is expected._layout and view._offset == expected._offset


_Finder = Callable[[Sequence[Any], Any], Any]
"""Gives a container from the registers and the call's arguments."""


class Tree:
    """A tree of values whose tensors are in registers, as are the containers whose ids are in `shared`."""

    def __init__(self, tree: Any, builder: OutputBuilder, shared: Mapping[int, int]) -> None:
        self._leaves, self._spec = flatten(tree, lambda value: id(value) in shared)
        self._registers: list[tuple[int, int]] = []
        for position, leaf in enumerate(self._leaves):
            if isinstance(leaf, Tensor):
                self._registers.append((position, builder.register_of(leaf)))
            elif id(leaf) in shared:
                self._registers.append((position, shared[id(leaf)]))
            elif is_symbolic(leaf):
                self._registers.append((position, builder.register_of_number(leaf)))
        for position, _ in self._registers:
            self._leaves[position] = None
        self._only = self._registers[0][1] if isinstance(tree, Tensor) else None

    def build(self, registers: Sequence[Any], arguments: Any = None) -> Any:
        if self._only is not None:
            return registers[self._only]
        leaves = self._leaves.copy()
        for position, register in self._registers:
            leaves[position] = registers[register]
        return leaves[0] if self._spec is None else pytree.unflatten(self._spec, leaves)


class Forest:
    """The `trees` of some values, in which a list, dict or dataclass keeps its identity, since it may be changed later.

    One from before the call is not copied, and one that stands in two places is made once.
    """

    def __init__(self, values: Sequence[Any], builder: OutputBuilder, snapshot: Snapshot) -> None:
        def is_older(value: Any) -> bool:
            return not isinstance(value, tuple) and (id(value) in snapshot.passed or id(value) in snapshot.objects)

        mutable = [each for each, _ in containers(tuple(values), is_older) if not isinstance(each, tuple)]
        uses = collections.Counter(map(id, mutable))
        shared: dict[int, int] = {}  # their registers count from the end
        self._finders: list[_Finder] = []
        for container in reversed(mutable):
            if (key := id(container)) in shared:
                continue
            if key in snapshot.passed:
                self._finders.append(functools.partial(_passed, *snapshot.passed[key]))
            elif key in snapshot.objects:
                self._finders.append(functools.partial(_existing, container))
            elif uses[key] > 1:
                self._finders.append(Tree(container, builder, shared).build)
            else:
                continue
            shared[key] = -len(self._finders)
        self.trees = [Tree(value, builder, shared) for value in values]
        self.has_shared = bool(shared)

    def add_shared(self, registers: list[Any], arguments: Any) -> None:
        """Fill the registers of the shared containers, before anything is assigned."""
        registers += [None] * len(self._finders)
        for count, find in enumerate(self._finders, 1):
            registers[-count] = find(registers, arguments)


def _passed(read: Callable[[], Any] | None, route: Route, registers: Sequence[Any], arguments: Any) -> Any:
    value = arguments if read is None else read()
    for enter, key in route:
        value = enter(value, key)
    return value


def _existing(container: Any, registers: Sequence[Any], arguments: Any) -> Any:
    return container
