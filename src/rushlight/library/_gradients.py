"""Putting a call of a user's op on the tape, as a Function whose arguments and results are flattened."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from rushlight._core import pytree
from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import Arguments
from rushlight._core.op import Function as Callback
from rushlight._core.schema import Argument
from rushlight._core.tensor import Tensor
from rushlight.autograd.function import Function
from rushlight.library._host_op import HostOp, Outcome
from rushlight.library._signature import as_written, packed


class Formula(NamedTuple):
    """What `register_autograd` was given."""

    backward: Callback
    setup_context: Callback | None


@dataclass(slots=True)
class _Call:
    """The Function's last argument, which carries what flattening takes away."""

    op: HostOp
    formula: Formula | None
    arguments: pytree.Spec
    outcome: pytree.Spec = None


class _OpFunction(Function):
    _constants = ("_call",)

    @staticmethod
    def forward(ctx: Any, *flat: Any) -> tuple[Any, ...]:
        *leaves, call = flat
        ctx._call, schema = call, call.op.schema
        args = pytree.unflatten(call.arguments, leaves)
        outcome = call.op.outcome(args)
        ctx._needs = pytree.unflatten(call.arguments, ctx.needs_input_grad[:-1])
        needs = (
            each if arg.base_type == "Tensor" else False for arg, each in zip(schema.args, ctx._needs, strict=True)
        )
        ctx.needs_input_grad = as_written(schema, tuple(needs))[0]
        if call.formula is not None and call.formula.setup_context is not None:
            inputs, keywords = as_written(schema, args)
            if keywords:
                call.formula.setup_context(ctx, inputs, keyword_only_inputs=keywords, output=packed(outcome.results))
            else:
                call.formula.setup_context(ctx, inputs, packed(outcome.results))
        results, call.outcome = pytree.flatten(outcome)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        call: _Call = ctx._call
        if call.formula is None:
            writes = any(arg.is_mutable for arg in call.op.schema.args)
            remedy = "an op that writes to its arguments cannot" if writes else "see library.register_autograd"
            raise AutogradError(f"{call.op.name} has no autograd formula ({remedy})")
        given = call.formula.backward(ctx, *pytree.unflatten(call.outcome, grads).results)
        given = given if isinstance(given, tuple) else (given,)
        source, declared = f"the backward of {call.op.name}", call.op.schema.args
        positional = [arg for arg in declared if arg.positional]
        left_out, surplus = positional[len(given) :], given[len(positional) :]
        if any(arg.base_type == "Tensor" or not arg.has_default for arg in left_out) or any(
            grad is not None for grad in surplus
        ):
            raise AutogradError(f"{source} returned {len(given)} gradients for {len(positional)} inputs")
        spread = zip(declared, (*given, *[None] * len(declared)), ctx._needs, strict=False)
        return *(leaf for arg, grad, needs in spread for leaf in _leaves(arg, grad, needs, source)), None


def _leaves(arg: Argument, grad: Any, needs: Any, source: str) -> list[Any]:
    """One argument's gradient, with an item for each leaf of the argument."""
    count = len(needs) if type(needs) is tuple else 1
    if grad is None:
        return [None] * count
    if arg.base_type != "Tensor":
        raise AutogradError(f"{source} returned a gradient for '{arg.name}', which is not a tensor")
    is_list = isinstance(grad, (list, tuple))
    leaves = list(grad) if is_list else [grad]
    if is_list != arg.is_list or len(leaves) != count or not all(isinstance(each, Tensor | None) for each in leaves):
        expected = f"a list of {count} tensors" if arg.is_list else "a tensor"
        raise AutogradError(f"{source} must return {expected} or None for '{arg.name}'")
    return leaves


class AutogradKernel:
    """Records the calls of one op, in nodes that bear its name."""

    def __init__(self, op: HostOp) -> None:
        self._op = op
        self._function: Any = type(op.name, (_OpFunction,), {})
        self.formula: Formula | None = None

    def outcome(self, args: Arguments) -> Outcome:
        leaves, spec = pytree.flatten(args)
        call = _Call(self._op, self.formula, spec)
        results = self._function.apply(*leaves, call)
        return pytree.unflatten(call.outcome, results)
