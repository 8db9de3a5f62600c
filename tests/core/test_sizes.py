import itertools
import operator
import random

import pytest

from rushlight._core.sizes import (
    SizeScope,
    assume,
    estimate,
    guards_on,
    is_at_most,
    is_same,
    lower_bound,
    maximum,
    minimum,
    only_proofs,
    substituted,
    traced,
    upper_bound,
)


@pytest.fixture
def scope():
    return SizeScope()


def test_equal_polynomials_are_one_object(scope):
    a, b = scope.symbol(5, 2, 64), scope.symbol(7, 2, 64)
    assert (a + 1) * (b - 1) is a * b + b - a - 1
    assert type(a - a) is int and (a + 1) * 128 // ((a + 1) * 32) == 4
    assert divmod(192 * a - 192, 192 * a)[1] is 192 * a - 192
    assert isinstance(a, int) and not scope.guards


def test_bounds_decide_without_a_guard(scope):
    a, b = scope.symbol(5, 2, 64), scope.symbol(7, 2, 64)
    assert a != 1 and a and a * b * 8 > b * 8 and max(a, 1) is a and is_at_most(a, 64)
    with only_proofs():
        assert a != b and a != 5
    assert not is_same(a, 5) and estimate(a * b) == 32 * 32 and not scope.guards


def test_an_open_question_leaves_a_guard(scope):
    a, b = scope.symbol(5, 2, 64), scope.symbol(7, 2, 64)
    assert a < b
    assert scope.checker()(3, 4) and not scope.checker()(4, 4) and not scope.checker()(3, 65)
    assert list(range(a)) == [0, 1, 2, 3, 4] and 1 / b == 1 / 7
    assert scope.checker()(5, 7) and not scope.checker()(4, 7) and not scope.checker()(5, 8)


def test_equalities_are_solved(scope):
    a, b, flat, longer = (scope.symbol(value, 2, 64) for value in (5, 7, 35, 8))
    assert flat * 16 == a * b * 16 and longer == b + 1 and is_same(flat, a * b)
    assert {key: repr(each) for key, each in scope.solved().items()} == {flat: "s0*s1", longer: "s1 + 1"}


@pytest.mark.parametrize("seed", range(60))
def test_random_arithmetic_holds_wherever_its_guards_do(scope, seed):
    rng = random.Random(seed)
    symbols = [scope.symbol(rng.randint(2, 7), 2, 7) for _ in range(2)]
    operations = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, minimum, maximum]
    operations += rng.sample([operator.lt, operator.eq, max], 1)
    constants, sizes, program = [1, 3, -2, 8], [*symbols, 1, 3, -2, 8], []
    for _ in range(12):
        operation, left, right = rng.choice(operations), rng.randrange(len(sizes)), rng.randrange(len(sizes))
        if traced(sizes[right]):
            sizes.append(operation(sizes[left], sizes[right]))
            program.append((operation, left, right))
    holds = scope.checker()
    assert holds(*map(traced, symbols))
    for point in filter(lambda point: holds(*point), itertools.product(range(2, 8), repeat=2)):
        expected = [*point, *constants]
        for operation, left, right in program:
            expected.append(operation(expected[left], expected[right]))
        assert [substituted(size, dict(zip(symbols, point, strict=True))) for size in sizes] == expected
        assert all(lower_bound(size) <= each <= upper_bound(size) for size, each in zip(sizes, expected, strict=True))


def test_quotients_and_extremes_are_bounded_by_their_operands(scope):
    a, b = scope.symbol(5, 2, 64), scope.symbol(7, 2, 64)
    assert -(-a // 4) is (a + 3) // 4 and (8 * a + 4) // 16 is a // 2 and (a - a % 16) // 16 is a // 16
    assert is_at_most(2 * ((a - 3) // 2) + 3, a) and is_at_most(b * (a // 2) * 2, a * b + b)
    assert is_at_most(minimum(a, b), a) and is_at_most(b, maximum(a, b)) and is_same(a // 2 + (a + 1) // 2, a)
    assert (lower_bound(a % 16), upper_bound(a % 16)) == (0, 15) and not scope.guards


def test_what_a_guard_implies_needs_no_other(scope):
    a, b = scope.symbol(5, 2, 64), scope.symbol(7, 2, 64)
    assert not is_at_most(a, b) and a < b
    assert is_at_most(8 * a, 8 * b) and a != b and a <= b + 3 and minimum(a, b) is a and len(scope.guards) == 1


def test_a_symbol_is_solved_in_terms_of_a_quotient(scope):
    half, a = scope.symbol(3, 2, 64), scope.symbol(7, 2, 64)
    assert half == a // 2 and a == a // 7 + 6
    assert scope.solved() == {half: a // 2}


def test_guards_carry_over_to_another_trace(scope):
    _, a, b = (scope.symbol(value, 2, 64) for value in (3, 5, 7))
    assert a % 2 and minimum(a, b) > 3
    for value, holds in (9, True), (8, False):
        other = SizeScope()
        symbols = other.symbol(value, 2, 64), other.symbol(11, 2, 64)
        assert assume(symbols, guards_on((a, b))) is holds
        assert [other.checker()(each, 9) for each in (7, 6)] == [holds, not holds]
        assert not holds or guards_on(symbols) == guards_on((a, b))
