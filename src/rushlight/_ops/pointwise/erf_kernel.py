"""The error function and its complement for float32 and float64 arrays, which NumPy lacks."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from rushlight._core.op import quietly
from rushlight._core.storage import Array
from rushlight._ops.pointwise.erf_coefficients import ERF, ERF_KNEE, ERF_LIMIT, ERFC, ERFC_CENTRE, ERFC_LIMIT

# A chunk and its two temporaries stay in cache through some twenty passes.
_CHUNK_BYTES = 1 << 18

# A ufunc takes a 0-d array of the right dtype sooner than a Python float.
_ERF_TERMS = {bits: [np.array(term, f"f{bits // 8}") for term in terms] for bits, terms in ERF.items()}
_ERF_BOUNDS = {
    bits: [np.array(each, f"f{bits // 8}") for each in (-limit, limit, ERF_KNEE)] for bits, limit in ERF_LIMIT.items()
}
_ERFC_TERMS = [np.array(term) for term in ERFC[64]]


def erf(x: Array) -> Array:
    """erf of each element, within 4 ulp, in fresh memory."""
    return in_chunks(erf_in_place, x)


def erfc(x: Array) -> Array:
    """1 - erf of each element, within a few ulp however small it is, in fresh memory."""
    return in_chunks(_erfc, x)


def in_chunks(kernel: Callable[[Array], None], x: Array) -> Array:
    """Run `kernel` in place on flat pieces of a copy of x, which is dense with its axes in the order of x's strides."""
    result = np.array(x, order="K")
    elements, step = result.ravel("K"), _CHUNK_BYTES // x.itemsize
    for start in range(0, x.size, step):
        quietly(kernel, elements[start : start + step])
    return result


def erf_in_place(x: Array) -> None:
    """u / sqrt(u^2 + knee), where u = x + x^3 P(x^2): the formula of the compiled erf."""
    bits = 8 * x.itemsize
    low, high, knee = _ERF_BOUNDS[bits]
    np.minimum(np.maximum(x, low, out=x), high, out=x)
    square = np.square(x)
    tail = _polynomial(square, _ERF_TERMS[bits])
    tail *= square
    tail *= x
    x += tail
    np.square(x, out=square)
    square += knee
    x /= np.sqrt(square, out=square)


def _erfc(x: Array) -> None:
    """exp(-x^2) / (1 + x P((x - centre) / (x + centre))), in float64 and mirrored for a negative x."""
    magnitude = np.minimum(np.abs(x, dtype=np.float64), ERFC_LIMIT)
    denominator = 1 + magnitude * _polynomial((magnitude - ERFC_CENTRE) / (magnitude + ERFC_CENTRE), _ERFC_TERMS)
    # Rounding x^2 would cost hundreds of ulp after the exponential. The square of x's leading bits is exact.
    leading = magnitude.astype(np.float32).astype(np.float64)
    upper_tail = np.exp((leading - magnitude) * (leading + magnitude)) / denominator * np.exp(-leading * leading)
    x[:] = np.where(x < 0, 2 - upper_tail, upper_tail)


def _polynomial(x: Array, terms: Sequence[Array]) -> Array:
    total = x * terms[-1]
    for term in terms[-2:0:-1]:
        total += term
        total *= x
    total += terms[0]
    return total
