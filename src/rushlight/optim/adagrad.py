"""Adagrad (Duchi, Hazan and Singer, 2011)."""

from __future__ import annotations

from typing import Any

from rushlight._core.tensor import Tensor
from rushlight.optim._builtin import BuiltinOptimizer, Initializers, filled_with, setting
from rushlight.optim._fused_updates import update_elements
from rushlight.optim._sparse_updates import update_rows
from rushlight.optim.optimizer import ParamsT


class Adagrad(BuiltinOptimizer):
    """Gradient descent scaled by all the gradients so far. At step t:

        s = s + g * g
        p = p - lr / (1 + (t - 1) * lr_decay) * g / (sqrt(s) + eps)

    s starts at `initial_accumulator_value`. A sparse gradient updates only its rows. See `Adam` for the other settings.
    """

    _takes_sparse = True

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
        super().__init__(locals())
        for group in self.param_groups:
            for parameter in group["params"]:
                self._state_of(parameter, self._initializers())

    def _initializers(self) -> Initializers:
        return {"sum": lambda parameter: filled_with(self.defaults["initial_accumulator_value"])(parameter)}

    def _update(self, group: dict[str, Any]) -> None:
        lr, lr_decay, eps = (setting(group, key) for key in ("lr", "lr_decay", "eps"))
        for parameter, grad, state, count in self._each_update(group, lr, self._initializers()):
            update = update_rows if grad.is_sparse else update_elements
            update(_move, [parameter, state["sum"]], grad, lr / (1 + (count - 1) * lr_decay), eps)


def _move(parameter: Tensor, squares: Tensor, grad: Tensor, rate: Any, eps: Any) -> None:
    squares += grad * grad
    parameter -= grad / (squares.sqrt() + eps) * rate
