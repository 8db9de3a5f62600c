"""Loops settle into few graphs, and give eager mode's results."""

import numpy as np
import pytest
from support.deferred import agrees_with_eager, fresh_deferred

import rushlight
from rushlight import nn, optim
from rushlight._jit.deferred import pacing, runner
from rushlight.nn import functional
from rushlight.utils.data import DataLoader, TensorDataset


def small_model():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(inplace=True), nn.Dropout(0.2), nn.Linear(8, 3))


def batch():
    return rushlight.randn(16, 4), rushlight.randint(3, (16,))


OPTIMIZERS = {
    "SGD": {"lr": 0.1, "momentum": 0.9, "dampening": 0.1, "weight_decay": 0.01},
    "AdamW": {"amsgrad": True},
    "RMSprop": {"momentum": 0.5, "centered": True},
    "RAdam": {},
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_scheduled_step_is_one_graph(name):
    def program():
        model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(inplace=True), nn.Dropout(0.2), nn.Linear(8, 3))
        optimizer = getattr(optim, name)(model.parameters(), **OPTIMIZERS[name])
        schedule = optim.lr_scheduler.OneCycleLR(optimizer, 0.05, total_steps=12)
        for _ in range(12):
            x, y = batch()
            optimizer.zero_grad()
            loss = functional.cross_entropy(model(x), y)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            schedule.step()
            loss.item()
        yield loss, list(model.parameters()), [each.grad for each in model.parameters()]

    stats = agrees_with_eager(program)
    assert (stats.compiles, stats.fallback_ops) == (1, ()) and stats.native_flushes >= 7


def test_a_setting_that_turns_on_takes_effect():
    def program():
        weight = rushlight.ones(3, requires_grad=True)
        optimizer = optim.SGD([weight], lr=0.1)
        for step in range(16):
            optimizer.param_groups[0].update(momentum=0.9 * (step > 5), maximize=step > 12)
            optimizer.zero_grad()
            weight.sin().sum().backward()
            optimizer.step()
        yield weight

    assert agrees_with_eager(program).native_flushes


class Halving(optim.SGD):
    def _update(self, group):
        for parameter in group["params"]:
            parameter -= parameter.grad * group["lr"] / 2


class Skipping(optim.SGD):
    stale_grad = "skip"


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (optim.RMSprop, {"weight_decay": np.float32(5)}),
        (optim.RMSprop, {"weight_decay": rushlight.tensor(5.0)}),
        (optim.Adamax, {"maximize": np.True_}),
        (Halving, {}),
        (Skipping, {}),
    ],
)
def test_no_setting_of_an_optimizer_is_overlooked(kind, settings):
    def program():
        weight = rushlight.ones(3, requires_grad=True)
        optimizer = kind([weight], lr=0.1, **settings)
        for _ in range(6):
            optimizer.zero_grad()
            weight.sin().sum().backward()
            optimizer.step()
        yield weight

    agrees_with_eager(program)


def test_two_optimizers_of_one_kind_each_get_their_state():
    def program():
        weights = [rushlight.ones(3, requires_grad=True) for _ in range(3)]
        optimizers = [optim.Adam([weight], lr=0.1) for weight in weights]
        for weight, optimizer in [*zip(weights, optimizers, strict=True)] * 4:
            optimizer.zero_grad()
            weight.sin().sum().backward()
            optimizer.step()
        yield weights, [list(each.state.values()) for each in optimizers]

    assert agrees_with_eager(program).native_flushes


def test_an_array_follows_the_parameter_that_it_shares():
    def program():
        array = np.ones(3, np.float32)
        weight = nn.Parameter(rushlight.from_numpy(array))
        optimizer = optim.Adam([weight], lr=0.1)
        for _ in range(8):
            optimizer.zero_grad()
            weight.sin().sum().backward()
            optimizer.step()
            array *= 0.9
            yield rushlight.tensor(array)

    assert agrees_with_eager(program).native_flushes


def test_numbers_that_change_become_inputs():
    def program():
        weight, counts = rushlight.ones(3, requires_grad=True), rushlight.zeros(3, dtype=rushlight.int8)
        for step in range(24):
            loss = (weight * (1 + 0.1 * step)).tanh().sum() + rushlight.full((2,), step / 7).sum() / (step + 1)
            loss.backward()
            with rushlight.no_grad():
                weight -= 0.5**step * weight.grad
                counts += step * 9
                weight.grad = None
            loss.item()
        yield loss, weight, counts

    stats = agrees_with_eager(program)
    assert stats.compiles == 1 and stats.native_flushes >= 20


@pytest.mark.parametrize("dtype", [rushlight.float32, rushlight.bfloat16])
def test_a_changing_number_is_rounded_in_the_backward_pass_as_it_was_forward(dtype):
    def program():
        for step in range(1, 12):
            x = rushlight.tensor(step / 10, dtype=dtype, requires_grad=True)
            (x.clamp(min=step / 10) + x.clamp(max=step / 10) + (step * 0.3) % x).backward()
            yield x.grad.item()

    assert agrees_with_eager(program).native_flushes or dtype is rushlight.bfloat16


def test_a_number_that_changes_late_is_not_frozen():
    def program():
        x = rushlight.ones(2)
        for scale in [0.0] * 5 + [-0.0, float("inf"), 2.0] + [3.0] * 5:
            yield (1 / (x * scale)).tolist()

    assert agrees_with_eager(program).native_flushes


def test_values_may_be_read_and_branched_on_within_a_step():
    def program():
        model = small_model()
        optimizer = optim.SGD(model.parameters(), lr=0.1)
        for _ in range(14):
            x, y = batch()
            loss = functional.cross_entropy(model(x), y)
            if loss.item() > 1.15:
                loss = loss * 2
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        yield model.state_dict()["1.running_var"], model[4].weight

    assert agrees_with_eager(program).native_flushes > 12


