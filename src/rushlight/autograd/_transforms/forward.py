"""The interpreter behind `jvp`, which carries a tangent beside each value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import dtypes, pytree
from rushlight._core.call_hook import class_of, overrides, unhooked
from rushlight._core.elementwise import PointwiseOp
from rushlight._core.errors import AutogradError, UnsupportedError
from rushlight._core.interpreters import Arguments
from rushlight._core.mutation import copy_into
from rushlight._core.op import KernelOp, Op
from rushlight._core.tensor import Tensor, map_tensors
from rushlight._ir.primitives import filled, full
from rushlight._ops.shape.copies import clone_as
from rushlight.autograd._blueprints import form_of
from rushlight.autograd._nodes import fitted
from rushlight.autograd._transforms.levels import Level, Wrapper
from rushlight.autograd._transforms.reverse import differentiated, pull_back
from rushlight.autograd.function import FunctionCtx, run_forward


class Dual(Wrapper):
    """A value and its tangent. Duals whose values share memory have tangents that do so in the same way."""

    __slots__ = ()

    def __init__(self, level: Level, primal: Tensor, tangent: Tensor) -> None:
        super().__init__(level, primal, primal._layout)
        self._tangent = tangent
        if level.keeps_values:
            level.wrappers[id(self)] = self

    _requires_grad: Any = property(
        lambda self: self._inner.requires_grad or self._tangent.requires_grad, vars(Wrapper)["_requires_grad"].fset
    )


class Forward(Level):
    """An op's own rule, `transform_rules["jvp"]`, takes this level, the result and the arguments, and gives a tangent.

    For an op with several results it gives one for each, where None stands for zeros.
    """

    name = "jvp"

    def tangent(self, value: Any) -> Any:
        """The value with a tangent, perhaps of zeros, in place of each floating-point tensor."""

        def tangent_of(tensor: Any) -> Tensor:
            if self.varies(tensor):
                return tensor._tangent
            return filled(tensor._layout, 0) if self.can_vary(tensor) else self.inner(tensor)

        return map_tensors(tangent_of, value)

    def dual(self, primal: Any, tangent: Any) -> Any:
        """Pair results with tangents, which are copied since a rule may hand on one that belongs to an operand."""
        if type(primal) is tuple:
            return tuple(map(self.dual, primal, tangent or [None] * len(primal)))
        if not isinstance(primal, Tensor) or tangent is None or not self.can_vary(primal):
            return self.invariant(primal)
        if tangent.shape != primal.shape:
            tangent = tangent.expand(primal.shape)
        return Dual(self, primal, clone_as(tangent.to(primal.dtype), primal._layout.packed().strides))

    def given(self, primal: Tensor, tangent: Tensor) -> Tensor:
        """The dual of one of the user's tensors, which keeps its class."""
        with unhooked():
            dual: Tensor = self.dual(primal, tangent)
        if overrides(primal):
            dual._set_class(class_of(primal))
        return dual

    def varying(self, tensor: Tensor) -> Wrapper:
        return self.dual(tensor, self.tangent(tensor))

    def passes_through(self, op: Op) -> bool:
        return op.differentiable

    def write(self, op: Op, target: Tensor, source: Tensor) -> None:
        op.apply(self.inner((target, source)))
        copy_into(self.tangent(target), self.tangent(source) if self.varies(source) else full((), 0, target.dtype))

    def transform(self, op: Op, args: Arguments) -> Any:
        result = op.apply(self.inner(args))
        if op.is_view:
            return self._dual_view(op, args, result)
        outputs = result if type(result) is tuple else (result,)
        if not any(map(self.can_vary, outputs)):
            return self.invariant(result)
        if rule := op.transform_rules.get(self.name):
            return self.dual(result, rule(self, result, *args))
        if isinstance(op, PointwiseOp):
            return self.dual(result, self._pointwise(op, args, result))
        if not op.differentiable:
            return self.invariant(result)
        if isinstance(op, KernelOp) and op.decomposition is not None:
            return self.dual(result, self._by_decomposition(op, args))
        return self.dual(result, self._by_transposition(differentiated(op, outputs), args, result))

    def _dual_view(self, op: Op, args: Arguments, result: Any) -> Any:
        if not op.differentiable:
            return self.invariant(result)
        tangent = op.apply((self.tangent(args[0]), *args[1:]))
        if type(result) is tuple:
            return tuple(Dual(self, *pair) for pair in zip(result, tangent, strict=True))
        return Dual(self, result, tangent)

    def _pointwise(self, op: PointwiseOp, args: Arguments, result: Tensor) -> Tensor | None:
        """Each operand's Jacobian is diagonal, so the rule that pulls gradients back also pushes tangents forward."""
        total, covered = None, set()
        for rule in op.rules:
            for slot, position in enumerate(rule.inputs):
                covered.add(position)
                if self.varies(args[position]):
                    tangent = self.tangent(args[position]).to(result.dtype).expand(result.shape)
                    given = rule(tangent, [*self.inner(args), result, [each == position for each in rule.inputs]])
                    part = given[slot] if len(rule.inputs) > 1 else given
                    if part is not None:
                        total = part if total is None else total + part
        for position, arg in enumerate(args):
            if op.differentiable and self.varies(arg) and position not in covered:
                raise self.unsupported(op, f"it has no derivative for '{op.schema.args[position].name}'")
        return total

    def _by_decomposition(self, op: KernelOp, args: Arguments) -> Any:
        def widened(arg: Any) -> Any:
            return arg.float() if op.widens_halves and isinstance(arg, Tensor) and arg.dtype in dtypes.HALVES else arg

        assert op.decomposition is not None
        with self.active():
            result = op.decomposition(*map(widened, args))
        return map_tensors(lambda each: self.tangent(each) if self.varies(each) else None, result)

    def _by_transposition(self, op: Op, args: Arguments, result: Any) -> Any:
        """The op's gradient is linear in that of its result, and the transpose of that map pushes tangents forward."""
        operands, values = self.varying_operands(args), [*self.inner(args), result]
        several = type(result) is tuple
        zeros = [filled(each._layout, 0) for each in (result if several else (result,))]

        def gradients(*grads: Tensor) -> list[Tensor | None]:
            found = form_of(op, *operands).gradients(grads if several else grads[0], values, [True] * len(operands))
            pairs = zip(found, operands.values(), strict=True)
            return [None if grad is None else fitted(grad, operand._layout, None) for grad, operand in pairs]

        tangents = pull_back(gradients, zeros)[1](self.tangent(tuple(operands.values())))
        return tangents if several else tangents[0]

    def transform_function(self, function: Any, args: Arguments) -> Any:
        name, primals = function.__name__, self.inner(args)
        if not function._defines("jvp"):
            raise UnsupportedError(f"jvp does not support {name}: the Function has no jvp method")
        if function._defines("setup_context"):
            result, context = function._dispatch(primals), FunctionCtx()
            context.needs_input_grad = tuple(isinstance(arg, Tensor) and arg.requires_grad for arg in primals)
            function.setup_context(context, primals, result)
            saved = context._for_forward
        elif self.below:
            raise UnsupportedError(f"{name} needs a setup_context method to run under nested transforms")
        else:
            result, context, saved = run_forward(function, primals)
        outputs = result if isinstance(result, tuple) else (result,)
        if any(output is primal for output in outputs if isinstance(output, Tensor) for primal in primals):
            raise UnsupportedError(f"jvp does not support {name}: the Function modifies an input")

        def tangent_of(arg: Any) -> Tensor | None:
            has_one = isinstance(arg, Tensor) and self.can_vary(arg) and (context._materializes or self.varies(arg))
            return self.tangent(arg) if has_one else None

        context._in_jvp = saved
        try:
            given = function.jvp(context, *map(tangent_of, args))
        finally:
            context._in_jvp = None
        tangents = _checked_tangents(name, outputs, given if isinstance(given, tuple) else (given,))
        # An output may share memory with an input, which its tangent does not.
        duals = self.dual(map_tensors(lambda output: output.clone(), outputs), tangents)
        return duals if isinstance(result, tuple) else duals[0]


