"""Operations with their own derivatives."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import thread, using
from rushlight._core.tensor import Tensor
from rushlight.autograd._context import FunctionCtx
from rushlight.autograd._function_node import run_forward
from rushlight.autograd._nodes import ErrorNode, GraphNode, attach, without_history
from rushlight.autograd._tape import edge_of

__all__ = ["Function", "FunctionCtx", "once_differentiable"]

_TWICE = "{} is marked @once_differentiable, and is being differentiated twice"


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
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """Map a gradient for each output to a gradient, or None, for each input. `vjp` is another name for it."""
        raise NotImplementedError("a Function must define backward for gradients to pass through it")

    vjp = backward

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        """Map a tangent for each input to one for each output. Only `func.jvp` needs it."""
        raise NotImplementedError

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], *args: Any) -> Any:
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
    def forward(gradient: Tensor, culprit: str, *dependencies: Any) -> Tensor:
        return gradient.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.culprit = inputs[1]

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise AutogradError(_TWICE.format(ctx.culprit))

    jvp = backward
