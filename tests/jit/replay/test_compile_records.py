"""Instances of plain classes as arguments and results. Each test has its own classes, since a class stays a record."""

import collections

import pytest
from support.compiled import twins

import rushlight as rl
from rushlight.compat import compiler


def cache_classes():
    class Layer:
        def __init__(self):
            self.keys, self.seen = None, 0

    class Cache:
        def __init__(self):
            self.layers = []

        def update(self, index, x):
            if index == len(self.layers):
                self.layers.append(Layer())
            layer = self.layers[index]
            layer.keys = x if layer.keys is None else rl.cat([layer.keys, x])
            layer.seen += len(x)
            return layer.keys.sum(0) / layer.seen

    class Output(collections.OrderedDict):
        def __init__(self, **fields):
            super().__init__(fields)
            vars(self).update(fields)

    return Cache, Output


@pytest.mark.parametrize("is_made_outside", [False, True])
def test_a_cache_is_filled_by_replays(is_made_outside):
    cache_class, output_class = cache_classes()

    def program(compile):
        @compile
        def step(x, cache):
            cache = cache_class() if cache is None else cache
            return output_class(mean=cache.update(1, cache.update(0, x * 2) + x), cache=cache)

        for length in 4, 7, 5, 9, 6, 3:
            x, cache = rl.randn(length, 3), cache_class() if is_made_outside else None
            for _ in range(4):
                output = step(x, cache)
                assert type(output) is output_class and output.mean is output["mean"]
                assert output.cache is output["cache"] and (cache is None or output.cache is cache)
                x, cache = rl.randn(1, 3), output.cache
                yield output.mean, [vars(each) for each in cache.layers]

    assert twins(program).native_calls >= 15


def test_one_record_given_twice_is_not_two():
    class Box:
        def __init__(self, value):
            self.value = value

    def program(compile):
        @compile
        def step(first, second):
            first.value = first.value + 1
            return second.value * 2

        for call in range(14):
            boxes = Box(rl.ones(2) * call), Box(rl.zeros(2))
            boxes = boxes if call % 4 < 3 else boxes[:1] * 2
            yield step(*boxes), [box.value for box in boxes]

    assert twins(program).native_calls >= 7


def test_a_result_that_holds_itself_is_not_replayed():
    class Loop:
        def __init__(self, value):
            self.value, self.again = value, self

    def program(compile):
        step = compile(lambda x: Loop(x + 1))
        for _ in range(6):
            result = step(rl.randn(2))
            yield result.value, result.again is result

    assert twins(program, warns=["returns a Loop"]).native_calls == 0


def test_objects_that_hold_models_are_still_told_apart_by_identity():
    class Agent:
        def __init__(self):
            self.model = rl.nn.Linear(2, 2)

    def program(compile):
        agents, step = [Agent(), Agent()], compile(lambda agent, x: agent.model(x).detach())
        for call in range(10):
            yield step(agents[call % 2], rl.randn(2))

    assert twins(program).native_calls == 6


def test_a_traced_call_is_compiling():
    assert rl.compile(lambda: compiler.is_compiling())() and not compiler.is_compiling()