def _checked_tangents(name: str, outputs: Arguments, tangents: Arguments) -> Arguments:
    if len(tangents) != len(outputs):
        raise AutogradError(f"{name}.jvp returned {len(tangents)} tangents for {len(outputs)} outputs")
    for index, (output, tangent) in enumerate(zip(outputs, tangents, strict=True)):
        if tangent is not None and getattr(tangent, "shape", None) != getattr(output, "shape", ...):
            raise AutogradError(f"{name}.jvp must return None or a tensor of the shape of output {index}")
    return tangents


def push_forward(
    function: Callable[..., Any], primals: Sequence[Tensor], tangents: Sequence[Tensor], fills: bool = True
) -> tuple[Any, Any]:
    """The result of `function(*primals)`, and the same containers with a tangent (or None) for each item.

    If it `fills`, a tensor that does not depend on the primals gets zeros.
    """
    level = Forward()
    duals = tuple(map(level.given, primals, tangents))
    with level.entered():
        leaves, spec = pytree.flatten(function(*duals), registered=True)
        with level.suspended():
            values = [level.inner(leaf) for leaf in leaves]
            pushed = [_output_tangent(level, leaf) if fills or level.varies(leaf) else None for leaf in leaves]
    return pytree.unflatten(spec, values), pytree.unflatten(spec, pushed)


def _output_tangent(level: Forward, leaf: Any) -> Tensor | None:
    if not isinstance(leaf, Tensor):
        return None
    return level.tangent(leaf) if level.varies(leaf) else filled(leaf._layout, 0)
