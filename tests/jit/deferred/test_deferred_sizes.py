"""Recordings share executables, whatever their sizes, their lengths and their threads."""

import threading

import numpy as np
import pytest
from support.comparison import assert_same
from support.deferred import agrees_with_eager, fresh_deferred

import rushlight
from rushlight import nn
from rushlight._core.storage import flush_all
from rushlight._jit.deferred import mode

pytestmark = pytest.mark.filterwarnings("error::rushlight._jit.problems.CompileWarning")

WARM_UP = [(5, 3), (9, 7), (6, 4), (11, 2), (7, 9), (4, 5), (13, 6), (8, 11)]


def counts():
    """The compiles and the interpreted flushes so far."""
    stats = mode.own_deferral().stats
    return np.array([stats.compiles, stats.flushes - stats.native_flushes])


def trainer(trains):
    model = nn.Sequential(nn.Embedding(20, 6), nn.Linear(6, 6), nn.Tanh(), nn.Linear(6, 3))
    optimizer = rushlight.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    def step(batch, length):
        tokens = rushlight.tensor([[(row * 7 + column) % 20 for column in range(length)] for row in range(batch)])
        with rushlight.set_grad_enabled(trains):
            loss = nn.functional.cross_entropy(model(tokens).mean(1), tokens[:, 0] % 3)
        if trains:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return rushlight.tensor(loss.item())

    return step


@pytest.mark.parametrize("trains", [False, True])
def test_one_executable_serves_sizes_that_it_has_not_seen(trains):
    marks = []

    def program():
        step = trainer(trains)
        for sizes in (WARM_UP * 2, [(2, 2), (3, 17), (16, 16), (33, 8), (64, 31)]):
            before, losses = counts(), [step(*each) for each in sizes]
            marks.append(counts() - before)
            yield losses
            flush_all()

    assert agrees_with_eager(program).native_flushes
    assert not marks[-1].any()


def test_sizes_may_outgrow_their_bounds_and_shrink_to_one():
    marks = []

    def program():
        step = trainer(trains=True)
        for sizes in (WARM_UP, [(64, 3), (65, 3), (3, 65), (700, 2), (1, 4), (4, 1), (1, 1)], [(600, 2), (5, 3)]):
            before, losses = counts(), [step(*each) for each in sizes]
            marks.append(counts() - before)
            yield losses
            flush_all()

    agrees_with_eager(program)
    assert marks[-2].all() and not marks[-1].any()


@pytest.mark.parametrize("trains", [False, True])
def test_a_loop_of_ever_new_length_settles_into_pieces(trains):
    weight = rushlight.full((4,), 0.5, dtype=rushlight.float64, requires_grad=trains)

    def unrolled(length):
        state, weight.grad = rushlight.ones(4, dtype=rushlight.float64), None
        for _ in range(length):
            state = (state * weight + 0.5).tanh()
        if trains:
            state.sum().backward()
        return state.tolist(), trains and weight.grad.tolist()

    with fresh_deferred() as stats:
        for length in range(200, 212):
            unrolled(length)
        before = stats.native_flushes, stats.flushes, stats.compiles
        got = unrolled(1000)
        native, flushes, compiles = stats.native_flushes - before[0], stats.flushes - before[1], stats.compiles
    assert flushes > 15 and native >= flushes - 4 and compiles <= before[2] + 2
    assert_same(rushlight.tensor(got[: 1 + trains]), rushlight.tensor(unrolled(1000)[: 1 + trains]))


def test_threads_share_executables():
    step, results, stats_of_threads = trainer(trains=False), {}, []
    unseen = [(batch, 20 - batch) for batch in range(2, 18)]

    def serve(sizes):
        with rushlight.deferred() as stats:
            results.update({each: step(*each).item() for each in sizes})
        stats_of_threads.append(stats)

    with fresh_deferred():
        for sizes in WARM_UP:
            step(*sizes)
        threads = [threading.Thread(target=serve, args=(unseen[first::4],)) for first in range(4)]
        for each in threads:
            each.start()
        for each in threads:
            each.join()
    assert [(each.compiles, each.flushes, each.native_flushes) for each in stats_of_threads] == [(0, 4, 4)] * 4
    assert results == pytest.approx({each: step(*each).item() for each in unseen})


def test_a_flush_while_an_input_is_being_entered_still_sees_an_overlap():
    """As another thread or a signal handler may bring about."""

    def program():
        for is_interrupted in [False] * 4 + [True] * 4:
            x, other = rushlight.tensor([1.0, 2.0, 3.0, 4.0]), rushlight.tensor([0.0])
            x[:3].mul_(2)
            x[:3].mul_(x[1:].clone())
            if is_interrupted:
                mode.own_deferral()._batch.storages.add(other._storage)
            flush_all()
            yield x.tolist()

    agrees_with_eager(program)
