"""Adadelta (Zeiler, 2012)."""

from __future__ import annotations

from typing import Any

from rushlight._core.tensor import Tensor
from rushlight.optim._builtin import BuiltinOptimizer, average_into, setting, zeros
from rushlight.optim.optimizer import ParamsT


class Adadelta(BuiltinOptimizer):
    """Gradient descent whose steps take their size from the steps before.

        v = rho * v + (1 - rho) * g * g
        d = g * sqrt(u + eps) / sqrt(v + eps)
        u = rho * u + (1 - rho) * d * d
        p = p - lr * d

    See `Adam` for the other settings.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
        stale_grad: str = "allow",
    ) -> None:
        if not 0 <= rho <= 1:
            raise ValueError(f"rho must be from 0 to 1, got {rho}")
        super().__init__(locals())

    def _update(self, group: dict[str, Any]) -> None:
        lr, rho, eps = (setting(group, key) for key in ("lr", "rho", "eps"))
        for parameter, grad, state, _ in self._each_update(group, lr, zeros("square_avg", "acc_delta")):
            mean_square = average_into(state["square_avg"], rho, grad * grad)
            move = (state["acc_delta"] + eps).sqrt_().div_((mean_square + eps).sqrt_()).mul_(grad)
            average_into(state["acc_delta"], rho, move * move)
            parameter.sub_(move * lr)
