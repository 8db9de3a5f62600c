"""Putting a call of a custom Function on the tape."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from rushlight._core.call_hook import overrides
from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import Arguments, thread, using
from rushlight._core.tensor import Tensor
from rushlight.autograd._context import FunctionCtx
from rushlight.autograd._nodes import Edge, Flattened, Gradients, GraphNode, Saved, Take, attach, without_history
from rushlight.autograd._tape import base_of, check_rewritable, edge_of, reattach, rewrite_history

_FREED: Any = weakref.ref(set[int]())


class FunctionNode(GraphNode):
    """Runs a Function's `backward`. Attributes of the context can be read on the node as well."""

    __slots__ = ("_context", "_function", "_positions")

    def __init__(self, function: Any, context: FunctionCtx, args: Arguments, edges: dict[int, Edge], layouts: Any):
        super().__init__(list(edges.values()), layouts)
        self._function, self._context, self._positions = function, context, list(edges)
        self._inputs = [weakref.ref(arg) if isinstance(arg, Tensor) else None for arg in args]
        context._node = weakref.ref(self)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_context"), name)

    @property
    def function(self) -> Any:
        return self._function

    @property
    def context(self) -> FunctionCtx:
        return self._context

    def name(self) -> str:
        return f"{self._function.__name__}Backward"

    def _input_positions(self) -> Sequence[int]:
        return self._positions

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        if self._released:
            raise self._released_error()
        function, context, count = self._function, self._context, len(self._inputs)
        rule = function.vjp if function._defines("vjp") else function.backward
        given = rule(context, *(self._filled(grads) if context._materializes else grads))
        given = given if isinstance(given, tuple) else (given,)
        source = f"{function.__name__}.backward"
        if len(given) < count or any(extra is not None for extra in given[count:]):
            raise AutogradError(f"{source} returned {len(given)} gradients for {count} inputs")
        for position, (grad, tensor) in enumerate(zip(given, self._inputs, strict=False)):
            if grad is not None and tensor is None:
                raise AutogradError(f"{source} returned a gradient for input {position}, which is not a tensor")
            if grad is not None and not isinstance(grad, Tensor):
                raise TypeError(f"{source} must return tensors or None, got {type(grad).__name__} at {position}")
        return [given[position] for position in self._positions]

    def _flatten(self, held: list[Any]) -> Flattened:
        attributes = {name: value for name, value in vars(self._context).items() if name != "_node"}
        constants = {name: attributes.pop(name) for name in self._function._constants}
        held.append(attributes)
        inputs = [reference and _FREED for reference in self._inputs]
        return FunctionNode._unflatten, self._function, constants, self._positions, self._layouts, inputs

    @staticmethod
    def _unflatten(edges: Sequence[Edge], take: Take, *fields: Any) -> GraphNode:
        function, constants, positions, layouts, inputs = fields
        node = FunctionNode(function, FunctionCtx(), (), dict(zip(positions, edges, strict=True)), layouts)
        vars(node._context).update(take(), **constants)
        node._inputs = inputs
        return node

    def _certain_error(self) -> str | None:
        return super()._certain_error() or self._modified_error(self._context._saved or ())

    def release(self) -> None:
        super().release()
        self._context._saved = None


def output_layouts(outputs: Arguments) -> list[Any]:
    return [output._layout if isinstance(output, Tensor) else None for output in outputs]


def run_forward(function: Any, args: Arguments) -> tuple[Any, FunctionCtx, Arguments]:
    """Call a Function below all transforms, and record that. Gives the result, the context and what `jvp` needs."""
    context = FunctionCtx()
    context.needs_input_grad = tuple(isinstance(arg, Tensor) and arg.requires_grad for arg in args)
    edges: dict[int, Any] = {}
    if thread.grad_enabled:
        edges = {position: edge_of(args[position]) for position, needs in enumerate(context.needs_input_grad) if needs}
    with using(grad_enabled=False):
        if function._defines("setup_context"):
            result = function.forward(*args)
            function.setup_context(context, args, result)
        else:
            result = function.forward(context, *args)
    raw = result if isinstance(result, tuple) else (result,)
    for tensor in context._dirty:
        if not (_among(tensor, args) and _among(tensor, raw)):
            raise AutogradError(f"{function.__name__} marked as dirty a tensor that is not both an input and an output")
        tensor._version_counter[0] += 1  # the write may have gone through NumPy
    node = FunctionNode(function, context, args, edges, output_layouts(raw)) if edges else None
    outputs = [_output(node, context, args, raw, index) for index in range(len(raw))]
    if node is not None:
        node._outputs = [weakref.ref(output) if isinstance(output, Tensor) else None for output in outputs]
        context._saved = [None if tensor is None else _saved(tensor, node, args, raw) for tensor in context._to_save]
        context._to_save = ()
    recorded = {id(each): output for each, output in zip(raw, outputs, strict=True) if not _among(each, args)}
    for_forward = tuple(recorded.get(id(tensor), tensor) for tensor in context._for_forward)
    context._dirty = context._non_differentiable = context._for_forward = ()
    return (tuple(outputs) if isinstance(result, tuple) else outputs[0]), context, for_forward


def _output(node: FunctionNode | None, context: FunctionCtx, args: Arguments, raw: Arguments, index: int) -> Any:
    """What the caller gets for one of `forward`'s results."""
    result = raw[index]
    if not isinstance(result, Tensor):
        return result
    recorded = result.dtype._is_inexact and not _among(result, context._non_differentiable)
    if _among(result, context._dirty):
        if node is not None and result.dtype._is_inexact and not _among(result, raw[:index]):
            _record_write(result, (node, index) if recorded else None)
        return result
    # A new tensor, since `forward` may have returned one that others hold and whose history must stay as it is.
    output = without_history(result)
    if node is not None and recorded:
        others = [base_of(each) for each in (*args, *raw[:index], *raw[index + 1 :]) if isinstance(each, Tensor)]
        if _among(base_of(result), others) or base_of(result)._requires_grad:
            # An untracked view, so that a write to either alias is noticed and cannot bypass `backward`.
            with using(grad_enabled=False):
                output = result.expand(result.shape)
        attach(output, node, index)
    if overrides(result):
        output._set_class(type(result))
        vars(output).update(vars(result))
    return output


def _record_write(target: Tensor, new: Edge | None) -> None:
    check_rewritable(target)
    if target._view is not None:
        rewrite_history(target, new, edge_of(target._view.base))
    elif new is not None:
        reattach(target, *new)
    else:
        target.detach_()


def _saved(tensor: Tensor, node: FunctionNode, args: Arguments, raw: Arguments) -> Saved:
    for index, (result, output) in enumerate(zip(raw, node.outputs, strict=True)):
        is_result = result is tensor and (output is tensor or not _among(tensor, args))
        if is_result and output is not None and output.requires_grad:
            return Saved(tensor, index)
    return Saved(tensor)


def _among(tensor: Tensor, values: Sequence[Any]) -> bool:
    return any(tensor is value for value in values)
