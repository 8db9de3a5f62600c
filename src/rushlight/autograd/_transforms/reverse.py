"""The interpreter behind `func.vjp`, which keeps a tape of its own.

Its nodes hold tensors of the levels below, and its backward pass runs there. So whatever encloses it, be that a
transform or the ordinary tape, sees both passes as plain ops.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight._core import pytree
from rushlight._core.calls import Place
from rushlight._core.errors import AutogradError, UnsupportedError
from rushlight._core.hook_tables import Hook, RemovableHandle
from rushlight._core.interpreters import Arguments, thread, using
from rushlight._core.op import Op
from rushlight._core.tensor import Tensor, ViewStep, layouts_of
from rushlight._ir.primitives import filled
from rushlight.autograd._blueprints import Blueprint, form_of
from rushlight.autograd._conjugation import for_complex_results
from rushlight.autograd._engine import propagate, reachable
from rushlight.autograd._nodes import Edge, Gradients, GraphNode, Passage, Saved
from rushlight.autograd._op_node import OpNode
from rushlight.autograd._tape import CopyBackwards
from rushlight.autograd._transforms.levels import Level, Wrapper
from rushlight.autograd.function import FunctionCtx, FunctionNode, output_layouts


@dataclass(eq=False, slots=True)
class _History:
    """Where a tensor's gradient goes. A view's edge is good for as long as its base's is still `base_edge`."""

    inner: Tensor
    edge: Edge | None
    base: _History | None = None
    last_step: ViewStep | None = None
    base_edge: Edge | None = None


class Tracked(Wrapper):
    """A tensor that depends on the inputs of a reverse-mode transform."""

    __slots__ = ()

    def __init__(self, level: Level, history: _History) -> None:
        super().__init__(level, history.inner, history.inner._layout)
        self._history = history
        level.wrappers[id(self)] = self

    _requires_grad: Any = property(lambda self: True, vars(Wrapper)["_requires_grad"].fset)

    def register_hook(self, hook: Hook) -> RemovableHandle:
        level: Any = self._level
        with level.suspended():
            node, output = level.edge(self)
        return node._hooks_of(output).add(hook)


class _SavedBelow(Saved):
    """A tensor of the levels below. A pass that runs inside the transform gets it with its history on this tape."""

    __slots__ = ("_edge", "_level")

    def __init__(self, level: Level, tensor: Tensor, edge: int | None) -> None:
        """`edge` is the number of one of the node's outputs, or `~n` for its edge n."""
        super().__init__(tensor)
        self._level, self._edge = level, edge

    def unpack(self, node: GraphNode) -> Tensor:
        tensor, edge = super().unpack(node), self._edge
        if edge is None or self._level not in thread.transforms or not tensor.dtype._is_inexact:
            return tensor
        return Tracked(self._level, _History(tensor, (node, edge) if edge >= 0 else node._edges[~edge]))


def _node_for(level: Level, op: Op, args: Arguments, result: Any, edges: dict[Place, Edge]) -> OpNode:
    """The node of a call. Its result is saved as it is, since that does not refer to the node."""
    form, values = form_of(op, *edges), (*args, result)
    numbers = {place: ~edge for place, edge in form.edge_numbers.items()}
    numbers |= {(len(args), at): at for at in range(len(result))} if type(result) is tuple else {len(args): 0}

    blueprint, saved = Blueprint(form, tuple(map(layouts_of, values))), list[Saved]()
    for position in blueprint.saved_at:
        if type(value := values[position]) is tuple:
            items = [(item, (position, at)) for at, item in enumerate(value) if item is not None]
            saved += [_SavedBelow(level, item, numbers.get(place)) for item, place in items]
        else:
            saved.append(_SavedBelow(level, value, numbers.get(position)))
    return OpNode(blueprint, list(edges.values()), saved)


def differentiated(op: Op, outputs: Sequence[Tensor]) -> Op:
    """The op whose rules give the gradients of a call with these results."""
    return for_complex_results(op) if any(output.dtype.is_complex for output in outputs) else op


