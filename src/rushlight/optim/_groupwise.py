"""What the library's own optimizers share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rushlight._core import observers
from rushlight._core.errors import AutogradError, UnsupportedError
from rushlight._core.interpreters import is_capturing, thread, undeferred
from rushlight._core.tensor import Tensor
from rushlight.autograd import enable_grad, no_grad
from rushlight.optim._deferring import GroupStandIn, defer_update
from rushlight.optim.optimizer import Optimizer, ParamsT, groups_to_update, mark_stale


class GroupwiseOptimizer(Optimizer):
    """An optimizer that updates each group from its gradients alone.

    So that one graph serves every step, `_update` reads numbers through `setting` and never branches on them, reads
    what it branches on through `observers.choice`, and makes state under `observers.before_capture`. Of a number it may
    ask only whether it is zero.
    """

    stale_grad = "allow"
    """What a step does with a parameter whose `fresh_grad` is false: "allow" its update, "skip" it, or "raise"."""

    def __init__(self, params: ParamsT, defaults: dict[str, Any], stale_grad: str) -> None:
        self.stale_grad = stale_grad
        self._stale_policy()
        super().__init__(params, defaults)

    def _update(self, group: dict[str, Any]) -> None:
        raise NotImplementedError

    def _stale_policy(self) -> str:
        policy = observers.choice(lambda: self.stale_grad)
        if policy not in ("allow", "skip", "raise"):
            raise ValueError(f"stale_grad must be 'allow', 'skip' or 'raise', got {policy!r}")
        return policy

    def _with_gradients(self, group: dict[str, Any]) -> Iterator[tuple[Tensor, Tensor]]:
        """Each parameter of the group that is to be updated, with its gradient."""
        skips = self._stale_policy() == "skip"
        for parameter in group["params"]:
            if (grad := parameter.grad) is not None and (not skips or parameter.fresh_grad):
                yield parameter, grad

    def _refuse_stale(self) -> None:
        for number, group in enumerate(groups_to_update(self)):
            for index, parameter in enumerate(group["params"]):
                if (parameter.requires_grad or parameter.grad is not None) and not parameter.fresh_grad:
                    name = repr(group["param_names"][index]) if "param_names" in group else f"{index} of group {number}"
                    raise AutogradError(
                        f"the gradient of parameter {name} ({parameter._layout}) is stale: "
                        "no backward pass has reached it since the last step"
                    )

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters once. `closure`, if given, computes the gradients and a loss, which is returned."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        if self._stale_policy() == "raise":
            self._refuse_stale()
        with no_grad():
            for group in groups_to_update(self):
                if group["differentiable"]:
                    raise UnsupportedError("an optimizer's step cannot be differentiated; pass differentiable=False")
                if thread.deferral is None or is_capturing():
                    self._update(group)
                elif not defer_update(thread.deferral, self, group):
                    with undeferred():
                        self._update(group)
        mark_stale(self)
        return loss

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"stale_grad": self.stale_grad}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # an older checkpoint lacks the newer settings
            for key, default in self.defaults.items():
                group.setdefault(key, default)


def setting(group: dict[str, Any], key: str, item: int | None = None) -> Any:
    """A numeric hyperparameter: a number, or under capture a float64 tensor that follows later changes to it."""

    def read() -> Any:
        return group[key] if item is None else group[key][item]

    if type(group) is GroupStandIn:
        return group.numbers[key, item]
    value = read()
    if not isinstance(value, Tensor):
        number = observers.scalar(group, key, item)
        return number.item() if isinstance(number, np.generic) else number  # NumPy's would widen an array
    if thread.tracer is None:
        return value.item()
    observers.choice(lambda: read() is value)  # the tensor itself is an input, since the step may write to it
    return value.reshape(()).double()


def check_not_negative(**settings: float | Tensor) -> None:
    for name, value in settings.items():
        if isinstance(value, Tensor) and value.numel() != 1:
            raise ValueError(f"{name} must be one number, got a tensor of shape {tuple(value.shape)}")
        if not value >= 0:
            raise ValueError(f"{name} must be at least 0, got {value}")
