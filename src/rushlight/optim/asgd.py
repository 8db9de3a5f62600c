"""Averaged stochastic gradient descent (Polyak and Juditsky, 1992)."""

from __future__ import annotations

from typing import Any

from rushlight._core.tensor import Tensor
from rushlight.optim._builtin import BuiltinOptimizer, average_into, number, scalar_of, setting, zeros
from rushlight.optim.optimizer import ParamsT


class ASGD(BuiltinOptimizer):
    """Gradient descent with a decaying rate, which keeps the parameters' mean since step `t0` in `state[p]["ax"]`.

        p = p * (1 - lambd * eta) - eta * g
        eta = lr / (1 + lambd * lr * t)**alpha

    See `Adam` for the other settings.
    """

    _scalars = ("step", "eta", "mu")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
        *,
        stale_grad: str = "allow",
    ) -> None:
        super().__init__(locals())

    def _update(self, group: dict[str, Any]) -> None:
        lr, lambd, alpha, t0 = (setting(group, key) for key in ("lr", "lambd", "alpha", "t0"))
        initializers = {"eta": lambda p: scalar_of(float(group["lr"]))(p), "mu": scalar_of(1), **zeros("ax")}
        for parameter, grad, state, count in self._each_update(group, lr, initializers):
            rate = number(state["eta"])
            parameter.mul_(1 - lambd * rate).sub_(grad * rate)
            average_into(state["ax"], 1 - number(state["mu"]), parameter)
            scalar = scalar_of(0)(parameter)  # as narrow as PyTorch's, though loading may have widened the state
            state["eta"].copy_(scalar.fill_(lr / (1 + lambd * lr * count) ** alpha))
            state["mu"].copy_(scalar.fill_(count - t0).clamp_(min=1).reciprocal_())
