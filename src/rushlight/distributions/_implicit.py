"""Gamma and Dirichlet samples with implicit gradients: a sample moves so that its cumulative probability stays."""

from __future__ import annotations

from typing import NoReturn

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import pointwise
from rushlight._core.errors import UnsupportedError
from rushlight._core.interpreters import thread
from rushlight._core.limits import finfo
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.random.rejection import sampled

_NEARLY_NORMAL = 2000  # from this concentration on, the cube root of a gamma sample is normal to seven digits
_IMAGINARY_STEP = 1e-30


def _no_second_derivative(grad: Tensor) -> NoReturn:
    raise UnsupportedError("gamma, beta and Dirichlet samples have no second derivative")


@pointwise("_gamma_slope(Tensor sample, Tensor shape, Tensor digamma) -> Tensor")
def _gamma_slope(x: Array, shape: Array, digamma: Array) -> Array:
    """The derivative of a quantile by the shape, given digamma(shape + 1), from the distribution function's series."""
    root, is_large = np.cbrt(x / shape), shape >= _NEARLY_NORMAL
    term, weight = np.where(is_large, 0, x / shape), digamma - np.log(x)
    total, divisor = term * weight, shape
    while (term > 1e-17 * np.abs(total)).any():
        divisor = divisor + 1
        term, weight = term * x / divisor, weight + 1 / divisor
        total = total + term * weight
    return np.where(is_large, root * root * (3 - root + 1 / (3 * shape)) / 2, total)


@pointwise("_beta_slope(Tensor sample, Tensor first, Tensor second, Tensor digammas) -> Tensor")
def _beta_slope(x: Array, first: Array, second: Array, digammas: Array) -> Array:
    """The derivative of a quantile by the first shape, over 1 - x, given digamma(first + second) - digamma(first).

    The distribution function's continued fraction is taken from the nearer end, and differentiated by a complex step.
    """
    flipped, stepped = x > (first + 1) / (first + second + 2), first + _IMAGINARY_STEP * 1j
    near, far, point = (
        np.where(flipped, second, stepped),
        np.where(flipped, stepped, second),
        np.where(flipped, 1 - x, x),
    )
    largest = np.max(first + second, initial=0, where=np.isfinite(first + second))
    fraction = np.ones_like(near)
    for depth in range(16 + int(6 * np.cbrt(largest)), -1, -1):
        middle = near + 2 * depth
        fraction = 1 + (depth + 1) * (far - depth - 1) * point / ((middle + 1) * (middle + 2) * fraction)
        fraction = 1 - (near + depth) * (near + far + depth) * point / (middle * (middle + 1) * fraction)
    factor = np.where(flipped, x, -x) / (near * fraction)
    return factor.real * (np.log(x) + digammas) + factor.imag / _IMAGINARY_STEP


_gamma_slope.vjp("sample", "shape", "digamma")(_no_second_derivative)
_beta_slope.vjp("sample", "first", "second", "digammas")(_no_second_derivative)


@pointwise("_gamma_quantile(Tensor sample, Tensor shape) -> Tensor", decomposition=lambda x, shape: x)
def _gamma_quantile(x: Array, shape: Array) -> Array:
    """The sample, as a function of the shape."""
    return x.copy()


@_gamma_quantile.vjp("shape")
def _gamma_quantile_vjp(grad: Tensor, sample: Tensor, shape: Tensor) -> Tensor:
    wide = shape.double()
    return grad * _gamma_slope(sample.double(), wide, (wide + 1).digamma()).to(grad.dtype)


@pointwise("_beta_quantile(Tensor sample, Tensor first, Tensor total) -> Tensor", decomposition=lambda x, *_: x)
def _beta_quantile(x: Array, first: Array, total: Array) -> Array:
    """One share of a Dirichlet sample as a function of its own concentration, before the shares are normalised."""
    return x.copy()


@_beta_quantile.vjp("first")
def _beta_quantile_vjp(grad: Tensor, sample: Tensor, first: Tensor, total: Tensor) -> Tensor:
    own, whole = first.double(), total.double()
    return grad * _beta_slope(sample.double(), own, whole - own, whole.digamma() - own.digamma()).to(grad.dtype)


def standard_gamma(concentration: Tensor) -> Tensor:
    """Samples of rate 1, which are never 0."""
    samples = sampled("gamma", None, concentration).to(concentration.dtype)
    return _gamma_quantile(samples.clamp(min=finfo(samples.dtype).tiny), concentration)


def dirichlet(concentration: Tensor) -> Tensor:
    """Shares along the last dimension, which are never 0 or 1."""
    limits = finfo(concentration.dtype)
    gammas = sampled("gamma", None, concentration).clamp(min=finfo(dtypes.float64).tiny)
    shares = (gammas / gammas.sum(-1, keepdim=True)).to(concentration.dtype).clamp(limits.tiny, 1 - limits.eps / 2)
    if not concentration.requires_grad and not thread.transforms:
        return shares
    moving = _beta_quantile(shares, concentration, concentration.detach().sum(-1, keepdim=True))
    return moving - shares * (moving - shares).sum(-1, keepdim=True)
