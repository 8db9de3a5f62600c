"""Learning-rate schedules. Step one after its optimizer and outside any compiled function: that costs no compile."""

from __future__ import annotations

import math
import types
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight._core import guards
from rushlight._core.tensor import Tensor
from rushlight.optim.optimizer import Optimizer

__all__ = ["CosineAnnealingLR", "ExponentialLR", "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR", "StepLR"]


class LRScheduler:
    """Sets the rate of each of an optimizer's groups, once now and again at every `step()`.

    A subclass defines `get_lr`. Most here work from the current rate, so that several schedules multiply and a rate set
    by hand is respected. To resume, load a `state_dict()`, or give the `last_epoch` that was completed.
    """

    _is_initial = False  # true only while the constructor sets the first rates
    _get_lr_called_within_step = False  # PyTorch's name, which subclasses written for it read

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a schedule needs an Optimizer, got {type(optimizer).__name__}")
        for index, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", _copy_of(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(f"{last_epoch=} needs 'initial_lr' in group {index}; load the optimizer's state first")
        self.optimizer = optimizer
        self.base_lrs = [_copy_of(group["initial_lr"]) for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._step_count = 0
        self._is_initial = True
        self.step()
        self._is_initial = False

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for `last_epoch`, which `step` has just advanced."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def _get_closed_form_lr(self) -> list[Any]:
        """The same from `base_lrs` alone, for a jump to any epoch."""
        return self.get_lr()

    def get_last_lr(self) -> list[Any]:
        """The rate that this schedule last gave to each group."""
        guards.unreplayable("it reads a learning-rate schedule, which belongs outside the compiled function")
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Set the rates of the next epoch, or of the given one."""
        guards.unreplayable("it steps a learning-rate schedule, which belongs outside the compiled function")
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._get_lr_called_within_step = True
        rates = self.get_lr() if epoch is None else self._get_closed_form_lr()
        self._get_lr_called_within_step = False
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(float(rate))
            else:
                group["lr"] = rate
        self._last_lr = [_copy_of(rate) for rate in self._current_rates()]

    def state_dict(self) -> dict[str, Any]:
        """Every attribute but the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Resume from a `state_dict()`. The current rates are the optimizer's to restore, from its own."""
        vars(self).update(state_dict)

    def _current_rates(self) -> list[Any]:
        return [group["lr"] for group in self.optimizer.param_groups]


_LRScheduler = LRScheduler  # the older name, which many published schedules subclass


def _copy_of(rate: Any) -> Any:
    return rate.clone() if isinstance(rate, Tensor) else rate


def _scaled(rates: list[Any], factor: float) -> list[Any]:
    return [rate * factor for rate in rates]


class LambdaLR(LRScheduler):
    """The initial rate times `lr_lambda(epoch)`. Give one function, or one for each group."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        groups = len(optimizer.param_groups)
        self.lr_lambdas = list(lr_lambda) if isinstance(lr_lambda, Sequence) else [lr_lambda] * groups
        if len(self.lr_lambdas) != groups:
            raise ValueError(f"expected one lr_lambda for each of {groups} groups, got {len(self.lr_lambdas)}")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        return [base * factor(self.last_epoch) for base, factor in zip(self.base_lrs, self.lr_lambdas, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        """Functions are not saved, but the attributes of callable objects are."""
        saved = [
            None if isinstance(factor, types.FunctionType) else dict(getattr(factor, "__dict__", {}))
            for factor in self.lr_lambdas
        ]
        return super().state_dict() | {"lr_lambdas": saved}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for factor, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            if attributes:
                vars(factor).update(attributes)
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size = step_size
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return _scaled(self._current_rates(), self.gamma if due else 1)

    def _get_closed_form_lr(self) -> list[Any]:
        return _scaled(self.base_lrs, self.gamma ** (self.last_epoch // self.step_size))


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each epoch in `milestones`, as often as it is listed."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones = Counter(milestones)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        return _scaled(self._current_rates(), self.gamma ** self.milestones[self.last_epoch])

    def _get_closed_form_lr(self) -> list[Any]:
        passed = sum(milestone <= self.last_epoch for milestone in self.milestones.elements())
        return _scaled(self.base_lrs, self.gamma**passed)


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        return _scaled(self._current_rates(), 1 if self._is_initial else self.gamma)

    def _get_closed_form_lr(self) -> list[Any]:
        return _scaled(self.base_lrs, self.gamma**self.last_epoch)


class LinearLR(LRScheduler):
    """Scales the rate by a factor that goes from `start_factor` to `end_factor` in `total_iters` equal steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 < start_factor <= 1:
            raise ValueError(f"start_factor must be above 0 and at most 1, got {start_factor}")
        if not 0 <= end_factor <= 1:
            raise ValueError(f"end_factor must be from 0 to 1, got {end_factor}")
        self.start_factor = start_factor
        self.end_factor = end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        progress = min(epoch / self.total_iters, 1)
        return (1 - progress) * self.start_factor + progress * self.end_factor

    def get_lr(self) -> list[Any]:
        epoch = self.last_epoch
        if epoch == 0:
            return _scaled(self._current_rates(), self.start_factor)
        if self._is_initial or epoch > self.total_iters:
            return self._current_rates()
        return _scaled(self._current_rates(), self._factor(epoch) / self._factor(epoch - 1))

    def _get_closed_form_lr(self) -> list[Any]:
        return _scaled(self.base_lrs, self._factor(self.last_epoch))


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine wave of `T_max` epochs. After that it rises again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max = T_max
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def _height(self, epoch: int) -> float:
        """The share of the way from `eta_min` up to the initial rate."""
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2

    def get_lr(self) -> list[Any]:
        rates, floor = self._current_rates(), self.eta_min
        if self._is_initial:
            return rates
        height, previous = self._height(self.last_epoch), self._height(self.last_epoch - 1)
        if previous == 0:  # no factor leads up from the bottom of the wave
            return [rate + (base - floor) * height for rate, base in zip(rates, self.base_lrs, strict=True)]
        return [floor + (rate - floor) * height / previous for rate in rates]

    def _get_closed_form_lr(self) -> list[Any]:
        return [self.eta_min + (base - self.eta_min) * self._height(self.last_epoch) for base in self.base_lrs]
