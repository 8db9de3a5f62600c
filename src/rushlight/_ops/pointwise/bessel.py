"""Bessel functions, and the Airy function."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence

from rushlight._core import dtypes
from rushlight._core.declare import composite, pointwise
from rushlight._core.elementwise import TO_FLOAT
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.operands import float_dtype_of, in_dtype
from rushlight._ops.pointwise.approximation import by_decomposition, polynomial
from rushlight._ops.pointwise.selection import select

# With this many terms each, the power series below the boundary and the asymptotic one above it reach 16 digits.
_BESSEL_ASYMPTOTIC_FROM = 20
_POWER_TERMS, _ASYMPTOTIC_TERMS = 36, 22


def _running_products(ratios: Sequence[float]) -> list[float]:
    return list(itertools.accumulate(ratios, operator.mul, initial=1.0))


def _damped(x: Tensor, order: int) -> Tensor:
    """exp(-|x|) * I(|x|), of order 0 or 1, in float64."""
    x = in_dtype(x, dtypes.float64).abs()
    powers = _running_products([1 / (k * (k + order)) for k in range(1, _POWER_TERMS)])
    inverses = _running_products([((2 * k - 1) ** 2 - 4 * order) / (8 * k) for k in range(1, _ASYMPTOTIC_TERMS)])
    near = polynomial(x * x / 4, powers) * (x / 2) ** order * (-x).exp()
    return select(x < _BESSEL_ASYMPTOTIC_FROM, near, polynomial(1 / x, inverses) / (2 * math.pi * x).sqrt())


def _undamped(x: Tensor, order: int) -> Tensor:
    return _damped(x, order) * in_dtype(x, dtypes.float64).abs().exp()


def _over_argument(values: Tensor, x: Tensor) -> Tensor:
    """values / x, for a function of order 1, whose slope at zero is a half."""
    return select(x == 0, 0.5, values / select(x == 0, 1, x))


@by_decomposition("i0(Tensor self) -> Tensor", inplace=True, also="special")
def i0(x: Tensor) -> Tensor:
    """The modified Bessel function of the first kind, of order 0."""
    return in_dtype(_undamped(x, 0), x.dtype)


@by_decomposition("i0e(Tensor self) -> Tensor", module="special")
def i0e(x: Tensor) -> Tensor:
    """exp(-|x|) * i0(x)."""
    return in_dtype(_damped(x, 0), x.dtype)


@by_decomposition("i1(Tensor self) -> Tensor", module="special")
def i1(x: Tensor) -> Tensor:
    """The modified Bessel function of the first kind, of order 1."""
    return in_dtype(_undamped(x, 1), x.dtype).copysign(x)


@by_decomposition("i1e(Tensor self) -> Tensor", module="special")
def i1e(x: Tensor) -> Tensor:
    """exp(-|x|) * i1(x)."""
    return in_dtype(_damped(x, 1), x.dtype).copysign(x)


i0.vjp("self")(lambda grad, self: grad * i1(self))
i0e.vjp("self")(lambda grad, self, out: grad * (i1e(self) - self.sign() * out))
i1.vjp("self")(lambda grad, self, out: grad * (i0(self) - _over_argument(out, self)))
i1e.vjp("self")(lambda grad, self, out: grad * (i0e(self) - _over_argument(out, self) - self.sign() * out))


@composite("modified_bessel_i0(Tensor self) -> Tensor", module="special")
def modified_bessel_i0(x: Tensor) -> Tensor:
    """`i0`, with no gradient."""
    return i0(x.detach())


@composite("modified_bessel_i1(Tensor self) -> Tensor", module="special")
def modified_bessel_i1(x: Tensor) -> Tensor:
    """`i1`, with no gradient."""
    return i1(x.detach())


@composite("spherical_bessel_j0(Tensor self) -> Tensor", module="special")
def spherical_bessel_j0(x: Tensor) -> Tensor:
    """sin(x) / x, with no gradient."""
    x = in_dtype(x.detach(), float_dtype_of(x))
    return select(x == 0, 1, select(x.abs() == math.inf, 0, x.sin() / x))


def _declare_from_scipy(name: str, counterpart: str, doc: str) -> None:
    def kernel(x: Array) -> Array:
        try:
            from scipy import special
        except ImportError as error:
            raise ImportError(f"special.{name} needs SciPy: pip install 'rushlight[scipy]'") from error
        values = getattr(special, counterpart)(x.astype(float))
        return values[0] if isinstance(values, tuple) else values  # the Airy functions come together

    schema, doc = f"{name}(Tensor self) -> Tensor", f"{doc} It has no gradient, and needs SciPy."
    pointwise(schema, doc=doc, promote=TO_FLOAT, module="special", can_fail=True)(kernel)  # in importing SciPy


_declare_from_scipy("airy_ai", "airy", "The Airy function Ai.")
for _order in "01":
    for _name, _counterpart, _what in (
        ("bessel_j", "j{}", "The Bessel function of the first kind"),
        ("bessel_y", "y{}", "The Bessel function of the second kind"),
        ("modified_bessel_k", "k{}", "The modified Bessel function of the second kind"),
        ("scaled_modified_bessel_k", "k{}e", "exp(x) times the modified Bessel function of the second kind"),
    ):
        _declare_from_scipy(_name + _order, _counterpart.format(_order), f"{_what}, of order {_order}.")
