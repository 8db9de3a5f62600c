"""The matrix product of arrays, which sums and convolutions use too. The public ops are in `linalg/`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rushlight._core.storage import Array

# `dot` starts sooner than `matmul`, but clears its result first. Up to this many elements, that is the better deal.
_SMALL_PRODUCT = 1 << 13
# Below these, BLAS stays on the calling thread. Its own threads make a product's last bits depend on their number, and
# wait for each other by spinning, which is many times slower than one thread when the processors are busy.
LARGE_PRODUCT = 460_800  # multiplications
_LONG_SUM = 10_000  # terms of a dot product, unless it is float32

Multiplier = Callable[[Array, Array], Array | None]
_multiply_large: Multiplier | None = None


def multiply_large_with(multiplier: Multiplier) -> None:
    """Plug in a kernel for large products of real floats. It gives a row-major result, or None to leave it to BLAS."""
    global _multiply_large
    _multiply_large = multiplier


def matmul_arrays(a: Array, b: Array) -> Array:
    """[*batch, m, k] @ [*batch, k, n], with equal batch dimensions and dtypes."""
    terms, columns = b.shape[-2:]
    if terms == 1:  # NumPy's matmul has only a scalar loop for this
        return np.multiply(a, b, order="C")
    is_large = a.size * columns >= LARGE_PRODUCT or (terms > _LONG_SUM and a.itemsize > 4)
    if is_large and (result := _large_product(a, b)) is not None:
        return result
    if a.ndim == 2 and a.flags.forc and b.flags.forc and len(a) * columns <= _SMALL_PRODUCT:
        return a.dot(b)
    return np.matmul(_for_blas(a), _for_blas(b), order="C")


def _large_product(a: Array, b: Array) -> Array | None:
    if _multiply_large is None or not (a.size and b.size):
        return None
    kind = a.dtype.char
    return _multiply_large(a, b) if kind in "fd" else _complex_product(a, b) if kind in "FD" else None


def _complex_product(a: Array, b: Array) -> Array:
    """As one real product, in which the larger operand is read in place if its rows or its columns are contiguous."""
    larger, real = max(a, b, key=np.size), a.real.dtype
    if larger.strides[-2] == larger.itemsize != larger.strides[-1]:
        return _complex_product(b.mT, a.mT).mT.copy()
    if larger is b:
        parts = matmul_arrays(np.concatenate([a.real, a.imag], -2), _with_contiguous_rows(b).view(real))
        first, second = np.split(parts.view(a.dtype), 2, -2)
        return first + _times_i(second)
    rows = np.stack([b, _times_i(b)], -2).reshape(*b.shape[:-2], 2 * b.shape[-2], b.shape[-1])
    return matmul_arrays(_with_contiguous_rows(a).view(real), _with_contiguous_rows(rows).view(real)).view(a.dtype)


def _times_i(x: Array) -> Array:
    """With no multiplication, which would turn an infinite part into NaN."""
    result = np.empty(x.shape, x.dtype)
    result.real, result.imag = -x.imag, x.real
    return result


def _with_contiguous_rows(x: Array) -> Array:
    return x if x.strides[-1] == x.itemsize else x.copy()


def _for_blas(x: Array) -> Array:
    """BLAS takes matrices whose rows, or whose columns, are contiguous and do not overlap."""
    if x.flags.forc:
        return x
    (rows, columns), (down, across), item = x.shape[-2:], x.strides[-2:], x.itemsize
    fits = (across == item and down >= columns * item) or (down == item and across >= rows * item)
    return x if fits else x.copy()
