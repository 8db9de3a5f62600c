"""The maths of weight and spectral normalization, and what their forms as hooks share."""

from __future__ import annotations

from typing import Any, TypeVar

from rushlight._core.tensor import Tensor
from rushlight.nn.modules.module import Module

Kind = TypeVar("Kind")


def norm_except(weight: Tensor, dim: int) -> Tensor:
    """The norm of each slice along `dim`, or of the whole if that is -1."""
    if dim == -1:
        return weight.norm()
    weight.size(dim)  # checks the range
    others = [axis for axis in range(weight.ndim) if axis != dim % weight.ndim]
    return weight.norm(2, others, keepdim=True) if others else weight.abs()


def with_magnitude(magnitude: Tensor, direction: Tensor, dim: int) -> Tensor:
    return direction * (magnitude / norm_except(direction, dim))


def unit(vector: Tensor, eps: float) -> Tensor:
    return vector / vector.norm().clamp(min=eps)


def output_axis(module: Module) -> int:
    return 1 if getattr(module, "transposed", False) else 0


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    return weight.movedim(dim, 0).reshape(weight.shape[dim], -1)


def random_singular_vectors(matrix: Tensor, eps: float) -> list[Tensor]:
    return [unit(matrix.new_empty(size).normal_(), eps) for size in matrix.shape]


def by_largest_singular_value(weight: Tensor, matrix: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """The vectors are copied, since a GAN's second forward pass moves them before the first is differentiated."""
    return weight / left.clone().dot(matrix.mv(right.clone()))


def check_iterations(count: int) -> None:
    if count <= 0:
        raise ValueError(f"n_power_iterations must be positive, got {count}")


def find_hook(module: Module, kind: type[Any], name: str) -> int | None:
    hooks: dict[int, Any] = module._forward_pre_hooks
    return next((id for id, hook in hooks.items() if isinstance(hook, kind) and hook.name == name), None)


def take_hook(module: Module, kind: type[Kind], name: str) -> Kind:
    if (id := find_hook(module, kind, name)) is None:
        raise ValueError(f"this {type(module).__name__} has no {kind.__name__} on '{name}'")
    hook: Any = module._forward_pre_hooks.pop(id)
    return hook
