"""Batches that are passed as NumPy arrays."""

import contextlib

import numpy as np
import pytest
from support.compiled import twins

import rushlight as rl
from rushlight import from_numpy, nn


def test_a_step_that_converts_its_batch():
    class Trainer:
        def __init__(self):
            self.model = nn.Linear(3, 2)
            self.optimizer = rl.optim.Adam(self.model.parameters())

        def step(self, x, y):
            x, y = rl.from_numpy(x).float(), rl.tensor(y, dtype=rl.long)
            self.optimizer.zero_grad()
            loss = nn.functional.cross_entropy(self.model(x), y)
            loss.backward()
            self.optimizer.step()
            return loss

    def program(compile):
        step, random = compile(Trainer().step, fullgraph=True), np.random.default_rng(0)
        for size in [4] * 6 + [3] * 3:
            yield step(random.normal(size=(size, 3)), random.integers(2, size=size, dtype=np.int32))

    assert twins(program).native_calls == 5


def within_a_block(x):
    with rl.no_grad():
        x = rl.as_tensor(x, dtype=rl.float32)
        return x.exp()


@rl.no_grad()
def decorated(x):
    return rl.Tensor(x) + 1


def written_and_returned(x):
    from_numpy(x).mul_(2)
    return from_numpy(x)[1:]


def differentiated(x):
    leaf = rl.from_numpy(x).requires_grad_()
    leaf.sin().sum().backward()
    return leaf.grad


def computed_with(x):
    return rl.tensor(x / 2)


def branched_on(x):
    return rl.from_numpy(x) * (2 if x.max() > 3 else 1)


def passed_beside_a_converter(x):
    return next(map(rl.tensor, x))


def read_by_attribute(x):
    return rl.tensor(x.T)


def captured(x):
    return rl.tensor(x) * (lambda: x[0])()


def left_unconverted(x):
    with contextlib.suppress(TypeError):
        x = rl.tensor(x, dtype="none")
    return rl.ones(1) * x[0]


REPLAYED = [within_a_block, decorated, written_and_returned, differentiated]
EAGER = [computed_with, branched_on, passed_beside_a_converter, read_by_attribute, captured, left_unconverted]


@pytest.mark.parametrize("body", REPLAYED + EAGER)
def test_only_an_array_that_is_just_converted_is_an_input(body):
    def program(compile):
        function = compile(body)
        for number in range(6):
            result = function(array := np.full(3, float(number)))
            yield result, array.tolist()
            array += 1
            yield result

    stats = twins(program, warns=None if body in REPLAYED else ["pass from_numpy(array)"])
    assert stats.native_calls == (4 if body in REPLAYED else 0)


def test_one_array_that_is_refilled():
    def program(compile):
        function, array = compile(decorated), np.zeros(3, np.float32)
        for _ in range(6):
            array += 1
            yield function(array)

    assert twins(program).native_calls == 4


def test_explaining_a_call_with_an_array():
    assert str(rl.explain(rl.compile(decorated), np.ones(3)))
