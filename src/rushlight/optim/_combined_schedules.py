"""Schedules that are made of others."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import Any

from rushlight.optim._plateau import ReduceLROnPlateau
from rushlight.optim._schedule import LRScheduler, set_rate, steps_a_schedule
from rushlight.optim.optimizer import Optimizer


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
        steps_a_schedule()
        self.last_epoch += 1
        schedule = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            schedule._update_lr(0)
        else:
            schedule.step()
        self._note_rates()
