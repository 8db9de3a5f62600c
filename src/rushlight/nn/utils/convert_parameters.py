"""All of a model's parameters as one vector, and back."""

from __future__ import annotations

from collections.abc import Iterable

from rushlight._core.errors import ArgumentError, ShapeError
from rushlight._core.tensor import Tensor
from rushlight._ops.shape.cat_split import cat


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """Their elements, one after another. Gradients flow back through it."""
    return cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make each parameter's data the next stretch of `vec`, whose memory it then shares."""
    if not isinstance(vec, Tensor):
        raise ArgumentError(f"expected a tensor, got {type(vec).__name__}")
    listed = list(parameters)
    sizes = [parameter.numel() for parameter in listed]
    if len(vec) < sum(sizes):
        raise ShapeError(f"the parameters have {sum(sizes)} elements, got a vector of {len(vec)}")
    for parameter, stretch in zip(listed, vec.data[: sum(sizes)].split(sizes), strict=True):
        parameter.data = stretch.view_as(parameter)
