"""Recording a backward pass as one step. Finding that a tape has been seen before costs far less than running it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core.interpreters import Arguments, undeferred
from rushlight._core.op import has_sparse
from rushlight._core.operand_views import is_outdated
from rushlight._core.sparse import Forms, flatten_sparse, unflatten_sparse
from rushlight._core.tensor import Tensor
from rushlight._jit.backward import TapeTemplate
from rushlight._jit.deferred.bundles import Bundles, Missing
from rushlight._ops.shape.copies import clone_as
from rushlight.autograd._engine import propagate, reachable
from rushlight.autograd._nodes import Edge, Saved, layout_at
from rushlight.autograd._op_node import OpNode
from rushlight.autograd._tape import CopyBackwards

_MOST_NODES = 20_000
_OPS_PER_NODE = 3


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
    held: list[Any] = []
    flattened = []
    for node in nodes:
        is_built_in = (type(node) is OpNode and node._saved is not None) or type(node) is CopyBackwards
        if not is_built_in or node._hooks is not None:
            return None
        flattened.append(node._flatten(held))
    operands = list(seeds)
    for each in held:
        if type(each) is Saved:
            tensor = each._tensor
            if not isinstance(tensor, Tensor) or tensor._version != each._version:
                return None
            if tensor._view is not None and is_outdated(tensor):
                return None
            each = tensor
        operands.append(each)
    if has_sparse([each for each in operands if isinstance(each, Tensor)]):
        return None
    if targets is None:
        wanted = [edge for edge in leaves if edge[0]._requires_grad]
    else:
        reached = {*map(id, nodes), *(id(leaf) for leaf, _ in leaves)}
        wanted = [edge for edge in targets if id(edge[0]) in reached]
    template, args = TapeTemplate.of(nodes, flattened, leaves, roots, wanted), tuple(operands)
    key = template, *[seed._layout for seed in seeds]
    bundle = bundles.find(key, lambda: _BackwardPass(template, held, wanted), args, 0, _OPS_PER_NODE * len(nodes))
    if bundle is Missing.NEW:  # recording it op by op would be wasted, since it will come as a bundle or not at all
        with undeferred():
            return propagate(roots, seeds, targets, retain_graph=retain_graph, create_graph=False)
    if bundle is Missing.UNFIT:
        return None
    backward: Any = bundle.function
    gradients = unflatten_sparse(iter(record(bundle, args) or ()), backward.forms)
    if not retain_graph:
        for position in backward.freed:
            nodes[position].release()
    return [(wanted[position], gradient) for position, gradient in zip(backward.reached, gradients, strict=True)]


class _BackwardPass:
    """The function of a bundle: from the seeds and what the nodes held, to the gradients of the targets it reaches."""

    def __init__(self, template: TapeTemplate, held: Sequence[Any], targets: Sequence[Edge]) -> None:
        self._template = template
        self._are_saved = [type(each) is Saved for each in held]  # the others are numbers
        self._strides = [layout_at(edge).packed().strides for edge in targets]
        self.reached: list[int] = []  # among the targets
        self.freed: list[int] = []  # among the nodes
        self.forms: Forms = ()

    def __call__(self, *operands: Any) -> tuple[Tensor, ...]:
        seeds, rest = operands[: len(self._template.roots)], operands[len(self._template.roots) :]
        held = [Saved.restored(each) if saved else each for each, saved in zip(rest, self._are_saved, strict=True)]
        grads, self.freed = self._template.backward(held, seeds, [True] * len(self._strides))
        self.reached = [position for position, grad in enumerate(grads) if grad is not None]
        flat, self.forms = flatten_sparse([clone_as(grads[at], self._strides[at]) for at in self.reached])
        return tuple(flat)
