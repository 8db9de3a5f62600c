"""Fit the polynomials behind the elementary functions, and write the modules that hold them. Needs mpmath.

Each is a minimax fit, weighted so that what it minimises is the relative error of the finished function:

    python tools/fit_polynomials.py
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mpmath import mp, mpf

PACKAGE = Path(__file__).parent.parent / "src" / "rushlight"
PRECISION = {32: 24, 64: 53}
POINTS = 250
ROUNDS = 20

# Past these limits the functions round to a constant.
TANH_LIMIT = {32: 10.0, 64: 20.0}
ERF_LIMIT = {32: 4.125, 64: 6.125}
ERFC_LIMIT = 27.5
ERFC_CENTRE = 3.0
# Up to here, a multiple of each leading piece of pi / 2 is exact.
HALF_PI_REACH = {32: 2.0**13, 64: 2.0**20}

mp.dps = 100

Curve = Callable[[mpf], mpf]


@dataclass(frozen=True)
class Fit:
    """P(variable(x)) should be `wanted(x)` from `low` to `high`. An error in P reaches the result times `weight(x)`."""

    wanted: Curve
    weight: Curve
    low: float
    high: float
    terms: int
    variable: Curve = lambda x: x

    def solve(self, precision: int) -> tuple[list[mpf], mpf]:
        """Coefficients of `precision` bits, lowest power first, and the largest relative error that they leave."""
        middle, radius = (mpf(self.high) + self.low) / 2, (mpf(self.high) - self.low) / 2
        xs = [middle + radius * mp.cospi(mpf(2 * index + 1) / (2 * POINTS)) for index in range(POINTS)]
        residual = [self.wanted(x) * self.weight(x) for x in xs]
        columns = [[self.variable(x) ** power * self.weight(x) for x in xs] for power in range(self.terms)]

        # Lawson's algorithm: least squares, with ever more emphasis on the points that are fitted worst.
        emphasis = [mpf(1)] * POINTS
        for _ in range(ROUNDS):
            trial = least_squares(columns, residual, emphasis)
            errors = [abs(mp.fdot(row, trial) - goal) for *row, goal in zip(*columns, residual, strict=True)]
            emphasis = [old * error for old, error in zip(emphasis, errors, strict=True)]

        # Rounding one coefficient at a time lets the later ones make up for it.
        coefficients = []
        for power, column in enumerate(columns):
            coefficients.append(rounded(least_squares(columns[power:], residual, emphasis)[0], precision))
            residual = [goal - coefficients[-1] * entry for goal, entry in zip(residual, column, strict=True)]
        return coefficients, max(map(abs, residual))


def least_squares(columns: list[list[mpf]], goal: list[mpf], emphasis: list[mpf]) -> list[mpf]:
    stressed = [[entry * stress for entry, stress in zip(column, emphasis, strict=True)] for column in columns]
    normal = mp.matrix([[mp.fdot(left, right) for right in columns] for left in stressed])
    return list(mp.lu_solve(normal, mp.matrix([mp.fdot(left, goal) for left in stressed])))


def rounded(number: mpf, precision: int) -> mpf:
    with mp.workprec(precision):
        return +number


def pieces(number: mpf, *precisions: int) -> list[mpf]:
    """Floats with so many bits each, whose sum is as near `number` as it can be."""
    parts: list[mpf] = []
    for precision in precisions:
        parts.append(rounded(number - sum(parts), precision))
    return parts


def square(x: mpf) -> mpf:
    return x * x


def exp_fit(radius: float, terms: int, result: Curve) -> Fit:
    """exp(x) = 1 + x + x^2 P(x)."""
    return Fit(lambda x: (mp.expm1(x) - x) / x**2, lambda x: x**2 / abs(result(x)), -radius, radius, terms)


def log_fit(terms: int) -> Fit:
    """2 atanh(x) = 2 x + x^3 P(x^2)."""
    return Fit(lambda x: 2 * (mp.atanh(x) - x) / x**3, lambda x: x**2 / 2, 0, 0.1716, terms, square)


def sin_fit(terms: int) -> Fit:
    """sin(x) = x + x^3 P(x^2)."""
    return Fit(lambda x: (mp.sin(x) - x) / x**3, lambda x: x**3 / mp.sin(x), 0, 0.787, terms, square)


def cos_fit(terms: int) -> Fit:
    """cos(x) = 1 + x^2 P(x^2)."""
    return Fit(lambda x: (mp.cos(x) - 1) / x**2, lambda x: x**2 / mp.cos(x), 0, 0.787, terms, square)


def sigmoid_fit(curve: Curve, knee: mpf, limit: float, terms: int, bits: int) -> Fit:
    """curve(x) = u / sqrt(u^2 + knee), where u = x + x^3 P(x^2)."""

    def stretched(x: mpf) -> mpf:
        return curve(x) * mp.sqrt(knee / (1 - curve(x) ** 2))

    def weight(x: mpf) -> mpf:
        # Where the curve rounds to one, u hardly matters, but it must stay large. The floor sees to that.
        return x**3 / stretched(x) * max(1 - curve(x) ** 2, 2.0 ** (2 - PRECISION[bits]))

    return Fit(lambda x: (stretched(x) - x) / x**3, weight, 0, limit, terms, square)


def tanh_fit(terms: int, bits: int) -> Fit:
    return sigmoid_fit(mp.tanh, mpf(1), TANH_LIMIT[bits], terms, bits)


def erf_fit(terms: int, bits: int) -> Fit:
    return sigmoid_fit(mp.erf, mp.pi / 4, ERF_LIMIT[bits], terms, bits)


def erfc_fit(terms: int) -> Fit:
    """erfc(x) = exp(-x^2) / (1 + x P((x - centre) / (x + centre)))."""

    def scaled(x: mpf) -> mpf:
        return mp.erfc(x) * mp.exp(x * x)

    def variable(x: mpf) -> mpf:
        return (x - ERFC_CENTRE) / (x + ERFC_CENTRE)

    return Fit(lambda x: (1 / scaled(x) - 1) / x, lambda x: x * scaled(x), 0, ERFC_LIMIT, terms, variable)


def erfinv_fit(in_tail: bool, terms: int) -> Fit:
    """erfinv(y) = y P(u), where w = -log(1 - y^2), and u is w - 2 for w up to 4, and sqrt(w) - 3 from there to 16."""

    def ratio(u: mpf) -> mpf:
        y = mp.sqrt(-mp.expm1(-((u + 3) ** 2 if in_tail else u + 2)))
        return mp.erfinv(y) / y

    reach = 1 if in_tail else 2
    return Fit(ratio, lambda u: 1 / ratio(u), -reach, reach, terms)


def table(name: str, entries: dict[int, Fit] | dict[int, list[mpf]]) -> str:
    """The source of a dict from a float's width in bits to a tuple of numbers."""
    lines = [f"{name}: dict[int, tuple[float, ...]] = {{"]
    for bits, entry in entries.items():
        numbers = entry
        if isinstance(entry, Fit):
            numbers, error = entry.solve(PRECISION[bits])
            lines.append(f"    # Relative error {float(error):.1e}.")
        lines += [f"    {bits}: (", *(f"        {float(number)!r}," for number in numbers), "    ),"]
    return "\n".join([*lines, "}"])


