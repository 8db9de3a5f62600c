"""A write to a part of a large buffer costs that part, and a run that fails leaves the buffer as eager mode does."""

import signal

import numpy as np
import pytest
from support.compiled import outcome, twins
from support.deferred import agrees_with_eager
from support.plans import most_points, planning
from support.tracing import capture, normal

import rushlight
from rushlight import library
from rushlight._backends.cpu.plan import Plan
from rushlight.graph import Graph, Session, VariableStore

SHAPE = 8, 8, 256, 4
FEW = np.prod(SHAPE) // 32


def swap(buffer, at, x):
    old = buffer[1, 2, at] + x
    buffer[1, 2, at] = x
    return old * buffer[1, 2, at.flip(0)]


def swap_slices(buffer, at, x):
    old = buffer[0, 0, 5:8].clone()
    buffer[0, 0, 5:8] = x
    return old + buffer[0, 0, at]


def twice(buffer, at, x):
    buffer[2, 2, at] = x
    buffer[2, 2, at[:2]] += buffer[2, 2, at[1:]]
    buffer[2, 2, 0] = 7


WRITES = {
    "rows": lambda buffer, at, x: buffer.view(-1, 4).__setitem__(at, x),
    "one row": lambda buffer, at, x: buffer.view(-1, 4).__setitem__(at[0], x[0]),
    "inner axis": lambda buffer, at, x: buffer.__setitem__((..., at, slice(None)), x),
    "one layer": lambda buffer, at, x: buffer.__setitem__((3, slice(None), at), x),
    "one column": lambda buffer, at, x: buffer[..., 1].__setitem__((..., at), x[:, 0]),
    "index_copy_": lambda buffer, at, x: buffer.index_copy_(2, at, x.expand(8, 8, 3, 4)),
    "index_copy_ in a layer": lambda buffer, at, x: buffer[5].index_copy_(1, at, x.expand(8, 3, 4)),
    "index_add_": lambda buffer, at, x: buffer.index_add_(2, at, x.expand(8, 8, 3, 4)),
    "index_fill_": lambda buffer, at, x: buffer.index_fill_(2, at, 2.0),
    "index_put_": lambda buffer, at, x: buffer.index_put_((at % 8, at % 3, at), x, accumulate=True),
    "scatter_": lambda buffer, at, x: buffer.scatter_(2, at.view(3, 1).expand(8, 8, 3, 4), x.expand(8, 8, 3, 4)),
    "scatter_add_": lambda buffer, at, x: buffer[1, 1].scatter_add_(0, at.view(3, 1).expand(3, 4), x),
    "put_": lambda buffer, at, x: buffer.put_(at, x[:, 0]),
    "slices": lambda buffer, at, x: buffer[:, :, 4:7].mul_(x),
    "swap": swap,
    "swap slices": swap_slices,
    "twice": twice,
}


def program(write, compile=lambda function: function, dtype=rushlight.float32, fails=True):
    buffer = normal(*SHAPE).to(dtype)

    @compile
    def step(at, x, read):
        result = write(buffer, at, x)
        return buffer[:, 2, read] * 2, result if write in (swap, swap_slices) else None

    for call in range(8):
        read = rushlight.tensor([call, 999 if fails and call == 6 else 0])
        at = rushlight.tensor([call, 9, 9 if call % 2 else 2])
        yield outcome(step, at, normal(3, 4, seed=call).to(dtype), read), buffer


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_compiled_write_costs_its_rows(write):
    with planning() as plans:
        stats = twins(lambda compile: program(write, compile))
    assert stats.native_calls >= 5
    assert most_points(plans[-1]) <= FEW and plans[-1].program.arena_bytes <= 4 * FEW


@pytest.mark.parametrize("name", ["rows", "one layer", "index_copy_", "swap"])
def test_a_deferred_write_costs_its_rows(name):
    with planning() as plans:
        assert agrees_with_eager(lambda: program(WRITES[name], fails=False)).native_flushes
    assert max(map(most_points, plans)) <= FEW


def test_adding_to_16_bit_rows_costs_those_rows():
    with planning() as plans:
        twins(lambda compile: program(WRITES["index_add_"], compile, rushlight.bfloat16))
    assert most_points(plans[-1]) <= FEW


