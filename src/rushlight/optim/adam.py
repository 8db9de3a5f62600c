"""Adam (Kingma and Ba, 2015) and its variant AMSGrad (Reddi, Kale and Kumar, 2018)."""

from __future__ import annotations

from typing import Any

from rushlight._core import dtypes, observers
from rushlight._core.tensor import Tensor
from rushlight._ops.tensor.creation import zeros_like
from rushlight.optim._blocks import Elements, advanced, larger, update_elements
from rushlight.optim._elementwise import checked_betas, in_real_pairs
from rushlight.optim._groupwise import GroupwiseOptimizer, check_not_negative, setting
from rushlight.optim.optimizer import ParamsT

__all__ = ["Adam"]


class Adam(GroupwiseOptimizer):
    """Gradient descent on a running mean of the gradient, scaled by its running root mean square. At step t:

        g = grad + weight_decay * p
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g * g
        p = p - lr * m / (1 - beta1**t) / (sqrt(v / (1 - beta2**t)) + eps)

    With `amsgrad`, the last line takes the largest v so far. With `decoupled_weight_decay`, this is `AdamW`.
    `foreach`, `fused` and `capturable` change nothing: `compile` captures and fuses the step.
    `stale_grad` says whether to "allow", "skip" or "raise" for a parameter whose `fresh_grad` is false.
    """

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
        check_not_negative(lr=lr, eps=eps, weight_decay=weight_decay)
        defaults = {
            "lr": lr,
            "betas": checked_betas(betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults, stale_grad)

    def _update(self, group: dict[str, Any]) -> None:
        switches = ("weight_decay", "decoupled_weight_decay", "amsgrad", "maximize")
        decays, decoupled, amsgrad, maximize = observers.choice(lambda: tuple([bool(group[key]) for key in switches]))
        lr, eps = setting(group, "lr"), setting(group, "eps")
        beta1, beta2 = setting(group, "betas", 0), setting(group, "betas", 1)
        weight_decay = setting(group, "weight_decay") if decays else 0
        gain1, gain2, shrinkage = 1 - beta1, 1 - beta2, 1 - lr * weight_decay

        def move(grad: Elements, parameter: Elements, mean: Elements, mean_square: Elements, *rest: Any) -> None:
            *largest, step_size, root_correction = rest
            if maximize:
                grad = -grad
            if decays and decoupled:
                parameter *= shrinkage
            elif decays:
                grad = grad + parameter * weight_decay
            mean *= beta1
            mean += grad * gain1
            mean_square *= beta2
            mean_square += grad * gain2 * grad
            if amsgrad:
                largest[0][...] = mean_square = larger(largest[0], mean_square)
            parameter -= mean / (mean_square**0.5 * root_correction + eps) * step_size

        names = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")[: 2 + amsgrad]
        for parameter, grad in self._with_gradients(group):
            parameter, grad, state = in_real_pairs(parameter, grad, self._state_of(parameter, amsgrad))
            # Both means start at zero. Correcting that in two scalars leaves one root and one division per element.
            count = advanced(state["step"])
            corrections = lr / (1 - beta1**count), (1 - beta2**count) ** -0.5
            update_elements(move, grad, [parameter, *[state[name] for name in names]], *corrections)

    def _state_of(self, parameter: Tensor, amsgrad: bool) -> dict[str, Tensor]:
        state: dict[str, Tensor] = self.state[parameter]
        if not state:
            with observers.before_capture():
                state.update(step=_counter(parameter), exp_avg=zeros_like(parameter), exp_avg_sq=zeros_like(parameter))
        if amsgrad and "max_exp_avg_sq" not in state:
            with observers.before_capture():
                state["max_exp_avg_sq"] = zeros_like(parameter)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for parameter, kept in self.state.items():
            if isinstance(kept.get("step"), (int, float)):  # as in older checkpoints
                kept["step"] = _counter(parameter).add_(kept["step"])


def _counter(parameter: Tensor) -> Tensor:
    return parameter.new_zeros((), dtype=dtypes.float32)
