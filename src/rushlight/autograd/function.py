"""Custom Functions: operations with their own derivatives, their context, and their node on the tape."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core.call_hook import overrides
from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import Arguments, thread, using
from rushlight._core.tensor import Tensor
from rushlight.autograd._nodes import (
    FREED,
    Edge,
    ErrorNode,
    Flattened,
    Gradients,
    GraphNode,
    Saved,
    Take,
    attach,
    without_history,
)
from rushlight.autograd._tape import base_of, check_rewritable, edge_of, reattach, rewrite_history

__all__ = ["Function", "FunctionCtx", "once_differentiable"]

_TWICE = "{} is marked @once_differentiable, and is being differentiated twice"


class FunctionCtx:
    """The `ctx` of one call of a Function. It also takes any attribute, for values that are not tensors."""

    needs_input_grad: tuple[bool, ...] = ()
    """For each argument of `forward`, whether it is a tensor that requires grad."""

    _to_save: tuple[Tensor | None, ...] = ()
    _for_forward: tuple[Tensor | None, ...] = ()
    _dirty: tuple[Tensor, ...] = ()
    _non_differentiable: tuple[Tensor, ...] = ()
    _materializes = True
    _in_jvp: tuple[Tensor | None, ...] | None = None  # the saved tensors, while `jvp` runs
    # Set once the call is on the tape. The reference is weak since the node owns the context.
    _node: weakref.ref[GraphNode] | None = None
    _saved: list[Saved | None] | None = None
    _operands: tuple[Any, ...] | None = None  # under a transform, what the call's gradients depend on

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which raises if they were modified since. They are freed after it."""
        self._to_save = _checked("save_for_backward", tensors, optional=True)

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `jvp`."""
        self._for_forward = _checked("save_for_forward", tensors, optional=True)

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declare the inputs that `forward` modified in place. It must return them too."""
        self._dirty = _checked("mark_dirty", tensors)

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declare outputs that have no gradient. `backward` still gets an argument for each."""
        self._non_differentiable = _checked("mark_non_differentiable", tensors)

    def set_materialize_grads(self, value: bool) -> None:
        """Whether `backward` gets zeros for an unused output, which is the default, or None."""
        self._materializes = bool(value)

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given, or within `jvp` what `save_for_forward` was."""
        if self._in_jvp is not None:
            return self._in_jvp
        if self._node is None:
            return self._to_save
        node = self._node()
        if node is None:
            raise AutogradError("the saved tensors were freed together with their graph")
        if self._saved is None:
            raise node._released_error()
        return tuple(saved and saved.unpack(node) for saved in self._saved)


def _checked(method: str, tensors: tuple[Any, ...], optional: bool = False) -> tuple[Any, ...]:
    for position, tensor in enumerate(tensors):
        if not isinstance(tensor, Tensor) and not (optional and tensor is None):
            raise TypeError(f"{method} takes only tensors, and argument {position} is {type(tensor).__name__}")
    return tensors


