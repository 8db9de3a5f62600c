"""`while_loop`, `cond` and `scan`: eager, on the reference evaluator and native, against Python loops in PyTorch."""

import random
import signal
import subprocess
import sys
import types

import numpy as np
import pytest
import torch
from support.comparison import assert_same
from support.tracing import assert_arrays_close, capture, checked_plan, normal

import rushlight
from rushlight._ir.interpreter import interpret


def python_while(test, body, state):
    while test(*state):
        state = body(*state)
    return state


def python_scan(combine, carry, xs, *, dim=0, reverse=False):
    ys = []
    for x in xs.unbind(dim)[:: -1 if reverse else 1]:
        carry, y = combine(carry, x)
        ys.append(y)
    return carry, torch.stack(ys[:: -1 if reverse else 1])


PYTHON = types.SimpleNamespace(
    while_loop=python_while, scan=python_scan, cond=lambda test, yes, no, operands=(): (yes if test else no)(*operands)
)


def grow(flow, x, w):
    return flow.while_loop(lambda y: y.abs().sum() < 40, lambda y: (y * 1.3 + (y @ w).tanh() * 0.1,), (x,))[0]


def never(flow, x, w):
    return flow.while_loop(lambda y: y.sum() > 1e9, lambda y: (y @ w,), (x * w[0],))[0]


def swap(flow, x, w):
    count = x.new_zeros(()).long()
    _, a, b = flow.while_loop(lambda i, a, b: i < 3, lambda i, a, b: (i + 1, b, a * w[1] + b), (count, x, x.detach()))
    return a * b


def nested(flow, x, w):
    def outer(i, y):
        return i + 1, flow.while_loop(lambda j, z: j <= i, lambda j, z: (j + 1, (z @ w).sin() + y), (i * 0, y))[1]

    return flow.while_loop(lambda i, y: i < 3, outer, (x.new_zeros(()).long(), x))[1]


def branches(flow, x, w):
    scaled = w * 2
    return sum(flow.cond(sign * x.sum() > 0, lambda y: y @ scaled, lambda y: y.exp(), (x,)) for sign in (1, -1))


def one_tensor_in_two_shapes(flow, x, w):
    scaled = w * 2
    return sum(flow.cond(sign * x.sum() > 0, lambda: scaled.sin().sum(), scaled.flatten().norm) for sign in (1, -1))


def branch_in_loop(flow, x, w):
    def body(i, y):
        return i + 1, flow.cond(i % 2 == 0, lambda: (y @ w).tanh(), lambda: y * y.detach())

    return flow.while_loop(lambda i, y: i < 4, body, (x.new_zeros(()).long(), x))[1]


def control_flow_in_the_test(flow, x, w):
    def goes_on(i, y):
        limit = flow.while_loop(lambda j: j < 3, lambda j: (j + 2,), (i * 0,))[0]
        return flow.cond(i % 2 == 0, lambda: i < limit, lambda: i < 9)

    return flow.while_loop(goes_on, lambda i, y: (i + 1, (y @ w).sin()), (x.new_zeros(()).long(), x))[1]


def untaken_branch_is_not_differentiated(flow, x, w):
    return flow.cond(x.abs().sum() > 0, lambda: x * w[0], lambda: (x * 0).log())


def recurrence(flow, x, w):
    def cell(hidden, row):
        hidden = (hidden @ w + row).tanh()
        return hidden, hidden * row

    last, ys = flow.scan(cell, x[0] * 0, x)
    _, backward = flow.scan(cell, last, ys.t(), dim=1, reverse=True)
    return backward + last


def writes_to_its_state(flow, x, w):
    def body(i, y):
        y = y.clone()
        y[1:] += y[:1].clone() @ w
        return i + 1, y

    return flow.while_loop(lambda i, y: i < 3, body, (x.new_zeros(()).long(), x))[1]


PROGRAMS = [
    *(grow, never, swap, nested, branches, branch_in_loop, control_flow_in_the_test),
    *(untaken_branch_is_not_differentiated, recurrence, writes_to_its_state, one_tensor_in_two_shapes),
]


def inputs(library, seed=0):
    arrays = normal(5, 3, seed=seed, dtype=np.float64).numpy(), normal(3, 3, dtype=np.float64).numpy() / 2
    return [library.from_numpy(array).requires_grad_() for array in arrays]


