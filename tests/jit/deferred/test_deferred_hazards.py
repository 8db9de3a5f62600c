"""What else can see or change memory while ops are pending."""

import contextlib
import copy
import ctypes
import gc
import multiprocessing
import pickle
import signal
import sys
import threading
import weakref

import numpy as np
import pytest
from support.deferred import agrees_with_eager, fresh_deferred

import rushlight
from rushlight._jit.deferred import batch, compiling, interpreting, recording, runner
from rushlight.overrides import TorchFunctionMode


def test_only_results_that_are_referred_to_are_written_out():
    with fresh_deferred():
        x = rushlight.ones(4)
        for _ in range(5):
            kept = (x.exp() * 2).log() + x
            kept[0].item()
        (program,) = runner.shared.compiled
        (compiled,) = runner.shared.compiled.get(program)
    assert sum(kind.size for kind in program.kinds) == 4 and len(compiled.outputs) == 1


def test_a_result_that_is_kept_only_later_is_there():
    def program():
        x = rushlight.ones(4)
        for step in range(12):
            inner = x.exp()
            x = inner.sin()
            inner = inner if step > 6 else None
            x[0].item()
            yield inner

    assert agrees_with_eager(program).native_flushes


@pytest.mark.parametrize("size", [3, 40_000])
def test_an_array_may_change_after_an_op_has_read_it(size):
    def program():
        array = np.zeros(size, np.float32)
        shared, index = rushlight.from_numpy(array), rushlight.tensor([0, 2])
        for step in range(6):
            array[:] = step
            first = shared * 2
            array += 1
            second, picked = shared * 3, shared[index]
            array[:] = -1
            yield (first + second).mean().item(), picked.tolist()

    assert agrees_with_eager(program).native_flushes


def at_address(address):
    return np.ctypeslib.as_array((ctypes.c_float * 3).from_address(address))


@pytest.mark.parametrize(
    "share",
    [
        lambda x: x.numpy()[1:].T,
        np.from_dlpack,
        np.asarray,
        lambda x: at_address(x.data_ptr()),
        lambda x: at_address(x.untyped_storage().data_ptr()),
        lambda x: at_address(x.untyped_storage()[:12].data_ptr()),
    ],
)
def test_an_array_that_was_taken_follows_the_tensor_and_leads_it(share):
    def program():
        x = rushlight.zeros(3) + 1
        array = share(x)
        for _ in range(5):
            x += 1
            yield array.tolist()
            before = x * 2
            array += 10
            yield before.tolist()

    agrees_with_eager(program)


@pytest.mark.parametrize(
    "share",
    [
        lambda storage: rushlight.empty(0).set_(storage),
        lambda storage: rushlight.empty(0).set_(storage[:12]),
        lambda storage: at_address(storage.data_ptr()),
    ],
)
def test_a_storage_from_a_file_follows_its_tensor_and_leads_it(share, tmp_path):
    def keep(storage, location):
        storages.append(storage)
        return storage

    storages = []
    rushlight.save(rushlight.zeros(3), tmp_path / "x.pt")
    with fresh_deferred():
        x = rushlight.load(tmp_path / "x.pt", map_location=keep)
        alias = share(storages.pop())
        x += 1
        assert alias.tolist() == [1, 1, 1]
        before = x * 2
        alias += 10
        assert (before.tolist(), x.tolist()) == ([2, 2, 2], [11, 11, 11])


def test_a_loaded_tensor_is_deferred_and_freed_like_any_other(tmp_path):
    rushlight.save(rushlight.zeros(3), tmp_path / "x.pt")
    gc.disable()
    try:
        with fresh_deferred() as stats:
            x = rushlight.load(tmp_path / "x.pt")
            assert x.is_set_to(x)
            x += 1
            x *= 3
            assert (stats.flushes, x.tolist(), stats.flushes) == (0, [3, 3, 3], 1)
            storage = weakref.ref(x._storage)
            del x
            assert storage() is None
    finally:
        gc.enable()


def test_writes_are_deferred_again_once_the_array_is_gone():
    with fresh_deferred() as stats:
        x = rushlight.zeros(3)
        assert x.numpy().sum() == 0
        x += 1
        x *= 3
        assert (stats.flushes, x.tolist(), stats.flushes) == (1, [3, 3, 3], 2)


