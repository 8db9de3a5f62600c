"""The interpreter that records history, and keeps that of aliases in step when one is written to."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from rushlight._core import observers
from rushlight._core.calls import Call
from rushlight._core.collector import STRIDE, allowance
from rushlight._core.dispatch import register_tape
from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import Arguments, using
from rushlight._core.layout import Layout
from rushlight._core.mutation import store_result
from rushlight._core.op import Op
from rushlight._core.operand_views import taken_again
from rushlight._core.tensor import Tensor, View, ViewStep
from rushlight._ops.shape.copies import clone_as
from rushlight.autograd._blueprints import blueprint_of, saved_for
from rushlight.autograd._hooks import Hooks
from rushlight.autograd._nodes import Edge, Flattened, Gradients, GraphNode, Take, attach, sequence_numbers
from rushlight.autograd._op_node import OpNode
from rushlight.autograd._watching import anomalies

_new, _reference, _next = object.__new__, weakref.ref, sequence_numbers.__next__

_CUT_OFF = "a view that was made under no_grad() or returned by a custom Function"


def edge_of(tensor: Tensor) -> Edge | None:
    """Where the tensor's gradient goes, if it has one."""
    view = tensor._view
    if view is not None and view.base._requires_grad:
        is_stale = view.base._node is not view.base_node or (view.tracked and not tensor._requires_grad)
        if is_stale:
            _refresh(tensor, view)
    if not tensor._requires_grad:
        return None
    return (tensor, 0) if tensor._node is None else (tensor._node, tensor._output_index)


def base_of(tensor: Tensor) -> Tensor:
    return tensor if tensor._view is None else tensor._view.base


def _is_cut_off(tensor: Tensor, view: View) -> bool:
    """Whether the view's history is deliberately not that of its base. If neither had one, there is no difference."""
    return not view.tracked and (view.base_node is not None or tensor._node is not None)


def _check_replayable(view: View) -> None:
    if view.base._layout is not view.base_layout:
        raise AutogradError("a view is being used after its base was reshaped in place; take the view again")


def _refresh(tensor: Tensor, view: View) -> None:
    """The base has a new history, so make the view's again from it."""
    if _is_cut_off(tensor, view):
        raise AutogradError(f"the base of {_CUT_OFF} has been modified in place with gradients enabled; clone() it")
    _check_replayable(view)
    with using(grad_enabled=True, transforms=()):
        fresh = taken_again(view.last_step.in_order(), view.base)
    reattach(tensor, fresh._node, fresh._output_index)
    tensor._view = view._replace(base_node=view.base._node, tracked=True)


def retainer_of(tensor: Tensor) -> Hooks | None:
    """The hooks through which the tensor retains its gradient, if it does."""
    hooks = tensor._node and tensor._node._hooks and tensor._node._hooks.get(tensor._output_index)
    return hooks if hooks and hooks.retainer and hooks.retainer() is tensor else None


def reattach(tensor: Tensor, node: GraphNode, index: int = 0) -> None:
    """Give a tensor a new history. Its hooks stay with the old values, and `retain_grad` follows the new."""
    if hooks := retainer_of(tensor):
        retainer, hooks.retainer = hooks.retainer, None
        node._hooks_of(index).retainer = retainer
    attach(tensor, node, index)


