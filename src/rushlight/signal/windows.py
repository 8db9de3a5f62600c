"""Window functions of `M` points: by default symmetric, for filters, and with `sym=False` periodic, for spectra."""

import math as _math
from collections.abc import Iterable as _Iterable
from typing import Any as _Any

from rushlight._core import dtypes as _dtypes
from rushlight._core.errors import ValueRangeError as _ValueRangeError
from rushlight._core.interpreters import on_device as _on_device
from rushlight._core.tensor import Tensor as _Tensor
from rushlight._ops.signal import windows as _windows
from rushlight._ops.tensor import creation as _creation


def _window(profile: _windows.Profile, length: int, sym: bool, requires_grad: bool = False, **options: _Any) -> _Tensor:
    """`options` are the factories' `dtype`, `layout` and `device`."""
    like = _creation.empty((0,), **options)
    dtype = like.dtype
    if dtype not in (_dtypes.float32, _dtypes.float64):
        raise _ValueRangeError(f"a window must be float32 or float64, got {dtype}")
    if length < 0:
        raise _ValueRangeError(f"a window's length must not be negative, got M={length}")
    with _on_device(like.device):
        return _windows.sampled(profile, length, sym, dtype).requires_grad_(requires_grad)


def general_cosine(M: int, *, a: _Iterable[float], sym: bool = True, **options: _Any) -> _Tensor:
    """One period of a[0] - a[1] * cos(t) + a[2] * cos(2t) - ..."""
    coefficients = list(a)
    if not coefficients:
        raise _ValueRangeError("a must have at least one coefficient")
    return _window(_windows.cosine_sum(coefficients), M, sym, **options)


def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: _Any) -> _Tensor:
    """One period of alpha - (1 - alpha) * cos(t)."""
    return general_cosine(M, a=(alpha, 1 - alpha), sym=sym, **options)


def hamming(M: int, *, sym: bool = True, **options: _Any) -> _Tensor:
    """One period of 0.54 - 0.46 * cos(t)."""
    return general_hamming(M, alpha=0.54, sym=sym, **options)


def hann(M: int, *, sym: bool = True, **options: _Any) -> _Tensor:
    """One period of a raised cosine."""
    return general_hamming(M, alpha=0.5, sym=sym, **options)


def blackman(M: int, *, sym: bool = True, **options: _Any) -> _Tensor:
    """One period of 0.42 - 0.5 * cos(t) + 0.08 * cos(2t)."""
    return general_cosine(M, a=_windows.BLACKMAN, sym=sym, **options)


def nuttall(M: int, *, sym: bool = True, **options: _Any) -> _Tensor:
    """The sum of four cosines whose highest side lobe is the lowest."""
    return general_cosine(M, a=(0.3635819, 0.4891775, 0.1365995, 0.0106411), sym=sym, **options)


def bartlett(M: int, *, sym: bool = True, **options: _Any) -> _Tensor:
    """A triangle."""
    return _window(_windows.triangle, M, sym, **options)


def cosine(M: int, *, sym: bool = True, **options: _Any) -> _Tensor:
    """Half a period of a sine, whose zeros lie half a step beyond the ends."""
    return _window(lambda offsets, span: (offsets * (_math.pi / (span + 1))).cos(), M, sym, **options)


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: _Any) -> _Tensor:
    """A bell with a standard deviation of `std` points."""
    if std <= 0:
        raise _ValueRangeError(f"std must be positive, got {std}")
    return _window(lambda offsets, span: ((offsets / std) ** 2 / -2).exp(), M, sym, **options)


def exponential(M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: _Any) -> _Tensor:
    """exp(-|n - center| / tau). Only a periodic one may have its center off the middle."""
    if tau <= 0:
        raise _ValueRangeError(f"tau must be positive, got {tau}")
    if sym and center is not None:
        raise _ValueRangeError("a symmetric window has its center in the middle; pass sym=False to move it")

    def profile(offsets: _Tensor, span: int) -> _Tensor:
        return ((offsets if center is None else offsets + (span / 2 - center)).abs() / -tau).exp()

    return _window(profile, M, sym, **options)


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: _Any) -> _Tensor:
    """i0(beta * sqrt(1 - t^2)) / i0(beta) for t from -1 to 1."""
    if beta < 0:
        raise _ValueRangeError(f"beta must not be negative, got {beta}")
    return _window(_windows.bessel_bump(beta), M, sym, **options)
