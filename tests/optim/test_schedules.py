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
    assert got == expected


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
    ],
)
def test_misuse_raises_what_pytorch_raises(library, error, name, settings):
    with pytest.raises(error):
        attach(library, optimizer_of(library), name, settings)
