"""One plan serves every size within its bounds, with the work and memory of the actual sizes."""

import concurrent.futures
import contextlib

import numpy as np
import pytest
from support import guard_pages
from support.varying import Varying

import rushlight as torch
import rushlight.nn.functional as F
from rushlight._backends.cpu import compiler
from rushlight._backends.cpu.runtime.frame import Frame
from rushlight._backends.loops.program import Kernel

N, M = "n", "m"
EDGES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 70)
PAIRS = list(zip(EDGES, EDGES[7:] + EDGES[:7], strict=True))
SQUARE, PICKS = (N, M), ((M,), torch.int64)


@pytest.fixture(autouse=True)
def fenced():
    with guard_pages.guard_pages() if guard_pages.AVAILABLE else contextlib.nullcontext():
        yield


def narrow_types(x):
    small = (x * 9).to(torch.int8)
    return x > 0, (x > 0) & (x.T.flip(0).T < 1), small // 3, small.sum(0), (x.half() * 2).float(), (x > 2).any(1)


def counted_loop(x):
    def step(at, total):
        return at + 1, total * 0.5 + x[at] * x.shape[0]

    return torch.while_loop(lambda at, _: at < x.shape[0], step, (torch.zeros((), dtype=torch.int64), x[0] * 0))[1]


def branch(x):
    return torch.cond(x.sum() > 0, lambda y: y.exp().sum(0), lambda y: y.amax(0) * y.shape[0], (x,))


CASES = {
    "maps": (lambda x, y: (x * 2 + y, (x.exp() + y).tanh(), x.T.contiguous(), x.double().sin()), SQUARE, (M,)),
    "narrow_types": (narrow_types, SQUARE),
    "reductions": (lambda x: (x.sum(), x.sum(0), x.mean(1), (-x.abs()).amax(1), x.abs().amin(0), x.argmax(1)), SQUARE),
    "softmax": (lambda x: (x.softmax(1), x.log_softmax(0)), SQUARE),
    "three_axes": (lambda x: (x.sum((0, 2)), x.sum(1), x.transpose(0, 1).reshape(-1) + 1), (N, 3, M)),
    "scans": (lambda x: (x.cumsum(0), x.cumsum(1)), SQUARE),
    "indices": (lambda x, at: (x[at], x.T[:, at], torch.zeros_like(x).index_add(0, at, x[at] * 2)), SQUARE, PICKS),
    "movement": (lambda x, y: (torch.cat([x.T, y[:, None]], 1), F.pad(x, (1, 2)), x.flip(1), x.tril()), SQUARE, (M,)),
    "random": (lambda x: torch.rand_like(x) + x, SQUARE),
    "host_call": (lambda x: torch.fft.fft(x.T, x.shape[0] + 3).real.sum(0) * 2, SQUARE),
    "loop": (counted_loop, SQUARE),
    "branch": (branch, SQUARE),
}


@pytest.mark.parametrize("name", CASES)
def test_one_plan_serves_the_sizes_around_each_vector_width(name, machine):
    function, *inputs = CASES[name]
    symbols = {"n": (6, 1, 70), "m": (11, 1, 70)}
    traced = Varying(function, *inputs, grad=True, below=N, **symbols)
    reference = Varying(function, *inputs, grad=True, below=N, evaluator="reference", decomposed=True, **symbols)
    for n, m in PAIRS:
        if min(n, m) > 1 or reference.serves(n=n, m=m):
            traced.check(n=n, m=m)


def test_a_derived_size_may_be_zero_or_one(machine):
    traced = Varying(
        lambda x: (x[2:] * 2, x[2:].sum(0), x[:, 2:].sum(1), x[2:].cumsum(0)), SQUARE, n=(6, 2, 40), m=(7, 2, 40)
    )
    for n, m in (3, 3), (3, 40), (40, 3):
        traced.check(n=n, m=m)
    for n, m in (2, 5), (5, 2), (2, 2):
        Varying(traced._function, SQUARE, n=(n, 2, 40), m=(m, 2, 40)).check(n=n, m=m)


