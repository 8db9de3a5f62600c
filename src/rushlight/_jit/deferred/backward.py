"""Recording a backward pass as one step. Finding that a tape has been seen before costs far less than running it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight._core.elementwise import PointwiseOp
from rushlight._core.interpreters import Arguments, undeferred
from rushlight._core.layout import Layout
from rushlight._core.operand_views import is_outdated
from rushlight._core.tensor import Tensor
from rushlight._jit.deferred.bundles import Bundles, Missing, is_variable
from rushlight._ops.shape.copies import clone_as
from rushlight.autograd._engine import key_of, needed_edges, propagate, reachable
from rushlight.autograd._nodes import Edge, GraphNode, Saved, layout_at
from rushlight.autograd._op_node import OpNode
from rushlight.autograd._tape import CopyBackwards

_MOST_NODES = 20_000
_OPS_PER_NODE = 3


class _Tape(NamedTuple):
    """A tape with the tensors and numbers taken out.

    `nodes` runs through the nodes from the oldest, each with its edges as pairs: the target's position among the
    leaves and then the nodes, and its output.
    """

    leaves: tuple[Layout, ...]
    nodes: tuple[Any, ...]
    roots: tuple[tuple[int, int], ...]
    seeds: tuple[Layout, ...]
    targets: tuple[tuple[int, int], ...]


class _Leaf(GraphNode):
    __slots__ = ()


def propagate_as_one(
    bundles: Bundles,
    record: Callable[[Any, Arguments], Any],
    roots: Sequence[Edge],
    seeds: Sequence[Tensor],
    targets: Sequence[Edge] | None,
    retain_graph: bool,
) -> list[tuple[Edge, Tensor | None]] | None:
    """What `propagate` gives, or None if the tape runs the user's code or is going to raise."""
    nodes, leaves = reachable(roots)
    if len(nodes) > _MOST_NODES:
        return None
    positions = {id(leaf): position for position, (leaf, _) in enumerate(leaves)}
    operands: list[Any] = list(seeds)
    described: list[Any] = []
    for node in nodes:
        description = _describe(node, operands)
        if description is None:
            return None
        for target, index in node._edges:
            description += positions[id(target)], index
        positions[id(node)] = len(positions)
        described.append(tuple(description))
    wanted = [edge for edge in leaves if edge[0]._requires_grad] if targets is None else targets
    wanted = [edge for edge in wanted if id(edge[0]) in positions]
    tape = _Tape(
        tuple([leaf._layout for leaf, _ in leaves]),
        tuple(described),
        tuple([(positions[id(target)], index) for target, index in roots]),
        tuple([seed._layout for seed in seeds]),
        tuple([(positions[id(target)], index) for target, index in wanted]),
    )
    args = tuple(operands)
    bundle = bundles.find(tape, lambda: _Pass(tape), args, 0, _OPS_PER_NODE * len(nodes))
    if bundle is Missing.NEW:  # recording it op by op would be wasted, since it will come as a bundle or not at all
        with undeferred():
            return propagate(roots, seeds, targets, retain_graph=retain_graph, create_graph=False)
    if bundle is Missing.UNFIT:
        return None
    backward: Any = bundle.function
    gradients = record(bundle, args)
    if not retain_graph:
        for position in backward.run_nodes:
            nodes[position].release()
    return [(wanted[position], gradient) for position, gradient in zip(backward.reached, gradients, strict=True)]


def _describe(node: GraphNode, operands: list[Any]) -> list[Any] | None:
    """What `_rebuilt` needs. The node's tensors and numbers are added to `operands`."""
    if node._hooks is not None:
        return None
    if type(node) is CopyBackwards:
        return [None, (node._layouts[0], node._has_old, node._has_new, node._last_step)]
    if type(node) is not OpNode or node._saved is None:
        return None
    form, values = node._form, node._values
    for held in node._saved.values():
        for saved in held if type(held) is tuple else (held,):
            if saved is not None:
                tensor = saved._tensor
                if not isinstance(tensor, Tensor) or tensor._version != saved._version:
                    return None
                if tensor._view is not None and is_outdated(tensor):
                    return None
                operands.append(tensor)
    # A tensor that stands for a number is rounded to its op's dtype, and beside a 16-bit float the number is not.
    if len(values) > len(node._inputs) + 1 and isinstance(form.op, PointwiseOp) and values[-1].dtype.itemsize > 2:
        values = values.copy()
        for position, value in enumerate(values):
            if type(value) is not Layout and is_variable(value):
                operands.append(value)
                values[position] = type(value)
    return [form, (tuple(values), *node._saved)]


def _rebuilt(form: Any, fields: tuple[Any, ...], edges: list[Edge], take: Callable[[], Any]) -> GraphNode:
    if form is None:
        base, has_old, has_new, last_step = fields
        return CopyBackwards(edges[0] if has_old else None, edges[-1] if has_new else None, base, last_step)
    values, *saved_at = fields
    saved = {
        at: tuple([each and _held(take()) for each in values[at]]) if type(values[at]) is tuple else _held(take())
        for at in saved_at
    }
    values = list(values)
    for position, value in enumerate(values):
        if type(value) is type:
            number = take()
            values[position] = number.to(values[-1].dtype) if isinstance(number, Tensor) else number
    return OpNode(form, edges, values, saved)


def _held(tensor: Tensor) -> Saved:
    """A flush may come within `saved_tensors_hooks`, which must not hear of this."""
    saved = Saved.__new__(Saved)
    saved._tensor, saved._output, saved._version = tensor, None, tensor._version
    return saved


class _Pass:
    """The function of a bundle: from the seeds and what the nodes held, to the gradients of the targets it reaches."""

    def __init__(self, tape: _Tape) -> None:
        self._tape = tape
        self.reached: list[int] = []  # among the targets
        self.run_nodes: list[int] = []

    def __call__(self, *operands: Any) -> tuple[Tensor, ...]:
        tape, take = self._tape, iter(operands).__next__
        seeds = [take() for _ in tape.seeds]
        nodes: list[Any] = [_Leaf((), [layout]) for layout in tape.leaves]
        for form, fields, *links in tape.nodes:
            edges = [(nodes[position], index) for position, index in zip(links[::2], links[1::2], strict=True)]
            nodes.append(_rebuilt(form, fields, edges, take))
        roots, targets = ([(nodes[at], index) for at, index in edges] for edges in (tape.roots, tape.targets))
        if not self.run_nodes:
            inner = nodes[len(tape.leaves) :]
            needed = needed_edges(inner, set(map(key_of, targets)))
            self.run_nodes = [position for position, node in enumerate(inner) if node in needed]
        found = propagate(roots, seeds, targets, retain_graph=False, create_graph=False)
        self.reached = [position for position, (_, gradient) in enumerate(found) if gradient is not None]
        return tuple(clone_as(grad, layout_at(edge).packed().strides) for edge, grad in found if grad is not None)
