"""Special functions: the error function and normal integrals, gamma functions, Bessel functions and polynomials."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Unpack

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import Derivatives, composite, pointwise
from rushlight._core.elementwise import FLOAT_ONLY, TO_FLOAT, PointwiseOp
from rushlight._core.errors import DomainError
from rushlight._core.op import Function
from rushlight._core.registry import Forms
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.checks import check_not_bool, check_not_negative
from rushlight._ops.operands import Operand, float_dtype_of, in_dtype
from rushlight._ops.pointwise import erf_kernel
from rushlight._ops.pointwise.erf_coefficients import ERFINV, ERFINV_TAIL
from rushlight._ops.pointwise.selection import keep, select


def _by_decomposition(
    schema: str, *, vjp: Derivatives = None, **forms: Unpack[Forms]
) -> Callable[[Function], PointwiseOp]:
    """Declare a pointwise function that NumPy lacks."""

    def declare(decomposition: Function) -> PointwiseOp:
        def kernel(*operands: Array) -> Array:
            return op._run_decomposition(*map(np.asarray, operands))

        op = pointwise(
            schema, doc=decomposition.__doc__, promote=TO_FLOAT, vjp=vjp, decomposition=decomposition, **forms
        )(kernel)
        return op

    return declare


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The sum of coefficients[k] * x^k, of degree 1 or more."""
    total = x * coefficients[-1]
    for coefficient in reversed(coefficients[1:-1]):
        total = x * (total + coefficient)
    return total + coefficients[0]


_SLOPE_AT_ZERO = 2 / math.sqrt(math.pi)


@pointwise(
    "erf(Tensor self) -> Tensor",
    promote=TO_FLOAT,
    vjp=lambda grad, self: grad * (_SLOPE_AT_ZERO * (-(self * self)).exp()),
    inplace="function",
    also="special",
    work=8,
)
def erf(x: Array) -> Array:
    """The error function: 2 / sqrt(pi) times the integral of exp(-t^2) from 0 to x."""
    return erf_kernel.erf(x)


@pointwise(
    "erfc(Tensor self) -> Tensor",
    promote=TO_FLOAT,
    vjp=lambda grad, self: grad * (-_SLOPE_AT_ZERO * (-(self * self)).exp()),
    inplace="function",
    also="special",
)
def erfc(x: Array) -> Array:
    """1 - erf(x), accurate for large x."""
    return erf_kernel.erfc(x)


@_by_decomposition(
    "erfinv(Tensor self) -> Tensor",
    vjp=lambda grad, out: grad * ((out * out).exp() / _SLOPE_AT_ZERO),
    inplace=True,
    also="special",
)
def erfinv(y: Tensor) -> Tensor:
    """The inverse of the error function."""
    if y.dtype is not dtypes.float64:
        narrow = y.float()
        depth = -((1 - narrow) * (1 + narrow)).log()
        ratio = select(depth < 4, _polynomial(depth - 2, ERFINV[32]), _polynomial(depth.sqrt() - 3, ERFINV_TAIL[32]))
        return in_dtype(narrow * ratio, y.dtype)
    # Winitzki's closed form is good to a few digits, and each step of Halley's method triples them.
    target = y.abs()
    logarithm = (-(target * target)).log1p()
    centre = 2 / (math.pi * 0.147) + logarithm / 2
    x = ((centre * centre - logarithm / 0.147).sqrt() - centre).sqrt()
    for _ in range(3):
        excess = select(target < 0.5, erf(x) - target, (1 - target) - erfc(x))
        x = x - excess / (_SLOPE_AT_ZERO * (-(x * x)).exp() + x * excess)
    return select(target == 1, math.inf, x).copysign(y)


_ROOT_TWO, _ROOT_PI, _ROOT_TWO_PI = math.sqrt(2), math.sqrt(math.pi), math.sqrt(2 * math.pi)

# Beyond this erfc is about to underflow, and the series in -1 / (2x^2), of the odd double factorials, has 16 digits.
_ERFCX_ASYMPTOTIC_FROM = 25
_DOUBLE_FACTORIALS = (1, 1, 3, 15, 105, 945, 10395, 135135)
# Below this, 2p - 1 has lost too many of p's digits.
_TAIL = 1e-3


