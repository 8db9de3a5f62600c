"""What the planner can prove about sizes that may vary. None of it leaves a guard."""

from __future__ import annotations

import collections
import functools
import math
import operator
from typing import Any

from rushlight._core.layout import Shape
from rushlight._core.sizes import Dim, estimate, is_at_most, is_same, long_division


def is_empty(shape: Shape) -> bool:
    """Whether the shape is known to have no points. Any other may still have none in some runs."""
    return any(is_same(size, 0) for size in shape)


def is_one_to_one(shape: Shape, strides: Shape) -> bool:
    """Whether each stride is known to pass all that the smaller ones reach."""
    reach = 0
    for size, stride in sorted(zip(shape, strides, strict=True), key=lambda axis: estimate(axis[1])):
        if size != 1 and not is_at_most(reach + 1, stride):
            return False
        reach += stride * (size - 1)
    return True


def constant_factor(size: Any) -> int:
    """The largest number that is known to divide the size."""
    return math.gcd(*size.terms.values()) if type(size) is Dim else size


def divides(divisor: int, size: int) -> bool:
    return is_same(long_division(size, divisor)[1], 0)


def exact_quotient(size: int, divisor: int) -> int:
    """Of a size that the divisor is known to divide, even if that may be zero."""
    return long_division(size, divisor)[0]


def common_divisor(left: int, right: int) -> int:
    """`math.gcd`, or for sizes that vary, the factors that both are seen to have."""
    if type(left) is not Dim and type(right) is not Dim:
        return math.gcd(left, right)
    return _common_divisor(left, right)


@functools.lru_cache(maxsize=1024)
def _common_divisor(left: Any, right: Any) -> int:
    if type(left) is not Dim:
        left, right = right, left
    if type(right) is not Dim:
        return math.gcd(constant_factor(left), right) if right else left
    (own, rest), (other, other_rest) = _factored(left), _factored(right)
    number = math.gcd(constant_factor(left), constant_factor(right))
    shared = left.scope.product((own & other).elements()) * number
    return shared * rest if divides(rest, other_rest) else shared * other_rest if divides(other_rest, rest) else shared


def _factored(size: Any) -> tuple[collections.Counter[int], int]:
    """The factors that all the terms have, and what is left without those and the constant factor."""
    shared: collections.Counter[int] = functools.reduce(operator.and_, map(collections.Counter, size.terms))
    return shared, exact_quotient(size, size.scope.product(shared.elements()) * constant_factor(size))
