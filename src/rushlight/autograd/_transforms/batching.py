"""The interpreter behind `vmap`. Below it, the examples of a batch lie along the first dimension."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from rushlight._core.derivatives import Rule
from rushlight._core.elementwise import PointwiseOp
from rushlight._core.errors import TransformError
from rushlight._core.interpreters import Arguments
from rushlight._core.layout import Layout, broadcast_strides, layout
from rushlight._core.op import KernelOp, Op, Properties, ViewOp, Window
from rushlight._core.registry import OPS
from rushlight._core.schema import Schema
from rushlight._core.tensor import Tensor, layouts_of, map_tensors
from rushlight._ir.primitives import full
from rushlight._ops.pointwise.complex_numbers import Reinterpretation
from rushlight._ops.shape.copies import clone_as
from rushlight.autograd._nodes import fitted
from rushlight.autograd._transforms.levels import Level, Wrapper
from rushlight.autograd.function import Function, FunctionCtx


class BatchInfo(NamedTuple):
    """What a Function's `vmap` method is told."""

    batch_size: int
    randomness: str


def one_example(batch: Layout) -> Layout:
    return layout(batch.shape[1:], batch.dtype, batch.strides[1:], batch.device)


def whole_batch(example: Layout, size: int) -> Layout:
    """Dense examples, one after another."""
    return layout((size, *example.shape), example.dtype, (max(example.numel, 1), *example.strides), example.device)


class Batched(Wrapper):
    """Stands for each example of `_inner` at once."""

    __slots__ = ()

    def __init__(self, level: Level, inner: Tensor) -> None:
        super().__init__(level, inner, one_example(inner._layout))

    def _elements(self, through: str) -> Any:
        self._level.check_active()
        raise TransformError(f"{through} is not possible inside vmap, where a tensor has a value for each example")

    def __format__(self, spec: str) -> str:
        return format(self._elements("formatting") if spec else repr(self), spec)


class Batching(Level):
    """An op's own rule, `transform_rules["vmap"]`, takes this level and the arguments, and gives whole batches."""

    name = "vmap"

    def __init__(self, size: int, randomness: str = "error") -> None:
        super().__init__()
        self.size, self.randomness = size, randomness

    def batched(self, value: Any) -> Any:
        return map_tensors(lambda tensor: Batched(self, tensor), value)

    def stacked(self, value: Any) -> Any:
        """The value for the levels below, with a batch dimension in every tensor."""

        def stack(tensor: Tensor) -> Tensor:
            inner = self.inner(tensor)
            return inner if self.varies(tensor) else inner.expand(self.size, *tensor.shape)

        return map_tensors(stack, value)

    def aligned(self, value: Any, ndim: int) -> Any:
        """The value for the levels below, such that it broadcasts with batches of `ndim`-dimensional examples."""
        inner = self.inner(value)
        if not self.varies(value) or value.ndim == ndim:
            return inner
        return inner.view(self.size, *[1] * (ndim - value.ndim), *value.shape)

    def varying(self, tensor: Tensor) -> Wrapper:
        strides = whole_batch(tensor._layout.packed(), self.size).strides
        return Batched(self, clone_as(self.stacked(tensor), strides))

    def can_vary(self, tensor: Tensor) -> bool:
        return True

    def write(self, op: Op, target: Tensor, source: Tensor) -> None:
        broadcast_strides(source._layout, target._layout.shape)
        op.apply((self.inner(target), self.aligned(source, target.ndim)))

    def pass_down(self, op: Op, args: Arguments) -> Any:
        if self.randomness == "same" or not any(tensor._is_random_state for tensor in op.tensors(args)):
            return super().pass_down(op, args)
        self._check_random()
        if (rule := op.transform_rules.get("draw")) is None:
            raise self.unsupported(op, "it cannot draw different numbers for each example")
        return rule(self, *args)

    def drawn(self, draw: Callable[[Layout], Tensor], wanted: Layout) -> Tensor:
        if self.randomness == "same":
            return super().drawn(draw, wanted)
        self._check_random()
        with self.suspended():
            return Batched(self, draw(whole_batch(wanted.packed(), self.size)))

    def _check_random(self) -> None:
        if self.randomness == "error":
            raise TransformError(
                'a random op inside vmap needs randomness="different" for each example, or "same" for all of them'
            )

    def transform(self, op: Op, args: Arguments) -> Any:
        if isinstance(op, Reinterpretation):
            return self.batched(op.apply(self.inner(args)))
        if isinstance(op, ViewOp):
            return self.batched(_lifted_view(op).apply(self.inner(args)))
        if not isinstance(op, KernelOp):
            raise self.unsupported(op, "it has no batching rule")
        if op.infer is None:
            raise self.unsupported(op, "the shape of its result depends on values")
        expected = op.result_layouts(args)
        if rule := op.transform_rules.get(self.name):
            result = rule(self, *args)
        elif op.batched:
            result = op.apply(self.stacked(args))
        elif isinstance(op, PointwiseOp):
            result = self._pointwise(op, args)
        elif op.decomposition is not None and not op.has_effect:
            result = _lifted_kernel(op).apply(self.stacked(args))
        elif self.size:
            result = self._one_by_one(op.apply, args)
        else:
            result = _map_layouts(lambda each: full((0, *each.shape), 0, each.dtype), expected)
        if type(expected) is tuple:
            return tuple(map(self._laid_out, result, expected))
        return self._laid_out(result, expected)

    def transform_function(self, function: Any, args: Arguments) -> Any:
        if not function._defines("vmap"):
            if function.generate_vmap_rule and function._defines("setup_context"):
                varying = tuple(map(self.varies, args))
                return self.batched(_lifted_function(function)._dispatch((self, varying, *self.inner(args))))
            if not self.size:
                raise TransformError(f"{function.__name__} needs a vmap method to run on an empty batch")
            return self.batched(self._one_by_one(function._dispatch, args))
        in_dims = tuple(0 if self.varies(arg) else None for arg in args)
        result, out_dims = function.vmap(BatchInfo(self.size, self.randomness), in_dims, *self.inner(args))

        def wrapped(output: Any, dim: int | None) -> Any:
            return self.invariant(output) if dim is None else Batched(self, output.movedim(dim, 0))

        if not isinstance(result, tuple):
            return wrapped(result, out_dims)
        dims = out_dims if isinstance(out_dims, tuple) else [out_dims] * len(result)
        return tuple(wrapped(*pair) for pair in zip(result, dims, strict=True))

    def _laid_out(self, batch: Tensor, expected: Layout) -> Tensor:
        """Each example gets the strides that it would have alone, since they decide which views of it exist."""
        found = one_example(batch._layout)
        if found is not expected and not (found.contiguous and expected.contiguous):
            batch = clone_as(batch, whole_batch(expected, self.size).strides)
        return Batched(self, batch)

    def _pointwise(self, op: PointwiseOp, args: Arguments) -> Tensor:
        """Operands are promoted first, since a batch of scalars would count for more than a scalar does."""
        typing = op.typing(args)
        operands = [self.aligned(arg, typing.result.ndim) for arg in args]
        for at in range(op.promotion.conditions, len(args)):
            if isinstance(args[at], Tensor):
                operands[at] = operands[at].to(typing.common)
        return op.apply(tuple(operands))

    def _one_by_one(self, call: Callable[[Arguments], Any], args: Arguments) -> Any:
        def example(index: int) -> Arguments:
            return map_tensors(lambda each: self.inner(each)[index] if self.varies(each) else self.inner(each), args)

        def stack(column: Sequence[Any]) -> Any:
            return OPS["stack"](column) if isinstance(column[0], Tensor) else column[0]

        results = [call(example(index)) for index in range(self.size)]
        return tuple(map(stack, zip(*results, strict=True))) if isinstance(results[0], tuple) else stack(results)