@_by_decomposition(
    "erfcx(Tensor self) -> Tensor", vjp=lambda grad, self, out: grad * 2 * (self * out - 1 / _ROOT_PI), module="special"
)
def erfcx(x: Tensor) -> Tensor:
    """exp(x^2) * erfc(x), without overflow for large x."""
    wide = in_dtype(x, dtypes.float64)
    far = _polynomial(-0.5 / (wide * wide), _DOUBLE_FACTORIALS) / (wide * _ROOT_PI)
    return in_dtype(select(wide > _ERFCX_ASYMPTOTIC_FROM, far, (wide * wide).exp() * erfc(wide)), x.dtype)


@composite("ndtr(Tensor self) -> Tensor", module="special")
def ndtr(x: Tensor) -> Tensor:
    """The probability that a standard normal variable is below x."""
    return erfc(in_dtype(x, float_dtype_of(x)) / -_ROOT_TWO) / 2


@_by_decomposition("log_ndtr(Tensor self) -> Tensor", vjp=lambda grad, self: grad * _hazard(self), module="special")
def log_ndtr(x: Tensor) -> Tensor:
    """log(ndtr(x)), without underflow."""
    scaled = in_dtype(x, dtypes.float64) / _ROOT_TWO
    lower = (erfcx(-scaled) / 2).log() - scaled * scaled
    return in_dtype(select(scaled < 0, lower, (erfc(scaled) / -2).log1p()), x.dtype)


def _hazard(x: Tensor) -> Tensor:
    """The density over `ndtr`. Each side gets only arguments at which it, and so its gradient, is finite."""
    below, above = select(x < 0, x, 0), select(x < 0, 0, x)
    return select(x < 0, 2 / erfcx(below / -_ROOT_TWO), (above * above / -2).exp() / ndtr(above)) / _ROOT_TWO_PI


@_by_decomposition(
    "ndtri(Tensor self) -> Tensor", vjp=lambda grad, out: grad * _ROOT_TWO_PI * (out * out / 2).exp(), module="special"
)
def ndtri(probability: Tensor) -> Tensor:
    """The inverse of `ndtr`."""
    wide = in_dtype(probability, dtypes.float64)
    tail = wide.minimum(1 - wide)
    target = tail.log()
    # The leading term of the tail's expansion gives two digits, and each step of Newton's method doubles them.
    x = -(-2 * target - (-4 * math.pi * target).log()).sqrt()
    for _ in range(3):
        x = x - (log_ndtr(x) - target) / _hazard(x)
    in_tail = (tail > 0) & (tail < _TAIL)
    return in_dtype(select(in_tail, x.copysign(wide - 0.5), _ROOT_TWO * erfinv(2 * wide - 1)), probability.dtype)


# From this argument on, the terms with the Bernoulli numbers B2 to B14 give digamma and trigamma to 16 digits.
_ASYMPTOTIC_FROM = 12
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_DIGAMMA_SERIES = [each / (2 * k + 2) for k, each in enumerate(_BERNOULLI)]
_STIRLING_SERIES = [each / (2 * k + 1) for k, each in enumerate(_DIGAMMA_SERIES[:5])]
_FEW_GAMMAS = 256  # Python finds as many in the time that NumPy's calls take to start
_LATER_STEPS = np.arange(1.0, _ASYMPTOTIC_FROM)[:, None]
_BLOCK = 4096  # elements, whose temporaries stay in the cache


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # at a pole, or beyond the largest float
        return math.inf


def _log_gammas(x: Array) -> Array:
    return np.fromiter(map(_log_gamma, x.tolist()), np.float64, x.size)


def _rough_log_gammas(x: Array) -> Array:
    """By Stirling's series at x + 6. Its error of up to 1e-11 shows in float32 only near the zeros, at 1 and 2."""
    far, ends = x + 6, x * (x + 5)
    rising = ends * (ends + 4) * (ends + 6)  # x (x + 1) ... (x + 5)
    total = (far - 0.5) * np.log(far) + far * (_series(_STIRLING_SERIES, far) - 1) - np.log(rising / _ROOT_TWO_PI)
    unsure = np.flatnonzero(~((x > 0) & (x < 1e20) & (np.abs(total) > 1e-3)))
    total[unsure] = _log_gammas(x[unsure])
    return total