def write(path: str, subject: str, *definitions: str) -> None:
    docstring = (
        f'"""Constants for {subject}, by the width of the float. Polynomials start at the lowest power.\n\n'
        'Written by tools/fit_polynomials.py, which says what each one approximates. Do not edit.\n"""'
    )
    (PACKAGE / path).write_text("\n\n".join([docstring, *definitions]) + "\n")


def main() -> None:
    write(
        "_ops/pointwise/erf_coefficients.py",
        "the error function",
        f"ERF_LIMIT = {ERF_LIMIT}\nERF_KNEE = {float(mp.pi / 4)}",
        table("ERF", {32: erf_fit(8, bits=32), 64: erf_fit(28, bits=64)}),
        f"ERFC_LIMIT = {ERFC_LIMIT}\nERFC_CENTRE = {ERFC_CENTRE}",
        table("ERFC", {64: erfc_fit(25)}),
        table("ERFINV", {32: erfinv_fit(False, 9)}),
        table("ERFINV_TAIL", {32: erfinv_fit(True, 10)}),
    )
    write(
        "_backends/cpu/codegen/coefficients.py",
        "the elementary functions",
        table("LN2", {32: pieces(mp.ln2, 16, 24), 64: pieces(mp.ln2, 42, 53)}),
        table("HALF_PI", {32: pieces(mp.pi / 2, 11, 11, 11, 24), 64: pieces(mp.pi / 2, 33, 33, 33, 53)}),
        f"HALF_PI_REACH = {HALF_PI_REACH}",
        table("EXP", {32: exp_fit(0.6932, 6, mp.exp), 64: exp_fit(0.6932, 12, mp.exp)}),
        table("EXPM1", {32: exp_fit(0.3466, 5, mp.expm1), 64: exp_fit(0.3466, 10, mp.expm1)}),
        table("LOG", {32: log_fit(3), 64: log_fit(7)}),
        table("SIN", {32: sin_fit(3), 64: sin_fit(6)}),
        table("COS", {32: cos_fit(4), 64: cos_fit(7)}),
        f"TANH_LIMIT = {TANH_LIMIT}",
        table("TANH", {32: tanh_fit(5, bits=32), 64: tanh_fit(13, bits=64)}),
    )


if __name__ == "__main__":
    main()
