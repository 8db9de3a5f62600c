import numpy as np
import pytest
from support.compiled import twins

import rushlight
from rushlight import Tensor, library
from rushlight.errors import OperatorError


def softplus_op(gain=1):
    @library.custom_op("mine::softplus", mutates_args=())
    def softplus(x: Tensor) -> Tensor:
        return rushlight.from_numpy(gain * np.logaddexp(x.numpy(), 0))

    softplus.register_fake(rushlight.empty_like)
    softplus.register_autograd(
        lambda ctx, grad: gain * grad * ctx.saved_tensors[0].sigmoid(),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    return softplus


def repeated(function, calls=6):
    def program(compile):
        compiled = compile(function)
        for _ in range(calls):
            yield compiled(rushlight.randn(3))

    return program


def test_a_training_step():
    softplus = softplus_op()

    def program(compile):
        model = rushlight.nn.Linear(3, 2)
        optimizer = rushlight.optim.SGD(model.parameters(), lr=0.1)

        @compile
        def step(x):
            optimizer.zero_grad()
            loss = softplus(model(x)).mean()
            loss.backward()
            optimizer.step()
            return loss

        for _ in range(7):
            yield step(rushlight.randn(4, 3)), model.weight

    stats = twins(program)
    assert stats.native_calls >= 3 and "mine::softplus" in stats.fallback_ops


def test_backward_outside_the_compiled_function():
    softplus = softplus_op()

    def program(compile):
        function = compile(lambda x: softplus(x * 2).sum())
        for _ in range(7):
            x = rushlight.randn(3, requires_grad=True)
            yield rushlight.autograd.grad(function(x), x)

    assert twins(program).native_calls > 0


def test_a_write_to_state():
    @library.custom_op("mine::track", mutates_args=["peaks"])
    def track(x: Tensor, peaks: Tensor) -> None:
        np.maximum(peaks.numpy(), x.numpy(), out=peaks.numpy())

    def program(compile):
        peaks = rushlight.zeros(3, 2)

        @compile
        def step(x):
            peaks.mul_(0.9)
            track(x, peaks[:, 1])
            return peaks.sum()

        for _ in range(7):
            yield step(rushlight.randn(3)), peaks

    assert twins(program).native_calls


def test_the_implementation_may_have_effects_and_state(capsys):
    def program(compile):
        history = []

        @library.custom_op("mine::log", mutates_args=())
        def log(x: Tensor) -> Tensor:
            history.append(x)
            print("called")
            return x + len(history)

        log.register_fake(rushlight.empty_like)
        yield from repeated(lambda x: log(x * 2) + log(x * 2))(compile)
        yield history

    assert twins(program).native_calls
    assert capsys.readouterr().out.count("called") == 24


def test_registering_again_reaches_compiled_code():
    def program(compile):
        softplus_op()
        function = compile(lambda x: rushlight.autograd.grad(rushlight.ops.mine.softplus(x).square().sum(), x))
        changes = [
            lambda: None,
            lambda: softplus_op(gain=3),
            lambda: library.register_autograd("mine::softplus", lambda ctx, grad: -grad),
            lambda: library.impl("mine::softplus", "cpu", lambda x: x.cos()),
        ]
        for change in changes:
            change()
            for _ in range(5):
                yield function(rushlight.randn(3, requires_grad=True))

    assert twins(program).native_calls >= 4


def test_without_a_fake_it_runs_eagerly():
    @library.custom_op("mine::positives", mutates_args=())
    def positives(x: Tensor) -> Tensor:
        return x[x > 0]

    stats = twins(repeated(lambda x: positives(x) * 2), warns=["mine::positives", "register_fake"])
    assert stats.native_calls == 0
    with pytest.raises(RuntimeError, match="has no fake"):
        rushlight.compile(lambda x: positives(x), fullgraph=True)(rushlight.ones(2))


def test_a_number_as_the_result_runs_eagerly():
    @library.custom_op("mine::count", mutates_args=())
    def count(x: Tensor) -> int:
        return int((x > 0).sum())

    assert twins(repeated(lambda x: x * count(x)), warns=["not a tensor"]).native_calls == 0


def test_drawing_random_numbers_runs_eagerly():
    @library.custom_op("mine::jitter", mutates_args=())
    def jitter(x: Tensor) -> Tensor:
        return x + rushlight.rand_like(x)

    jitter.register_fake(rushlight.empty_like)
    assert twins(repeated(lambda x: jitter(x * rushlight.rand(3))), warns=["draws random numbers"]).native_calls == 0


def test_a_wrong_fake_raises():
    softplus = softplus_op()
    softplus.register_fake(lambda x: x.new_empty(5))
    with pytest.raises(OperatorError, match=r"returned float32\[3\], and its fake float32\[5\]"):
        rushlight.compile(lambda x: softplus(x))(rushlight.ones(3))


def op_that_counts(write):
    @library.custom_op("mine::counting", mutates_args=())
    def counting(x: Tensor) -> Tensor:
        write(x)
        return x.clone()

    counting.register_fake(rushlight.empty_like)
    return counting


@pytest.mark.parametrize("through", ["tensor", "array"])
@pytest.mark.parametrize("step_uses_it", [False, True])
def test_a_write_to_a_tensor_that_is_no_argument_arrives(through, step_uses_it):
    def program(compile):
        count = rushlight.zeros(())
        target = count if through == "tensor" else count.numpy()
        counting = op_that_counts(lambda _: target.__iadd__(1))
        function = compile(lambda x: counting(x * count) + count if step_uses_it else counting(x))
        for _ in range(6):
            yield function(rushlight.ones(2)), count.clone()

    stats = twins(program, warns=["writes to a tensor that the step uses"] if step_uses_it else None)
    assert (stats.native_calls == 0) == step_uses_it


def test_such_a_write_raises_if_it_first_comes_in_a_replay():
    count = rushlight.zeros(())
    counting = op_that_counts(lambda x: x[0] > 1 and count.add_(1))
    function = rushlight.compile(lambda x: counting(x) + count, fullgraph=True)
    for _ in range(4):
        function(rushlight.ones(2))
    with pytest.raises(rushlight.errors.CaptureError, match="mine::counting wrote to a tensor that a compiled step"):
        function(rushlight.full((2,), 2.0))
    assert function(rushlight.ones(2)).tolist() == [2, 2]