class Function:
    """Subclass this with the static methods `forward` and `backward`, and call `apply`.

    Either `forward(ctx, *args)` fills the context, or `forward(*args)` and `setup_context(ctx, inputs, output)` do.
    """

    generate_vmap_rule = False
    """Whether `vmap` may run the methods on a whole batch at once, since they are written in ops alone."""

    # Attributes of the context that hold no tensor and never change, so that copies of a node may share them.
    _constants: tuple[str, ...] = ()

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute a tensor, or a tuple of values. It runs without the tape."""
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Fill the context, for a `forward` that does not take one."""
        raise NotImplementedError

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any, **kwargs: Any) -> Any:  # which lets any signature override it
        """Map a gradient for each output to a gradient, or None, for each input. `vjp` is another name for it."""
        raise NotImplementedError("a Function must define backward for gradients to pass through it")

    vjp = backward

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any, **kwargs: Any) -> Any:
        """Map a tangent for each input to one for each output. Only `func.jvp` needs it."""
        raise NotImplementedError

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], *args: Any, **kwargs: Any) -> Any:
        """Give the output for a whole batch, and its `out_dims`. Without it or `generate_vmap_rule`, `vmap` loops."""
        raise NotImplementedError

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise AutogradError(f"a Function is not called through an instance; use {type(self).__name__}.apply(...)")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record the call as one node that all its outputs share."""
        if cls._defines("backward") and cls._defines("vjp"):
            raise AutogradError(f"{cls.__name__} defines both backward and vjp, which are two names for one method")
        if cls._defines("setup_context"):
            args = _positional(cls.forward, args, kwargs, with_defaults=True)
        elif kwargs:
            args = _positional(cls.forward, (None, *args), kwargs, with_defaults=False)[1:]
        return cls._dispatch(args)

    @classmethod
    def _dispatch(cls, args: tuple[Any, ...]) -> Any:
        if thread.transforms:
            level: Any = thread.transforms[-1]
            return level.apply_function(cls, args)
        return run_forward(cls, args)[0]

    @classmethod
    def _defines(cls, name: str) -> bool:
        return getattr(cls, name) is not getattr(Function, name)


_signature = functools.lru_cache(maxsize=256)(inspect.signature)


def _positional(forward: Any, args: tuple[Any, ...], kwargs: dict[str, Any], with_defaults: bool) -> tuple[Any, ...]:
    bound = _signature(forward).bind(*args, **kwargs)
    if with_defaults or bound.kwargs:
        bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(f"each argument of a Function needs a position, and {', '.join(bound.kwargs)} has none")
    return bound.args


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that the tape cannot follow. It runs without the tape, and a second derivative raises."""

    @functools.wraps(backward)
    def guarded(ctx: FunctionCtx, *grads: Any) -> Any:
        with using(grad_enabled=False):
            result = backward(ctx, *grads)
        node = ctx._node() if ctx._node else None
        if not thread.grad_enabled or (node is None and ctx._operands is None):
            return result

        def seal(gradient: Tensor) -> Tensor:
            if node is not None and ctx._operands is None:
                return _sealed(gradient, node, grads)
            return _Seal.apply(gradient, backward.__qualname__, *ctx._operands or (), *grads)

        given = result if isinstance(result, tuple) else (result,)
        sealed = tuple(seal(each) if isinstance(each, Tensor) else each for each in given)
        return sealed if isinstance(result, tuple) else sealed[0]

    return guarded


def _sealed(gradient: Tensor, node: GraphNode, grads: Sequence[Any]) -> Tensor:
    """An alias that depends on all that the gradient might, so that no second derivative can overlook it."""
    edges = [*node._edges, *filter(None, (edge_of(grad) for grad in grads if grad is not None))]
    alias = without_history(gradient)
    attach(alias, ErrorNode(edges, gradient._layout, "Error", _TWICE.format(node.name())))
    return alias


class _Seal(Function):
    """What `_sealed` does, in a form that every transform follows."""

    generate_vmap_rule = True

    @staticmethod
    def forward(gradient: Tensor, name: str, *dependencies: Any) -> Tensor:
        return gradient.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.function_name = inputs[1]

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise AutogradError(_TWICE.format(ctx.function_name))

    jvp = backward


class FunctionNode(GraphNode):
    """Runs a Function's `backward`. Attributes of the context can be read on the node as well."""

    __slots__ = ("_context", "_function", "_positions")

    def __init__(self, function: Any, context: FunctionCtx, args: Arguments, edges: dict[int, Edge], layouts: Any):
        super().__init__(list(edges.values()), layouts)
        self._function, self._context, self._positions = function, context, list(edges)
        self._references = [weakref.ref(arg) if isinstance(arg, Tensor) else None for arg in args]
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
        inputs = [reference and FREED for reference in self._inputs]
        return FunctionNode._unflatten, self._function, constants, self._positions, self._layouts, inputs

    @staticmethod
    def _unflatten(edges: Sequence[Edge], take: Take, *fields: Any) -> GraphNode:
        function, constants, positions, layouts, inputs = fields
        node = FunctionNode(function, FunctionCtx(), (), dict(zip(positions, edges, strict=True)), layouts)
        vars(node._context).update(take(), **constants)
        node._references = inputs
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
