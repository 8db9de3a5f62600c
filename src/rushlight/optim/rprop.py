"""Resilient backpropagation (Riedmiller and Braun, 1993)."""

from __future__ import annotations

from typing import Any

from rushlight._core.tensor import Tensor
from rushlight.optim._builtin import BuiltinOptimizer, filled_with, setting, zeros
from rushlight.optim.optimizer import ParamsT


class Rprop(BuiltinOptimizer):
    """Moves each element against its gradient's sign, by a step of its own that starts at `lr`.

    The step is multiplied by `etas[1]` while the sign holds. When it flips, the step is multiplied by `etas[0]` and the
    element rests once. Steps stay within `step_sizes`. See `Adam` for the other settings.
    """

    _has_weight_decay = False

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        stale_grad: str = "allow",
    ) -> None:
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"etas must be a number between 0 and 1 and one above 1, got {etas}")
        super().__init__(locals())

    def _update(self, group: dict[str, Any]) -> None:
        shrinkage, growth, least, most = (
            setting(group, key, item) for key in ("etas", "step_sizes") for item in (0, 1)
        )
        lr = setting(group, "lr")  # only new state uses it, but a setting that goes unread is guarded by its value
        initializers = {**zeros("prev"), "step_size": lambda p: filled_with(float(group["lr"]))(p)}
        for parameter, grad, state, _ in self._each_update(group, lr, initializers):
            agreement, size = grad * state["prev"], state["step_size"]
            flipped = agreement < 0
            size.copy_((size * shrinkage).where(flipped, (size * growth).where(agreement > 0, size)).clamp(least, most))
            parameter.sub_(state["prev"].copy_(grad.masked_fill(flipped, 0)).sign().mul_(size))