@pytest.mark.parametrize("shape", [(N,), (N, 24), (N, 3, 5), (3, N)])
def test_long_sums_are_accurate_and_the_same_on_any_number_of_threads(shape, threads):
    def sums(x):
        return x.sum(), x.sum(shape.index(N)), x.amax(shape.index(N)), x.sum((0, -1)[: len(shape)])

    random, results = np.random.default_rng(0), []
    arrays = {n: random.random([n if each == N else each for each in shape], np.float32) for n in (2, 255, 257, 30_011)}
    for count in (1, 3):
        threads(count)
        plan = Varying(sums, shape, n=(100, 2, 1 << 16)).executable
        results.append([plan([array], [n]) for n, array in arrays.items()])
    for array, one, other in zip(arrays.values(), *results, strict=True):
        for got, again, expected in zip(one, other, sums(torch.from_numpy(array).double()), strict=True):
            assert np.array_equal(got, again)
            np.testing.assert_allclose(got, expected.numpy(), rtol=1e-6)


def test_a_check_sees_no_lane_beyond_the_end(machine):
    plan = Varying(lambda x, at: x[at - 5], (4,), PICKS, m=(6, 2, 70)).executable
    x = np.arange(4, dtype=np.float32)
    for m in (2, 17, 33):
        indices = np.full(m, 7)
        assert plan([x, indices], [m])[0].tolist() == [2] * m
        indices[-1] = 9
        with pytest.raises(IndexError):
            plan([x, indices], [m])


def layers(x):
    for _ in range(3):
        x = (x - x.mean(0)).tanh()
        x = x.softmax(1) + x.flip(0)
    return x


def after_run(traced, n):
    """A frame that has run the plan of `layers` on this many rows."""
    plan, (x, result) = traced.executable, np.zeros((2, n, 24), np.float32)
    frame = Frame(plan._table, plan._constants)
    frame.slots[2:4], frame.sizes[:] = (x.ctypes.data, result.ctypes.data), [n]
    assert frame.run()
    return frame


def test_memory_and_blocks_follow_the_actual_sizes():
    traced = Varying(layers, (N, 24), n=(100, 2, 1 << 30, 1000))
    program = traced.executable.program
    blocks = [step.blocks for step in program.steps if isinstance(step, Kernel)]
    for n, is_shared in (4, False), (20_000, True), (5, False):
        frame = after_run(traced, n)
        assert frame.value_of(program.arena_bytes) + frame.value_of(program.scratch_bytes) <= 6 * n * 24 * 4 + 1024
        assert (max(map(frame.value_of, blocks)) > 1) == is_shared
        traced.check(n=n)


def test_routines_serve_other_bounds_and_other_graphs(generated):
    Varying(lambda x: (x.softmax(1) * 0.123).sum(1), SQUARE, n=(6, 2, 64), m=(9, 2, 64))
    generated.clear()
    other = Varying(lambda x: (x.softmax(1) * 0.123).sum(1), (M, "n + 1"), n=(20, 2, 100), m=(7, 2, 50))
    assert not generated
    other.check(n=99, m=3)


def test_a_stored_plan_brings_back_its_guards(monkeypatch, tmp_path):
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path))
    planned, compile_graph = [], compiler.compile_graph

    def guarding(graph, *rest):
        planned.append(graph.sizes[0] > 10)
        return compile_graph(graph, *rest)

    monkeypatch.setattr(compiler, "compile_graph", guarding)
    for n in (5, 7, 20, 30, 6):
        traced = Varying(lambda x: torch.fft.fft(x).real * 3, (N,), n=(n, 2, 64))
        assert [traced.serves(n=each) for each in (10, 11)] == [n <= 10, n > 10]
        assert traced.executable.fallback_ops
        traced.check(n=n + 1)
    assert planned == [False, True]


class TestWithoutFences:
    @pytest.fixture
    def fenced(self):
        """Guard pages patch the allocator for all threads."""

    def test_threads_run_one_plan_at_their_own_sizes(self):
        plan = Varying(layers, (N, 24), n=(100, 2, 4096)).executable
        arrays = [np.random.default_rng(n).standard_normal((n, 24), np.float32) for n in (3, 4000, 77, 1500) * 10]
        expected = [plan([array], [len(array)])[0] for array in arrays]
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda array: plan([array], [len(array)])[0], arrays))
        assert all(map(np.array_equal, results, expected))
