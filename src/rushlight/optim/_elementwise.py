"""What optimizers share that keep a step count and some tensors for each parameter."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from rushlight._core import dtypes, observers
from rushlight._core.interpreters import thread
from rushlight._core.tensor import Tensor
from rushlight._ops.pointwise.complex_numbers import view_as_real
from rushlight._ops.tensor.creation import zeros_like
from rushlight.optim._blocks import advanced
from rushlight.optim._groupwise import GroupwiseOptimizer, setting

State = dict[str, Tensor]
Starts = Mapping[str, Callable[[Tensor], Tensor]]
"""For each entry of a parameter's state, how to make it from the parameter."""


class ElementwiseOptimizer(GroupwiseOptimizer):
    """A subclass's `_update` loops over `_each_update`, and works alike on numbers and on captured settings."""

    _scalars: ClassVar[tuple[str, ...]] = ("step",)  # which older checkpoints hold as Python numbers

    def _each_update(self, group: dict[str, Any], starts: Starts) -> Iterator[tuple[Tensor, Tensor, State, Any]]:
        """Each parameter, its gradient after `maximize` and weight decay, its state, and the number of this step."""
        maximize, decays, decoupled = switches(group, "maximize", "weight_decay", "decoupled_weight_decay")
        decay = setting(group, "weight_decay") if decays else 0
        shrinkage = 1 - setting(group, "lr") * decay if decays and decoupled else None
        for parameter, grad in self._with_gradients(group):
            state = self._started(parameter, starts)
            if maximize:
                grad = -grad
            if shrinkage is not None:
                parameter.mul_(shrinkage)
            elif decays:
                grad = grad + parameter * decay
            yield *in_real_pairs(parameter, grad, state), advanced(state["step"])

    def _started(self, parameter: Tensor, starts: Starts) -> State:
        state: State = self.state[parameter]
        if not state or not starts.keys() <= state.keys():
            with observers.before_capture():
                for name, start in {"step": scalar_of(0), **starts}.items():
                    if name not in state:
                        state[name] = start(parameter)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for parameter, kept in self.state.items():
            for name in self._scalars:
                if isinstance(kept.get(name), (int, float)):
                    kept[name] = scalar_of(kept[name])(parameter)


def in_real_pairs(parameter: Tensor, grad: Tensor, state: State) -> tuple[Tensor, Tensor, State]:
    """A complex element is stepped as two real ones."""
    if not parameter.dtype.is_complex:
        return parameter, grad, state
    pairs = {name: view_as_real(kept) if kept.dtype.is_complex else kept for name, kept in state.items()}
    return view_as_real(parameter), view_as_real(grad), pairs


def switches(group: dict[str, Any], *keys: str) -> tuple[bool, ...]:
    """Whether each setting is there and not zero."""
    return observers.choice(lambda: tuple([bool(group.get(key)) for key in keys]))


def number(scalar: Tensor) -> Any:
    """A scalar of the state in double precision: a float, or under capture a tensor."""
    return scalar.item() if thread.tracer is None else scalar.double()


def zeros(*names: str) -> Starts:
    return dict.fromkeys(names, zeros_like)


def filled_with(value: float) -> Callable[[Tensor], Tensor]:
    def start(parameter: Tensor) -> Tensor:
        kept = zeros_like(parameter)
        (view_as_real(kept) if kept.dtype.is_complex else kept).fill_(value)
        return kept

    return start


def scalar_of(value: float) -> Callable[[Tensor], Tensor]:
    dtype = dtypes.float64 if dtypes.get_default_dtype() is dtypes.float64 else dtypes.float32
    return lambda parameter: parameter.new_full((), value, dtype=dtype)


def average_into(mean: Tensor, memory: Any, sample: Tensor) -> Tensor:
    """One step of a running mean, in place."""
    return mean.mul_(memory).add_(sample * (1 - memory))


def checked_betas(betas: Sequence[Any]) -> tuple[Any, ...]:
    if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
        raise ValueError(f"betas must be two numbers, each at least 0 and below 1, got {betas}")
    return tuple(betas)
