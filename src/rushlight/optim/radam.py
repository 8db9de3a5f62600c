"""Rectified Adam (Liu et al., 2020)."""

from __future__ import annotations

from typing import Any

from rushlight._core.tensor import Tensor
from rushlight.optim._builtin import BuiltinOptimizer, average_into, setting, zeros
from rushlight.optim.optimizer import ParamsT


class RAdam(BuiltinOptimizer):
    """`Adam` that needs no warm-up: its steps are unscaled at first, and then damped while v rests on few gradients.

    v's effective length at step t is L = M - 2 * t * beta2**t / (1 - beta2**t), with the limit M = 2 / (1 - beta2) - 1.
    Once L > 5, Adam's step is multiplied by sqrt((L - 4)(L - 2) M / ((M - 4)(M - 2) L)).

    See `Adam` for the other settings.
    """

    _can_decouple = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        stale_grad: str = "allow",
    ) -> None:
        super().__init__(locals())

    def _update(self, group: dict[str, Any]) -> None:
        lr, eps = setting(group, "lr"), setting(group, "eps")
        beta1, beta2 = setting(group, "betas", 0), setting(group, "betas", 1)
        limit = 2 / (1 - beta2) - 1
        for parameter, grad, state, count in self._each_update(group, lr, zeros("exp_avg", "exp_avg_sq")):
            move = average_into(state["exp_avg"], beta1, grad) * (lr / (1 - beta1**count))
            mean_square, correction = average_into(state["exp_avg_sq"], beta2, grad * grad), 1 - beta2**count
            length = limit - 2 * count * beta2**count / correction
            is_settled = length > 5
            if isinstance(is_settled, Tensor) or is_settled:
                trust = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
                scaled = (move * (trust * correction) ** 0.5).div_(mean_square.sqrt().add_(eps))
                move = scaled.where(is_settled, move) if isinstance(is_settled, Tensor) else scaled
            parameter.sub_(move)
