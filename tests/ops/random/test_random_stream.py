import copy
import pickle
import threading

import numpy as np
import pytest
import torch
from support.comparison import assert_same, values

import rushlight
from rushlight._ops.random import sampling

FLOATS = ["float32", "float64", "float16", "bfloat16"]


def check_stream(draw, exact=True):
    """The samples agree, and so does the place in the stream afterwards."""
    found = []
    for library in (rushlight, torch):
        library.manual_seed(1234)
        found.append([*draw(library), library.randint(1 << 20, (2,)), library.randn(1)])
    assert_same(*found)
    for got, expected in zip(found[0][:-1], found[1], strict=False):
        assert got.stride() == expected.stride()
        if exact:
            np.testing.assert_array_equal(values(got), values(expected))


def targets(library, dtype):
    """Contiguous, transposed, with gaps, with no dimensions and with no elements."""
    make = lambda *shape: library.zeros(shape, dtype=getattr(library, dtype))  # noqa: E731
    return [make(6, 7), make(6, 7).t(), make(3, 4, 10).permute(2, 0, 1)[::2], make(), make(0, 3)]


@pytest.mark.parametrize("dtype", FLOATS)
def test_rand_is_exact(dtype):
    check_stream(lambda t: [t.rand(size, dtype=getattr(t, dtype)) for size in (0, 1, 623, 20_000)])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("bounds", [(-0.3, 0.9), (1.003, 1.02), (-1e-3, 1e-3), (0, 77.7), (2, 2)])
def test_uniform_is_exact(dtype, bounds):
    check_stream(lambda t: [t.empty(5000, dtype=getattr(t, dtype)).uniform_(*bounds)])


@pytest.mark.parametrize("dtype", FLOATS)
def test_randn_of_every_small_size(dtype):
    check_stream(lambda t: [t.randn(size, dtype=getattr(t, dtype)) for size in (*range(50), 1000)], exact=False)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("name", "arguments", "exact"),
    [
        ("uniform_", (-0.3, 0.7), True),
        ("normal_", (1, 0.02), False),
        ("exponential_", (3,), False),
        ("cauchy_", (), False),
        ("log_normal_", (0, 1), False),
        ("geometric_", (0.3,), True),
        ("random_", (), True),
        ("random_", (-5, 9), True),
        ("random_", (3, None), True),
        *[("bernoulli_", (p,), True) for p in (0, 0.1, 0.5, 1)],
    ],
)
def test_fills_in_memory_order(name, arguments, exact, dtype):
    check_stream(lambda t: [getattr(x, name)(*arguments) for x in targets(t, dtype)], exact)


@pytest.mark.parametrize("name", ["rand_like", "randn_like"])
def test_like_keeps_the_memory_order(name):
    check_stream(lambda t: [getattr(t, name)(x) for x in targets(t, "float32")], exact=False)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32", "int64"])
def test_random_over_a_whole_dtype(dtype):
    check_stream(lambda t: [x.random_() for x in targets(t, dtype)])


@pytest.mark.parametrize(
    ("low", "high"), [(0, 1), (-3, 10), (0, 2**28 - 1), (0, 2**28), (5, 2**32 + 6), (-(2**63), 2**63 - 1)]
)
def test_randint(low, high):
    check_stream(lambda t: [t.randint(low, high, (40,))])


def test_the_widest_ranges():
    check_stream(lambda t: [t.randint(2**31 - 1, (9,), dtype=t.int32), t.zeros(9).long().random_(-(2**63), None)])


def test_randperm():
    check_stream(lambda t: [t.randperm(size) for size in (0, 1, 2, 5000)])


@pytest.mark.parametrize("dtype", FLOATS)
def test_bernoulli_of_a_tensor(dtype):
    def draw(t):
        p = t.rand(6, 7, dtype=getattr(t, dtype))
        return [t.bernoulli(p), t.bernoulli(p.t()), t.zeros(7, 6).t().bernoulli_(p[0]), t.bernoulli(p.t(), 0.4)]

    check_stream(draw)


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize(("count", "replacement"), [(1, False), (1, True), (5, False), (300, True)])
def test_multinomial(count, replacement, dtype):
    def draw(t):
        weights = t.rand(9, 2000, dtype=getattr(t, dtype))
        return [t.multinomial(each, count, replacement) for each in (weights, weights[0], weights.t()[:8])]

    check_stream(draw)


