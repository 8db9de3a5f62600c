"""Learning-rate schedules against PyTorch's."""

import pickle
import warnings

import pytest
import torch

import rushlight

ROWS = [
    ("LambdaLR", {"lr_lambda": lambda epoch: 1 / (2 + epoch)}),
    ("LambdaLR", {"lr_lambda": [lambda epoch: epoch, lambda epoch: 0.9**epoch]}),
    ("StepLR", {"step_size": 3}),
    ("StepLR", {"step_size": 1, "gamma": 0.5}),
    ("MultiStepLR", {"milestones": [7, 0, 3, 3], "gamma": 0.5}),
    ("ExponentialLR", {"gamma": 0.8}),
    ("LinearLR", {}),
    ("LinearLR", {"start_factor": 1.0, "end_factor": 0.0, "total_iters": 8}),
    ("CosineAnnealingLR", {"T_max": 20}),
    ("CosineAnnealingLR", {"T_max": 3, "eta_min": 0.01}),
    ("MultiplicativeLR", {"lr_lambda": lambda epoch: 1 - epoch / 20}),
    ("ConstantLR", {}),
    ("PolynomialLR", {"total_iters": 9, "power": 2.0}),
    ("CosineAnnealingWarmRestarts", {"T_0": 3}),
    ("CosineAnnealingWarmRestarts", {"T_0": 2, "T_mult": 2, "eta_min": 0.01}),
]
each_row = pytest.mark.parametrize(("name", "settings"), ROWS, ids=[name for name, _ in ROWS])


def optimizer_of(library, lr=0.5, **extra):
    groups = [{"params": [library.ones(1).requires_grad_()], "lr": rate, **extra} for rate in (lr, 0.2)]
    return library.optim.SGD(groups)


def attach(library, optimizer, name, settings):
    return getattr(library.optim.lr_scheduler, name)(optimizer, **settings)


def rates(schedules, epochs):
    optimizer = schedules[0].optimizer
    seen = [float(group["lr"]) for group in optimizer.param_groups]
    for _ in range(epochs):
        optimizer.step()
        for schedule in schedules:
            schedule.step()
        seen += [float(group["lr"]) for group in optimizer.param_groups]
        assert [float(rate) for rate in schedules[-1].get_last_lr()] == seen[-2:]
    return seen


def alone(library, name, settings):
    return rates([attach(library, optimizer_of(library), name, settings)], 14)


def chained(library, name, settings):
    optimizer = optimizer_of(library)
    return rates([attach(library, optimizer, *row) for row in [(name, settings), ("StepLR", {"step_size": 4})]], 14)


def set_by_hand(library, name, settings):
    schedule = attach(library, optimizer_of(library), name, settings)
    rates([schedule], 2)
    schedule.optimizer.param_groups[0]["lr"] = 3.0
    return rates([schedule], 8)


def resumed_by_epoch(library, name, settings):
    return rates([attach(library, optimizer_of(library, initial_lr=2.0), name, settings | {"last_epoch": 2})], 8)


def resumed_by_state(library, name, settings):
    first, second = (attach(library, optimizer_of(library), name, settings) for _ in range(2))
    rates([first], 4)
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
    return rates([second], 8)


def jumping(library, name, settings):
    schedule = attach(library, optimizer_of(library), name, settings)
    with warnings.catch_warnings(action="ignore"):  # PyTorch discourages this
        schedule.step(4)
    return rates([schedule], 5)


def in_a_tensor(library, name, settings):
    rate = library.tensor(0.5, dtype=library.float64)
    seen = rates([attach(library, optimizer_of(library, rate), name, settings)], 5)
    return [*seen, rate.item()]


@each_row
@pytest.mark.parametrize("use", [alone, chained, set_by_hand, resumed_by_epoch, resumed_by_state, jumping, in_a_tensor])
def test_rates_match_pytorch(use, name, settings):
    assert use(rushlight, name, settings) == pytest.approx(use(torch, name, settings), rel=1e-12, abs=1e-15)


@each_row
def test_state_dicts_match_pytorch(name, settings):
    got, expected = (attach(lib, optimizer_of(lib), name, settings).state_dict() for lib in (rushlight, torch))
    assert got.pop("_last_lr") == pytest.approx(expected.pop("_last_lr"), rel=1e-12)
    assert got == expected