def _series(coefficients: Sequence[float], x: Array) -> Any:
    """The sum of coefficients[k] / x^(2k + 2)."""
    inverse_square, total = 1 / (x * x), 0.0
    for coefficient in reversed(coefficients):
        total = (total + coefficient) * inverse_square
    return total


def _in_blocks(function: Callable[[Array], Array], x: Array) -> Array:
    """Apply a function of float64 vectors."""
    flat, result = x.reshape(-1), np.empty(x.size, x.dtype)
    for start in range(0, x.size, _BLOCK):
        result[start : start + _BLOCK] = function(flat[start : start + _BLOCK].astype(np.float64))
    return result.reshape(x.shape)


@pointwise(
    "lgamma(Tensor self) -> Tensor",
    promote=TO_FLOAT,
    vjp=lambda grad, self: grad * self.digamma(),
    inplace=True,
    also="special.gammaln",
)
def lgamma(x: Array) -> Array:
    """The logarithm of the magnitude of the gamma function."""
    if x.dtype == np.float32 and x.size > _FEW_GAMMAS:
        return _in_blocks(_rough_log_gammas, x)
    return _log_gammas(x.ravel()).reshape(x.shape)


def _reflected(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """In float64: where x is negative, 1 - x there and x elsewhere, and pi times the fraction of the negative ones."""
    x = in_dtype(x, dtypes.float64)
    negative = x < 0
    return negative, select(negative, 1 - x, x), math.pi * select(negative, x - x.round(), 0.25)


@pointwise(
    "digamma(Tensor self) -> Tensor",
    promote=TO_FLOAT,
    vjp=lambda grad, self: grad * _trigamma(self),
    inplace=True,
    also="special special.psi",
)
def digamma(x: Array) -> Array:
    """The derivative of `lgamma`."""
    return _in_blocks(_digamma_of_block, x)


def _digamma_of_block(x: Array) -> Array:
    negative = x < 0
    positive = np.where(negative, 1 - x, x)
    far = positive + _ASYMPTOTIC_FROM
    total = (
        np.log(far) - 0.5 / far - _series(_DIGAMMA_SERIES, far) - 1 / positive - (1 / (positive + _LATER_STEPS)).sum(0)
    )
    if negative.any():
        angle = np.pi * (x[negative] - x[negative].round())
        total[negative] -= np.where(angle == 0, np.nan, np.pi / np.tan(angle))
    return total


@digamma.decomposes
def _digamma(x: Tensor) -> Tensor:
    negative, positive, angle = _reflected(x)
    far = positive + _ASYMPTOTIC_FROM
    total = far.log() - 0.5 / far - _polynomial(1 / (far * far), [0, *_DIGAMMA_SERIES])
    total = total - 1 / positive
    for step in range(1, _ASYMPTOTIC_FROM):
        total = total - 1 / (positive + step)
    return in_dtype(select(angle == 0, math.nan, total - keep(negative, math.pi / angle.tan())), x.dtype)


def _trigamma(x: Tensor) -> Tensor:
    negative, positive, angle = _reflected(x)
    far = positive + _ASYMPTOTIC_FROM
    total = (1 + 0.5 / far + _polynomial(1 / (far * far), [0, *_BERNOULLI])) / far
    for step in range(_ASYMPTOTIC_FROM):
        total = total + (positive + step) ** -2
    return in_dtype(select(negative, (math.pi / angle.sin()) ** 2 - total, total), x.dtype)


_PRECISION = 1e-15
# For a larger shape the series would take thousands of terms, and a normal distribution is as close as rounding allows.
_NORMAL_FROM = 1e7


def _positive_zeta(power: Tensor, start: Tensor) -> Tensor:
    """The first terms one by one, and the rest by the Euler-Maclaurin formula."""
    far = start + _ASYMPTOTIC_FROM
    rest, factor = far / (power - 1) + 0.5, power / far
    for k, bernoulli in enumerate(_BERNOULLI, start=1):
        rest = rest + factor * (bernoulli / math.factorial(2 * k))
        factor = factor * (power + (2 * k - 1)) * (power + 2 * k) / (far * far)
    first = far**-power
    total = keep(first != 0, first * rest)
    for step in reversed(range(_ASYMPTOTIC_FROM)):
        total = total + (start + step) ** -power
    return total


def _zeta_slope(grad: Tensor, self: Operand, other: Tensor) -> Tensor:
    power = in_dtype(self, grad.dtype)
    return grad * -power * zeta(power + 1, other)


@_by_decomposition("zeta(Tensor self, Tensor other) -> Tensor", vjp={"other": _zeta_slope}, module="special")
def zeta(x: Tensor, q: Tensor) -> Tensor:
    """The Hurwitz zeta function: the sum of (k + q)^-x for k from 0. Only q can have a gradient."""
    power, start = in_dtype(x, dtypes.float64), in_dtype(q, dtypes.float64)
    negative, fraction = start <= 0, start - start.floor()
    # The terms with a negative base mirror the first few of the series from 1 - fraction.
    mirrored = (1 - 2 * (power % 2)) * (_positive_zeta(power, 1 - fraction) - _positive_zeta(power, 1 - start))
    total = _positive_zeta(power, select(negative, fraction, start))
    total = select(negative, select(power == power.floor(), total + mirrored, math.nan), total)
    at_pole = (power == 1) | (negative & (fraction == 0))
    return in_dtype(select(power < 1, math.nan, select(at_pole, math.inf, total)), x.dtype)


@composite("polygamma(int n, Tensor self) -> Tensor", variants="function", also="special")
def polygamma(order: int, x: Tensor) -> Tensor:
    """The n-th derivative of `digamma`."""
    check_not_negative("the order", order)
    if order == 0:
        return digamma(x)
    x = in_dtype(x, float_dtype_of(x))
    if order == 1:
        return _trigamma(x)
    factorial = lgamma(in_dtype(order + 1, dtypes.float64)).exp()
    return in_dtype((-1) ** (order + 1) * factorial * zeta(order + 1, in_dtype(x, dtypes.float64)), x.dtype)


@composite("polygamma.method(Tensor self, int n) -> Tensor", variants="method", inplace=True)
def polygamma_of_self(x: Tensor, order: int) -> Tensor:
    """The n-th derivative of `digamma`."""
    return polygamma.function(order, x)


@composite("mvlgamma(Tensor self, int p) -> Tensor", inplace=True, also="special.multigammaln")
def mvlgamma(x: Tensor, dimensions: int) -> Tensor:
    """The logarithm of the multivariate gamma function of dimension p, for x above (p - 1) / 2."""
    if dimensions < 1:
        raise DomainError(f"p must be at least 1, got {dimensions}")
    check_not_bool(x.dtype)
    x = in_dtype(x, float_dtype_of(x))
    halves = in_dtype(iota(dimensions), x.dtype) / 2
    return lgamma(x.unsqueeze(-1) - halves).sum(-1) + dimensions * (dimensions - 1) / 4 * math.log(math.pi)


def _lower_series(shape: Array, x: Array) -> Array:
    """The sum of x^k / (a (a + 1) ... (a + k)), which converges quickly for x < a + 1."""
    term = total = 1 / shape
    for k in itertools.count(1):
        term = term * x / (shape + k)
        total = total + term
        if not (term > _PRECISION * total).any():
            break
    return total


def _upper_fraction(shape: Array, x: Array) -> Array:
    """Legendre's continued fraction, which converges quickly for x >= a + 1, by the ratios of its convergents."""
    total = below = 1 / (x + 1 - shape)
    above, pending = np.full_like(x, np.inf), np.ones(x.shape, bool)
    for k in itertools.count(1):
        numerator, denominator = k * (shape - k), x + (2 * k + 1) - shape
        below, above = 1 / (denominator + numerator * below), denominator + numerator / above
        total = np.where(pending, total * below * above, total)
        pending &= abs(below * above - 1) > _PRECISION
        if not pending.any():
            break
    return total


def _incomplete_gamma(shape: Array, x: Array, upper: bool) -> Array:
    """Whichever of the two parts is the smaller is computed directly."""
    shape, x = np.broadcast_arrays(np.asarray(shape, np.float64), np.asarray(x, np.float64))
    is_lower = (x < shape + 1) & (shape != 0)
    part = np.where((shape >= 0) & (x >= 0) & ((shape != x) | (x > 0) & (x < np.inf)), 0.0, np.nan)
    ordinary = (shape > 0) & (x > 0) & np.isfinite(shape) & np.isfinite(x)
    for chosen, expansion in ((is_lower, _lower_series), (~is_lower, _upper_fraction)):
        chosen = chosen & ordinary & (shape < _NORMAL_FROM)
        a, at = shape[chosen], x[chosen]
        part[chosen] = expansion(a, at) * np.exp(a * np.log(at) - at - lgamma.kernel(a))
    chosen = ordinary & (shape >= _NORMAL_FROM)  # where the cube root of a gamma variable is all but normal
    a, at = shape[chosen], x[chosen]
    deviation = (np.cbrt(at / a) - 1 + 1 / (9 * a)) * np.sqrt(4.5 * a)
    part[chosen] = erfc.kernel(np.where(is_lower[chosen], -deviation, deviation)) / 2
    return np.where(is_lower == upper, 1 - part, part)


def _density(shape: Operand, x: Operand, like: Tensor) -> Tensor:
    shape, x = in_dtype(shape, like.dtype), in_dtype(x, like.dtype)
    return ((shape - 1) * x.log() - x - lgamma(shape)).exp()


@pointwise(
    "igamma(Tensor self, Tensor other) -> Tensor",
    promote=FLOAT_ONLY,
    vjp={"other": lambda grad, self, other: grad * _density(self, other, grad)},
    inplace=True,
    also="special.gammainc",
)
def igamma(shape: Array, x: Array) -> Array:
    """The integral of t^(a - 1) exp(-t) / gamma(a) from 0 to x, where a is `self`. Only x can have a gradient."""
    return _incomplete_gamma(shape, x, upper=False)


@pointwise(
    "igammac(Tensor self, Tensor other) -> Tensor",
    promote=FLOAT_ONLY,
    vjp={"other": lambda grad, self, other: -grad * _density(self, other, grad)},
    inplace=True,
    also="special.gammaincc",
)
def igammac(shape: Array, x: Array) -> Array:
    """1 - igamma(a, x), accurate for large x."""
    return _incomplete_gamma(shape, x, upper=True)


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
    near = _polynomial(x * x / 4, powers) * (x / 2) ** order * (-x).exp()
    return select(x < _BESSEL_ASYMPTOTIC_FROM, near, _polynomial(1 / x, inverses) / (2 * math.pi * x).sqrt())


def _undamped(x: Tensor, order: int) -> Tensor:
    return _damped(x, order) * in_dtype(x, dtypes.float64).abs().exp()


def _over_argument(values: Tensor, x: Tensor) -> Tensor:
    """values / x, for a function of order 1, whose slope at zero is a half."""
    return select(x == 0, 0.5, values / select(x == 0, 1, x))


@_by_decomposition("i0(Tensor self) -> Tensor", inplace=True, also="special")
def i0(x: Tensor) -> Tensor:
    """The modified Bessel function of the first kind, of order 0."""
    return in_dtype(_undamped(x, 0), x.dtype)


@_by_decomposition("i0e(Tensor self) -> Tensor", module="special")
def i0e(x: Tensor) -> Tensor:
    """exp(-|x|) * i0(x)."""
    return in_dtype(_damped(x, 0), x.dtype)


@_by_decomposition("i1(Tensor self) -> Tensor", module="special")
def i1(x: Tensor) -> Tensor:
    """The modified Bessel function of the first kind, of order 1."""
    return in_dtype(_undamped(x, 1), x.dtype).copysign(x)


@_by_decomposition("i1e(Tensor self) -> Tensor", module="special")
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
