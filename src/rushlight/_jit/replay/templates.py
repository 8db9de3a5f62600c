"""What a traced call's nodes hold, with slots in place of tensors, which each replay fills from its registers."""

from __future__ import annotations

from collections.abc import Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from rushlight._core.errors import CaptureError
from rushlight._core.operand_views import OperandView, taken_again
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, ViewStep
from rushlight._jit.guards.snapshot import Snapshot
from rushlight._jit.problems import Unreplayable
from rushlight._jit.replay.outputs import OutputBuilder, own_attributes
from rushlight._jit.replay.recomputation import Checkpoints, Recomputed, RecomputedSlot
from rushlight._jit.replay.tracer import Recomputable
from rushlight._jit.signatures import exact
from rushlight.autograd._engine import key_of
from rushlight.autograd._nodes import Edge, Flattened, GraphNode, Saved, attach, without_history
from rushlight.autograd._tape import edge_of


class TensorSlot(NamedTuple):
    """Where a node held a tensor."""

    register: int
    history: int | None  # the node's edge that is the tensor's own, if the user's code will see the tensor
    is_saved: bool  # so that it is checked for writes
    output: int | None  # as in `Saved`
    view: ViewStep | None  # to take of the register's tensor, as that is by the time of the backward pass


class _Container(NamedTuple):
    """Where a node held a container of its own."""

    kind: type
    items: list[Any]


class NodeTemplate:
    """A node without its edges and tensors. `snapshot` tells which objects are there for every call."""

    def __init__(self, node: GraphNode, builder: OutputBuilder, snapshot: Snapshot, checkpoints: Checkpoints) -> None:
        if node._hooks:
            raise Unreplayable("its results' gradients need a hook or retain_grad(); call backward() inside it")
        edges = list(map(key_of, node._edges))
        self.registers: list[int] = []

        def refuse(what: str) -> Unreplayable:
            return Unreplayable(f"its results' gradients need {node.name()}, which {what}; call backward() inside it")

        def history_of(tensor: Tensor) -> int | None:
            edge = (tensor, 0) if tensor._node is None else (tensor._node, tensor._output_index)
            return edges.index(key_of(edge)) if key_of(edge) in edges else None

        def slot(tensor: Tensor, saved: Saved | None) -> TensorSlot:
            history = history_of(tensor)
            is_variable = tensor._node is None and (tensor._requires_grad or history is not None)
            view, last_step = tensor._view, None
            if node._is_self_contained and type(view) is OperandView and id(view.base) in builder.tracer.externals:
                register, last_step = builder.register_of_values(view.base), view.last_step
            elif node._is_self_contained:
                register = builder.register_of_saved(tensor)
            elif builder.tracer.is_outside(tensor) or is_variable:
                register, history = builder.register_of(tensor), None  # Python can tell it from an alias
            elif own_attributes(tensor) or (history is None and tensor._node is not None):
                raise refuse("keeps a tensor that has attributes or a history of its own")
            else:
                register = builder.register_of_values(tensor)
            self.registers.append(register)
            output = saved._output if saved else None
            if node._is_self_contained and history is not None:  # which only `create_graph` needs
                output, history = ~history, None
            return TensorSlot(register, history, saved is not None, output, last_step)

        def checkpointed(saved: Saved) -> TensorSlot | RecomputedSlot:
            """Running a checkpoint's function again gives the same tensor and does no more, if it changes nothing."""
            traced: Recomputable | None = getattr(saved._tensor._value, "_traced", None)
            if traced is None:
                raise refuse("keeps what a saved_tensors_hooks made")
            if builder.changes_state:
                raise refuse("runs a checkpoint again, in a call that changes state")
            output = saved._output if (history := history_of(traced.tensor)) is None else ~history
            return (checkpoints.slot(traced, output) if node._is_self_contained else None) or slot(traced.tensor, saved)

        def emptied(value: Any, again: Any) -> Any:
            """It is given itself, since a closure over it would keep the whole trace alive until a collection."""
            kind = type(value)
            if kind is Saved:
                return slot(value._tensor, value) if isinstance(value._tensor, Tensor) else checkpointed(value)
            if isinstance(value, Tensor):
                return slot(value, None)
            if _is_constant(value, snapshot):
                return value
            is_tuple = kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_fields"))
            if not is_tuple and (kind not in (list, dict) or id(value) in snapshot.passed):
                raise refuse(f"keeps a {kind.__name__} that may be another on each call")
            return _Container(kind, [again(each, again) for each in (value.items() if kind is dict else value)])

        held: list[Any] = []
        try:
            self.flattened = node._flatten(held)
        except CaptureError as error:
            raise refuse(error.args[0]) from None
        self.held = [emptied(value, emptied) for value in held]


def fill_slots(value: Any, tensors: Any, edges: Sequence[Edge], versions: dict[int, int] | None = None) -> Any:
    """What a node with these edges holds, given `tensors` by register. They count as saved at `versions`, or now."""
    if type(value) is _Container:
        items = [fill_slots(each, tensors, edges, versions) for each in value.items]
        return value.kind(items) if value.kind in (list, dict) else tuple.__new__(value.kind, items)
    if type(value) is RecomputedSlot:
        return Saved.packed(Recomputed(tensors["checkpoint", value.checkpoint], value), value.output)
    if type(value) is not TensorSlot:
        return value
    tensor = tensors[value.register]
    if value.view is not None:
        tensor = taken_again(value.view.in_order(), tensor)
    if value.history is not None:
        tensor = without_history(tensor)
        tensor._node, tensor._output_index = edges[value.history]
        tensor._requires_grad = True
    if not value.is_saved:
        return tensor
    return Saved.restored(tensor, value.output, None if versions is None else versions[value.register])


def _is_constant(value: Any, snapshot: Snapshot) -> bool:
    """Whether every call that the guards admit has this value, or one that does the same."""
    kind = type(value)
    if isinstance(value, Tensor):
        return False
    if exact(value) or issubclass(kind, (type, ModuleType)):
        return True
    if id(value) in snapshot.objects:
        return id(value) not in snapshot.passed
    if kind is MethodType or kind is BuiltinFunctionType:
        return _is_constant(value.__self__, snapshot)
    if kind is FunctionType:
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        held += [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        return all(each is value or _is_constant(each, snapshot) for each in held)
    return False


def edge_at(tensor: Tensor) -> Edge:
    """A leaf that has been frozen since is still where its edges lead."""
    return edge_of(tensor) or (tensor, 0)


class NodeCopy(NamedTuple):
    """The step that puts a node on the tape again as it is, so that the user's Python in it runs for real."""

    flattened: Flattened
    held: list[Any]
    boundary: list[int]
    results: list[tuple[int, int]]  # a register and the node's output

    def run(self, registers: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        edges = [edge_at(registers[register]) for register in self.boundary]
        unflatten, *fields = self.flattened
        node = unflatten(edges, (fill_slots(each, registers, edges) for each in self.held).__next__, *fields)
        for register, output in self.results:
            attach(registers[register], node, output)
