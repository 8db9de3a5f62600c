"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from rushlight._core import observers
from rushlight._core.device import STRIDED
from rushlight._core.tensor import Tensor
from rushlight._ops.sparse.arithmetic import add_entries
from rushlight._ops.tensor.creation import zeros_like
from rushlight.optim._builtin import BuiltinOptimizer, regularized, setting, switches
from rushlight.optim._fused_updates import update_elements
from rushlight.optim.optimizer import ParamsT

# What a sparse update costs for each element, and besides, in elements of a dense one.
_SPARSE_COST, _SPARSE_OVERHEAD = 8, 10_000


class SGD(BuiltinOptimizer):
    """Gradient descent, with or without momentum.

        g = grad + weight_decay * p
        b = momentum * b + (1 - dampening) * g        (b = g on the first step)
        p = p - lr * b                                (g + momentum * b in place of b, if `nesterov`)

    `foreach` and `fused` change nothing: `compile` fuses the step.
    `stale_grad` says whether to "allow", "skip" or "raise" for a parameter whose `fresh_grad` is false.
    """

    _scalars = ()
    _takes_sparse = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
        stale_grad: str = "allow",
    ) -> None:
        if nesterov and (not momentum or dampening):
            raise ValueError(f"nesterov needs momentum and no dampening, got {momentum=} and {dampening=}")
        super().__init__(locals())

    def _update(self, group: dict[str, Any]) -> None:
        has_momentum, dampens, nesterov, maximize = switches(group, "momentum", "dampening", "nesterov", "maximize")
        lr = setting(group, "lr")
        regularization = self._regularization(group, lr)
        momentum: Any = setting(group, "momentum") if has_momentum else None
        undamped: Any = 1 - setting(group, "dampening") if dampens else None
        for parameter, grad in self._with_gradients(group):
            if grad.is_sparse and not (has_momentum or parameter.is_sparse):  # `_move`, in fewer ops
                add_entries(parameter, grad, lr if maximize else -lr)
                continue
            # The first gradient enters undamped. Without dampening, starting from zeros has that effect.
            damps = has_momentum and dampens and self._has_velocity(parameter)
            written = parameter, self._velocity(parameter, grad) if has_momentum else None
            update_elements(_move, written, grad, lr, momentum, undamped if damps else None, nesterov, *regularization)

    def _has_velocity(self, parameter: Tensor) -> bool:
        return observers.choice(lambda: self.state.get(parameter, {}).get("momentum_buffer") is not None)

    def _velocity(self, parameter: Tensor, grad: Tensor) -> Tensor:
        state = self.state[parameter]
        velocity = state.get("momentum_buffer")
        if velocity is None or velocity.is_sparse:
            with observers.before_capture():
                if velocity is None:
                    velocity = zeros_like(grad if grad.is_sparse else parameter)
                state["momentum_buffer"] = velocity if _stays_sparse(velocity, parameter, grad) else velocity.to_dense()
        return state["momentum_buffer"]


def _move(parameter: Tensor, velocity: Tensor | None, grad: Tensor, *settings: Any) -> None:
    lr, momentum, undamped, nesterov, *regularization = settings
    grad = regularized(grad, parameter, *regularization)
    if velocity is not None:
        velocity *= momentum
        velocity += grad if undamped is None else grad * undamped
        grad = grad + velocity * momentum if nesterov else velocity
    parameter -= grad * lr


def _stays_sparse(velocity: Tensor, parameter: Tensor, grad: Tensor) -> bool:
    """It holds every row that has had a gradient. Once those are many, a dense one is quicker, and compiles."""
    if not (velocity.is_sparse and grad.is_sparse) or parameter.is_sparse:
        return parameter.layout is not STRIDED
    entries = velocity._values().numel() + grad._values().numel()
    return (entries + _SPARSE_OVERHEAD) * _SPARSE_COST < parameter.numel()