def test_rows_whose_number_varies():
    def appending(compile):
        buffer = normal(4096, 4)

        @compile
        def step(at, x, read):
            buffer.index_add_(0, at, x)
            return buffer[read]

        for count in range(2, 14):
            yield outcome(step, rushlight.arange(count) // 2, normal(count, 4), rushlight.tensor([count // 11 * 9999]))
            yield buffer

    with planning() as plans:
        twins(appending)
    assert plans[-1].program.symbols and most_points(plans[-1]) <= FEW


@pytest.mark.parametrize("failing", [None, 0, 1, 2, 3])
def test_a_plan_undoes_just_the_writes_that_it_has_made(failing):
    def step(first, second, places):
        first[places[0]] = first[places[0]] + 1
        second[places[1]] = first[places[0]]
        first.index_add_(0, places[2], second[places[1]])
        return [first, second, second[places[3]]]

    places = rushlight.tensor([[1, 2], [2, 2], [2, 2], [0, 2]])
    tensors = normal(4096, 4), normal(4096, 4, seed=1), places
    graph, inputs = capture(step, *tensors)
    plan, result = Plan(graph, {0: 0, 1: 1}), np.empty((2, 4), np.float32)
    if failing is None:
        step(*tensors)
    else:
        inputs[2][failing, 1] = 4096
    assert len(plan.program.rollbacks) == 3
    assert plan.run([*(each.ctypes.data for each in inputs), 0, 0, result.ctypes.data]) is (failing is None)
    np.testing.assert_array_equal(inputs[:2], [each.numpy() for each in tensors[:2]])


def test_a_users_op_that_raises_after_a_write():
    @library.custom_op("partial_writes::positive", mutates_args=())
    def positive(x: rushlight.Tensor) -> rushlight.Tensor:
        if x.min() < 0:
            raise ValueError("negative")
        return x.clone()

    positive.register_fake(rushlight.empty_like)

    def counting(compile):
        counts = rushlight.zeros(4096)
        step = compile(lambda x: positive(counts[:2].add_(1) * x))
        for sign in (1, 1, 1, 1, -1, 1):
            yield outcome(step, rushlight.full((2,), sign)), counts

    assert twins(counting).native_calls


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs a timer")
def test_ctrl_c_in_a_loop_undoes_an_earlier_write():
    counts = rushlight.zeros(4096)

    @rushlight.compile(fullgraph=True)
    def step(limit):
        counts[:2] += 1
        return rushlight.while_loop(lambda x: x < limit, lambda x: x + 1, counts[0].long())

    for _ in range(4):
        step(rushlight.tensor(9))
    forever, previous = rushlight.tensor(2**62), signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            step(forever)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert counts[:3].tolist() == [4, 4, 0]


def replay_buffer():
    g = Graph("replay")
    table, at, read = g.variable("table", np.zeros((4096, 4), np.float32)), *(g.argument(n, [], "int64") for n in "ij")
    scale = g.argument("scale", [], "float32")
    new = g.assign(table, table.index_add(0, at.view(1), g.constant(np.ones((1, 4), np.float32))))
    return g, Session(g), new[read] * scale


def test_a_session_writes_to_a_variable_in_place():
    g, session, row = replay_buffer()
    addresses = []
    with planning() as plans:
        for count in range(1, 4):
            assert session.run(row, {"i": 7, "j": 7, "scale": 1}).tolist() == [count] * 4
            addresses.append(g.store._arrays["table"].ctypes.data)
    assert most_points(plans[-1]) <= 4 and len(set(addresses)) == 1
    with pytest.raises(IndexError):
        session.run(row, {"i": 7, "j": 9999, "scale": 1})
    with pytest.raises(RuntimeError):
        session.run(row, {"i": 7, "j": 7, "scale": 1}, out=np.empty(5, np.float32))
    assert g.store["table"].sum() == 12
    assert Session(g, VariableStore()).run(row, {"i": 7, "j": 7, "scale": 1}).tolist() == [1] * 4


def test_a_runs_history_keeps_the_variable_that_it_read():
    _, session, row = replay_buffer()
    scale = rushlight.ones((), requires_grad=True)
    session.run(row, {"i": 7, "j": 7, "scale": 1})
    tracked = session.run(row, {"i": 7, "j": 7, "scale": scale})
    reading = session.run(row.sum(), {"i": 0, "j": 7, "scale": scale})
    session.run(row, {"i": 7, "j": 7, "scale": 1})
    assert [rushlight.autograd.grad(each.sum(), scale)[0] for each in (tracked, reading)] == [8, 8]


@pytest.mark.parametrize("mode", ["compiled", "deferred"])
def test_a_cache_that_is_written_and_read_up_to_a_position(mode):
    def decoding(compile=lambda function: function):
        cache, table = rushlight.zeros(2, 4, 1024, 8), normal(10, 8)

        @compile
        def step(token, position):
            cache[1, :, position : position + 1] = table[token]
            return table[(cache[1, :, : position + 1] * table[token]).sum((0, 1)).argmax()[None]]

        for position in range(2, 14):
            yield step(rushlight.tensor([position % 10]), position)
        yield cache

    with planning() as plans:
        assert twins(decoding).native_calls if mode == "compiled" else agrees_with_eager(decoding).native_flushes
    assert max(map(most_points, plans)) <= FEW
