"""Arithmetic on polynomials with integer coefficients, in factors that are known only by number."""

from __future__ import annotations

Monomial = tuple[int, ...]
"""A product of factors, by their numbers, in descending order."""
Terms = dict[Monomial, int]
"""A polynomial: the coefficient of each monomial, which is not zero."""


def add(left: Terms, right: Terms, sign: int = 1) -> Terms:
    total = dict(left)
    for monomial, coefficient in right.items():
        total[monomial] = total.get(monomial, 0) + sign * coefficient
        if not total[monomial]:
            del total[monomial]
    return total


def multiply(left: Terms, right: Terms) -> Terms:
    total: Terms = {}
    for first, a in left.items():
        for second, b in right.items():
            monomial = tuple(sorted(first + second, reverse=True)) if first and second else first or second
            total[monomial] = total.get(monomial, 0) + a * b
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def without(monomial: Monomial, divisor: Monomial) -> Monomial | None:
    rest = list(monomial)
    for factor in divisor:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)
