"""Ready-made parametrizations."""

from __future__ import annotations

import functools
from typing import Any, TypeVar

from rushlight._core.tensor import Tensor
from rushlight.nn._module import Module
from rushlight.nn.utils import _norms
from rushlight.nn.utils.parametrize import register_parametrization

__all__ = ["spectral_norm", "weight_norm"]

Layer = TypeVar("Layer", bound=Module)

_FIRST_ITERATIONS = 15


def _tensor_of(module: Module, name: str) -> Tensor:
    if not isinstance(tensor := getattr(module, name, None), Tensor):
        raise ValueError(f"this {type(module).__name__} has no parameter or buffer '{name}'")
    return tensor


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return _norms.with_magnitude(weight_g, weight_v, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return _norms.norm_except(weight, self.dim), weight


def _rename_older_keys(name: str, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for index, part in enumerate("gv"):
        if (key := f"{prefix}{name}_{part}") in state:
            state[f"{prefix}parametrizations.{name}.original{index}"] = state.pop(key)


def weight_norm(module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Learn a parameter as g · v / ‖v‖, with a norm for each slice along `dim`. It loads the hook's checkpoints too."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(functools.partial(_rename_older_keys, name))
    return module


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        super().__init__()
        _norms.check_iterations(n_power_iterations)
        matrix = _norms.as_matrix(weight.detach(), dim)
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim % weight.ndim, eps
        if weight.ndim > 1:
            for name, vector in zip(("_u", "_v"), _norms.random_singular_vectors(matrix, eps), strict=True):
                self.register_buffer(name, vector)
            self._iterate(matrix, _FIRST_ITERATIONS)

    def _iterate(self, matrix: Tensor, count: int) -> None:
        for _ in range(count):
            self._u.copy_(_norms.unit(matrix @ self._v, self.eps))
            self._v.copy_(_norms.unit(matrix.t() @ self._u, self.eps))

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return _norms.unit(weight, self.eps)
        matrix = _norms.as_matrix(weight, self.dim)
        if self.training:
            self._iterate(matrix.detach(), self.n_power_iterations)
        return _norms.by_largest_singular_value(weight, matrix, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: Layer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Layer:
    """Divide a parameter by its largest singular value, whose estimate each read in training refines.

    `dim` is the axis of the outputs: by default 0, or 1 for a transposed convolution.
    """
    axis = _norms.output_axis(module) if dim is None else dim
    return register_parametrization(
        module, name, _SpectralNorm(_tensor_of(module, name), n_power_iterations, axis, eps)
    )
