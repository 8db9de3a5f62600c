"""Ready-made parametrizations."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from rushlight._core.errors import UnsupportedError
from rushlight._core.registry import FUNCTIONS
from rushlight._core.tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.utils import _norms
from rushlight.nn.utils.parametrize import register_parametrization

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
            self._u.copy_(_norms.unit(matrix.mv(self._v), self.eps))
            self._v.copy_(_norms.unit(matrix.t().mv(self._u), self.eps))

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


def _identity(like: Tensor, rows: int, columns: int) -> Tensor:
    return FUNCTIONS[None]["eye"](rows, columns, dtype=like.dtype, device=like.device)


def _padded_to_square(tall: Tensor, fill: Callable[[Tensor], Tensor]) -> Tensor:
    *batch, rows, columns = tall.shape
    return FUNCTIONS[None]["cat"]([tall, fill(tall.new_empty((*batch, rows, rows - columns)))], -1)


class _Orthogonal(Module):
    """Maps the lower triangle of a tall matrix to orthonormal columns, which `base` then rotates."""

    def __init__(self, weight: Tensor, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        if use_trivialization:
            self.register_buffer("base", None)

    def forward(self, X: Tensor) -> Tensor:
        is_wide, linalg = X.shape[-2] < X.shape[-1], FUNCTIONS["linalg"]
        tall = X.mT if is_wide else X
        rows, columns = tall.shape[-2:]
        if self.orthogonal_map == "householder":
            below, signs = tall.tril(-1), tall.detach().diagonal(0, -2, -1).trunc().unsqueeze(-2)
            basis = linalg["householder_product"](below, 2 / (1 + below.square().sum(-2))) * signs
        else:
            lower = _padded_to_square(tall.tril(), Tensor.zero_)
            skew, one = lower - lower.mT, _identity(X, rows, rows)
            is_cayley = self.orthogonal_map == "cayley"
            basis = (linalg["solve"](one - skew / 2, one + skew / 2) if is_cayley else skew.matrix_exp())[..., :columns]
        if hasattr(self, "base"):
            basis = self.base @ basis
        return basis.mT if is_wide else basis

    def right_inverse(self, Q: Tensor) -> Tensor:
        """`base` becomes the orthonormalized matrix, and what is learned starts where the map gives the identity."""
        if Q.shape != self.shape:
            raise ValueError(f"expected a tensor of shape {tuple(self.shape)}, got {tuple(Q.shape)}")
        if not hasattr(self, "base"):
            raise NotImplementedError("an orthogonal tensor can be set only with use_trivialization=True")
        basis, triangle = FUNCTIONS["linalg"]["qr"](
            _padded_to_square(Q.mT if Q.shape[-2] < Q.shape[-1] else Q, Tensor.normal_)
        )
        self.base = basis * triangle.diagonal(0, -2, -1).sign().unsqueeze(-2)
        return Q.new_zeros(Q.shape) - _identity(Q, *Q.shape[-2:])


def orthogonal(
    module: Layer, name: str = "weight", orthogonal_map: str | None = None, *, use_trivialization: bool = True
) -> Layer:
    """Keep a matrix's columns orthonormal, or its rows if it is wide (Lezcano-Casado, 2019).

    `orthogonal_map` is "matrix_exp", "cayley" or "householder": by default the first if it is square, or else the last.
    """
    weight = _tensor_of(module, name)
    if weight.ndim < 2:
        raise ValueError(f"expected a matrix or a batch of them, got shape {tuple(weight.shape)}")
    if orthogonal_map is None:
        orthogonal_map = "matrix_exp" if weight.shape[-2] == weight.shape[-1] else "householder"
    if orthogonal_map not in ("matrix_exp", "cayley", "householder"):
        raise ValueError(f"orthogonal_map must be 'matrix_exp', 'cayley' or 'householder', got {orthogonal_map!r}")
    if weight.dtype.is_complex or (orthogonal_map == "householder" and not use_trivialization):
        raise UnsupportedError("complex matrices, and 'householder' without trivialization, are not supported")
    return register_parametrization(module, name, _Orthogonal(weight, orthogonal_map, use_trivialization), unsafe=True)
