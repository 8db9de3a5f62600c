"""The gradients of convolutions, as functions of the gradient of the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rushlight import autograd
from rushlight._core.registry import FUNCTIONS
from rushlight._core.tensor import Tensor

_Sizes = int | Sequence[int]


def _pulled_back(linear: Callable[[Tensor], Tensor], size: Sequence[int], grad_output: Tensor) -> Tensor:
    """A linear function has the same gradient everywhere, so it is taken at zero."""
    differentiable = autograd.is_grad_enabled()
    with autograd.enable_grad():
        origin = grad_output.new_zeros(size).requires_grad_()
        return autograd.grad(linear(origin), origin, grad_output, create_graph=differentiable)[0]


def _gradients(name: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    convolve = FUNCTIONS["nn"][name]

    def of_input(
        input_size: Sequence[int],
        weight: Tensor,
        grad_output: Tensor,
        stride: _Sizes = 1,
        padding: _Sizes = 0,
        dilation: _Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """The convolution's gradient with respect to an input of `input_size`."""
        options = None, stride, padding, dilation, groups
        return _pulled_back(lambda input: convolve(input, weight, *options), input_size, grad_output)

    def of_weight(
        input: Tensor,
        weight_size: Sequence[int],
        grad_output: Tensor,
        stride: _Sizes = 1,
        padding: _Sizes = 0,
        dilation: _Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """The convolution's gradient with respect to a weight of `weight_size`."""
        options = None, stride, padding, dilation, groups
        return _pulled_back(lambda weight: convolve(input, weight, *options), weight_size, grad_output)

    return of_input, of_weight


conv1d_input, conv1d_weight = _gradients("conv1d")
conv2d_input, conv2d_weight = _gradients("conv2d")
conv3d_input, conv3d_weight = _gradients("conv3d")
