"""Derivatives of a function at a point, by the tape. Inputs and outputs are each a tensor or a tuple of tensors.

With `create_graph` the results can be differentiated in turn. With `strict`, an output that does not depend on an input
raises, where otherwise its derivative is zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import using
from rushlight._core.registry import OPS
from rushlight._core.tensor import Tensor
from rushlight.autograd._backward import grad
from rushlight.autograd._transforms.basis import blocks_of, standard_basis
from rushlight.autograd._transforms.batching import Batching
from rushlight.autograd._transforms.forward import push_forward

_Tensors = tuple[Tensor, ...]
_Function = Callable[..., Any]


def _tupled(value: Any, role: str) -> _Tensors:
    tensors = value if isinstance(value, tuple) else (value,)
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{role} must be a tensor or a tuple of tensors, got {type(tensor).__name__}")
    return tensors


def _shaped(items: Sequence[Any], like: Any) -> Any:
    return tuple(items) if isinstance(like, tuple) else items[0]


def _gradients(
    outputs: _Tensors, inputs: _Tensors, seeds: Sequence[Tensor], create_graph: bool, strict: bool, batch: Any = None
) -> _Tensors:
    """With zeros for unused inputs. `batch` is the size of the seeds' extra first dimension, if they have one."""
    live = [at for at, output in enumerate(outputs) if output.requires_grad]
    if strict and len(live) < len(outputs):
        raise AutogradError("an output does not depend on the inputs, which strict=True forbids")
    found: Sequence[Any] = [None] * len(inputs)
    if live:
        roots, given = [outputs[at] for at in live], [seeds[at] for at in live]
        found = grad(roots, inputs, given, True, create_graph, allow_unused=True, is_grads_batched=batch is not None)
    for index, gradient in enumerate(found):
        if strict and (gradient is None or (create_graph and not gradient.requires_grad)):
            what = "an output" if gradient is None else "the derivative"
            raise AutogradError(f"{what} does not depend on input {index}, which strict=True forbids")
    lead = () if batch is None else (batch,)
    return tuple(
        each.new_zeros((*lead, *each.shape)).requires_grad_(create_graph) if gradient is None else gradient
        for each, gradient in zip(inputs, found, strict=True)
    )


class _Evaluation:
    """One call of the function, on the tape. Each input is a tensor of its own, even if two were the same."""

    def __init__(self, func: _Function, inputs: Any, create_graph: bool, strict: bool) -> None:
        self.create_graph, self.strict = create_graph, strict
        with using(grad_enabled=True):
            self.inputs = tuple(
                each.view_as(each) if create_graph and each.requires_grad else each.detach().requires_grad_()
                for each in _tupled(inputs, "the inputs")
            )
            self.result = func(*self.inputs)
        self.outputs = _tupled(self.result, "the function's result")

    def returned(self, tensors: Sequence[Tensor], like: Any) -> Any:
        return _shaped([each if self.create_graph else each.detach() for each in tensors], like)

    def with_result(self, tensors: Sequence[Tensor], like: Any) -> tuple[Any, Any]:
        return self.returned(self.outputs, self.result), self.returned(tensors, like)

    def backward(self, outputs: _Tensors, seeds: Sequence[Tensor], batch: int | None = None) -> _Tensors:
        return _gradients(outputs, self.inputs, seeds, self.create_graph, self.strict, batch)

    def forward(self, outputs: _Tensors, tangents: Sequence[Tensor], batch: int | None = None) -> _Tensors:
        """A gradient is linear in its seeds, so its own gradient with respect to them pushes tangents forward."""
        seeds = tuple(each.new_zeros(each.shape).requires_grad_() for each in outputs)
        gradients = _gradients(outputs, self.inputs, seeds, True, self.strict)
        return _gradients(gradients, seeds, tangents, self.create_graph, self.strict, batch)

    def gradients(self) -> _Tensors:
        """The gradient of a function with one value, on the tape."""
        if isinstance(self.result, tuple) or self.result.numel() != 1:
            raise AutogradError("the function must return one tensor with one element")
        return _gradients(self.outputs, self.inputs, [self.result.new_ones(self.result.shape)], True, self.strict)

    def blocks(self, outputs: _Tensors, vectorize: bool) -> list[Sequence[Tensor]]:
        """The Jacobian of each output with respect to each input."""
        if vectorize:
            if self.strict:
                raise AutogradError("strict=True cannot be combined with vectorize=True")
            basis = standard_basis(outputs)
            stacks = self.backward(outputs, basis, len(basis[0]))
            return list(zip(*(blocks_of(stack, outputs, 0) for stack in stacks), strict=True))
        return [self._row_by_row(output) for output in outputs]

    def _row_by_row(self, output: Tensor) -> list[Tensor]:
        with using(grad_enabled=True):
            flat = output.reshape(-1)
            rows = [self.backward((flat[at],), [output.new_ones(())]) for at in range(len(flat))]
            if not rows:
                return [each.new_zeros((*output.shape, *each.shape)) for each in self.inputs]
            return [blocks_of(OPS["stack"](column), [output], 0)[0] for column in zip(*rows, strict=True)]


