"""The interpreter that records history, and keeps that of aliases in step when one is written to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import Arguments, using
from rushlight._core.layout import Layout
from rushlight._core.mutation import store_result
from rushlight._core.op import Op
from rushlight._core.tensor import Tensor, View, ViewStep
from rushlight._ops.copies import clone_as
from rushlight.autograd._nodes import Edge, Gradients, GraphNode, OpNode, attach


def edge_of(tensor: Tensor) -> Edge | None:
    """Where the tensor's gradient goes, if it has one."""
    view = tensor._view
    if view is not None and view.tracked and view.base._requires_grad:
        _refresh(tensor, view)
    if not tensor._requires_grad:
        return None
    return (tensor, 0) if tensor._node is None else (tensor._node, tensor._output_index)


def _refresh(tensor: Tensor, view: View) -> None:
    """If the base has a new history, make the view's again from it."""
    if tensor._requires_grad and view.base._node is view.base_node:
        return
    with using(grad_enabled=True, transforms=()):
        fresh = _replay(view.last_step, view.base)
    attach(tensor, fresh._node, fresh._output_index)
    tensor._view = view._replace(base_node=view.base._node)


def _replay(last_step: ViewStep, base: Tensor) -> Tensor:
    """The same view of another base."""
    for step in last_step.in_order():
        result = step.op.apply((base, *step.attributes))
        base = result if step.output is None else result[step.output]
    return base


class _Tape:
    def apply(self, op: Op, args: Arguments) -> Any:
        if op.mutates:
            return _write(op, *args)
        edges, places = [], []
        for position, arg in enumerate(args):
            if isinstance(arg, Tensor):
                if edge := edge_of(arg):
                    edges.append(edge)
                    places.append((position, -1))
            elif type(arg) is tuple:
                for index, item in enumerate(arg):
                    if isinstance(item, Tensor) and (edge := edge_of(item)):
                        edges.append(edge)
                        places.append((position, index))
        result = op.execute(args, op.tensors(args))
        outputs = result if type(result) is tuple else (result,)
        node = None
        for index, output in enumerate(outputs if edges else ()):
            if output._layout.dtype.is_floating_point:
                node = node or OpNode(op, args, result, edges, places)
                attach(output, node, index)
        return result


Op.tape = _Tape()


def _write(op: Op, target: Tensor, source: Tensor) -> Tensor:
    base = target if target._view is None else target._view.base
    old, new = edge_of(base), edge_of(source)
    recorded = (old or new) and target.dtype.is_floating_point
    if recorded:
        check_rewritable(target)
    op.execute((target, source), (target, source))
    if recorded and op is store_result and target is base and source._node and source.dtype is target.dtype:
        attach(target, source._node, source._output_index)
    elif recorded:
        rewrite_history(target, new, old)
    return target


def check_rewritable(target: Tensor) -> None:
    """Refuse a recorded write to a tensor whose history cannot or must not change."""
    view = target._view
    base = target if view is None else view.base
    if base._requires_grad and base._node is None:
        what = "a leaf tensor" if view is None else "a view of a leaf tensor"
        raise AutogradError(f"{what} that requires grad is being modified in place; do that under no_grad()")
    if view is not None and not view.tracked:
        raise AutogradError("a view that was made under no_grad() is being modified in place with gradients enabled")
    for step in view.last_step.in_order() if view else ():
        if step.output is not None:
            raise AutogradError(f"one of the views that {step.op.name} gave is being modified in place; clone() it")


def rewrite_history(target: Tensor, new: Edge | None, old: Edge | None) -> None:
    """Record that the target's values now come from `new`, and the rest of its base's from `old`."""
    view = target._view
    base = target if view is None else view.base
    attach(base, CopyBackwards(old, new, base._layout, view))


class CopyBackwards(GraphNode):
    """Splits a base's gradient between its old values and those that were written to a view of it."""

    __slots__ = ("_has_new", "_has_old", "_last_step")

    def __init__(self, old: Edge | None, new: Edge | None, base: Layout, view: View | None) -> None:
        super().__init__([edge for edge in (old, new) if edge], [base])
        self._has_old, self._has_new = old is not None, new is not None
        self._last_step = view and view.last_step

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        (grad,) = grads
        assert grad is not None
        if self._last_step is None:
            old, new = grad.new_zeros(grad.shape) if self._has_old else None, grad
        else:
            old = clone_as(grad, self._layouts[0].packed().strides)  # the view's ops need the strides that they had
            window = _replay(self._last_step, old)
            new = window.clone()
            window.zero_()
        return [each for each, present in ((old, self._has_old), (new, self._has_new)) if present]