def test_overlapping_views_see_each_others_writes():
    def program():
        x = rushlight.arange(12.0)
        x.sum().item()
        for start in [0] * 4 + [1] * 4 + [5] * 4:
            before = x[start : start + 4] + 0
            x[2:6].mul_(1.5)
            x[::3] += 1
            yield (before + x[start : start + 4]).tolist()

    assert agrees_with_eager(program).native_flushes


def test_other_ways_to_the_memory_wait_for_pending_ops(tmp_path):
    def program():
        x = rushlight.ones(2, 2)
        for look in (copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), rushlight.view_as_complex):
            yield look(x.add_(1))
        rushlight.save(x.add_(1), tmp_path / "x.pt")
        yield rushlight.load(tmp_path / "x.pt")
        bits = x.view(rushlight.int32)
        x.mul_(2)
        yield bits + 0
        yield x.nonzero(), x[x > 1]

    agrees_with_eager(program)


def test_random_numbers_come_in_order():
    def program():
        own = rushlight.Generator().manual_seed(1)
        for step in range(6):
            rushlight.rand(3)
            state = rushlight.get_rng_state() if step == 4 else None
            yield rushlight.randn(20) + rushlight.randn(20, generator=own), rushlight.randperm(5).tolist()
            if state is not None:
                rushlight.set_rng_state(state)

    assert agrees_with_eager(program).native_flushes


def test_a_compiled_function_sees_pending_writes_and_waits_for_pending_reads():
    def program():
        total = rushlight.zeros(2)
        bump = rushlight.compile(lambda: total.add_(1) * 2)
        for _ in range(6):
            total.mul_(2)
            before = total + 0
            yield bump(), before

    agrees_with_eager(program)


