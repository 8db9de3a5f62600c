"""Scaling a loss so that small gradients survive in float16."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import dtypes, observers
from rushlight._core.errors import AutogradError, DomainError, ValueRangeError
from rushlight._core.location import warn
from rushlight._core.op import quietly
from rushlight._core.tensor import Tensor
from rushlight.autograd import no_grad
from rushlight.optim.optimizer import Optimizer

_STATE = ("scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker")


class GradScaler:
    """Multiplies the loss by a scale, divides the gradients by it, and skips any step in which they overflow.

    For "cuda" it turns itself off, and then passes losses and steps through.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and device == "cuda":
            warn("GradScaler is enabled, but CUDA is not available. Disabling.")
        self._enabled = enabled and device != "cuda"
        if self._enabled and not backoff_factor < 1 < growth_factor:
            raise ValueRangeError(f"expected backoff_factor < 1 < growth_factor, got {backoff_factor}, {growth_factor}")
        self._state: dict[str, Any] = dict(
            zip(_STATE, (init_scale, growth_factor, backoff_factor, growth_interval, 0), strict=True)
        )
        # By the id of each optimizer, since the last update.
        self._overflowed: dict[int, bool] = {}
        self._stepped: set[int] = set()

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each in an iterable, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            return outputs * outputs.new_tensor(self.get_scale(), dtype=dtypes.float32)
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, (list, tuple)) else scaled

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the optimizer's gradients by the scale, as before clipping them."""
        if not self._enabled:
            return
        if id(optimizer) in self._overflowed:
            raise AutogradError("this optimizer's gradients have been unscaled already since the last update()")
        grads = [each.grad for group in optimizer.param_groups for each in group["params"] if each.grad is not None]
        self._overflowed[id(optimizer)] = not all(_elements(grad).isfinite().all() for grad in grads)
        inverse = float(quietly(np.float32, quietly(np.divide, 1.0, self.get_scale())))
        with no_grad():
            for grad in grads:
                grad.mul_(inverse)

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscale the gradients if that is still to do, and take the optimizer's step unless they overflowed."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise AutogradError("a GradScaler that is enabled cannot step with a closure")
        if id(optimizer) in self._stepped:
            raise AutogradError("step() has been called already since the last update()")
        if id(optimizer) not in self._overflowed:
            self.unscale_(optimizer)
        self._stepped.add(id(optimizer))
        return None if self._overflowed[id(optimizer)] else optimizer.step(*args, **kwargs)

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Shrink the scale after an overflow, and grow it after `growth_interval` steps without one."""
        if not self._enabled:
            return
        state, scale = self._state, self.get_scale()
        if new_scale is not None:
            scale = float(new_scale)
        elif not self._overflowed:
            raise AutogradError("update() must follow step() or unscale_()")
        elif any(self._overflowed.values()):
            scale, state["_growth_tracker"] = scale * state["backoff_factor"], 0
        else:
            state["_growth_tracker"] = (state["_growth_tracker"] + 1) % state["growth_interval"]
            grown = scale * state["growth_factor"]
            if not state["_growth_tracker"] and grown <= float(np.finfo(np.float32).max):
                scale = grown
        state["scale"] = float(np.float32(scale))
        self._overflowed.clear()
        self._stepped.clear()

    def is_enabled(self) -> bool:
        """Whether it scales at all."""
        return self._enabled

    def get_scale(self) -> float:
        """The current scale, or 1 if it is disabled."""
        if not self._enabled:
            return 1.0
        observers.unreplayable("it uses a GradScaler that is enabled")
        return self._state["scale"]

    def get_growth_factor(self) -> float:
        """What the scale is multiplied by as it grows."""
        return self._state["growth_factor"]

    def set_growth_factor(self, new_factor: float) -> None:
        """Change what the scale is multiplied by as it grows."""
        self._state["growth_factor"] = new_factor

    def get_backoff_factor(self) -> float:
        """What the scale is multiplied by after an overflow."""
        return self._state["backoff_factor"]

    def set_backoff_factor(self, new_factor: float) -> None:
        """Change what the scale is multiplied by after an overflow."""
        self._state["backoff_factor"] = new_factor

    def get_growth_interval(self) -> int:
        """How many steps without an overflow make the scale grow."""
        return self._state["growth_interval"]

    def set_growth_interval(self, new_interval: int) -> None:
        """Change how many steps without an overflow make the scale grow."""
        self._state["growth_interval"] = new_interval

    def state_dict(self) -> dict[str, Any]:
        """The scale and the settings, or nothing if it is disabled."""
        return dict(self._state) if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take what `state_dict` gave, unless it is disabled."""
        if not self._enabled:
            return
        if not state_dict:
            raise DomainError("the state is empty, as that of a disabled GradScaler is")
        self._state = {key: state_dict[key] for key in _STATE}


def _elements(grad: Tensor) -> Tensor:
    return grad.coalesce().values() if grad.is_sparse else grad
