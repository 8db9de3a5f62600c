"""A compiled step after errors, interrupts and forks, from several threads, and over a long run."""

import gc
import importlib
import inspect
import os
import signal
import sys
import threading
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from support.comparison import assert_same
from support.compiled import outcome, twins

import rushlight as rl
from rushlight import nn
from rushlight._backends import cache
from rushlight._core.interpreters import thread
from rushlight._core.locking import lock
from rushlight._jit.deferred import pacing
from rushlight.utils.checkpoint import checkpoint

needs_unix = pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork and interval timers")
X, LABELS = rl.arange(6.0).view(2, 3) / 6, rl.tensor([0, 2])


class Trainer:
    def __init__(self):
        self.model = nn.Linear(3, 3)
        self.optimizer = rl.optim.SGD(self.model.parameters(), lr=0.1, momentum=0.5)

    def step(self, x, labels):
        self.optimizer.zero_grad()
        loss = nn.functional.cross_entropy(self.model(x), labels + 0)
        loss.backward()
        self.optimizer.step()
        return loss

    def state(self):
        return [(each, each.grad) for each in self.model.parameters()]


@pytest.fixture
def free_plans(monkeypatch):
    """Deferred graphs are compiled as soon as they recur, however small."""
    importlib.import_module("rushlight._jit.function")  # which takes its own limits from those patched here
    monkeypatch.setattr(pacing, "_TRIVIAL_COST", 0)
    monkeypatch.setattr(cache, "SECONDS_PER_COMPILE", 0)
    monkeypatch.setattr(cache, "SECONDS_PER_OP", 0)


@pytest.mark.parametrize("counts", [False, True])
def test_an_error_in_any_call_leaves_what_eager_leaves(counts, free_plans):
    def program(compile):
        trainer, finished = Trainer(), []

        @compile
        def step(x, labels):
            loss = trainer.step(x, labels)
            return loss, counts and finished.append(1)

        for call in range(16):
            yield outcome(step, X, LABELS + (call % 4 == 0)), trainer.state(), len(finished)

    assert twins(program, warns=["changes finished"] if counts else None).native_calls >= (0 if counts else 9)


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("divide", [rl.floor_divide, rl.remainder, rl.fmod, partial(rl.div, rounding_mode="trunc")])
def test_a_division_by_zero_raises_from_its_line_though_its_result_is_unused(divide, counts, free_plans):
    def program(compile):
        total, finished = rl.zeros(2), []

        @compile
        def step(divisor):
            divide(LABELS, divisor + 0)
            total.add_(1)
            return counts and finished.append(1)

        for call in range(12):
            yield outcome(step, rl.tensor([1, (call + 1) % 6])), total, len(finished)

    assert twins(program, warns=["changes finished"] if counts else None).native_calls >= (0 if counts else 7)


@pytest.mark.parametrize("cause", ["an effect", "a scalar"])
def test_a_step_that_is_not_replayed_ends_up_in_native_code(cause, free_plans):
    def program(compile):
        trainer, losses = Trainer(), []

        @compile
        def step(x, scale):
            loss = trainer.step(x * scale, LABELS)
            return losses.append(loss) if cause == "an effect" else loss

        for call in range(75):
            step(X, 1.0 if cause == "an effect" else 1 + call / 100)
        with rl.deferred(False) as stats:  # which gives this thread's figures
            before = stats.native_flushes
            step(X, 1.0 if cause == "an effect" else 0.3)
            native.append(stats.native_flushes > before)
        yield trainer.state(), losses

    native = []
    assert twins(program, warns=["runs deferred"]).compiles == 0
    assert native == [False, True]


def test_only_the_plans_still_in_use_keep_their_memory():
    function = rl.compile(lambda x: x + 1)
    for size in (1, 2, 3):
        for _ in range(4):
            function(rl.ones(size))
    replays = [entry.replay for calls in function._cache.signatures.values() for entry in calls.entries]
    assert [len(each._idle) for each in replays] == [0, 0, 1]
    assert (function(rl.ones(1)).item(), function.stats.compiles) == (2, 3)


def interrupted(function, after):
    """Call it, with a KeyboardInterrupt as it enters its `after`th function. False if there were not that many."""

    def trace(frame, event, argument):
        nonlocal after
        is_cleaning_up = frame.f_code.co_name == "__exit__" or frame.f_code.co_name == "remove"
        after -= not (is_cleaning_up or frame.f_code.co_flags & inspect.CO_GENERATOR)  # which may be closing
        if not after:
            raise KeyboardInterrupt

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


@pytest.mark.parametrize(("call", "stage"), [(2, "tracing"), (3, "compiling"), (5, "replaying")])
def test_an_interrupt_leaves_a_step_that_works(call, stage):
    after = 1
    while True:
        trainer, twin = Trainer(), Trainer()
        step = rl.compile(trainer.step, fullgraph=True)
        for _ in range(call):
            step(X, LABELS)
        if not interrupted(lambda step=step: step(X, LABELS), after):
            break
        assert (thread.tracer, thread.observer, thread.transforms, sys.getprofile()) == (None, None, (), None)
        assert gc.isenabled() and rl.is_grad_enabled()
        twin.model.load_state_dict(trainer.model.state_dict())
        twin.optimizer.load_state_dict(rl._core.pytree.tree_map(_cloned, trainer.optimizer.state_dict()))
        for _ in range(3):
            assert_same(step(X, LABELS), twin.step(X, LABELS))
        assert_same(trainer.state(), twin.state())
        assert step.stats.native_calls > 0
        after = after * 4 + 1
    assert after > 10


