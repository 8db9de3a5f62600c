"""`verify=N` finds a change that guards have missed, and raises for nothing else."""

import copy

import pytest
from support.compiled import twins, unseen

import rushlight as rl
from rushlight import nn
from rushlight.errors import CaptureError


def scales(x, read, state):
    return x * read()


def branches(x, read, state):
    return x.sin() if read() == 1 else x.cos()


def returns_it(x, read, state):
    return x + 1, read()


def prints(x, read, state):
    return x + 1 if read() == 1 else print(end="")


def appends(x, read, state):
    return x + 1 if read() == 1 else (state["log"].append(1), x + 1)[1]


def assigns(x, read, state):
    state["value"] = read()


@pytest.mark.filterwarnings("ignore::rushlight.errors.CompileWarning")
@pytest.mark.parametrize("body", [scales, branches, returns_it, prints, appends, assigns])
def test_an_unseen_change_raises_at_the_next_nth_call(body):
    (read, assign), state = unseen(1), {"log": [], "value": 1}
    function = rl.compile(lambda x: body(x, read, state), verify=4)
    for _ in range(9):
        function(rl.ones(2))
    assert function.stats.native_calls == 5
    assign(2)
    function(rl.ones(2)), function(rl.ones(2))
    with pytest.raises(CaptureError, match=r"(?s)no longer does what its replays do.*test_compile_verify.py"):
        function(rl.ones(2))
    assert str([function(rl.ones(2)) for _ in range(4)]) == str([body(rl.ones(2), read, state)] * 4)


def test_another_tensor_is_found():
    read, assign = unseen(rl.ones(2))
    function = rl.compile(lambda x: x * read(), verify=1)
    for _ in range(3):
        function(rl.ones(2))
    assign(rl.zeros(2))
    with pytest.raises(CaptureError, match="a tensor that it uses differs"):
        function(rl.ones(2))


def test_a_sound_step_is_left_alone():
    def program(compile):
        model = nn.Sequential(nn.Linear(3, 3), nn.Dropout())
        optimizer = rl.optim.Adam(model.parameters())

        def step(x, y):
            optimizer.zero_grad()
            (model.train()(x) - y).square().mean().backward()
            optimizer.step()

        step = compile(step, verify=3)
        for call in range(12):
            data = rl.randn(4, 3)
            optimizer.param_groups[0]["lr"] *= 0.9
            step(data[:2], data[2:] if call < 6 else data[1:3])
            yield list(model.eval().parameters())

    stats = twins(program)
    assert (stats.native_calls, stats.compiles) == (6, 1)


def test_decorators_modules_and_copies_keep_it():
    for compiled in (rl.compile(verify=1)(nn.Tanh()), copy.deepcopy(rl.compile(nn.Tanh(), verify=1))):
        for _ in range(4):
            compiled(rl.ones(2))
        assert compiled.stats.native_calls == 0


@pytest.mark.parametrize(("verify", "error"), [(0, ValueError), (True, TypeError), (2.0, TypeError)])
def test_bad_values(verify, error):
    with pytest.raises(error, match="verify"):
        rl.compile(abs, verify=verify)