def test_a_recurrent_layer_and_second_derivatives_are_compiled():
    def program():
        lstm, points = nn.LSTM(2, 3), rushlight.randn(5, 2, 2)
        optimizer = optim.SGD(lstm.parameters(), lr=0.1)
        for _ in range(6):
            x = points.clone().requires_grad_()
            (slope,) = rushlight.autograd.grad(x.sin().square().sum(), x, create_graph=True)
            optimizer.zero_grad()
            lstm(slope)[0].square().sum().backward()
            optimizer.step()
        yield x.grad, list(lstm.parameters())

    stats = agrees_with_eager(program)
    assert stats.native_flushes and not stats.fallback_ops


def test_hooks_and_functions_run_on_every_step():
    class Doubling(rushlight.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            calls.append("function")
            return grad * len(calls)

    def program():
        calls.clear()
        weight = rushlight.ones(3, requires_grad=True)
        weight.register_hook(lambda grad: calls.append("leaf") or grad * 0.5)
        for step in range(15):
            hidden = weight.sin()
            if step % 3 == 1:
                hidden.register_hook(lambda grad: calls.append("hook") or grad + 1)
            (Doubling.apply(hidden) if step % 3 == 2 else hidden).square().sum().backward()
            yield weight.grad.sum().item() // 1e-2
        yield list(calls)

    calls = []
    assert agrees_with_eager(program).native_flushes


def test_a_known_backward_pass_still_makes_its_checks():
    with fresh_deferred():
        weight = rushlight.ones(3, requires_grad=True)
        for _ in range(4):
            loss = weight.exp().sum()
            loss.backward()
        with pytest.raises(RuntimeError, match="already run"):
            loss.backward()
        hidden = weight.exp()
        loss = hidden.sum()
        hidden.detach().add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            loss.backward()


def test_a_loop_that_reads_nothing_settles(monkeypatch):
    monkeypatch.setattr(pacing, "_UNTAPED", (64, 200))

    def simulation():
        position, speed = rushlight.ones(5), rushlight.zeros(5)
        for _ in range(300):
            speed = speed - 0.01 * position.sin()
            position = position + 0.01 * speed
        yield position

    def training():
        weight = rushlight.ones(3, requires_grad=True)
        for _ in range(20):
            weight.sin().sum().backward()
            weight.data -= 0.1 * weight.grad
            weight.grad.zero_()
        yield weight

    def evaluation():
        model, correct = small_model().eval(), rushlight.zeros((), dtype=rushlight.int64)
        with rushlight.no_grad():
            for x, y in DataLoader(TensorDataset(*batch()), batch_size=1):
                correct += (model(x).argmax(1) == y).sum()
        yield correct

    for program in (simulation, training, evaluation):
        stats = agrees_with_eager(program)
        assert stats.compiles == 1 and stats.native_flushes > 12, program


def test_slices_that_move_need_one_graph():
    def program():
        data, buffer, starts = rushlight.randn(100), rushlight.zeros(21, 4), np.random.default_rng(0)
        data.sum().item()
        for step in range(20):
            first, second = starts.integers(96, size=2)
            buffer[step + 1] = buffer[step] * 0.5 + data[first : first + 4] - data[second : second + 4]
            buffer[step + 1, 0].item()
        yield buffer

    assert agrees_with_eager(program).compiles <= 2


def test_samples_that_repeat_in_a_batch_need_one_graph():
    def program():
        samples, picks = [rushlight.tensor([float(each)]) for each in range(5)], np.random.default_rng(0)
        for _ in range(8):
            yield rushlight.cat([samples[each] for each in picks.integers(5, size=12)]).exp().sum().item() // 1

    assert agrees_with_eager(program).native_flushes >= 5


def test_what_never_recurs_is_soon_run_at_once(monkeypatch):
    monkeypatch.setattr(pacing, "_ALLOWANCE", 40)

    def program():
        x, picks = rushlight.ones(3), np.random.default_rng(0)
        for _ in range(100):
            for name in picks.choice(["sin", "cos", "tanh", "neg"], 10):
                x = getattr(x, name)()
            x[-1].item()
        yield x

    stats = agrees_with_eager(program)
    assert stats.compiles == 0 and stats.flushes < 20


def test_a_few_small_ops_between_reads_run_at_once_until_they_grow():
    with fresh_deferred(impatient=False) as stats:
        x = rushlight.ones(3)
        x.tolist()
        for _ in range(20):
            assert (x * 2).sum().item() == 6
        assert stats.flushes == 4
        for _ in range(2):
            y = x
            for _ in range(75):
                y = y * 2 / 2
            assert y.tolist() == [1, 1, 1]
        flushes = stats.flushes
        assert (x * 2).sum().item() == 6 and stats.flushes == flushes + 1


def test_a_short_script_compiles_nothing():
    def program():
        x = rushlight.ones(3)
        for _ in range(20):
            x = (x * 2).sin() + x.cos() - x.tanh()
            yield x.sum()
            x[0].item()

    assert agrees_with_eager(program, impatient=False).compiles == 0


def test_plans_and_recordings_are_bounded(monkeypatch):
    monkeypatch.setattr(runner, "_MOST_PROGRAMS", 2)
    monkeypatch.setattr(runner, "_MOST_WORDS", 2000)
    with fresh_deferred():
        for length in range(1, 40):
            for _ in range(4 if length < 5 else 1):
                x = rushlight.ones(2)
                for _ in range(length):
                    x = x + 1
                assert x.sum().item() == 2 + 2 * length
        shared = runner.shared
        assert len(list(shared.compiled)) == 2 and len(shared.programs) < 10 and len(shared.recordings) < 10