def derivatives(program, library, order):
    def function(x, w):
        results = [program(PYTHON if library is torch else library, x, w)]
        total = results[0].sin().sum()
        for remaining in reversed(range(order)):
            results += library.autograd.grad(total, [x, w], create_graph=remaining > 0, materialize_grads=True)
            total = sum((each * each).sum() for each in results[-2:])
        return [each.detach() for each in results]

    return function


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("program", PROGRAMS)
def test_values_and_gradients_agree_with_pytorch(program, order):
    expected = derivatives(program, torch, order)(*inputs(torch))
    function = derivatives(program, rushlight, order)
    assert_same(function(*inputs(rushlight)), expected)
    assert_arrays_close(interpret(*capture(function, *inputs(rushlight))), [each.numpy() for each in expected])
    assert checked_plan(function, *inputs(rushlight)).fallback_ops == ()


@pytest.mark.parametrize("program", PROGRAMS)
def test_one_compiled_step_serves_any_number_of_turns(program):
    compiled = rushlight.compile(derivatives(program, rushlight, 1), fullgraph=True)
    for seed in range(6):
        assert_same(compiled(*inputs(rushlight, seed)), derivatives(program, torch, 1)(*inputs(torch, seed)))
    assert (compiled.stats.compiles, compiled.stats.fallback_ops) == (1, ())
    assert compiled.stats.native_calls >= 3


def test_a_compiled_loop_has_a_gradient_when_backward_is_called_outside():
    compiled = rushlight.compile(lambda x, w: grow(rushlight, x, w), fullgraph=True)
    for seed in range(5):
        ours, theirs = inputs(rushlight, seed), inputs(torch, seed)
        compiled(*ours).sum().backward()
        grow(PYTHON, *theirs).sum().backward()
        assert_same([each.grad for each in ours], [each.grad for each in theirs])
    assert compiled.stats.native_calls > 0


def test_random_draws_and_outer_writes_in_a_loop_happen_once_a_turn():
    calls = rushlight.zeros(())

    def step(x):
        def body(i, y):
            calls.add_(1)
            return i + 1, rushlight.nn.functional.dropout(y, 0.3).sin() + x

        y = rushlight.while_loop(lambda i, y: i < 4, body, (rushlight.tensor(0), x))[1]
        return [y.detach(), *rushlight.autograd.grad(y.sum(), x), rushlight.rand(3)]

    x, runs = normal(50).requires_grad_(), []
    for function in (step, rushlight.compile(step, fullgraph=True)):
        rushlight.manual_seed(0)
        runs.append([function(x) for _ in range(5)])
    assert_same(*runs)
    assert calls.item() == 40
    assert function.stats.native_calls > 0


def test_a_result_requires_grad_only_if_it_depends_on_something_that_does():
    def flags(x):
        state = rushlight.while_loop(lambda t, y: t < 2, lambda t, y: (t + 1, y + x), (rushlight.zeros(()), x * 0))
        assert [each.requires_grad for each in state] == [False, True]
        return list(state)

    flags(normal(2).requires_grad_())
    capture(flags, normal(2).requires_grad_())


def test_a_long_scan_stacks_only_its_carry():
    def function(xs):
        ys = rushlight.scan(lambda total, x: ((total + x).tanh(), total * x), rushlight.zeros(8), xs)[1]
        return list(rushlight.autograd.grad(ys.sum(), xs))

    program = checked_plan(function, normal(300, 8).requires_grad_()).program
    assert sum(step.size for step in program.steps if type(step).__name__ == "Push") < 64


def test_scans_of_containers_and_of_nothing():
    def cell(carry, x):
        return {"total": carry["total"] + x[0] * x[1]}, (x[0], carry["total"] > 0)

    for length in (0, 3):
        carry, ys = rushlight.scan(cell, {"total": rushlight.zeros(2)}, [rushlight.ones(length, 2)] * 2)
        assert carry["total"].tolist() == [length] * 2
        assert [(tuple(y.shape), y.dtype) for y in ys] == [
            ((length, 2), rushlight.float32),
            ((length, 2), rushlight.bool),
        ]


@pytest.mark.parametrize("run", [lambda function, x: function(x), capture], ids=["eager", "captured"])
@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: rushlight.while_loop(lambda y: y.sum() < 9, lambda y: y[:1], x), RuntimeError, r"shape \(2,\)"),
        (lambda x: rushlight.while_loop(lambda y: y.sum() < 9, lambda y: y.double(), x), RuntimeError, "float32"),
        (lambda x: rushlight.while_loop(lambda y: y < 9, lambda y: y, x), RuntimeError, "a single bool"),
        (lambda x: rushlight.while_loop(lambda y, n: y < n, lambda y, n: (y, n), (x, 3)), TypeError, "only tensors"),
        (lambda x: rushlight.cond(x.sum(), lambda: x, lambda: x), RuntimeError, "a single bool"),
        (lambda x: rushlight.scan(lambda c, y: c, x, x), TypeError, "a pair"),
        (lambda x: rushlight.scan(lambda c, y: (c, c), x, (x, x[:1])), RuntimeError, "one length"),
    ],
)
def test_misuse_is_explained(run, function, error, message):
    with pytest.raises(error, match=message):
        run(function, rushlight.ones(2))


