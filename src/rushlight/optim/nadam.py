"""Adam with Nesterov momentum (Dozat, 2016)."""

from __future__ import annotations

from typing import Any

from rushlight._core.tensor import Tensor
from rushlight.optim._builtin import BuiltinOptimizer, average_into, number, scalar_of, setting, zeros
from rushlight.optim.optimizer import ParamsT


class NAdam(BuiltinOptimizer):
    """`Adam` that looks one step ahead. With Adam's m and v, and P the product of every mu so far, at step t:

        mu(t) = beta1 * (1 - 0.96**(t * momentum_decay) / 2)
        n = mu(t + 1) * m / (1 - P * mu(t + 1)) + (1 - mu(t)) * g / (1 - P)
        p = p - lr * n / (sqrt(v / (1 - beta2**t)) + eps)

    See `Adam` for the other settings.
    """

    _scalars = ("step", "mu_product")
    _can_decouple = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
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
        lr, eps, decay = (setting(group, key) for key in ("lr", "eps", "momentum_decay"))
        beta1, beta2 = setting(group, "betas", 0), setting(group, "betas", 1)
        initializers = {"mu_product": scalar_of(1), **zeros("exp_avg", "exp_avg_sq")}
        for parameter, grad, state, count in self._each_update(group, lr, initializers):
            now, ahead = (beta1 * (1 - 0.5 * 0.96 ** (step * decay)) for step in (count, count + 1))
            kept = state["mu_product"]  # a captured `now` is rounded first, as a number is
            product = number(kept.mul_(now.to(kept.dtype) if isinstance(now, Tensor) else now))
            mean = average_into(state["exp_avg"], beta1, grad)
            scale = (average_into(state["exp_avg_sq"], beta2, grad * grad) / (1 - beta2**count)).sqrt_().add_(eps)
            move = (grad * (lr * (1 - now) / (1 - product))).add_(mean * (lr * ahead / (1 - product * ahead)))
            parameter.sub_(move.div_(scale))
