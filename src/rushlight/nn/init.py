"""Filling tensors with starting values. Each function writes in place, records no gradient, and returns the tensor."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight._core.call_hook import overridable
from rushlight._core.registry import FUNCTIONS
from rushlight._core.tensor import Tensor
from rushlight.autograd import no_grad

_CONVOLUTIONS = [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)]
_GAINS = dict.fromkeys(["linear", "sigmoid", *_CONVOLUTIONS], 1) | {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the weights that makes up for a nonlinearity. `param` is the slope of "leaky_relu"."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"the nonlinearity must be one of leaky_relu, {', '.join(_GAINS)}; got {nonlinearity!r}")
    return _GAINS[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """The inputs that feed one output, and the reverse. Models written for PyTorch call this by its name."""
    if tensor.ndim < 2:
        raise ValueError(f"fan in and fan out need two or more dimensions, got shape {tuple(tensor.shape)}")
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


@overridable
@no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with one value."""
    return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


@no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """Make a matrix the identity."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_ fills a matrix, got shape {tuple(tensor.shape)}")
    return tensor.copy_(FUNCTIONS[None]["eye"](*tensor.shape, device=tensor.device))


@no_grad()
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Make a convolution's weight pass as many channels of each group through as it can, unchanged."""
    if tensor.ndim not in (3, 4, 5) or tensor.shape[0] % groups:
        raise ValueError(f"dirac_ needs 3 to 5 dimensions and {groups} equal groups, got shape {tuple(tensor.shape)}")
    outputs, inputs, *window = tensor.shape
    centres = tensor.zero_()[(..., *(size // 2 for size in window))]
    centres.copy_(FUNCTIONS[None]["eye"](outputs // groups, inputs, device=tensor.device).repeat(groups, 1))
    return tensor


@no_grad()
def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Any = None) -> Tensor:
    """Draw a matrix normally, and zero that share of each column (Martens, 2010)."""
    if tensor.ndim != 2:
        raise ValueError(f"sparse_ fills a matrix, got shape {tuple(tensor.shape)}")
    rows, columns = tensor.normal_(0, std, generator=generator).shape
    for column in range(columns):
        tensor[FUNCTIONS[None]["randperm"](rows, device=tensor.device)[: math.ceil(sparsity * rows)], column] = 0
    return tensor


@overridable
@no_grad()
def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Any = None) -> Tensor:
    """Draw uniformly between `a` and `b`."""
    return tensor.uniform_(a, b, generator=generator)


@overridable
@no_grad()
def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Any = None) -> Tensor:
    """Draw from a normal distribution."""
    return tensor.normal_(mean, std, generator=generator)


@no_grad()
def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, generator: Any = None
) -> Tensor:
    """Draw from a normal distribution, restricted to lie between `a` and `b`."""
    if not (a < b and std > 0):
        raise ValueError(f"trunc_normal_ needs a < b and a positive std, got a={a}, b={b}, std={std}")
    mass = (math.erf((b - mean) / std / math.sqrt(2)) - math.erf((a - mean) / std / math.sqrt(2))) / 2
    peak = min(max(mean, a), b)

    def propose() -> tuple[Tensor, Tensor]:
        """Candidates, and which of them are rejected."""
        draws = tensor.new_empty(tensor.shape)
        if mass > 0.3:
            draws.normal_(mean, std, generator=generator)
            return draws, (draws < a) | (draws > b)
        # Few normal draws would land in range, so uniform ones are kept in proportion to the density.
        draws.uniform_(a, b, generator=generator)
        log_density = ((peak - mean) ** 2 - (draws - mean) ** 2) / (2 * std**2)
        return draws, tensor.new_empty(tensor.shape).uniform_(generator=generator).log() > log_density

    if mass <= 0.3 and math.isinf(b - a):
        raise ValueError(f"a range so far from the mean must be finite, got a={a}, b={b}")
    values, pending = propose()
    while not pending.is_meta and pending.any():
        draws, rejected = propose()
        values, pending = draws.where(pending, values), pending & rejected
    return tensor.copy_(values)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """Draw uniformly, with variance gain² · 2 / (fan_in + fan_out) (Glorot and Bengio, 2010)."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """Draw normally, with variance gain² · 2 / (fan_in + fan_out)."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    fans = dict(zip(("fan_in", "fan_out"), _calculate_fan_in_and_fan_out(tensor), strict=True))
    if mode.lower() not in fans:
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return fans[mode.lower()]


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, slope) / math.sqrt(max(_calculate_correct_fan(tensor, mode), 1))


@overridable
def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu", generator: Any = None
) -> Tensor:
    """Draw uniformly, with variance gain² / fan (He et al., 2015). `a` is the slope of "leaky_relu"."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu", generator: Any = None
) -> Tensor:
    """Draw normally, with variance gain² / fan. `a` is the slope of "leaky_relu"."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Any = None) -> Tensor:
    """Draw a matrix with orthonormal rows or columns, times `gain`. Dimensions after the first count as one."""
    rows, columns = tensor.shape[0] if tensor.ndim else 0, _calculate_fan_in_and_fan_out(tensor)[0]
    if tensor.is_meta:
        return tensor
    draws = tensor.new_empty((rows, columns)).normal_(generator=generator).double().numpy(force=True)
    basis, triangle = np.linalg.qr(draws.T if rows < columns else draws)
    basis *= gain * np.sign(triangle.diagonal())  # fixing the signs makes every rotation equally likely
    return tensor.copy_(tensor.new_tensor(basis.T if rows < columns else basis).reshape(tensor.shape))


# The names from before in-place functions ended in an underscore, which older scripts still use.
constant, dirac, eye, normal, orthogonal, sparse, uniform = (
    constant_,
    dirac_,
    eye_,
    normal_,
    orthogonal_,
    sparse_,
    uniform_,
)
kaiming_normal, kaiming_uniform = kaiming_normal_, kaiming_uniform_
xavier_normal, xavier_uniform = xavier_normal_, xavier_uniform_
