"""Whole training steps, with what people change between them."""

import copy
import functools

import pytest
from support.compiled import outcome, twins

import rushlight as rl
from rushlight import nn


class Run:
    def __init__(self, make_optimizer=rl.optim.Adam):
        self.model = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Dropout(0.25), nn.Linear(5, 2))
        self.extra = nn.Parameter(rl.ones(2))
        self.optimizer = make_optimizer(self.model.parameters(), lr=0.05)

    def loss(self, x):
        return (self.model(x) * self.extra).square().mean()

    def step(self, x):
        self.optimizer.zero_grad()
        self.extra.grad = None
        loss = self.loss(x)
        loss.backward()
        self.optimizer.step()
        return loss

    def state(self):
        return [(each, each.grad, each.fresh_grad) for each in (*self.model.parameters(), self.extra)]


def set_rate(run):
    run.optimizer.param_groups[0].update(lr=0.2, betas=(0.5, 0.6))


def reload_weights(run):
    run.model.load_state_dict({name: value + 1 for name, value in run.model.state_dict().items()})


def reload_optimizer(run):
    state = copy.deepcopy(run.optimizer.state_dict())
    state["state"][0]["exp_avg"].fill_(1)
    run.optimizer.load_state_dict(state)


CHANGES = {
    "rate": set_rate,
    "weights": reload_weights,
    "optimizer state": reload_optimizer,
    "weight decay": lambda run: run.optimizer.param_groups[0].update(weight_decay=0.5),
    "cleared state": lambda run: run.optimizer.state.clear(),
    "one moment": lambda run: run.optimizer.state[run.model[0].bias].update(exp_avg=rl.ones(5)),
    "new group": lambda run: run.optimizer.add_param_group({"params": [run.extra]}),
    "eval": lambda run: run.model.eval(),
    "frozen": lambda run: run.model[0].requires_grad_(False),
    "attribute": lambda run: setattr(run.model[2], "p", 0.5),
    "layer": lambda run: run.model.__setitem__(1, nn.ReLU()),
    "forward hook": lambda run: run.model[1].register_forward_hook(lambda module, args, output: output * 2),
    "gradient hook": lambda run: run.model[0].weight.register_hook(lambda grad: -grad),
    "data": lambda run: setattr(run.model[0].bias, "data", rl.ones(5)),
    "seed": lambda run: rl.manual_seed(5),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_steps(change):
    def program(compile):
        run = Run()
        step = compile(run.step, fullgraph=True)
        for index in range(9):
            if index == 4:
                CHANGES[change](run)
            yield step(rl.randn(4, 3)), run.state()

    stats = twins(program)
    assert stats.native_calls >= 4
    if change in ("rate", "weights", "seed"):
        assert (stats.native_calls, stats.compiles) == (7, 1)
    if change in ("optimizer state", "cleared state", "one moment", "data"):
        assert stats.compiles == 1


def test_a_schedule_and_a_short_last_batch():
    def program(compile):
        run, data = Run(functools.partial(rl.optim.SGD, momentum=0.9)), rl.randn(14, 3)
        step = compile(run.step, fullgraph=True)
        schedule = rl.optim.lr_scheduler.StepLR(run.optimizer, step_size=3, gamma=0.5)
        for _ in range(4):
            for batch in data.split(4):
                yield step(batch), run.state()
                schedule.step()

    stats = twins(program)
    assert (stats.native_calls, stats.compiles) == (12, 2)


def test_a_rate_that_is_set_inside_the_step():
    def program(compile):
        run = Run(rl.optim.SGD)

        def step(x, rate):
            run.optimizer.param_groups[0]["lr"] = rate
            return run.step(x)

        step = compile(step)
        for rate in (0.1, 0.3) * 5:
            yield step(rl.randn(4, 3), rate), run.state(), run.optimizer.param_groups[0]["lr"]

    assert twins(program).native_calls >= 4


@pytest.mark.parametrize("set_to_none", [True, False])
def test_gradient_accumulation(set_to_none):
    def program(compile):
        run = Run()
        accumulate, update = compile(lambda x: run.loss(x).backward()), compile(run.optimizer.step)
        for _ in range(6):
            for _ in range(3):
                yield accumulate(rl.randn(4, 3)), run.state()
            yield update(), run.state()
            run.optimizer.zero_grad(set_to_none)

    assert twins(program).native_calls >= 11


def test_gradients_that_are_kept_are_not_overwritten():
    def program(compile):
        run, kept = Run(), []
        step = compile(run.step)
        keepers = [lambda grad: grad, lambda grad: grad[0], lambda grad: grad.numpy()[1:], lambda grad: None] * 3
        for keep in keepers:
            step(rl.randn(4, 3))
            kept.append(keep(run.model[0].weight.grad))
        yield [rl.as_tensor(each) for each in kept if each is not None]

    assert twins(program).native_calls == 10


def test_gradients_are_reused_otherwise():
    run, addresses = Run(), set()
    step = rl.compile(run.step)
    for index in range(12):
        step(rl.randn(4, 3))
        if index > 2:
            addresses.add(run.extra.grad._storage.address)
            rl.ones(2)
    assert len(addresses) == 2


def test_a_failed_step_leaves_parameters_and_gradients_whole():
    def program(compile):
        table = nn.Embedding(4, 2)
        optimizer = rl.optim.Adam(table.parameters())

        @compile
        def step(index):
            loss = table(index).square().sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

        for index in (0, 1, 2, 3, 1, 4, 2):
            yield outcome(step, rl.tensor([index])), table.weight, table.weight.grad

    assert twins(program).native_calls == 4


class SignDescent(rl.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    def step(self):
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.data -= group["lr"] * parameter.grad.tanh()


def test_a_users_optimizer_is_guarded_by_value():
    def program(compile):
        run = Run(SignDescent)
        step = compile(run.step, fullgraph=True)
        for index in range(8):
            run.optimizer.param_groups[0]["lr"] = 0.1 * (1 + index // 4)
            yield step(rl.randn(4, 3)), run.state()

    assert twins(program).compiles == 2


def test_rebinding_data_inside_the_step():
    def program(compile):
        weight = rl.ones(3, requires_grad=True)

        @compile
        def step(x):
            (grad,) = rl.autograd.grad((weight * x).square().sum(), weight)
            weight.data = weight.data - 0.1 * grad

        for _ in range(7):
            before = weight.detach()
            yield step(rl.randn(3)), weight, before

    assert twins(program).native_calls >= 4


def test_gradients_of_arguments():
    def function(x):
        (slope,) = rl.autograd.grad(x.requires_grad_().sin().sum(), x, create_graph=True)
        slope.square().sum().backward()

    def program(compile):
        compiled = compile(function)
        for _ in range(5):
            yield compiled(x := rl.randn(3)), x.grad, x.requires_grad

    assert twins(program).native_calls == 3


def test_a_used_up_loss_still_requires_grad_and_refuses_another_pass():
    def program(compile):
        run = Run()
        step = compile(run.step)
        for _ in range(4):
            loss = step(rl.randn(4, 3))
            yield loss.requires_grad, loss.is_leaf, loss.grad_fn.name()
        with pytest.raises(RuntimeError, match="second time"):
            loss.backward()

    assert twins(program).native_calls == 2


def test_a_step_invalidates_graphs_that_saved_its_parameters():
    run = Run()
    step = rl.compile(run.step)
    for _ in range(3):
        earlier = run.loss(rl.randn(4, 3))
        step(rl.randn(4, 3))
    assert step.stats.native_calls == 1
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        earlier.backward()


def test_a_backward_pass_into_earlier_history_runs_eagerly():
    def program(compile):
        weight = rl.ones(3, requires_grad=True)
        function = compile(lambda hidden: hidden.square().sum().backward())
        for step in range(5):
            yield function(weight * step if step % 2 else weight.exp()), weight.grad

    assert twins(program, warns=["history from before"]).native_calls == 0


def test_history_that_a_captured_tensor_gains_is_noticed():
    def program(compile):
        weight, offset = rl.ones(3, requires_grad=True), rl.zeros(3)
        function = compile(lambda x: x * offset)
        for _ in range(3):
            function(rl.ones(3))
        offset += weight
        yield rl.autograd.grad(function(rl.arange(3.0)).sum(), weight)

    twins(program)
