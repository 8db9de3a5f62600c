"""RMSprop (Tieleman and Hinton, 2012), and its centred form (Graves, 2013)."""

from __future__ import annotations

from typing import Any

from rushlight._core.tensor import Tensor
from rushlight.optim._builtin import BuiltinOptimizer, check_not_negative, setting, switches, zeros
from rushlight.optim._fused_updates import update_elements
from rushlight.optim.optimizer import ParamsT


class RMSprop(BuiltinOptimizer):
    """Gradient descent scaled by the gradient's running root mean square.

        v = alpha * v + (1 - alpha) * g * g
        b = momentum * b + g / (sqrt(v) + eps)
        p = p - lr * b

    If `centered`, the square of g's running mean is taken from v first. See `Adam` for the other settings.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        *,
        stale_grad: str = "allow",
    ) -> None:
        check_not_negative(alpha=alpha)
        super().__init__(locals())

    def _update(self, group: dict[str, Any]) -> None:
        has_momentum, centered = switches(group, "momentum", "centered")
        lr, alpha, eps, momentum = (setting(group, key) for key in ("lr", "alpha", "eps", "momentum"))
        initializers = zeros("square_avg", *["momentum_buffer"] * has_momentum, *["grad_avg"] * centered)
        for parameter, grad, state, _ in self._each_update(group, lr, initializers):
            square, mean, velocity = state["square_avg"], state.get("grad_avg"), state.get("momentum_buffer")
            written = parameter, square, mean if centered else None, velocity if has_momentum else None
            update_elements(_move, written, grad, lr, alpha, 1 - alpha, eps, momentum)


def _move(
    parameter: Tensor, square: Tensor, mean: Tensor | None, velocity: Tensor | None, grad: Tensor, *settings: Any
) -> None:
    lr, alpha, gain, eps, momentum = settings
    spread = square.mul_(alpha).add_(grad * grad * gain)
    if mean is not None:
        mean.mul_(alpha).add_(grad * gain)
        spread = spread - mean * mean
    move = grad / spread.sqrt().add_(eps)
    if velocity is not None:
        move = velocity.mul_(momentum).add_(move)
    parameter.sub_(move * lr)
