"""The base class of the library's own optimizers, and what their updates share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from rushlight._core import dtypes, observers
from rushlight._core.device import STRIDED
from rushlight._core.errors import AutogradError, DomainError, UnsupportedError
from rushlight._core.interpreters import is_capturing, is_plain, thread
from rushlight._core.tensor import Tensor
from rushlight._ops.pointwise.complex_numbers import view_as_real
from rushlight._ops.tensor.creation import zeros_like
from rushlight.autograd import enable_grad, no_grad
from rushlight.optim._deferred_updates import GroupStandIn, update_deferred
from rushlight.optim.optimizer import Optimizer, groups_to_update, mark_stale

State = dict[str, Tensor]
Initializers = Mapping[str, Callable[[Tensor], Tensor]]
"""For each entry of a parameter's state, how to make it from the parameter."""
_NOT_NEGATIVE = ("lr", "lr_decay", "eps", "weight_decay", "momentum", "momentum_decay", "initial_accumulator_value")


class BuiltinOptimizer(Optimizer):
    """An optimizer that updates each group from its gradients alone.

    So that one graph serves every step, `_update` reads numbers through `setting` and never branches on them, reads
    what it branches on through `observers.choice`, and makes state under `observers.before_capture`. Of a number it may
    ask only whether it is zero.
    """

    stale_grad = "allow"
    """What a step does with a parameter whose `fresh_grad` is false: "allow" its update, "skip" it, or "raise"."""

    _scalars: ClassVar[tuple[str, ...]] = ("step",)  # the state that PyTorch's older checkpoints hold as Python numbers
    # A group may hold any key, as when several optimizers share one function that makes groups.
    _has_weight_decay: ClassVar[bool] = True
    _can_decouple: ClassVar[bool] = False
    _takes_sparse: ClassVar[bool] = False  # gradients

    def __init__(self, arguments: dict[str, Any]) -> None:
        """`arguments` is the `locals()` of a subclass's constructor, so only its signature lists the settings."""
        defaults = hyperparameters(arguments)
        check_not_negative(**{name: defaults[name] for name in _NOT_NEGATIVE if name in defaults})
        if "betas" in defaults:
            defaults["betas"] = _checked_betas(defaults["betas"])
        self.stale_grad = arguments["stale_grad"]
        self._stale_policy()
        super().__init__(arguments["params"], defaults)

    def _update(self, group: dict[str, Any]) -> None:
        raise NotImplementedError

    def _stale_policy(self) -> str:
        policy = observers.choice(lambda: self.stale_grad)
        if policy not in ("allow", "skip", "raise"):
            raise ValueError(f"stale_grad must be 'allow', 'skip' or 'raise', got {policy!r}")
        return policy

    def _with_gradients(self, group: dict[str, Any]) -> Iterator[tuple[Tensor, Tensor]]:
        """Each parameter of the group that is to be updated, with its gradient."""
        skips = self._stale_policy() == "skip"
        for parameter in group["params"]:
            if (grad := parameter.grad) is not None and (not skips or parameter.fresh_grad):
                if grad._storage.format is not STRIDED:
                    self._check_sparse(group, parameter)
                yield parameter, grad

    def _check_sparse(self, group: dict[str, Any], parameter: Tensor) -> None:
        if not self._takes_sparse:
            raise DomainError(
                f"{type(self).__name__} does not support sparse gradients; use SGD, Adagrad or SparseAdam"
            )
        if parameter.layout is STRIDED and switches(group, "weight_decay")[0] and self._has_weight_decay:
            raise DomainError("weight_decay is not compatible with sparse gradients, since it changes every row")

    def _each_update(
        self, group: dict[str, Any], lr: Any, initializers: Initializers
    ) -> Iterator[tuple[Tensor, Tensor, State, Any]]:
        """Each parameter, its gradient after `maximize` and weight decay, its state, and the number of this step."""
        regularization = self._regularization(group, lr)
        for parameter, grad in self._with_gradients(group):
            state = self._state_of(parameter, initializers)
            yield (
                *in_real_pairs(parameter, regularized(grad, parameter, *regularization), state),
                count_step(state["step"]),
            )

    def _regularization(self, group: dict[str, Any], lr: Any) -> tuple[bool, Any, Any]:
        """The last arguments of `regularized`."""
        maximize, decays, decoupled = switches(group, "maximize", "weight_decay", "decoupled_weight_decay")
        decay = setting(group, "weight_decay") if decays and self._has_weight_decay else None
        if decay is not None and decoupled and self._can_decouple:
            return maximize, None, 1 - lr * decay
        return maximize, decay, None

    def _state_of(self, parameter: Tensor, initializers: Initializers) -> State:
        state: State = self.state[parameter]
        for name in initializers:
            if name not in state:
                with observers.before_capture():
                    state.setdefault("step", scalar_of(0)(parameter))
                    state[name] = initializers[name](parameter)
        return state

    def _refuse_stale(self) -> None:
        for number, group in enumerate(groups_to_update(self)):
            for index, parameter in enumerate(group["params"]):
                if (parameter.requires_grad or parameter.grad is not None) and not parameter.fresh_grad:
                    name = repr(group["param_names"][index]) if "param_names" in group else f"{index} of group {number}"
                    raise AutogradError(
                        f"the gradient of parameter {name} ({parameter._layout}) is stale: "
                        "no backward pass has reached it since the last step"
                    )

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters once. `closure`, if given, computes the gradients and a loss, which is returned."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        if self._stale_policy() == "raise":
            self._refuse_stale()
        with no_grad():
            for group in groups_to_update(self):
                if group.get("differentiable"):
                    raise UnsupportedError("an optimizer's step cannot be differentiated; pass differentiable=False")
                if thread.deferral is None or is_capturing():
                    self._update(group)
                else:
                    update_deferred(thread.deferral, self, group)
        mark_stale(self)
        return loss

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"stale_grad": self.stale_grad}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # an older checkpoint lacks the newer settings
            for key, default in self.defaults.items():
                group.setdefault(key, default)
        for parameter, saved in self.state.items():
            for name in self._scalars:
                if isinstance(saved.get(name), (int, float)):
                    saved[name] = scalar_of(saved[name])(parameter)