class _Tape:
    def record(self, call: Call, args: Arguments, operands: Sequence[Any], result: Any) -> None:
        """This runs for every op, and so calls no constructor."""
        edges = []
        others: Any = ()
        needs = 0
        for position in call.tensors_at:
            tensor = operands[position]
            view = tensor._view
            if view is not None and (view.base._node is not view.base_node or not tensor._requires_grad):
                edge_of(tensor)  # which brings it up to date
            if tensor._requires_grad:
                edges.append((tensor, 0) if tensor._node is None else (tensor._node, tensor._output_index))
                needs += 1 << position
            else:
                others += (_reference(tensor),)
        if not needs:
            return
        is_single = type(result) is not tuple
        given = result._layout if is_single else tuple([each._layout for each in result])
        blueprint = call.blueprint
        if blueprint is None or blueprint.needs != needs or blueprint.given != given:  # which values may decide
            blueprint = blueprint_of(call, needs, args, given)
        if not blueprint.attached:
            return
        node = _new(OpNode)
        node._blueprint = blueprint
        node._edges = edges
        node._layouts = blueprint.layouts
        node._references = others
        node._called = blueprint.name
        node._hooks = None
        node._released = False
        node._sequence = sequence = _next()
        if not sequence % STRIDE:
            allowance.sample_node(node)
        numbers: Any = ()
        for position in blueprint.numbers_at:
            numbers += (args[position],)
        node._numbers = numbers
        node._saved = saved_for(blueprint, args, result) if blueprint.saves else ()
        if anomalies.enabled:
            anomalies.note_origin(node)
        if is_single:
            result._node = node
            result._output_index = 0
            result._requires_grad = True
            node._outputs = [_reference(result)]
        else:
            node._outputs = [None] * len(result)
            for index in blueprint.attached:
                attach(result[index], node, index)

    def write(self, op: Op, target: Tensor, source: Tensor) -> None:
        base = base_of(target)
        old, new = edge_of(base), edge_of(source)
        recorded = (old or new) and target.dtype._is_inexact
        if recorded:
            check_rewritable(target)
            if old is None:
                observers.restructure(base)
        op.execute((target, source), (target, source))
        if recorded and op is store_result and target is base and source._node and source.dtype is target.dtype:
            reattach(target, source._node, source._output_index)
        elif recorded:
            rewrite_history(target, new, old)


register_tape(_Tape())


def check_rewritable(target: Tensor) -> None:
    """Refuse a recorded write to a tensor whose history cannot or must not change."""
    view, base = target._view, base_of(target)
    if base._requires_grad and base._node is None:
        what = "a leaf tensor" if view is None else "a view of a leaf tensor"
        raise AutogradError(f"{what} that requires grad is being modified in place; do that under no_grad()")
    if view is not None and _is_cut_off(target, view):
        raise AutogradError(f"{_CUT_OFF} is being modified in place with gradients enabled; clone() it")
    if view is not None:
        _check_replayable(view)
    for step in view.last_step.in_order() if view else ():
        if step.output is not None:
            raise AutogradError(f"one of the views that {step.op.name} gave is being modified in place; clone() it")


def rewrite_history(target: Tensor, new: Edge | None, old: Edge | None) -> None:
    """Record that the target's values now come from `new`, and the rest of its base's from `old`."""
    base = base_of(target)
    reattach(base, CopyBackwards(old, new, base._layout, target._view and target._view.last_step))


class CopyBackwards(GraphNode):
    """Splits a base's gradient between its old values and those that were written to a view of it."""

    __slots__ = ("_has_new", "_has_old", "_last_step")
    _saved = _numbers = ()  # as an op's node has
    _is_self_contained = _is_reusable = True

    def __init__(self, old: Edge | None, new: Edge | None, base: Layout, last_step: ViewStep | None) -> None:
        super().__init__([edge for edge in (old, new) if edge], [base])
        self._has_old, self._has_new = old is not None, new is not None
        self._last_step = last_step

    def _flatten(self, held: list[Any]) -> Flattened:
        return CopyBackwards._unflatten, self._has_old, self._has_new, self._layouts[0], self._last_step

    @staticmethod
    def _unflatten(edges: Sequence[Edge], take: Take, has_old: bool, has_new: bool, *fields: Any) -> GraphNode:
        return CopyBackwards(edges[0] if has_old else None, edges[-1] if has_new else None, *fields)

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        (grad,) = grads
        assert grad is not None
        if self._last_step is None:
            old, new = grad.new_zeros(grad.shape) if self._has_old else None, grad
        else:
            old = clone_as(grad, self._layouts[0].packed().strides)  # the view's ops need the strides that they had
            window = taken_again(self._last_step.in_order(), old)
            new = window.clone()
            window.zero_()
        return [each for each, present in ((old, self._has_old), (new, self._has_new)) if present]
