import numpy as np
import pytest
from support.element_kernels import compile_routine

from rushlight._backends.cpu.codegen.mersenne_twister import emit_twister
from rushlight._backends.loops.mersenne_twister import Twister

GUARD = 0xDEADBEEF


def compile_twister(count, vector_bytes=32):
    return compile_routine(lambda function: emit_twister(function, Twister(count, vector_bytes // 4)))


def generator_at(position):
    generator = np.random.MT19937(position)
    generator.state = {"bit_generator": "MT19937", "state": {"key": generator.state["state"]["key"], "pos": position}}
    return generator


def state_of(generator):
    state = generator.state["state"]
    return np.array([*state["key"], state["pos"], GUARD], np.uint32)


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("count", [0, 1, 19, 624, 625, 5000])
def test_draws_and_final_state_equal_numpys(count, vector_bytes):
    run = compile_twister(count, vector_bytes)
    for position in (0, 1, 300, 605, 623, 624):
        generator = generator_at(position)
        old, new, output = state_of(generator), np.full(626, GUARD, np.uint32), np.full(count + 1, GUARD, np.uint32)
        run(old, new, output)
        np.testing.assert_array_equal(old, state_of(generator))
        np.testing.assert_array_equal(output, [*generator.random_raw(count).tolist(), GUARD])
        np.testing.assert_array_equal(new, state_of(generator))


def test_state_can_be_updated_in_place():
    run, generator = compile_twister(1000), generator_at(624)
    state, output = state_of(generator), np.empty(1000, np.uint32)
    for _ in range(5):
        run(state, state, output)
        np.testing.assert_array_equal(output, generator.random_raw(1000))
        np.testing.assert_array_equal(state, state_of(generator))


def test_an_empty_range_of_rows_draws_nothing():
    state = state_of(generator_at(624))
    compile_twister(10)(state, state, np.empty(10, np.uint32), rows=0)
    np.testing.assert_array_equal(state, state_of(generator_at(624)))
