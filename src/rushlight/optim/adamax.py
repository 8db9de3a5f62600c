"""Adamax (Kingma and Ba, 2015)."""

from __future__ import annotations

from typing import Any

from rushlight._core.tensor import Tensor
from rushlight.optim._builtin import BuiltinOptimizer, average_into, setting, zeros
from rushlight.optim.optimizer import ParamsT


class Adamax(BuiltinOptimizer):
    """`Adam` with a decaying maximum in place of the root mean square. At step t:

        m = beta1 * m + (1 - beta1) * g
        u = max(beta2 * u, |g| + eps)
        p = p - lr * m / (1 - beta1**t) / u

    See `Adam` for the other settings.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
        stale_grad: str = "allow",
    ) -> None:
        super().__init__(locals())

    def _update(self, group: dict[str, Any]) -> None:
        lr, eps = setting(group, "lr"), setting(group, "eps")
        beta1, beta2 = setting(group, "betas", 0), setting(group, "betas", 1)
        for parameter, grad, state, count in self._each_update(group, lr, zeros("exp_avg", "exp_inf")):
            mean = average_into(state["exp_avg"], beta1, grad)
            peak = state["exp_inf"].copy_((state["exp_inf"] * beta2).maximum(grad.abs().add_(eps)))
            parameter.sub_((mean / peak).mul_(lr / (1 - beta1**count)))
