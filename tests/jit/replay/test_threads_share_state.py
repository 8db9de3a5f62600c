"""Gradients and generators, which threads update with no lock of their own."""

import contextlib
import functools
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import rushlight
from rushlight import Tensor, library
from rushlight.graph import Graph

_names = itertools.count()


def in_deferred_mode(function):
    def call():
        with rushlight.deferred():
            return function()

    return call


MODES = {
    "eager": [lambda function: function],
    "deferred": [in_deferred_mode],
    "compiled": [rushlight.compile],
    "mixed": [lambda function: function, in_deferred_mode, rushlight.compile],
}


def from_threads(functions, times):
    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(lambda f=f: [f() for _ in range(times)]) for f, _ in zip(itertools.cycle(functions), "abc")]
        return [result for job in jobs for result in job.result()]


def calling(action):
    """An op that copies its argument and calls `action`, which no guard can see into."""

    @library.custom_op(f"threads::calling_{next(_names)}", mutates_args=())
    def op(x: Tensor) -> Tensor:
        action()
        return x.clone()

    op.register_fake(rushlight.empty_like)
    return op


class Intruder:
    """Once armed, runs a function on another thread and waits for it."""

    def __init__(self):
        self._local = threading.local()

    def __call__(self):
        if function := getattr(self._local, "function", None):
            with ThreadPoolExecutor(1) as pool:
                self._local.results.append(pool.submit(function).result(timeout=20))

    @contextlib.contextmanager
    def armed(self, function):
        self._local.function, self._local.results = function, []
        yield self._local.results
        self._local.function = None


@pytest.mark.parametrize("mode", MODES)
def test_accumulation_loses_nothing(mode):
    weight, x = rushlight.zeros(300, 300, requires_grad=True), rushlight.ones(1, 300)
    from_threads([wrap(lambda: (x @ weight).sum().backward()) for wrap in MODES[mode]], 60)
    assert weight.grad.unique().tolist() == [180]


@pytest.mark.parametrize("is_argument", [False, True])
def test_compiled_steps_that_write_their_own_rows_of_one_tensor_lose_nothing(is_argument):
    table, weight = rushlight.zeros(3, 150), rushlight.ones(150, 150)

    @rushlight.compile(fullgraph=True)
    def step(row, given=None):
        target = table if given is None else given
        target.index_add_(0, row, weight[:1])
        return (weight @ weight * target[row])[row]

    rest = [table] * is_argument
    steps = [functools.partial(step, rushlight.tensor([row]), *rest) for row in range(3)]
    for each in steps * 2:
        each()
    table.zero_()
    from_threads(steps, 100)
    assert table.unique().tolist() == [100]


@pytest.mark.parametrize("mode", MODES)
def test_no_draw_is_repeated(mode):
    functions = [wrap(lambda: rushlight.rand(20_000, dtype=rushlight.float64)) for wrap in MODES[mode]]
    assert len({each[0].item() for each in from_threads(functions, 60)}) == 180


def test_no_draw_is_repeated_by_a_graph_or_a_loop():
    g = Graph("noise")
    run = g.compile(g.random_uniform([20_000], dtype="float64"))

    def loop():
        start = rushlight.zeros(20_000, dtype=rushlight.float64)
        return rushlight.while_loop(lambda x: x[0] == 0, rushlight.rand_like, start)

    draws = from_threads([lambda: run()[0][0], rushlight.compile(loop), loop], 40)
    assert len({each[0].item() for each in draws}) == 120


@pytest.mark.parametrize("kind", ["compiled", "graph"])
def test_a_step_does_not_rewind_the_generator_under_another_thread(kind):
    intruder = Intruder()
    pause = calling(intruder)

    def draw():
        return rushlight.rand(4, dtype=rushlight.float64)

    if kind == "compiled":
        step = rushlight.compile(lambda: pause(draw()), fullgraph=True)
    else:
        with Graph("step") as g:
            run = g.compile(pause(draw()))

        def step():
            return run()[0][0]

    rushlight.manual_seed(0)
    alone = [step().tolist() for _ in range(4)]
    rushlight.manual_seed(0)
    assert alone == [draw().tolist() for _ in range(4)]
    with intruder.armed(draw) as others:
        own = [step(), step(), draw(), draw()]
    assert len(set(rushlight.cat(own + others).tolist())) == 24
    with intruder.armed(lambda: rushlight.manual_seed(0)):
        step()
    assert draw().tolist() == alone[0]


@pytest.mark.parametrize("starts_empty", [False, True])
def test_a_step_keeps_the_gradient_that_another_thread_adds_meanwhile(starts_empty):
    intruder, weight = Intruder(), rushlight.zeros(3, requires_grad=True)
    pause = calling(intruder)
    step = rushlight.compile(lambda: (weight * pause(rushlight.ones(3))).sum().backward(), fullgraph=True)
    for _ in range(5):
        step()
        weight.grad = None if starts_empty else rushlight.zeros(3)
    replays = step.stats.native_calls
    with intruder.armed(lambda: (weight * 10).sum().backward()):
        step()
    assert weight.grad.tolist() == [11, 11, 11] and step.stats.native_calls == replays + 1


@pytest.mark.parametrize("raises", [False, True])
def test_a_users_op_runs_once_in_a_call_that_fails(raises):
    state = threading.local()
    state.calls, state.raises = 0, False

    def count():
        state.calls += 1
        if state.raises:
            raise IndexError("from the op")

    counted, total = calling(count), rushlight.zeros(())

    @rushlight.compile(fullgraph=True)
    def step(x, index):
        total.add_(1)
        return counted(x)[index]

    for _ in range(4):
        step(rushlight.ones(2), rushlight.tensor([0]))
    state.raises = raises
    with pytest.raises(IndexError):
        step(rushlight.ones(2), rushlight.tensor([0 if raises else 5]))
    assert (state.calls, total.item()) == (5, 5)