class Reverse(Level):
    """A `no_grad` within the function applies to it. One around the transform applies only to the levels below."""

    name = "a reverse-mode transform"
    keeps_values = True

    def __init__(self) -> None:
        super().__init__()
        self._enabled_below = thread.grad_enabled
        self._records = True  # the op that is passing through

    def apply(self, op: Op, args: Arguments) -> Any:
        return self._in_mode_below(super().apply, op, args)

    def apply_function(self, function: Any, args: Arguments) -> Any:
        return self._in_mode_below(super().apply_function, function, args)

    def _in_mode_below(self, call: Callable[[Any, Arguments], Any], callee: Any, args: Arguments) -> Any:
        self._records = enabled = thread.grad_enabled
        thread.grad_enabled = enabled and self._enabled_below
        try:
            return call(callee, args)
        finally:
            thread.grad_enabled = enabled

    def passes_through(self, op: Op) -> bool:
        return self._records and op.differentiable

    def can_vary(self, tensor: Tensor) -> bool:
        return self._records and super().can_vary(tensor)

    def varying(self, tensor: Tensor) -> Wrapper:
        return Tracked(self, _History(tensor, None))

    def edge(self, value: Any) -> Edge | None:
        """Where a tensor's gradient goes. A view's is recorded again if its base has been written to."""
        if not isinstance(value, Tracked) or value._level is not self:
            return None
        history = value._history
        base = history.base
        if base is not None and history.base_edge is not base.edge:
            assert history.last_step is not None and base.edge is not None
            tensor, edge = base.inner, base.edge
            for step in history.last_step.in_order():
                args = (tensor, *step.attributes)
                result = step.op.apply(args)
                edge = _node_for(self, step.op, args, result, {0: edge}), step.output or 0
                tensor = result if step.output is None else result[step.output]
            history.edge, history.base_edge = edge, base.edge
        return history.edge

    def transform(self, op: Op, args: Arguments) -> Any:
        operands = self.inner(args)
        result = op.apply(operands)
        several = type(result) is tuple
        outputs = result if several else (result,)
        if not self.passes_through(op) or not any(map(self.can_vary, outputs)):
            return self.invariant(result)
        edges = {place: edge for place, operand in self.varying_operands(args).items() if (edge := self.edge(operand))}
        node = _node_for(self, differentiated(op, outputs), operands, result, edges)
        histories = [_History(output, (node, index)) for index, output in enumerate(outputs)]
        if op.is_view:
            source = args[0]._history
            base = source.base or source
            for index, history in enumerate(histories):
                history.last_step = ViewStep(source.last_step, op, args[1:], index if several else None)
                history.base, history.base_edge = base, base.edge
        wrapped = [
            Tracked(self, each) if self.can_vary(each.inner) else self.invariant(each.inner) for each in histories
        ]
        return tuple(wrapped) if several else wrapped[0]

    def write(self, op: Op, target: Any, source: Tensor) -> None:
        history, new = target._history, self.edge(source)
        base = history.base or history
        if self._records and base.edge is not None and type(base.edge[0]) is Passage:
            raise AutogradError("an input that is being differentiated is being modified in place; clone() it first")
        op.apply(self.inner((target, source)))
        if self._records:
            last_step = history.last_step
            base.edge = CopyBackwards(last_step and base.edge, new, base.inner._layout, last_step), 0

    def transform_function(self, function: Any, args: Arguments) -> Any:
        if not self._records:
            return self.pass_function_down(function, args)
        if not function._defines("setup_context"):
            raise UnsupportedError(f"{function.__name__} needs a setup_context method to run under func's transforms")
        edges = {position: edge for position, arg in enumerate(args) if (edge := self.edge(arg))}
        operands, context = self.inner(args), FunctionCtx()
        result = function._dispatch(operands)
        context.needs_input_grad = tuple(position in edges for position in range(len(args)))
        function.setup_context(context, operands, result)
        if context._dirty:
            raise UnsupportedError(f"{self.name} does not support {function.__name__}: the Function modifies an input")
        outputs = result if isinstance(result, tuple) else (result,)
        node = FunctionNode(function, context, operands, edges, output_layouts(outputs))
        context._saved = [None if tensor is None else Saved(tensor) for tensor in context._to_save]
        context._to_save, context._operands = (), operands

        def wrapped(index: int, output: Any) -> Any:
            is_constant = any(output is each for each in context._non_differentiable)
            if isinstance(output, Tensor) and self.can_vary(output) and not is_constant:
                return Tracked(self, _History(output, (node, index)))
            return self.invariant(output)

        results = tuple(wrapped(index, output) for index, output in enumerate(outputs))
        return results if isinstance(result, tuple) else results[0]


def edges_within(outputs: Sequence[Any], inputs: Sequence[Any], create_graph: bool) -> dict[int, Edge | None] | None:
    """By id, the edges for an `autograd.grad` among tensors of the innermost transform. None if it is not that."""
    level = thread.transforms[-1] if thread.transforms else None
    if not isinstance(level, Reverse) or not all(map(level.varies, (*outputs, *inputs))):
        return None
    with level.suspended():
        edges = {id(each): level.edge(each) for each in (*outputs, *inputs)}
    if create_graph and FunctionNode in map(type, reachable([edge for edge in edges.values() if edge])[0]):
        raise UnsupportedError(f"inside {level.name}, create_graph=True does not support a custom Function")
    return edges


class Pullback:
    """Maps a cotangent, or None, for each leaf of a function's result to a gradient for each of its primals."""

    def __init__(self, roots: Sequence[Edge | None], targets: Sequence[Edge]) -> None:
        self._roots, self._targets = roots, targets

    def __call__(self, cotangents: Gradients, retain_graph: bool = True) -> list[Tensor]:
        """`cotangents` may stop short of the last leaves."""
        seeds = [(root, seed) for root, seed in zip(self._roots, cotangents, strict=False) if root and seed is not None]
        roots, grads = [root for root, _ in seeds], [seed for _, seed in seeds]
        found = propagate(roots, grads, self._targets, retain_graph=retain_graph, create_graph=thread.grad_enabled)
        layouts = [node._layouts[0] for node, _ in self._targets]
        pairs = zip(found, layouts, strict=True)
        return [filled(layout, 0) if grad is None else grad for (_, grad), layout in pairs]


def pull_back(function: Callable[..., Any], primals: Sequence[Tensor]) -> tuple[Any, Pullback]:
    """The result of `function(*primals)`, and the transpose of its derivative there."""
    level = Reverse()
    targets = [(Passage((), [primal._layout]), 0) for primal in primals]
    with level.entered(), using(grad_enabled=True):
        inputs = (Tracked(level, _History(*pair)) for pair in zip(primals, targets, strict=True))
        leaves, spec = pytree.flatten(function(*inputs), registered=True)
        with level.suspended():
            roots = list(map(level.edge, leaves))
        leaves = list(map(level.inner, leaves))
    return pytree.unflatten(spec, leaves), Pullback(roots, targets)
