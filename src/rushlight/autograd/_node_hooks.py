"""Running a node that has hooks of its own, or under anomaly detection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import thread
from rushlight._core.tensor import Tensor
from rushlight.autograd._conditional import or_zeros, settled
from rushlight.autograd._hooks import WHOLE_NODE
from rushlight.autograd._nodes import Gradients, GraphNode, fitted, layout_at
from rushlight.autograd._watching import anomalies


def watched_backward(node: GraphNode, grads: Gradients, needs: Sequence[bool]) -> Gradients:
    run = _checked_backward if anomalies.enabled else type(node)._backward
    hooks = node._hooks and node._hooks.get(WHOLE_NODE)
    if not hooks:
        return run(node, grads, needs)
    for hook in list(hooks.before.values()):
        grads = _replaced(node, grads, hook(tuple(grads)))
    sent = run(node, grads, needs) if any(grad is not None for grad in grads) else [None] * len(needs)
    sent = [or_zeros(settled(grad)) for grad in sent]
    # A hook sees a gradient for each tensor input, as `next_functions` lists them.
    tensors = [at for at, each in enumerate(node._inputs or node._edges) if each is not None]
    places = [tensors.index(at) for at in node._input_positions()]
    by_input: list[Any] = [None] * len(tensors)
    for place, grad, edge in zip(places, sent, node._edges, strict=True):
        by_input[place] = None if grad is None else fitted(grad, layout_at(edge), node)
    shown: Gradients = by_input
    for hook in list(hooks.after_accumulating.values()):
        shown = _replaced(node, shown, hook(tuple(shown), tuple(grads)))
    return [shown[place] for place in places]


def _replaced(node: GraphNode, grads: Gradients, given: Any) -> Gradients:
    if given is None:
        return grads
    if not isinstance(given, tuple) or not all(each is None or isinstance(each, Tensor) for each in given):
        raise TypeError(f"a hook of {node.name()} must return None or a tuple of gradients")
    if len(given) != len(grads):
        raise AutogradError(f"a hook of {node.name()} returned {len(given)} gradients in place of {len(grads)}")
    for new, old in zip(given, grads, strict=True):
        if new is not None and old is not None and (new.shape != old.shape or new.dtype is not old.dtype):
            raise AutogradError(f"a hook of {node.name()} changed a {old._layout} gradient to {new._layout}")
    return given


def _checked_backward(node: GraphNode, grads: Gradients, needs: Sequence[bool]) -> Gradients:
    origin = anomalies.origins.get(node)
    forward = f"its forward call was at {origin}" if origin else "its forward call came before anomaly detection"
    try:
        sent = node._backward(grads, needs)
    except Exception as error:
        error.add_note(f"This was raised in {node.name()}; {forward}")
        raise
    if anomalies.checks_nan and not thread.transforms:  # where a gradient may have no one value to read
        for position, grad, needed in zip(node._input_positions(), map(or_zeros, sent), needs, strict=True):
            if needed and grad is not None and (grad != grad).any():
                raise AutogradError(
                    f"Function '{node.name()}' returned nan values in its {position}th output;\n  {forward}"
                )
    return sent