CYCLES = [
    ("OneCycleLR", {"max_lr": 1.0, "total_steps": 14}),
    ("OneCycleLR", {"max_lr": [1, 2], "epochs": 3, "steps_per_epoch": 5, "three_phase": True, "div_factor": 4}),
    ("OneCycleLR", {"max_lr": 1.0, "total_steps": 20, "anneal_strategy": "linear", "cycle_momentum": False}),
    ("CyclicLR", {"base_lr": 0.1, "max_lr": [1, 2], "step_size_up": 3}),
    ("CyclicLR", {"base_lr": 0.1, "max_lr": 1, "step_size_up": 2, "step_size_down": 3, "mode": "triangular2"}),
    ("CyclicLR", {"base_lr": 0.1, "max_lr": 1, "step_size_up": 2, "mode": "exp_range", "gamma": 0.9}),
    ("CyclicLR", {"base_lr": 0.1, "max_lr": 1, "step_size_up": 2, "scale_fn": lambda cycle: 1 / cycle}),
    ("ReduceLROnPlateau", {"patience": 1}),
    ("ReduceLROnPlateau", {"mode": "max", "patience": 0, "cooldown": 2, "factor": 0.5, "min_lr": [0.2, 0.0]}),
    ("ReduceLROnPlateau", {"patience": 2, "threshold": 0.5, "threshold_mode": "abs", "eps": 0.1}),
    ("SequentialLR", {"schedulers": [ROWS[6], ROWS[8]], "milestones": [4]}),
    ("SequentialLR", {"schedulers": [ROWS[0], ROWS[11], ROWS[14]], "milestones": [3, 9]}),
    ("ChainedScheduler", {"schedulers": [ROWS[11], ROWS[5]]}),
    ("SWALR", {"swa_lr": [0.05, 1.0], "anneal_epochs": 5}),
    ("SWALR", {"swa_lr": 0.05, "anneal_epochs": 9, "anneal_strategy": "linear"}),
    ("SWALR", {"swa_lr": 0.05, "anneal_epochs": 0}),
]


def build(library, kind, name, settings):
    optimizer = getattr(library.optim, kind)([{"params": [library.ones(1)], "lr": rate} for rate in (0.5, 0.2)])
    if "schedulers" in settings:
        settings = settings | {"schedulers": [attach(library, optimizer, *row) for row in settings["schedulers"]]}
    home = library.optim.swa_utils if name == "SWALR" else library.optim.lr_scheduler
    return getattr(home, name)(optimizer=optimizer, **settings)


def settings_over(schedule, epochs):
    seen = []
    for epoch in epochs:
        for group in schedule.optimizer.param_groups:
            seen += [group["lr"], group.get("momentum", 0), *group.get("betas", ())]
        seen += schedule.get_last_lr()
        schedule.optimizer.step()
        schedule.step(*[abs(epoch - 3) + epoch % 2] if type(schedule).__name__ == "ReduceLROnPlateau" else [])
    return seen


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize(("name", "settings"), CYCLES, ids=[name for name, _ in CYCLES])
@pytest.mark.parametrize("libraries", [(rushlight, torch), (torch, rushlight)], ids=["to torch", "from torch"])
def test_rates_and_momenta_match_across_a_checkpoint(libraries, name, settings, kind):
    first, second, whole = (build(library, kind, name, settings) for library in (*libraries, torch))
    got = settings_over(first, range(6))
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
    got += settings_over(second, range(6, 14))
    assert got == pytest.approx(settings_over(whole, range(14)), rel=1e-12, abs=1e-15)
    assert second.state_dict().keys() == whole.state_dict().keys()


def test_every_schedule_has_a_row():
    offered = {*rushlight.optim.lr_scheduler.__all__, "SWALR"} - {"LRScheduler"}
    assert offered == {name for name, _ in ROWS + CYCLES} >= set(torch.optim.lr_scheduler.__all__) - {"LRScheduler"}


def test_warm_restarts_take_fractional_epochs():
    def run(library):
        schedule = attach(library, optimizer_of(library), *ROWS[14])
        return [schedule.step(tick / 4) or schedule.get_last_lr()[0] for tick in range(60)]

    assert run(rushlight) == pytest.approx(run(torch), rel=1e-12)


def test_a_subclass_of_the_older_name_works():
    def run(library):
        class Warmup(library.optim.lr_scheduler._LRScheduler):
            def get_lr(self):
                return [base * min(1, self._step_count / 4) for base in self.base_lrs]

        return rates([Warmup(optimizer_of(library))], 6)

    assert run(rushlight) == run(torch)


def test_the_attributes_of_a_callable_object_are_saved():
    class Constant:
        def __init__(self, factor):
            self.factor = factor

        def __call__(self, epoch):
            return self.factor

    first, second = (attach(rushlight, optimizer_of(rushlight), "LambdaLR", {"lr_lambda": Constant(n)}) for n in (4, 1))
    second.load_state_dict(first.state_dict())
    assert rates([second], 1)[-2:] == [2.0, 0.8]


@pytest.mark.parametrize("library", [rushlight, torch], ids=["rushlight", "torch"])
@pytest.mark.parametrize(
    ("error", "name", "settings"),
    [
        (KeyError, "StepLR", {"step_size": 1, "last_epoch": 3}),
        (ValueError, "LambdaLR", {"lr_lambda": [abs]}),
        (ValueError, "LinearLR", {"start_factor": 0}),
        (ValueError, "LinearLR", {"end_factor": 2}),
        (ValueError, "OneCycleLR", {"max_lr": 1}),
        (ValueError, "OneCycleLR", {"max_lr": [1], "total_steps": 5}),
        (ValueError, "CyclicLR", {"base_lr": 0, "max_lr": 1, "mode": "square"}),
        (ValueError, "ReduceLROnPlateau", {"factor": 1}),
        (ValueError, "CosineAnnealingWarmRestarts", {"T_0": 0}),
        (ValueError, "SequentialLR", {"schedulers": [], "milestones": []}),
    ],
)
def test_misuse_raises_what_pytorch_raises(library, error, name, settings):
    with pytest.raises(error):
        attach(library, optimizer_of(library), name, settings)