@pytest.mark.parametrize("seed", [0, -1, 2**32 + 5, 2**64 - 1])
def test_seeds(seed):
    ours, theirs = rushlight.manual_seed(seed), torch.manual_seed(seed)
    assert ours is rushlight.default_generator
    assert rushlight.initial_seed() == theirs.initial_seed()
    assert rushlight.rand(3).tolist() == torch.rand(3).tolist()


def test_a_generator_is_a_stream_apart():
    check_stream(lambda t: [t.rand(3, generator=t.Generator()), t.rand(3, generator=t.Generator().manual_seed(7))])


def test_an_unpredictable_seed_can_be_reused():
    seed, first = rushlight.seed(), rushlight.rand(4)
    assert rushlight.seed() != seed
    rushlight.manual_seed(seed)
    assert rushlight.equal(rushlight.rand(4), first)


@pytest.mark.parametrize(("saver", "loader"), [(rushlight, rushlight), (rushlight, torch), (torch, rushlight)])
@pytest.mark.parametrize("used", [0, 3, 624, 700])
def test_a_saved_state_resumes_in_either_library(saver, loader, used):
    saver.manual_seed(5)
    saver.randn(used)
    state, expected = saver.get_rng_state(), saver.randn(5)
    loader.manual_seed(6)
    loader.set_rng_state(loader.from_numpy(state.numpy()))
    assert_same(loader.randn(5), expected)
    assert loader.initial_seed() == 5


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copied_generator_continues_alike(duplicate):
    generator = rushlight.Generator().manual_seed(3)
    rushlight.randn(1, generator=generator)
    twin = duplicate(generator)
    assert rushlight.equal(rushlight.randn(3, generator=generator), rushlight.randn(3, generator=twin))


def test_threads_never_get_the_same_numbers():
    rushlight.manual_seed(0)
    drawn = []
    draw = lambda: drawn.extend(rushlight.randint(2**62, (1,)).item() for _ in range(300))  # noqa: E731
    threads = [threading.Thread(target=draw) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(set(drawn)) == 1200


def test_a_compiled_function_continues_the_stream_and_sees_a_new_seed():
    def draw():
        return rushlight.randn(3), rushlight.randn(20), rushlight.empty(9).bernoulli_(0.3), rushlight.randint(9, (4,))

    def run(function):
        return [(rushlight.manual_seed(seed) and function(), function(), draw()) for seed in range(4)]

    compiled = rushlight.compile(draw, fullgraph=True)
    assert_same(run(compiled), run(draw))
    assert compiled.stats.native_calls > 0
    assert not compiled.stats.fallback_ops


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.rand(2, dtype=t.int64), "floating-point"),
        (lambda t: t.zeros(2).uniform_(1, 0), "in order"),
        (lambda t: t.zeros(2).normal_(0, -1), "std"),
        (lambda t: t.normal(0.0, -t.ones(2)), "std"),
        (lambda t: t.randint(3, 3, (2,)), "lower bound"),
        (lambda t: t.randint(300, (2,), dtype=t.uint8), "does not hold"),
        (lambda t: t.randperm(-1), "negative"),
        (lambda t: t.zeros(2).bernoulli_(1.5), "probability"),
        (lambda t: t.bernoulli(t.tensor([0.5, 2.0])), "got 2.0"),
        (lambda t: t.multinomial(t.tensor([1.0, -1.0]), 1), "not negative"),
        (lambda t: t.multinomial(t.tensor([1.0, t.nan]), 1), "finite"),
        (lambda t: t.multinomial(t.zeros(2), 3, True), "positive weight"),
        (lambda t: t.multinomial(t.ones(2), 3), "without replacement"),
        (lambda t: t.set_rng_state(t.zeros(5056, dtype=t.uint8)), "not the state"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(RuntimeError):
        call(torch)
    with pytest.raises(RuntimeError, match=message):
        call(rushlight)


def test_a_long_permutation_is_shuffled_inside_out_by_pairs_of_words(monkeypatch):
    """PyTorch does so from 214,748,364 items on, which is too many to compare with here."""
    monkeypatch.setattr(sampling, "_LONG_PERMUTATION", 100)
    halves = np.random.RandomState(5).randint(1 << 32, size=(300, 2), dtype=np.uint32).tolist()
    expected = []
    for place, (high, low) in enumerate(halves):
        partner = (high << 32 | low) % (place + 1)
        expected.append(place)
        expected[place], expected[partner] = expected[partner], place
    shuffled = rushlight.compile(lambda: rushlight.randperm(300), fullgraph=True)
    for _ in range(3):
        rushlight.manual_seed(5)
        assert shuffled().tolist() == expected
    assert (shuffled.stats.compiles, shuffled.stats.fallback_ops) == (1, ())
