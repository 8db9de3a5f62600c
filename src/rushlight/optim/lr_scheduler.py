"""Learning-rate schedules. Step one after its optimizer and outside any compiled function: that costs no compile."""

from __future__ import annotations

import bisect
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsFloat

from rushlight._core.tensor import Tensor
from rushlight.optim._cyclic_schedulers import CosineAnnealingWarmRestarts as CosineAnnealingWarmRestarts
from rushlight.optim._cyclic_schedulers import CyclicLR as CyclicLR
from rushlight.optim._cyclic_schedulers import OneCycleLR as OneCycleLR
from rushlight.optim._scheduler_base import LRScheduler as LRScheduler
from rushlight.optim._scheduler_base import per_group, refuse_replay, set_rate
from rushlight.optim.optimizer import Optimizer

_LRScheduler = LRScheduler  # the older name, which many published schedules subclass


def _scaled(rates: list[Any], factor: float) -> list[Any]:
    return [rate * factor for rate in rates]


class _ByFunctions(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = per_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        """Functions are not saved, but the attributes of callable objects are."""
        return super().state_dict() | {"lr_lambdas": list(map(self._attributes_of, self.lr_lambdas))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for factor, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            if attributes:
                vars(factor).update(attributes)
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})


class LambdaLR(_ByFunctions):
    """The initial rate times `lr_lambda(epoch)`. Give one function, or one for each group."""

    def get_lr(self) -> list[Any]:
        return [base * factor(self.last_epoch) for base, factor in zip(self.base_lrs, self.lr_lambdas, strict=True)]


class MultiplicativeLR(_ByFunctions):
    """Multiplies the rate by `lr_lambda(epoch)` every epoch. Give one function, or one for each group."""

    def get_lr(self) -> list[Any]:
        rates = self._current_rates()
        if self._is_initial:
            return rates
        return [rate * factor(self.last_epoch) for rate, factor in zip(rates, self.lr_lambdas, strict=True)]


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


class ConstantLR(LRScheduler):
    """Scales the rate by `factor` for the first `total_iters` epochs."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"factor must be from 0 to 1, got {factor}")
        self.factor = factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        if self.last_epoch == 0:
            return _scaled(self._current_rates(), self.factor)
        return _scaled(self._current_rates(), 1 / self.factor if self.last_epoch == self.total_iters else 1)

    def _get_closed_form_lr(self) -> list[Any]:
        return _scaled(self.base_lrs, self.factor if self.last_epoch < self.total_iters else 1)


class PolynomialLR(LRScheduler):
    """Scales the rate by (1 - epoch / total_iters) ** power, which ends at zero."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.total_iters = total_iters
        self.power = power
        super().__init__(optimizer, last_epoch)

    def _remaining(self, epoch: int) -> float:
        return 1 - min(epoch / self.total_iters, 1)

    def get_lr(self) -> list[Any]:
        epoch = self.last_epoch
        if self._is_initial or epoch > self.total_iters:
            return self._current_rates()
        return _scaled(self._current_rates(), (self._remaining(epoch) / self._remaining(epoch - 1)) ** self.power)

    def _get_closed_form_lr(self) -> list[Any]:
        return _scaled(self.base_lrs, self._remaining(self.last_epoch) ** self.power)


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


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has failed to improve for more than `patience` epochs.

    To improve, it must beat the best so far by `threshold`: as a share of that if `threshold_mode` is "rel", or else
    outright. After a cut, `cooldown` epochs go uncounted. No cut goes below `min_lr`, or is made if it is under `eps`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        if factor >= 1:
            raise ValueError(f"factor must be below 1, got {factor}")
        if mode not in ("min", "max"):
            raise ValueError(f"mode must be 'min' or 'max', got {mode!r}")
        if threshold_mode not in ("rel", "abs"):
            raise ValueError(f"threshold_mode must be 'rel' or 'abs', got {threshold_mode!r}")
        self.optimizer, self.min_lrs = optimizer, per_group(optimizer, "min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, Sequence) else min_lr
        self.mode, self.factor, self.patience, self.cooldown, self.eps = mode, factor, patience, cooldown, eps
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self._note_rates()

    @property
    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def _is_better(self, a: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return a < bar if self.mode == "min" else a > bar

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take this epoch's metric, such as the validation loss."""
        refuse_replay()
        metric = float(metrics.detach() if isinstance(metrics, Tensor) else metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self._is_better(metric, self.best):
            self.best, self.num_bad_epochs = metric, 0
        else:
            self.num_bad_epochs += 1
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._note_rates()

    def _reduce_lr(self, epoch: int) -> None:
        groups = self.optimizer.param_groups
        if len(self.min_lrs) != len(groups):
            if self.default_min_lr is None:
                raise RuntimeError(f"the optimizer now has {len(groups)} groups, so min_lrs needs as many entries")
            self.min_lrs = [self.default_min_lr] * len(groups)
        for group, floor in zip(groups, self.min_lrs, strict=True):
            rate = float(group["lr"])
            if rate - (lowered := max(rate * self.factor, floor)) > self.eps:
                set_rate(group, lowered)


class _Combination(LRScheduler):
    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name} needs at least one schedule")
        self.optimizer = schedulers[0].optimizer if optimizer is None else optimizer
        for index, schedule in enumerate(schedulers):
            if isinstance(schedule, ReduceLROnPlateau):
                raise ValueError(f"{name} cannot hold a ReduceLROnPlateau, whose step needs a metric")
            if schedule.optimizer is not self.optimizer:
                raise ValueError(f"all schedules of a {name} need one optimizer, and schedule {index} has another")
        self._schedulers = list(schedulers)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [schedule.state_dict() for schedule in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for schedule, saved in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            schedule.load_state_dict(saved)
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})

    def _rewind(self) -> None:
        for schedule in self._schedulers:
            schedule._rewind()


class ChainedScheduler(_Combination):
    """Steps all its schedules, in order."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        super().__init__(schedulers, optimizer)
        self._note_rates()

    def step(self) -> None:  # type: ignore[override]
        for schedule in self._schedulers:
            schedule.step()
        self._note_rates()


class SequentialLR(_Combination):
    """Runs its schedules in turn. At each epoch in `milestones`, the next one starts from its own epoch 0."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        super().__init__(schedulers, optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"{len(schedulers)} schedules need {len(schedulers) - 1} milestones, got {len(milestones)}"
            )
        self._milestones, self.last_epoch = milestones, last_epoch + 1
        for group in optimizer.param_groups:  # each schedule has set its first rate, and only one should have
            set_rate(group, group["initial_lr"])
        self._rewind()
        schedulers[0]._initial_step()
        self._note_rates()

    def step(self) -> None:  # type: ignore[override]
        refuse_replay()
        self.last_epoch += 1
        schedule = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            schedule._update_lr(0)
        else:
            schedule.step()
        self._note_rates()


for _imported in (CosineAnnealingWarmRestarts, CyclicLR, LRScheduler, OneCycleLR):
    _imported.__module__ = __name__  # pickles name each class by this module, as PyTorch's do
