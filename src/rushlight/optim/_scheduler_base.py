"""The base class of learning-rate schedules, and what they share."""

from __future__ import annotations

import math
import types
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import observers
from rushlight._core.tensor import Tensor
from rushlight.optim.optimizer import Optimizer


class LRScheduler:
    """Sets the rate of each of an optimizer's groups, once now and again at every `step()`.

    A subclass defines `get_lr`. Most here work from the current rate, so that several schedules multiply and a rate set
    by hand is respected. To resume, load a `state_dict()`, or give the `last_epoch` that was completed.
    """

    _is_initial = False  # true only while the constructor sets the first rates
    _get_lr_called_within_step = False  # PyTorch's name, which subclasses written for it read

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        _check_optimizer(optimizer)
        for index, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", _copy_of(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(f"{last_epoch=} needs 'initial_lr' in group {index}; load the optimizer's state first")
        self.optimizer = optimizer
        self.base_lrs = [_copy_of(group["initial_lr"]) for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count = 0
        self._is_initial = True
        self.step()
        self._is_initial = False

    def _rewind(self) -> None:
        """Go back to before the constructor's step."""
        self.last_epoch -= 1

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for `last_epoch`, which `step` has just advanced."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def _get_closed_form_lr(self) -> list[Any]:
        """The same from `base_lrs` alone, for a jump to any epoch."""
        return self.get_lr()

    def get_last_lr(self) -> list[Any]:
        """The rate that this schedule last gave to each group."""
        observers.unreplayable("it reads a learning-rate schedule, which belongs outside the compiled function")
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Set the rates of the next epoch, or of the given one."""
        self._update_lr(epoch)

    def _update_lr(self, epoch: int | None = None) -> None:
        refuse_replay()
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr if epoch is None else self._get_closed_form_lr)

    def _set_rates(self, compute: Callable[[], list[Any]]) -> None:
        self._get_lr_called_within_step = True
        rates = compute()
        self._get_lr_called_within_step = False
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            set_rate(group, rate)
        self._note_rates()

    def _note_rates(self) -> None:
        self._last_lr = [_copy_of(rate) for rate in self._current_rates()]

    def state_dict(self) -> dict[str, Any]:
        """Every attribute but the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Resume from a `state_dict()`. The current rates are the optimizer's to restore, from its own."""
        vars(self).update(state_dict)

    @staticmethod
    def _attributes_of(function: Any) -> dict[str, Any] | None:
        """What a state dict holds of a callable: nothing of a function, and an object's attributes."""
        is_plain = function is None or isinstance(function, types.FunctionType)
        return None if is_plain else dict(getattr(function, "__dict__", {}))

    def _current_rates(self) -> list[Any]:
        return [group["lr"] for group in self.optimizer.param_groups]


def _copy_of(rate: Any) -> Any:
    return rate.clone() if isinstance(rate, Tensor) else rate


def _check_optimizer(optimizer: Optimizer) -> None:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"a schedule needs an Optimizer, got {type(optimizer).__name__}")


def refuse_replay() -> None:
    observers.unreplayable("it steps a learning-rate schedule, which belongs outside the compiled function")


def set_rate(group: dict[str, Any], rate: Any) -> None:
    if isinstance(group["lr"], Tensor):
        group["lr"].fill_(float(rate))
    else:
        group["lr"] = rate


def per_group(optimizer: Optimizer, name: str, given: Any) -> list[Any]:
    """A setting that is given once, or for each group."""
    _check_optimizer(optimizer)
    groups = len(optimizer.param_groups)
    values = list(given) if isinstance(given, Sequence) else [given] * groups
    if len(values) != groups:
        raise ValueError(f"expected one {name} for each of {groups} groups, got {len(values)}")
    return values


def anneal_linear(start: Any, end: Any, progress: float) -> Any:
    return start + (end - start) * progress


def anneal_cosine(start: Any, end: Any, progress: float) -> Any:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2
