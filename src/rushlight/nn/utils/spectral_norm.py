"""Spectral normalization (Miyato et al., 2018), as a hook. `parametrizations` has the newer form."""

from __future__ import annotations

from typing import Any, TypeVar

from rushlight._core.tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils import _norms

Layer = TypeVar("Layer", bound=Module)


class SpectralNorm:
    """The hook that computes the weight before each call."""

    def __init__(self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        _norms.check_iterations(n_power_iterations)
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def compute_weight(self, module: Module, do_power_iteration: bool) -> Tensor:
        weight, left, right = (getattr(module, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        matrix = _norms.as_matrix(weight, self.dim)
        for _ in range(self.n_power_iterations if do_power_iteration else 0):
            right.copy_(_norms.unit(matrix.detach().t().mv(left), self.eps))
            left.copy_(_norms.unit(matrix.detach().mv(right), self.eps))
        return _norms.by_largest_singular_value(weight, matrix, left, right)

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module, module.training))


def spectral_norm(
    module: Layer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Layer:
    """Learn a parameter as `<name>_orig` over its largest singular value, whose estimate each training call refines.

    `dim` is the axis of the outputs: by default 0, or 1 for a transposed convolution.
    """
    if _norms.find_hook(module, SpectralNorm, name) is not None:
        raise RuntimeError(f"'{name}' already has a spectral norm")
    hook = SpectralNorm(name, n_power_iterations, _norms.output_axis(module) if dim is None else dim, eps)
    weight = module.get_parameter(name)
    left, right = _norms.random_singular_vectors(_norms.as_matrix(weight.detach(), hook.dim), eps)
    delattr(module, name)
    module.register_parameter(f"{name}_orig", weight)
    setattr(module, name, weight.data)  # so that an initializer that writes to it reaches the parameter
    module.register_buffer(f"{name}_u", left)
    module.register_buffer(f"{name}_v", right)
    module.register_forward_pre_hook(hook)
    return module


def remove_spectral_norm(module: Layer, name: str = "weight") -> Layer:
    """Make it one parameter again, with its current value."""
    weight = _norms.take_hook(module, SpectralNorm, name).compute_weight(module, do_power_iteration=False)
    for suffix in ("", "_orig", "_u", "_v"):
        delattr(module, name + suffix)
    module.register_parameter(name, Parameter(weight))
    return module
