"""Sizes that vary, as a user's code sees them."""

import builtins
import copy
import math
import pickle

import numpy as np
import pytest
from support.varying import Varying

import rushlight
from rushlight._core.shown_sizes import retire, shown
from rushlight._core.sizes import SizeScope


def showing(function):
    def step(x):
        with shown(x.shape[0].scope):
            return function(x, x.shape[0])

    return step


FOLLOWED = {
    "root": lambda x, n: x / n**0.5,
    "inverse": lambda x, n: (1 / n) * x - n * 0.25,
    "negative power": lambda x, n: x * n**-0.5 + -(1.5 - n) / (n + 0.5),
    "square": lambda x, n: x + n**2 + (n >> 1) + (n << 2),
    "rounded ratio": lambda x, n: x[: math.ceil(n / 3)].sum(0) + math.floor(n / 2),
    "comparison": lambda x, n: (x > 1 / n) * x,
    "len": lambda x, n: rushlight.ones(len(x), 3) * x,
    "tensor": lambda x, n: x * rushlight.tensor(n) / rushlight.tensor([n / 2, 2, n]),
}


@pytest.mark.parametrize("name", FOLLOWED)
def test_arithmetic_leaves_no_guard(name):
    traced = Varying(showing(FOLLOWED[name]), ("n", 3), grad=True, evaluator="reference", n=(5, 4, 64))
    traced._function = lambda x: FOLLOWED[name](x, len(x))
    assert not traced.guards
    traced.check(n=23)


FIXING = [
    *(hash, str, repr, float, int, math.sqrt, np.sqrt, range, pickle.dumps),
    *(lambda n: f"{n:3}", lambda n: n in {5, 6}, lambda n: {(5, 1): 2}[n, 1], lambda n: n.bit_length()),
    *(lambda n: n | 2, lambda n: 2**n, lambda n: round(n / 3), lambda n: n / 2 > 3, lambda n: {2.5: 1}[n / 2]),
    *(lambda n: (-n) ** 0.5, lambda n: np.float32(2) * n, lambda n: [0] * n, lambda n: n == np.int64(5)),
]


@pytest.mark.parametrize("use", FIXING)
def test_what_needs_the_number_fixes_it_and_names_the_line(use):
    scope = SizeScope()
    n = scope.symbol(5, 2, 64)
    with shown(scope):
        found = use(n)
    assert pickle.loads(found) == 5 if use is pickle.dumps else found == use(5)
    assert not scope.checker()(6)
    assert {location.file for location in scope.guards.values()} == {__file__}
    assert type(builtins.len) is type(abs)


def test_a_division_is_guarded_against_zero():
    scope = SizeScope()
    n = scope.symbol(5, 2, 64)
    with shown(scope):
        quotient = 1 / (n - 3)
    assert [scope.checker()(size) for size in (3, 4, 9)] == [False, True, True]
    assert scope.evaluator((quotient,))(7) == (0.25,)


def test_a_copy_goes_on_varying_when_the_sizes_are_retired():
    scope = SizeScope()
    n, m = scope.symbol(5, 2, 64), scope.symbol(10, 2, 32)
    with shown(scope):
        assert m == 2 * n and n > 3 and n != 7
        kept = copy.deepcopy([n + 1, n / 2])
    new, sizes = scope.copy(scope.solved())
    assert sizes[m] is 2 * sizes[n]
    retire(scope)
    assert kept == [6, 2.5] and repr(kept) == "[6, 2.5]" and {6: 1}[kept[0]] and type(kept[0] * 2) is int
    assert rushlight.zeros(kept[0]).add(kept[1]).tolist() == [2.5] * 6
    assert [size for size in range(70) if new.checker()(size)] == [4, 5, 6, *range(8, 17)]
