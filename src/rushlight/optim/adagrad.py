"""Adagrad (Duchi, Hazan and Singer, 2011)."""

from __future__ import annotations

from typing import Any

from rushlight._core.tensor import Tensor
from rushlight.optim._elementwise import ElementwiseOptimizer, Starts, filled_with
from rushlight.optim._groupwise import check_not_negative, setting
from rushlight.optim.optimizer import ParamsT

__all__ = ["Adagrad"]


class Adagrad(ElementwiseOptimizer):
    """Gradient descent scaled by all the gradients so far. At step t:

        s = s + g * g
        p = p - lr / (1 + (t - 1) * lr_decay) * g / (sqrt(s) + eps)

    s starts at `initial_accumulator_value`. See `Adam` for the other settings.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        stale_grad: str = "allow",
    ) -> None:
        check_not_negative(lr=lr, lr_decay=lr_decay, weight_decay=weight_decay, eps=eps)
        check_not_negative(initial_accumulator_value=initial_accumulator_value)
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "eps": eps,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults, stale_grad)
        for group in self.param_groups:
            for parameter in group["params"]:
                self._started(parameter, self._starts())

    def _starts(self) -> Starts:
        return {"sum": filled_with(self.defaults["initial_accumulator_value"])}

    def _update(self, group: dict[str, Any]) -> None:
        lr, lr_decay, eps = (setting(group, key) for key in ("lr", "lr_decay", "eps"))
        for parameter, grad, state, count in self._each_update(group, self._starts()):
            scale = state["sum"].add_(grad * grad).sqrt().add_(eps)
            parameter.sub_((grad / scale).mul_(lr / (1 + (count - 1) * lr_decay)))
