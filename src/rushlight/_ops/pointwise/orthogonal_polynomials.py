"""The polynomials of Chebyshev, Hermite, Laguerre and Legendre."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rushlight._core.declare import pointwise
from rushlight._core.elementwise import TO_FLOAT
from rushlight._core.storage import Array

Recurrence = Callable[[Array, int, Array, Array], Array]
"""From x, a degree k, and the polynomials of degree k and k - 1, to that of degree k + 1."""


def _declare_polynomial(
    name: str, linear: Callable[[Array], Array], recurrence: Recurrence, doc: str, shifted: bool = False
) -> None:
    def kernel(x: Array, degree: Array) -> Array:
        x, degree = np.broadcast_arrays(np.asarray(x, np.float64), np.trunc(degree))
        x = 2 * x - 1 if shifted else x
        values = np.where(degree == 0, 1.0, 0.0)
        previous, current = np.ones_like(x), linear(x)
        for k in range(1, int(degree.max(initial=0, where=np.isfinite(degree))) + 1):
            np.copyto(values, current, where=degree == k)
            previous, current = current, recurrence(x, k, current, previous)
        return values

    schema = f"{'shifted_' * shifted}{name}(Tensor x, Tensor n) -> Tensor"
    doc = f"{doc}{', at 2x - 1' * shifted}. It has no gradient."
    pointwise(schema, doc=doc, promote=TO_FLOAT, module="special")(kernel)


def _declare_chebyshev(letter: str, kind: str, slope: int, intercept: int) -> None:
    for shifted in (False, True):
        _declare_polynomial(
            f"chebyshev_polynomial_{letter}",
            lambda x: slope * x + intercept,
            lambda x, k, current, previous: 2 * x * current - previous,
            f"The Chebyshev polynomial of the {kind} kind",
            shifted,
        )


_declare_chebyshev("t", "first", 1, 0)
_declare_chebyshev("u", "second", 2, 0)
_declare_chebyshev("v", "third", 2, -1)
_declare_chebyshev("w", "fourth", 2, 1)
_declare_polynomial(
    "hermite_polynomial_h",
    lambda x: 2 * x,
    lambda x, k, current, previous: 2 * (x * current - k * previous),
    "The physicists' Hermite polynomial",
)
_declare_polynomial(
    "hermite_polynomial_he",
    lambda x: x,
    lambda x, k, current, previous: x * current - k * previous,
    "The probabilists' Hermite polynomial",
)
_declare_polynomial(
    "laguerre_polynomial_l",
    lambda x: 1 - x,
    lambda x, k, current, previous: ((2 * k + 1 - x) * current - k * previous) / (k + 1),
    "The Laguerre polynomial",
)
_declare_polynomial(
    "legendre_polynomial_p",
    lambda x: x,
    lambda x, k, current, previous: ((2 * k + 1) * x * current - k * previous) / (k + 1),
    "The Legendre polynomial",
)
