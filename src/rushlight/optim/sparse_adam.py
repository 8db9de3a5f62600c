"""Adam for sparse gradients."""

from __future__ import annotations

from typing import Any

from rushlight._core.device import StorageLayout
from rushlight._core.errors import DomainError
from rushlight._core.tensor import Tensor
from rushlight.optim._builtin import BuiltinOptimizer, count_step, setting, switches, zeros
from rushlight.optim._sparse_updates import update_rows
from rushlight.optim.optimizer import ParamsT


class SparseAdam(BuiltinOptimizer):
    """`Adam` on only the rows that a sparse gradient has. The others and their running means stay still. At step t:

        p = p - lr * sqrt(1 - beta2**t) / (1 - beta1**t) * m / (sqrt(v) + eps)

    t counts the parameter's steps, and not the row's.
    """

    _takes_sparse, _has_weight_decay = True, False

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
        *,
        stale_grad: str = "allow",
    ) -> None:
        if not (lr > 0 and eps > 0):
            raise ValueError(f"lr and eps must be positive, got {lr} and {eps}")
        super().__init__(locals())
        for parameter in (each for group in self.param_groups for each in group["params"]):
            if parameter.layout is not StorageLayout.strided or parameter.dtype.is_complex:
                raise ValueError(
                    f"SparseAdam needs dense, real parameters, got {parameter.layout} and {parameter.dtype}"
                )

    def _update(self, group: dict[str, Any]) -> None:
        (maximize,) = switches(group, "maximize")
        lr, eps = setting(group, "lr"), setting(group, "eps")
        beta1, beta2 = setting(group, "betas", 0), setting(group, "betas", 1)
        settings = 1 - beta1, 1 - beta2, eps, maximize
        means = zeros("exp_avg", "exp_avg_sq")
        for parameter, grad in self._with_gradients(group):
            if not grad.is_sparse:
                raise DomainError("SparseAdam does not support dense gradients; use Adam")
            state = self._state_of(parameter, means)
            count = count_step(state["step"])
            step_size = lr * (1 - beta2**count) ** 0.5 / (1 - beta1**count)
            update_rows(_move, [parameter, *[state[name] for name in means]], grad, step_size, *settings)


def _move(parameter: Tensor, mean: Tensor, mean_square: Tensor, grad: Tensor, *settings: Any) -> None:
    step_size, gain1, gain2, eps, maximize = settings
    mean += ((-grad if maximize else grad) - mean) * gain1
    mean_square += (grad * grad - mean_square) * gain2
    parameter -= mean / (mean_square.sqrt() + eps) * step_size