def test_a_body_that_reads_values_runs_eagerly_with_a_warning():
    compiled = rushlight.compile(lambda x: rushlight.while_loop(lambda y: y < 9, lambda y: y + y.item(), x))
    with pytest.warns(UserWarning, match="cannot be captured"):
        assert [compiled(rushlight.tensor(start)).item() for start in (1, 3, 5, 7)] == [16, 12, 10, 14]


@pytest.mark.parametrize("place", ["class", "slot", "array", "bytes", "module", "function", "classmethod", "property"])
def test_a_body_that_counts_anywhere_in_python_runs_once_for_each_iteration(place):
    class Counter:
        __slots__ = ("count",)
        total = 0

        @classmethod
        def bump(cls):
            cls.total += 1

        @property
        def bumped(self):
            self.count += 1

    counter, array, data, module = Counter(), np.zeros(1), bytearray(1), types.ModuleType("settings")

    def in_class():
        Counter.total += 1

    def in_slot():
        counter.count += 1

    def in_array():
        array[0] += 1

    def in_bytes():
        data[0] += 1

    def in_module():
        module.count += 1

    def in_function():
        in_function.count += 1

    counter.count = module.count = in_function.count = 0
    count = {
        "class": in_class,
        "slot": in_slot,
        "array": in_array,
        "bytes": in_bytes,
        "module": in_module,
        "function": in_function,
        "classmethod": lambda: Counter.bump(),
        "property": lambda: counter.bumped,
    }[place]
    compiled = rushlight.compile(lambda x: rushlight.while_loop(lambda y: y < 20, lambda y: count() or y * 2, x))
    with pytest.warns(UserWarning, match="cannot be captured"):
        assert [compiled(rushlight.tensor(1)).item() for _ in range(3)] == [32] * 3
    assert Counter.total + counter.count + array[0] + data[0] + module.count + in_function.count == 15


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_an_endless_native_loop():
    script = """if True:
        import rushlight
        spin = rushlight.compile(lambda step: rushlight.while_loop(lambda i: i < 1, lambda i: i + step, step * 0))
        for _ in range(5):
            spin(rushlight.tensor(1))
        print(spin.stats.native_calls > 0, flush=True)
        try:
            print("looping", flush=True)
            spin(rushlight.tensor(0))
        except KeyboardInterrupt:
            print(spin(rushlight.tensor(5)).item())
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert [process.stdout.readline().strip() for _ in range(2)] == ["True", "looping"]
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0].strip() == "5"
        finally:
            process.kill()


@pytest.mark.filterwarnings("ignore:.*is not replayed")
def test_a_body_that_prints_or_draws_in_python_does_so_once_a_turn(capsys):
    def body(count, total):
        print("turn")
        return count + 1, total + random.random()

    def function():
        return rushlight.while_loop(lambda count, _: count < 3, body, (rushlight.tensor(0), rushlight.tensor(0.0)))[1]

    def outcome(function):
        random.seed(0)
        return [function().item() for _ in range(4)], capsys.readouterr().out

    assert outcome(rushlight.compile(function)) == outcome(function)


class Counting(rushlight.nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x + self.calls


def counting_in_a_variable(x):
    turns = 0

    def body(y):
        nonlocal turns
        turns += 1
        return y * 2

    return rushlight.while_loop(lambda y: y < 20, body, x) + turns


def logging_the_branch(x):
    log = {"taken": []}
    rushlight.cond(x > 2, lambda: log["taken"].append(1) or x, lambda: log["taken"].append(10) or x)
    return x + sum(log["taken"])


def counting_before_a_read(x):
    seen = set()
    rushlight.scan(lambda carry, y: (seen.add(len(seen)) or carry + y.item(), y), x, x.expand(3))
    return x + len(seen)


@pytest.mark.filterwarnings("ignore:.*is not replayed")
@pytest.mark.parametrize("program", [counting_in_a_variable, logging_the_branch, counting_before_a_read, Counting])
def test_a_body_that_changes_pythons_state_does_so_as_often_as_eagerly(program):
    def outcome(wrap):
        model = rushlight.nn.Sequential(Counting())
        function = wrap(
            (lambda x: rushlight.while_loop(lambda y: y < 20, model, x)) if program is Counting else program
        )
        return [function(rushlight.tensor(float(n))).item() for n in (1, 2, 3, 4, 1, 5)], model[0].calls

    assert outcome(rushlight.compile) == outcome(lambda function: function)