def _cloned(value):
    return value.clone() if isinstance(value, rl.Tensor) else value


@needs_unix
def test_ctrl_c_ends_an_endless_replay_and_changes_nothing():
    calls, total = rl.zeros(3), rl.zeros(())

    @rl.compile(fullgraph=True)
    def count(end):
        calls.add_(1)
        total.add_(rl.while_loop(lambda n: n != end, lambda n: (n + 1,), (rl.tensor(0),))[0])

    for _ in range(4):
        count(rl.tensor(2))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            count(rl.tensor(-1))
    finally:
        signal.signal(signal.SIGALRM, previous)
    count(rl.tensor(2))
    assert (calls.tolist(), total.item(), count.stats.native_calls) == ([5, 5, 5], 10, 3)


def test_threads_train_their_own_models_through_one_function():
    def train(step, trainer):
        for _ in range(25):
            step(trainer, X, LABELS)
        return trainer.state()

    rl.manual_seed(0)
    expected = [train(Trainer.step, each) for each in [Trainer() for _ in range(4)]]
    rl.manual_seed(0)
    step, interval = rl.compile(Trainer.step, fullgraph=True), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert_same(list(pool.map(train, [step] * 4, [Trainer() for _ in range(4)])), expected)
    finally:
        sys.setswitchinterval(interval)
    assert step.stats.compiles == 1 and gc.isenabled()


@needs_unix
def test_a_child_that_was_forked_while_another_thread_compiled():
    trainer, is_held = Trainer(), threading.Event()
    step = rl.compile(trainer.step, fullgraph=True)
    for _ in range(5):
        step(X, LABELS)

    def hold():
        with lock:
            is_held.set()
            time.sleep(0.05)

    def go_on():
        """A replay of the parent's plan, and then a new one."""
        return repr([step(X[:size], LABELS[:size]).item() for size in (2, 1, 1, 1)] + [step.stats.native_calls])

    other, (reader, writer) = threading.Thread(target=hold), os.pipe()
    other.start(), is_held.wait()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # that there are other threads
        child = os.fork()
    if not child:
        try:
            signal.alarm(60)
            os.write(writer, go_on().encode())
        finally:
            os._exit(0)
    os.close(writer), other.join()
    with open(reader) as answer:
        assert answer.read() == go_on()
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("part", ["step", "model"])
def test_memory_is_flat(part):
    trainer = Trainer()
    step = rl.compile(trainer.step) if part == "step" else trainer.step
    if part == "model":
        trainer.model = rl.compile(trainer.model)

    def traced_after(steps):
        for _ in range(steps):
            step(X.clone(), LABELS)
            trainer.optimizer.param_groups[0]["lr"] *= 0.999
        # NumPy's scalars look methods up by fresh strings, of which CPython's attribute cache keeps up to 4,096.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        return tracemalloc.get_traced_memory()[0]

    traced_after(8)
    gc.disable()
    tracemalloc.start()
    try:
        before = traced_after(100)
        assert traced_after(300) - before < 300 * 8  # less than a pointer a step
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("whole_step", [False, True])
def test_a_batch_norm_in_a_checkpoint_updates_as_often_as_eagerly(reentrant, whole_step):
    def program(compile):
        block = nn.Sequential(nn.BatchNorm1d(3), nn.Tanh())

        @compile
        def function(x):
            loss = checkpoint(block, x, use_reentrant=reentrant).sum()
            return loss.backward() if whole_step else loss

        for _ in range(5):
            loss = function(x := rl.randn(4, 3, requires_grad=True))
            if not whole_step:
                loss.backward()
            yield x.grad, list(block.buffers())

    is_replayed = whole_step or reentrant
    stats = twins(program, warns=None if is_replayed else ["runs a checkpoint again", "call backward() inside"])
    assert (stats.native_calls > 0) == is_replayed


@pytest.mark.parametrize("reach", ["tensor", "array", "before the write"])
def test_a_users_op_sees_a_write_to_a_tensor_that_it_reaches_itself(reach):
    scale = rl.ones(2)
    seen = scale.numpy() if reach == "array" else scale

    @rl.library.custom_op(f"faults::scaled_{reach.split()[0]}", mutates_args=())
    def scaled(x: rl.Tensor) -> rl.Tensor:
        return x * rl.as_tensor(seen)

    scaled.register_fake(rl.empty_like)

    def program(compile):
        scale.fill_(1)
        if reach == "before the write":
            function = compile(lambda x: (scaled(x), scale.add_(1)))
        else:
            function = compile(lambda x: (scale.add_(1), scaled(x)))
        for _ in range(5):
            yield function(rl.ones(2))

    is_replayed = reach == "before the write"
    stats = twins(program, warns=None if is_replayed else ["reaches a tensor that the step has written", "scaled(x)"])
    assert stats.native_calls == 3 * is_replayed
