"""Adam (Kingma and Ba, 2015) and its variant AMSGrad (Reddi, Kale and Kumar, 2018)."""

from __future__ import annotations

from typing import Any

from rushlight._core.tensor import Tensor
from rushlight.optim._builtin import BuiltinOptimizer, count_step, in_real_pairs, regularized, setting, switches, zeros
from rushlight.optim._fused_updates import update_elements
from rushlight.optim.optimizer import ParamsT


class Adam(BuiltinOptimizer):
    """Gradient descent on a running mean of the gradient, scaled by its running root mean square. At step t:

        g = grad + weight_decay * p
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g * g
        p = p - lr * m / (1 - beta1**t) / (sqrt(v / (1 - beta2**t)) + eps)

    With `amsgrad`, the last line takes the largest v so far. With `decoupled_weight_decay`, this is `AdamW`.
    `foreach`, `fused` and `capturable` change nothing: `compile` captures and fuses the step.
    `stale_grad` says whether to "allow", "skip" or "raise" for a parameter whose `fresh_grad` is false.
    """

    _can_decouple = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
        stale_grad: str = "allow",
    ) -> None:
        super().__init__(locals())

    def _update(self, group: dict[str, Any]) -> None:
        (amsgrad,) = switches(group, "amsgrad")
        lr, eps = setting(group, "lr"), setting(group, "eps")
        beta1, beta2 = setting(group, "betas", 0), setting(group, "betas", 1)
        settings = beta1, 1 - beta1, beta2, 1 - beta2, eps, *self._regularization(group, lr)
        means = zeros("exp_avg", "exp_avg_sq", *["max_exp_avg_sq"] * amsgrad)
        for parameter, grad in self._with_gradients(group):
            parameter, grad, state = in_real_pairs(parameter, grad, self._state_of(parameter, means))
            count = count_step(state["step"])
            # Both means start at zero. Correcting that in two scalars leaves one root and one division per element.
            corrections = lr / (1 - beta1**count), (1 - beta2**count) ** -0.5
            written = parameter, state["exp_avg"], state["exp_avg_sq"], state["max_exp_avg_sq"] if amsgrad else None
            update_elements(_move, written, grad, *corrections, *settings)


def _move(
    parameter: Tensor, mean: Tensor, mean_square: Tensor, largest: Tensor | None, grad: Tensor, *settings: Any
) -> None:
    step_size, root_correction, beta1, gain1, beta2, gain2, eps, *regularization = settings
    grad = regularized(grad, parameter, *regularization)
    mean *= beta1
    mean += grad * gain1
    mean_square *= beta2
    mean_square += grad * gain2 * grad
    if largest is not None:
        largest.copy_(mean_square := largest.maximum(mean_square))
    parameter -= mean / (mean_square.sqrt() * root_correction + eps) * step_size
