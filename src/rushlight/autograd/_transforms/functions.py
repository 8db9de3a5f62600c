"""Custom Functions with `generate_vmap_rule`, whose own methods run on whole batches."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rushlight._core.interpreters import Arguments
from rushlight._core.layout import Layout
from rushlight._core.tensor import Tensor, layouts_of
from rushlight.autograd._context import FunctionCtx
from rushlight.autograd._nodes import fitted
from rushlight.autograd.function import Function

if TYPE_CHECKING:
    from rushlight.autograd._transforms.batching import Batching


@contextmanager
def _like(template: Batching) -> Iterator[Batching]:
    level = type(template)(template.size, template.randomness)
    with level.entered():
        yield level


def _examples(level: Batching, values: Sequence[Any], varying: Sequence[bool]) -> Arguments:
    return tuple(level.batched(value) if varies else value for value, varies in zip(values, varying, strict=True))


class _Lifted(Function):
    """Takes the level that called it, which of the arguments are batches, and then those of `_example`."""

    _example: Any
    _constants = ("_level", "_layouts")
    generate_vmap_rule = True

    @classmethod
    def forward(cls, template: Batching, varying: tuple[bool, ...], *args: Any) -> Any:
        with _like(template) as level:
            result = cls._example.forward(*_examples(level, args, varying))
        return level.stacked(result)

    @classmethod
    def setup_context(cls, ctx: Any, inputs: Arguments, output: Any) -> None:
        ctx._level, ctx._varying, *args = inputs
        own = FunctionCtx()
        own.needs_input_grad = ctx.needs_input_grad[2:]
        with _like(ctx._level) as level:
            examples = _examples(level, args, ctx._varying)
            cls._example.setup_context(own, examples, level.batched(output))
        ctx._layouts = layouts_of(examples)
        ctx._varying_for_backward = tuple(map(level.varies, own._to_save))
        ctx._varying_for_forward = tuple(map(level.varies, own._for_forward))
        for name in ("_to_save", "_for_forward", "_dirty", "_non_differentiable"):
            setattr(ctx, name, level.inner(vars(own).pop(name, ())))
        ctx._materializes, ctx._attributes = own._materializes, vars(own)

    @classmethod
    def backward(cls, ctx: Any, *grads: Any) -> Any:
        rule = cls._example.vjp if cls._example._defines("vjp") else cls._example.backward
        with _like(ctx._level) as level:
            given = rule(_own_context(ctx, level, ctx._varying_for_backward), *level.batched(grads))
            given = list(given if isinstance(given, tuple) else (given,))
            found = [at for at, (grad, like) in enumerate(zip(given, ctx._layouts, strict=False)) if _fits(grad, like)]
            for at in found:
                given[at] = fitted(given[at], ctx._layouts[at], None)
        for at in found:
            batch = level.stacked(given[at])
            given[at] = batch if ctx._varying[at] else batch.sum(0)
        return None, None, *given

    @classmethod
    def jvp(cls, ctx: Any, *tangents: Any) -> Any:
        with _like(ctx._level) as level:
            own = _own_context(ctx, level, ctx._varying_for_forward)
            given = cls._example.jvp(own, *_examples(level, tangents[2:], ctx._varying))
        return level.stacked(given)


def _fits(grad: Any, like: Any) -> bool:
    """Whether it is a tensor's gradient. Anything else is left for the node to judge."""
    return isinstance(grad, Tensor) and isinstance(like, Layout)


def _own_context(ctx: Any, level: Batching, varying: Sequence[bool]) -> FunctionCtx:
    own = FunctionCtx()
    vars(own).update(ctx._attributes)
    own._to_save = own._operands = _examples(level, ctx.saved_tensors, varying)
    return own


@functools.lru_cache(maxsize=256)
def lifted_function(function: Any) -> Any:
    members = {"_example": function} | ({} if function._defines("jvp") else {"jvp": staticmethod(Function.jvp)})
    return type(function.__name__, (_Lifted,), members)