@pytest.mark.parametrize("watcher", ["mode", "subclass"])
def test_a_torch_function_sees_the_calls_of_clipping_and_of_an_update(watcher):
    class Mode(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            calls.append(func.__name__)
            return func(*args, **kwargs or {})

    class Subclass(rushlight.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            calls.append(func.__name__)
            return super().__torch_function__(func, types, args, kwargs)

    def program():
        weight = rushlight.nn.Parameter(rushlight.ones(3).as_subclass(kind))
        optimizer = rushlight.optim.RMSprop([weight])
        for _ in range(5):
            weight.sin().sum().backward()
            calls.clear()
            with Mode() if watcher == "mode" else contextlib.nullcontext():
                rushlight.nn.utils.clip_grad_norm_(weight, 0.5)
                optimizer.step()
            assert calls
            yield " ".join(calls), weight

    calls, kind = [], Subclass if watcher == "subclass" else rushlight.Tensor
    agrees_with_eager(program)


def test_the_default_dtype_may_change():
    def program():
        whole = rushlight.arange(3)
        for dtype in (rushlight.float32, rushlight.float64, rushlight.float32):
            thirds = whole / 3
            rushlight.set_default_dtype(dtype)
            yield thirds, whole / 3

    agrees_with_eager(program)


def in_thread(function):
    results = []
    worker = threading.Thread(target=lambda: results.append(function()))
    worker.start()
    worker.join()
    return results[0]


def test_another_thread_runs_what_it_needs():
    with fresh_deferred():
        x = rushlight.ones(2)
        x.sum().item()
        x += 1
        assert in_thread(lambda: (x * 2).tolist()) == [4, 4]
        before = x * 5
        in_thread(lambda: x.zero_())
        assert before.tolist() == [10, 10]


def test_threads_that_defer_share_tensors():
    shared, totals = rushlight.arange(4.0), []

    def work():
        with rushlight.deferred():
            total = rushlight.zeros(4)
            for _ in range(300):
                total = total + shared
            totals.append(total.tolist())

    interval, workers = sys.getswitchinterval(), [threading.Thread(target=work) for _ in range(3)]
    sys.setswitchinterval(1e-5)
    try:
        for each in workers:
            each.start()
        for each in workers:
            each.join()
    finally:
        sys.setswitchinterval(interval)
    assert totals == [[0, 300, 600, 900]] * 3


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_has_the_values_and_writes_shared_memory():
    with fresh_deferred():
        shared, pending = rushlight.zeros(2).share_memory_(), rushlight.ones(2) * 3
        child = multiprocessing.get_context("fork").Process(target=lambda: shared.add_(pending * 2))
        child.start()
        child.join()
        assert shared.tolist() == [6, 6]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_pending_write_is_made_once_on_each_side_of_a_fork():
    with fresh_deferred():
        weight, shared = rushlight.ones(2), rushlight.zeros(2).share_memory_()
        weight.add_(1)
        child = multiprocessing.get_context("fork").Process(target=lambda: shared.copy_(weight))
        child.start()
        child.join()
        assert shared.tolist() == weight.tolist() == [2, 2]


@pytest.mark.parametrize(("owner", "name"), [(runner, "Compiled"), (recording, "make_tensor")])
def test_an_interruption_loses_nothing(monkeypatch, owner, name):
    def interrupted(*args):
        monkeypatch.undo()
        raise KeyboardInterrupt

    with fresh_deferred():
        total, interruptions = rushlight.zeros(2), 0
        total.tolist()
        for step in range(8):
            if step == 2:
                monkeypatch.setattr(owner, name, interrupted)
            total += 1
            try:
                assert (total * 2).tolist() == [2 * step + 2] * 2
            except KeyboardInterrupt:
                interruptions += 1
        assert (total.tolist(), interruptions) == ([8, 8], 1)


@pytest.mark.parametrize(
    ("owner", "name"), [(interpreting, "as_results"), (runner, "Compiled"), (compiling.Compiled, "run")]
)
def test_ctrl_c_waits_for_the_flush(monkeypatch, owner, name):
    def interrupted(*args):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGINT)
        return getattr(owner, name)(*args)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with fresh_deferred():
            total, interruptions = rushlight.zeros(2), 0
            total.tolist()
            monkeypatch.setattr(owner, name, interrupted)
            for step in range(6):
                doubled = total * 2
                total += 1
                try:
                    total.tolist()
                except KeyboardInterrupt:
                    interruptions += 1
                assert (doubled.tolist(), total.tolist()) == ([2 * step] * 2, [step + 1] * 2)
        assert interruptions == 1 and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP", "SIGPROF"])
def test_handlers_find_every_op_done_however_many_signals_come(monkeypatch, name):
    def interrupted(*args):
        monkeypatch.undo()
        for _ in range(2):
            signal.raise_signal(number)
        return interpreting.as_results(*args)

    def handler(*_):
        seen.append(total.tolist())
        raise KeyboardInterrupt

    if not hasattr(signal, name):
        pytest.skip(f"needs {name}")
    number, seen = getattr(signal, name), []
    previous = signal.signal(number, handler)
    try:
        with fresh_deferred():
            total = rushlight.tensor([0.0])
            total += 1
            total *= 3
            monkeypatch.setattr(interpreting, "as_results", interrupted)
            with pytest.raises(KeyboardInterrupt):
                total.tolist()
    finally:
        signal.signal(number, previous)
    assert seen == [[3], [3]]


def test_inputs_are_let_go_of(monkeypatch):
    monkeypatch.setattr(batch, "_MOST_INPUT_BYTES", 1000)
    with fresh_deferred():
        total, chunks = rushlight.zeros(()), weakref.WeakSet()
        for _ in range(20):
            chunk = rushlight.tensor([1.0] * 100)
            chunks.add(chunk._storage)
            total += chunk.sum()
            assert len(chunks) <= 4
        del chunk
    assert (total.item(), len(chunks)) == (2000, 0)


def test_gradcheck_sees_no_change_of_rounding():
    with fresh_deferred():
        x = rushlight.linspace(-1, 1, 9, dtype=rushlight.float64).requires_grad_()
        assert rushlight.autograd.gradcheck(lambda x: x.sin() * x, x)


def test_the_mode_can_be_turned_off_within():
    with fresh_deferred() as stats:
        x = rushlight.ones(2) * 2
        with rushlight.deferred(False):
            assert (x + 1).tolist() == [3, 3] and (x + 2).tolist() == [4, 4]
        assert stats.flushes == 1


@pytest.mark.parametrize("shape", [(0,), (3, 0), (1,), ()])
def test_a_changing_number_fills_no_more_memory_than_its_tensor_has(shape):
    def program():
        for step in range(6):
            yield rushlight.full(shape, step / 2).tolist()

    assert agrees_with_eager(program).native_flushes  # compiling checks the size of each result
