"""A tape must neither keep Python's garbage collector busy, nor keep it from freeing tensors."""

import _thread
import functools
import gc
import signal
import weakref

import pytest

import rushlight
from rushlight._core.collector import _FEWEST_NODES, allowance
from rushlight._core.interruptions import BeforeFullCollections


class Cycle:
    def __init__(self, value):
        self.value, self.itself = value, self


@pytest.fixture(autouse=True)
def as_in_a_new_process(monkeypatch):
    gc.collect(0)
    allowance.sample_node(Cycle(None))  # which takes in what that collection found
    monkeypatch.setattr(allowance, "_most_nodes", _FEWEST_NODES)


@pytest.mark.parametrize("goes_backward", [False, True])
def test_tapes_that_only_cycles_hold_do_not_pile_up(goes_backward):
    weight, alive, most = rushlight.ones(3, requires_grad=True), weakref.WeakSet(), 0
    for _ in range(1000):
        alive.add(step := Cycle(((weight * 2).tanh() * weight).sum()))
        if goes_backward:
            step.value.backward()
        most = max(most, len(alive))
    assert most < 200


def test_long_tapes_soon_set_off_no_collection():
    weight = rushlight.ones(3, requires_grad=True)

    def collections_in_a_step():
        before, y = sum(each["collections"] for each in gc.get_stats()), weight
        for _ in range(1500):
            y = y * weight
        return sum(each["collections"] for each in gc.get_stats()) - before

    counts = [collections_in_a_step() for _ in range(6)]
    assert sum(counts) < 10 and counts[-1] == 0


def ctrl_c_when_freed(value):
    """The signal arrives while C code runs, so whatever Python code comes next gets its exception."""
    return weakref.ref(value, functools.partial(next, map(_thread.interrupt_main, [signal.SIGINT])))


@pytest.fixture
def no_other_callbacks():
    listed, gc.callbacks[:] = list(gc.callbacks), []
    allowance._end("start", {})
    yield
    gc.callbacks[:] = listed
    allowance._end("start", {})


@pytest.mark.parametrize("in_cycle", [False, True])
def test_ctrl_c_is_not_lost_while_a_tape_is_freed(in_cycle, no_other_callbacks):
    y = rushlight.ones(3, requires_grad=True)
    for _ in range(100):
        y = y * 2
    reference, y = ctrl_c_when_freed(y), Cycle(y) if in_cycle else y
    with pytest.raises(KeyboardInterrupt):
        del y
        if in_cycle:
            gc.collect(1)
        pytest.fail("the program went on")
    assert reference() is None


@pytest.mark.parametrize("generation", [0, 2])
def test_ctrl_c_during_a_collection_is_not_lost_once_a_function_is_compiled(generation, no_other_callbacks):
    rushlight.compile(lambda x: x + 1)(rushlight.ones(1))
    garbage = Cycle(None)
    reference = ctrl_c_when_freed(garbage)
    with pytest.raises(KeyboardInterrupt):
        del garbage
        gc.collect(generation)
        pytest.fail("the program went on")
    assert reference() is None


def test_ctrl_c_during_a_sweep_comes_after_the_collection(no_other_callbacks):
    gc.collect()  # so that no finalizer is left to run
    BeforeFullCollections(lambda: signal.raise_signal(signal.SIGINT)).install()
    with pytest.raises(KeyboardInterrupt):
        gc.collect()
        pytest.fail("the program went on")
    gc.callbacks.clear()
