"""A tape must neither keep Python's garbage collector busy, nor keep it from freeing tensors."""

import gc
import weakref

import pytest

import rushlight
from rushlight._core.collector import allowance


class Cycle:
    def __init__(self, value):
        self.value, self.itself = value, self


@pytest.fixture(autouse=True)
def as_in_a_new_process(monkeypatch):
    gc.collect(0)
    monkeypatch.setattr(allowance, "_most_nodes", type(allowance)()._most_nodes)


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