def hyperparameters(arguments: dict[str, Any]) -> dict[str, Any]:
    """The defaults of an optimizer's groups, from its constructor's `locals()`."""
    others = ("self", "__class__", "params", "stale_grad")
    return {name: value for name, value in arguments.items() if name not in others}


def setting(group: dict[str, Any], key: str, item: int | None = None) -> Any:
    """A numeric hyperparameter: a number, or under capture a float64 tensor that follows later changes to it."""

    def read() -> Any:
        return group[key] if item is None else group[key][item]

    if type(group) is GroupStandIn:
        return group.numbers[key, item]
    value = read()
    if not isinstance(value, Tensor):
        number = observers.scalar(group, key, item)
        return number.item() if isinstance(number, np.generic) else number  # NumPy's would widen an array
    if thread.tracer is None:
        return value.item()
    observers.choice(lambda: read() is value)  # the tensor itself is an input, since the step may write to it
    return value.reshape(()).double()


def check_not_negative(**settings: float | Tensor) -> None:
    for name, value in settings.items():
        if isinstance(value, Tensor) and value.numel() != 1:
            raise ValueError(f"{name} must be one number, got a tensor of shape {tuple(value.shape)}")
        if not value >= 0:
            raise ValueError(f"{name} must be at least 0, got {value}")


def switches(group: dict[str, Any], *keys: str) -> tuple[bool, ...]:
    """Whether each setting is there and not zero."""
    return observers.choice(lambda: tuple([bool(group.get(key)) for key in keys]))


def _checked_betas(betas: Sequence[Any]) -> tuple[Any, ...]:
    if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
        raise ValueError(f"betas must be two numbers, each at least 0 and below 1, got {betas}")
    return tuple(betas)


def in_real_pairs(parameter: Tensor, grad: Tensor, state: State) -> tuple[Tensor, Tensor, State]:
    """A complex element is stepped as two real ones."""
    if not parameter.dtype.is_complex:
        return parameter, grad, state
    pairs = {name: view_as_real(kept) if kept.dtype.is_complex else kept for name, kept in state.items()}
    return view_as_real(parameter), view_as_real(grad), pairs


def regularized(grad: Tensor, parameter: Tensor, maximize: bool, decay: Any, shrinkage: Any) -> Tensor:
    """The gradient after `maximize` and weight decay. Decoupled decay, by `shrinkage`, changes the parameter."""
    if maximize:
        grad = -grad
    if shrinkage is not None:
        parameter *= shrinkage
    return grad if decay is None else grad + parameter * decay


def count_step(counter: Tensor) -> Any:
    """Count a step. The total has double precision, which 1 - beta**t needs: a float, or under capture a tensor."""
    if is_plain() and (count := counter._array) is not None:
        count[...] = count.item() + 1
        counter._version_counter[0] += 1
        return count.item()
    counter.add_(1)
    return counter.item() if thread.tracer is None else counter.double()


def number(scalar: Tensor) -> Any:
    """A scalar of the state in double precision: a float, or under capture a tensor."""
    return scalar.item() if thread.tracer is None else scalar.double()


def zeros(*names: str) -> Initializers:
    return dict.fromkeys(names, zeros_like)


def filled_with(value: float) -> Callable[[Tensor], Tensor]:
    def start(parameter: Tensor) -> Tensor:
        kept = zeros_like(parameter)
        (view_as_real(kept) if kept.dtype.is_complex else kept).fill_(value)
        return kept

    return start


def scalar_of(value: float) -> Callable[[Tensor], Tensor]:
    dtype = dtypes.float64 if dtypes.get_default_dtype() is dtypes.float64 else dtypes.float32
    return lambda parameter: parameter.new_full((), value, dtype=dtype, device="cpu")  # where it can be read at once


def average_into(mean: Tensor, memory: Any, sample: Tensor) -> Tensor:
    """One step of a running mean, in place."""
    return mean.mul_(memory).add_(sample * (1 - memory))