_map_layouts = functools.partial(map_tensors, kind=Layout)


def _batch_size(value: Any) -> int:
    """The size of the first dimension of the first tensor or layout in a nest of tuples."""
    sizes: list[int] = []
    _map_layouts(lambda each: sizes.append(each.shape[0]), layouts_of(value))
    return sizes[0]


class _LiftedRule(Rule):
    """A derivative rule for one example, run on whole batches."""

    def __init__(self, rule: Rule) -> None:
        self._rule, self.inputs, self.saves = rule, rule.inputs, rule.saves

    def __call__(self, grad: Any, values: Sequence[Any]) -> Any:
        def fit(given: Any, like: Any) -> Any:
            if type(like) is tuple and given is not None:
                return tuple(map(fit, given, like))
            return fitted(given, like, None) if isinstance(given, Tensor) and isinstance(like, Layout) else None

        level = Batching(_batch_size(grad))
        examples = level.batched(_map_layouts(one_example, tuple(values)))
        likes = tuple(layouts_of(examples[position]) for position in self.inputs)
        with level.entered():
            found = fit(self._rule(level.batched(grad), examples), likes if len(likes) > 1 else likes[0])
        return level.stacked(found)


def _with_rules_of(op: Op, lifted: Op) -> Op:
    lifted.rules, lifted.differentiable = list(map(_LiftedRule, op.rules)), op.differentiable
    return lifted


@functools.cache
def _lifted_view(op: ViewOp) -> Op:
    """The view op that takes the same window of each example."""

    def windows(batch: Layout, *attributes: Any) -> Window | list[Window]:
        def lift(shape: Any, strides: Any, offset: int) -> Window:
            return (batch.shape[0], *shape), (batch.strides[0], *strides), offset

        found = op._windows(one_example(batch), *attributes)
        return [lift(*window) for window in found] if type(found) is list else lift(*found)

    return _with_rules_of(op, ViewOp(op.schema, windows))


@functools.cache
def _lifted_kernel(op: KernelOp) -> Op:
    """The op on whole batches. It runs the decomposition, and keeps the derivative that is better than that one's."""

    def infer(*args: Any) -> Any:
        assert op.infer is not None
        size = _batch_size(args)
        return _map_layouts(lambda each: whole_batch(each, size), op.infer(*_map_layouts(one_example, args)))

    def decomposition(*args: Any) -> Any:
        assert op.decomposition is not None
        level = Batching(_batch_size(args))
        with level.entered():
            result = op.decomposition(*level.batched(args))
        return map_tensors(lambda each: each.clone(), level.stacked(result))

    properties = Properties(
        decomposition=decomposition, can_fail=op.can_fail, moves_only=op.moves_only, widens_halves=op.widens_halves
    )
    lifted = KernelOp(Schema.parse(f"_batched_{str(op.schema).lstrip('_')}"), infer, None, op.__doc__, properties)
    return _with_rules_of(op, lifted)


@contextmanager
def _like(template: Batching) -> Iterator[Batching]:
    level = Batching(template.size, template.randomness)
    with level.entered():
        yield level


def _examples(level: Batching, values: Sequence[Any], varying: Sequence[bool]) -> Arguments:
    return tuple(level.batched(value) if varies else value for value, varies in zip(values, varying, strict=True))


class _LiftedFunction(Function):
    """A Function with `generate_vmap_rule`, whose own methods run on whole batches.

    It takes the level that called it, which of the arguments are batches, and then the arguments of `_example`.
    """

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
def _lifted_function(function: Any) -> Any:
    members = {"_example": function} | ({} if function._defines("jvp") else {"jvp": staticmethod(Function.jvp)})
    return type(function.__name__, (_LiftedFunction,), members)
