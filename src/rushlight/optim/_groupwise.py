"""What the library's own optimizers share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from rushlight._core.errors import UnsupportedError
from rushlight._core.tensor import Tensor
from rushlight.autograd import enable_grad, no_grad
from rushlight.optim._guarding import guard_parameters, guard_state
from rushlight.optim.optimizer import Optimizer


class GroupwiseOptimizer(Optimizer):
    """An optimizer that updates each group from its gradients alone.

    So that one graph serves every step, `_update` reads numbers through `setting` and never branches on them, reads
    what it branches on through `guards.choice`, and makes state under `guards.before_capture`.
    """

    def _update(self, group: dict[str, Any]) -> None:
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters once. `closure`, if given, computes the gradients and a loss, which is returned."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        with no_grad():
            for group in self.param_groups:
                if group["differentiable"]:
                    raise UnsupportedError("an optimizer's step cannot be differentiated; pass differentiable=False")
                self._update(group)
        guard_parameters(self)
        guard_state(self)
        return loss

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # an older checkpoint lacks the newer settings
            for key, default in self.defaults.items():
                group.setdefault(key, default)


def with_gradients(group: dict[str, Any]) -> Iterator[tuple[Tensor, Tensor]]:
    """Each parameter of the group that has a gradient, with that gradient."""
    for parameter in group["params"]:
        if (grad := parameter.grad) is not None:
            yield parameter, grad


def check_not_negative(**settings: float | Tensor) -> None:
    for name, value in settings.items():
        if isinstance(value, Tensor) and value.numel() != 1:
            raise ValueError(f"{name} must be one number, got a tensor of shape {tuple(value.shape)}")
        if not value >= 0:
            raise ValueError(f"{name} must be at least 0, got {value}")