def _vectors(v: Any, likes: _Tensors) -> _Tensors:
    if v is None:
        if len(likes) != 1 or likes[0].numel() != 1:
            raise AutogradError("v may be left out only where it would be one tensor with one element")
        return (likes[0].new_ones(likes[0].shape),)
    vectors = _tupled(v, "v")
    given, wanted = ([tuple(each.shape) for each in tensors] for tensors in (vectors, likes))
    if given != wanted:
        raise AutogradError(f"v must have tensors of shapes {wanted}, got {given}")
    return vectors


def vjp(func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The result, and the product of `v`, which is shaped like that, with the Jacobian."""
    call = _Evaluation(func, inputs, create_graph, strict)
    return call.with_result(call.backward(call.outputs, _vectors(v, call.outputs)), inputs)


def jvp(func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The result, and the product of the Jacobian with `v`, which is shaped like the inputs."""
    call = _Evaluation(func, inputs, create_graph, strict)
    return call.with_result(call.forward(call.outputs, _vectors(v, call.inputs)), call.result)


def vhp(func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The result, which has one element, and the product of `v` with the Hessian."""
    call = _Evaluation(func, inputs, create_graph, strict)
    return call.with_result(call.backward(call.gradients(), _vectors(v, call.inputs)), inputs)


def hvp(func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The result, and the product of the Hessian with `v`. For a smooth function `vhp` gives the same, more quickly."""
    call = _Evaluation(func, inputs, create_graph, strict)
    return call.with_result(call.forward(call.gradients(), _vectors(v, call.inputs)), inputs)


def jacobian(
    func: _Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """For each output, its derivatives with respect to each input, with the dimensions of the one and then the other.

    `vectorize` computes all rows at once, and then `strategy` may be "forward-mode".
    """
    if _is_forward(strategy, vectorize, strict):
        return _forward_jacobian(func, inputs, create_graph)
    call = _Evaluation(func, inputs, create_graph, strict)
    return _shaped([call.returned(row, inputs) for row in call.blocks(call.outputs, vectorize)], call.result)


def hessian(
    func: _Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The `jacobian` of the gradient of a function whose result has one element."""
    is_forward = _is_forward(outer_jacobian_strategy, vectorize, strict)
    call = _Evaluation(func, inputs, create_graph, strict)
    gradients = call.gradients()
    if not is_forward:
        return _shaped([call.returned(row, inputs) for row in call.blocks(gradients, vectorize)], inputs)
    basis = standard_basis(call.inputs)
    stacks = call.forward(gradients, basis, len(basis[0]))
    with using(grad_enabled=create_graph):
        rows = [blocks_of(stack.movedim(0, -1), call.inputs, -1) for stack in stacks]
    return _shaped([call.returned(row, inputs) for row in rows], inputs)


def _is_forward(strategy: str, vectorize: bool, strict: bool) -> bool:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f"the strategy must be 'reverse-mode' or 'forward-mode', got {strategy!r}")
    if strategy == "forward-mode" and (strict or not vectorize):
        raise NotImplementedError("forward mode needs vectorize=True and strict=False")
    return strategy == "forward-mode"


def _forward_jacobian(func: _Function, inputs: Any, create_graph: bool) -> Any:
    primals = _tupled(inputs, "the inputs")
    basis = standard_basis(primals)
    level = Batching(len(basis[0]))
    with using(grad_enabled=create_graph):
        with level.entered():
            columns = push_forward(func, primals, level.batched(tuple(basis)))[1]
        stacks = level.stacked(_tupled(columns, "the function's result"))
        return _shaped([_shaped(blocks_of(stack.movedim(0, -1), primals, -1), inputs) for stack in stacks], columns)
