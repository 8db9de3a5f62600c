"""A compiled optimizer step gives the eager answer, whatever is changed between calls."""

import copy

import pytest
from support.comparison import assert_same

import rushlight
from rushlight import optim

STEPS, CHANGE_AT = 12, 6
OPTIMIZERS = {
    "SGD": lambda weights: optim.SGD(weights, lr=0.1, momentum=0.9),
    "dampened SGD": lambda weights: optim.SGD(weights, lr=0.1, momentum=0.9, dampening=0.5),
    "Adam": lambda weights: optim.Adam(weights, lr=0.1),
    "AdamW": lambda weights: optim.AdamW(weights, lr=rushlight.tensor(0.1), weight_decay=0.1, amsgrad=True),
}


def train(make_optimizer, wrap, change, within=lambda optimizer: None):
    rushlight.manual_seed(0)
    weights = [rushlight.randn(shape).requires_grad_() for shape in [(3, 5), ()]]
    optimizer = make_optimizer(weights)

    @wrap
    def step(x):
        optimizer.zero_grad()
        (weights[0] * x + weights[1]).square().mean().backward()
        within(optimizer)
        optimizer.step()

    for index in range(STEPS):
        change(optimizer, index)
        step(rushlight.randn(3, 5))
    return weights, step


def assert_compiles_faithfully(make_optimizer, change=lambda optimizer, index: None, fullgraph=True, **more):
    got, step = train(make_optimizer, lambda step: rushlight.compile(step, fullgraph=fullgraph), change, **more)
    assert_same(got, train(make_optimizer, lambda step: step, change, **more)[0])
    return step.stats


def once(act):
    return lambda optimizer, index: index == CHANGE_AT and act(optimizer)


def setting(**settings):
    return once(lambda optimizer: optimizer.param_groups[0].update(settings))


def zero_state(optimizer):
    for state in optimizer.state.values():
        state.update({key: value * 0 for key, value in state.items()})


def reload(optimizer):
    saved = copy.deepcopy(optimizer.state_dict())
    saved["param_groups"][0]["lr"] *= 3
    optimizer.load_state_dict(saved)


CHANGES = {
    "weight decay switched on": setting(weight_decay=0.5),
    "maximize": setting(maximize=True),
    "rate replaced": setting(lr=0.3),
    "state cleared": once(lambda optimizer: optimizer.state.clear()),
    "state replaced": once(zero_state),
    "state reloaded": once(reload),
    "parameter removed": once(lambda optimizer: optimizer.param_groups[0]["params"].pop()),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_calls_is_followed(name, change):
    assert assert_compiles_faithfully(OPTIMIZERS[name], CHANGES[change]).native_calls > 0


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW"])
def test_changing_numbers_costs_no_compile(name):
    def drift(optimizer, index):
        group = optimizer.param_groups[0]
        group["lr"] *= 0.9
        group["weight_decay"] = 1 + index
        memory = 0.9 - index / 50
        group.update({"momentum": memory} if name == "SGD" else {"betas": (memory, memory), "eps": index / 100})

    stats = assert_compiles_faithfully(OPTIMIZERS[name], drift)
    assert stats.compiles == 1 and stats.native_calls >= STEPS - 3 and not stats.fallback_ops


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("RMSprop", {"momentum": 0.5, "centered": True}),
        ("Adagrad", {"lr_decay": 0.1}),
        ("Adadelta", {"weight_decay": 0.1}),
        ("Adamax", {}),
        ("NAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True}),
        ("RAdam", {}),
        ("ASGD", {"t0": 4}),
        ("Rprop", {}),
    ],
)
def test_one_cycle_costs_no_compile(name, settings):
    def scheduled(weights):
        optimizer = getattr(optim, name)(weights, **settings)
        cycles = bool(optimizer.defaults.keys() & {"momentum", "betas"})
        schedules.append(optim.lr_scheduler.OneCycleLR(optimizer, 0.1, STEPS, cycle_momentum=cycles))
        return optimizer

    schedules = []
    stats = assert_compiles_faithfully(scheduled, lambda optimizer, index: schedules[-1].step())
    assert stats.compiles == 1 and stats.native_calls >= STEPS - 3 and not stats.fallback_ops


@pytest.mark.parametrize("name", ["NAdam", "ASGD"])
def test_float32_scalars_of_the_state_are_rounded_as_eagerly(name):
    def scalars(wrap):
        weight = rushlight.ones(2, dtype=rushlight.float64, requires_grad=True)
        weight.grad, optimizer = rushlight.ones_like(weight), getattr(optim, name)([weight])
        step = wrap(optimizer.step)
        for _ in range(30):
            step()
            yield [each.item() for each in optimizer.state[weight].values() if not each.ndim]

    assert list(scalars(rushlight.compile)) == list(scalars(lambda step: step))


@pytest.mark.parametrize("change", [setting(momentum=0.5), setting(centered=True), CHANGES["state cleared"]])
def test_state_that_is_needed_later_is_made(change):
    assert assert_compiles_faithfully(optim.RMSprop, change).native_calls > 0


def halve(optimizer, args, kwargs):
    optimizer.param_groups[0]["params"][0].data.mul_(0.5)


def test_a_step_hook_is_followed():
    handles = []

    def change(optimizer, index):
        if index == 4:
            handles.append(optimizer.register_step_post_hook(halve))
        if index == 9:
            handles.pop().remove()

    assert assert_compiles_faithfully(OPTIMIZERS["SGD"], change).native_calls > 0


def test_a_global_step_hook_is_followed():
    handles = []

    def change(optimizer, index):
        if index == 6:
            handles.append(optim.optimizer.register_optimizer_step_pre_hook(halve))
        if index == 9:
            handles.pop().remove()

    assert assert_compiles_faithfully(OPTIMIZERS["SGD"], change).native_calls > 0


def test_a_tensor_rate_may_change_within_the_step():
    def decay(optimizer):
        optimizer.param_groups[0]["lr"].mul_(0.7)

    assert assert_compiles_faithfully(OPTIMIZERS["AdamW"], within=decay).native_calls > 0


def test_a_schedule_within_the_step_is_refused():
    def scheduled(weights):
        optimizer = optim.SGD(weights)
        optimizer.schedule = optim.lr_scheduler.StepLR(optimizer, 5)
        return optimizer

    with pytest.raises(RuntimeError, match="steps a learning-rate schedule"):
        assert_compiles_faithfully(scheduled, within=lambda optimizer: optimizer.schedule.step())


class SignDescent(optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"lr": 0.1})

    @rushlight.no_grad()
    def step(self):
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.sub_(parameter.grad.sign() * group["lr"])


class EveryFifthStep(SignDescent):
    def step(self):
        self.state["count"] = self.state.get("count", 0) + 1
        if self.state["count"] % 5 == 0:
            super().step()


def test_a_users_optimizer_follows_its_settings():
    assert assert_compiles_faithfully(SignDescent, setting(lr=0.3)).native_calls > 0


def test_a_users_optimizer_that_counts_in_python_is_not_replayed():
    with pytest.warns(UserWarning, match=r"changes optimizer.state\['count'\]"):
        assert assert_compiles_faithfully(EveryFifthStep, fullgraph=False).native_calls == 0
