"""Adam with decoupled weight decay (Loshchilov and Hutter, 2019)."""

from __future__ import annotations

from typing import Any

from rushlight._core.tensor import Tensor
from rushlight.optim._builtin import hyperparameters
from rushlight.optim.adam import Adam
from rushlight.optim.optimizer import ParamsT


class AdamW(Adam):
    """`Adam` whose weight decay bypasses the running means: each step first does p = p * (1 - lr * weight_decay)."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        stale_grad: str = "allow",
    ) -> None:
        super().__init__(params, **hyperparameters(locals()), decoupled_weight_decay=True, stale_grad=stale_grad)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # the checkpoint may be Adam's
            group["decoupled_weight_decay"] = True
