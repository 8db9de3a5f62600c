"""Checking derivatives against finite differences.

Every check compares V J U for each pair of an output and an input, where J is their Jacobian and the rows of V and the
columns of U are directions: all the axes, or in fast mode a single random one.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import undeferred, using
from rushlight._core.layout import layout
from rushlight._core.op import quietly
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor, adopt
from rushlight.autograd._backward import grad
from rushlight.autograd._transforms.forward import push_forward

Blocks = dict[tuple[int, int], Array]
"""V J U, by the positions of the output and the input."""


class GradcheckError(AutogradError):
    """A derivative disagrees with finite differences."""


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
) -> bool:
    """Whether the derivatives of `func(*inputs)`, for the inputs that require grad, match central differences.

    Use float64. Outputs that do not require grad are ignored, unless none does: then they must be constant.
    `fast_mode` compares one random projection of each Jacobian, and leaves the global random stream alone.
    Two backward passes may differ by `nondet_tol`. `check_undefined_grad` and `check_grad_dtypes` change nothing:
    each output is always checked with no gradient for the others, and the tape casts every gradient.
    """
    if not (check_forward_ad or check_backward_ad):
        raise ValueError("at least one of check_forward_ad and check_backward_ad must be True")
    with undeferred(), using(grad_enabled=True):  # a pass that became native would round differently from the last
        probe = _Probe(func, _as_tuple(inputs), fast_mode)
        expected = probe.by_differences(eps)
        complaints: list[str] = []
        if check_backward_ad:
            found = probe.by_reverse_mode()
            complaints += _mismatches(found, "reverse mode", expected, "finite differences", atol, rtol)
            complaints += _mismatches(probe.by_reverse_mode(), "a second pass", found, "the first", nondet_tol, 0)
        if check_forward_ad:
            found = probe.by_forward_mode()
            complaints += _mismatches(found, "forward mode", expected, "finite differences", atol, rtol)
    if complaints and raise_exception:
        raise GradcheckError(complaints[0])
    return not complaints


def gradgradcheck(func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, **options: Any) -> bool:
    """`gradcheck`, with its options, of the function from `inputs` and `grad_outputs` to the gradients of `func`.

    `grad_outputs` has a tensor for each output that requires grad, and is random by default.
    """
    inputs = _as_tuple(inputs)
    variables = [inputs[position] for position in _variable_positions(inputs)]

    def differentiable_outputs() -> list[Tensor]:
        return [output for output in _as_tuple(func(*inputs)) if _requires_grad(output)]

    def gradients(*arguments: Any) -> tuple[Tensor | None, ...]:
        outputs = differentiable_outputs()
        return grad(outputs, variables, arguments[len(inputs) :], create_graph=True, allow_unused=True)

    if grad_outputs is None:
        random = np.random.default_rng(1)
        with using(grad_enabled=True):
            outputs = differentiable_outputs()
        grad_outputs = [
            _shaped_like(each, random.uniform(-1, 1, _real_count(each))).requires_grad_() for each in outputs
        ]
    return gradcheck(gradients, (*inputs, *_as_tuple(grad_outputs)), **options)


class _Probe:
    """Measures the blocks of one function at one point, in three ways."""

    def __init__(self, function: Callable[..., Any], inputs: tuple[Any, ...], fast: bool) -> None:
        self.function, self.inputs = function, inputs
        positions = _variable_positions(inputs)
        for position in positions:
            _check_variable(inputs[position], position)
        results = dict(enumerate(_as_tuple(function(*inputs))))
        floats = {at: each for at, each in results.items() if isinstance(each, Tensor) and each.dtype._is_inexact}
        self.outputs = {at: each for at, each in floats.items() if each.requires_grad} or floats
        random = np.random.default_rng(0) if fast else None
        self.input_directions = {at: _directions(_real_count(inputs[at]), random) for at in positions}
        self.output_directions = {at: _directions(_real_count(each), random) for at, each in self.outputs.items()}

    def by_differences(self, eps: float) -> Blocks:
        def slopes(position: int, direction: Array) -> list[Array]:
            after, before = (self._evaluate_moved(position, sign * eps * direction) for sign in (1, -1))
            return [quietly(_slope, low, high, 2 * eps) for low, high in zip(before, after, strict=True)]

        return self._by_columns(slopes)

    def by_forward_mode(self) -> Blocks:
        def slopes(position: int, direction: Array) -> list[Array]:
            def function(moved: Tensor) -> list[Tensor]:
                results = _as_tuple(self.function(*[moved if each is variable else each for each in self.inputs]))
                return [results[at] for at in self.outputs]

            variable = self.inputs[position]
            _, tangents = push_forward(function, [variable], [_shaped_like(variable, direction)])
            return list(map(_flat, tangents))

        return self._by_columns(slopes)

    def by_reverse_mode(self) -> Blocks:
        blocks = self._zeros()
        variables = [self.inputs[position] for position in self.input_directions]
        for at, output in self.outputs.items():
            for row, direction in enumerate(self.output_directions[at] if output.requires_grad else ()):
                grads = grad(output, variables, _shaped_like(output, direction), retain_graph=True, allow_unused=True)
                for (position, directions), each in zip(self.input_directions.items(), grads, strict=True):
                    if each is not None:
                        blocks[at, position][row] = _project(directions, _flat(each))
        return blocks

    def _by_columns(self, slopes: Callable[[int, Array], list[Array]]) -> Blocks:
        blocks = self._zeros()
        for position, directions in self.input_directions.items():
            for column, direction in enumerate(directions if self.outputs else ()):
                for at, slope in zip(self.outputs, slopes(position, direction), strict=True):
                    blocks[at, position][:, column] = _project(self.output_directions[at], slope)
        return blocks

    def _zeros(self) -> Blocks:
        return {
            (at, position): np.zeros((len(rows), len(columns)))
            for at, rows in self.output_directions.items()
            for position, columns in self.input_directions.items()
        }

    def _evaluate_moved(self, position: int, step: Array) -> list[Array]:
        """The input moves in its own memory, so a function that reads it from a closure sees that too."""
        memory = self.inputs[position]._elements("gradcheck")
        original = memory.copy()
        try:
            memory[...] = original + _as_elements(step, self.inputs[position])
            results = _as_tuple(self.function(*self.inputs))
            return [_flat(results[at]) for at in self.outputs]
        finally:
            memory[...] = original


def _mismatches(found: Blocks, source: str, expected: Blocks, oracle: str, atol: float, rtol: float) -> Iterator[str]:
    for (output, position), block in found.items():
        wanted = expected[output, position]
        if not np.allclose(block, wanted, rtol, atol):
            yield (
                f"Jacobian mismatch for output {output} with respect to input {position}\n"
                f"{source}:\n{block}\n{oracle}:\n{wanted}"
            )


def _variable_positions(inputs: Sequence[Any]) -> list[int]:
    positions = [position for position, each in enumerate(inputs) if _requires_grad(each)]
    if not positions:
        raise ValueError("at least one input must require grad")
    return positions


def _check_variable(tensor: Tensor, position: int) -> None:
    if any(size > 1 and not step for size, step in zip(tensor.shape, tensor.stride(), strict=True)) and tensor.numel():
        raise AutogradError(f"the elements of input {position} share memory and cannot move one by one; clone() it")
    if tensor.dtype.to_real() is not dtypes.float64:
        warnings.warn(f"input {position} is {tensor.dtype}, and finite differences need float64", stacklevel=4)


def _directions(size: int, random: np.random.Generator | None) -> Array:
    """Unit vectors, as rows."""
    if random is None or size <= 1:
        return np.eye(size)
    direction = random.uniform(0.5, 1.5, (1, size)) * random.choice((-1, 1), size)
    return direction / np.linalg.norm(direction)


def _project(directions: Array, vector: Array) -> Array:
    return vector if len(directions) == len(vector) else quietly(np.dot, directions, vector)


def _slope(before: Array, after: Array, distance: float) -> Array:
    """An infinity that stays, such as a masked logit, has a slope of zero."""
    return np.where(before == after, 0, (after - before) / distance)


def _requires_grad(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


def _real_count(tensor: Tensor) -> int:
    """A complex number is checked as a pair of reals."""
    return tensor.numel() * (2 if tensor.dtype.is_complex else 1)


def _flat(tensor: Tensor) -> Array:
    wide = np.complex128 if tensor.dtype.is_complex else np.float64
    return tensor._elements("gradcheck").astype(wide).ravel().view(np.float64)


def _as_elements(vector: Array, like: Tensor) -> Array:
    """The inverse of `_flat`."""
    return vector.copy().view(np.complex128 if like.dtype.is_complex else np.float64).reshape(like.shape)


def _shaped_like(tensor: Tensor, vector: Array) -> Tensor:
    return adopt(_as_elements(vector, tensor), layout(tensor._layout.shape, tensor.dtype))
