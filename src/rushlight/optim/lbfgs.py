"""Limited-memory BFGS (Nocedal, 1980), with a strong Wolfe line search (Nocedal and Wright, section 3.5).

Slopes are NumPy scalars of the parameters' dtype. They round as PyTorch's do, and divide by zero without raising.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rushlight._core import dtypes, observers
from rushlight._core.errors import DomainError
from rushlight._core.interpreters import undeferred
from rushlight._core.op import quietly
from rushlight._core.tensor import Tensor
from rushlight._ops.matmul_kernel import matmul_arrays
from rushlight._ops.operands import in_dtype
from rushlight._ops.pointwise.complex_numbers import view_as_real
from rushlight._ops.shape.cat_split import cat
from rushlight.autograd import enable_grad, no_grad
from rushlight.optim._builtin import check_not_negative, hyperparameters
from rushlight.optim.optimizer import Optimizer, ParamsT, mark_stale

__all__ = ["LBFGS"]

Closure = Callable[[], Any]
_LEAST_CURVATURE = 1e-10  # a pair with less would make the estimate indefinite, or nearly so


class LBFGS(Optimizer):
    """A quasi-Newton method that estimates the curvature from its last `history_size` moves.

    One `step(closure)` makes up to `max_iter` moves and about `max_eval` calls of the closure. It ends early once no
    gradient exceeds `tolerance_grad`, or the loss or the parameters change by less than `tolerance_change`. Each move
    has length `lr`, which `line_search_fn="strong_wolfe"` adjusts. There is only one group of parameters.

    The step branches on values, so compile the closure and not the step.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        check_not_negative(lr=lr)
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        super().__init__(params, hyperparameters(locals()))
        if len(self.param_groups) != 1:
            raise ValueError(f"LBFGS takes one group of parameters, got {len(self.param_groups)}")

    @property
    def _params(self) -> list[Tensor]:
        """PyTorch's name, under which scripts find the key of the state."""
        return self.param_groups[0]["params"]

    @no_grad()
    def step(self, closure: Closure) -> Any:
        """`closure` clears the gradients, computes them afresh and returns the loss. Its first result is returned."""
        observers.unreplayable("it steps LBFGS, which branches on values; compile the closure instead")
        if len(self.param_groups) != 1:
            raise ValueError(f"LBFGS takes one group of parameters, got {len(self.param_groups)}")
        group, state = self.param_groups[0], self.state[self._params[0]]
        if (search := group["line_search_fn"]) not in (None, "strong_wolfe"):
            raise DomainError(f"line_search_fn must be None or 'strong_wolfe', got {search!r}")
        last_evaluation = state.setdefault("func_evals", 0) + group["max_eval"]
        state.setdefault("n_iter", 0)
        first_result, grad = self._evaluate(closure)
        loss, tolerance = float(first_result), group["tolerance_change"]

        for moves_left in reversed(range(group["max_iter"])):
            if _largest(grad) <= group["tolerance_grad"]:
                break
            direction = _direction(state, grad, group["history_size"])
            length = float(group["lr"]) * (min(1.0, 1 / _values(grad.abs().sum())[()]) if state["n_iter"] == 1 else 1)
            state.update(d=direction, t=float(length), prev_flat_grad=grad, prev_loss=loss)
            start, reach = Trial(0, loss, grad, _dot(grad, direction)), _largest(direction)
            if start.slope > -tolerance:
                break
            if search:
                length, loss, grad, _ = self._search(closure, start, length, last_evaluation - state["func_evals"])
                state["t"] = float(length)
            self._move(direction, length)
            if not search and moves_left:
                result, grad = self._evaluate(closure)
                loss = float(result)
            if (
                state["func_evals"] >= last_evaluation
                or reach * length <= tolerance
                or abs(loss - start.loss) < tolerance
            ):
                break
        mark_stale(self)
        return first_result

    def _evaluate(self, closure: Closure) -> tuple[Any, Tensor]:
        with enable_grad():
            result = closure()
        self.state[self._params[0]]["func_evals"] += 1
        grads = [each.new_zeros(each.shape) if each.grad is None else each.grad.to_dense() for each in self._params]
        return result, cat([_real(grad).reshape(-1) for grad in grads])

    def _move(self, direction: Tensor, length: Any) -> None:
        parameters = list(map(_real, self._params))
        moves = (direction * float(length)).split([each.numel() for each in parameters])
        for parameter, move in zip(parameters, moves, strict=True):
            parameter.add_(move.view(parameter.shape))

    def _search(self, closure: Closure, start: Trial, length: Any, budget: int) -> Trial:
        """The parameters are left where they were, even if the closure raises."""
        direction, origin = self.state[self._params[0]]["d"], [each.clone() for each in self._params]

        def evaluate(step: Any) -> Trial:
            self._move(direction, step)
            try:
                result, grad = self._evaluate(closure)
                return Trial(step, float(result), grad, _dot(grad, direction))
            finally:
                for parameter, saved in zip(self._params, origin, strict=True):
                    parameter.copy_(saved)

        return StrongWolfe(evaluate, start, _largest(direction), budget).search(length)


def _real(tensor: Tensor) -> Tensor:
    return view_as_real(tensor) if tensor.dtype.is_complex else tensor


def _values(tensor: Tensor) -> np.ndarray:
    """The step branches on each number that it works out. As an op, each would end a recording of deferred mode."""
    return in_dtype(tensor, dtypes.computed_in(tensor._layout.dtype))._elements("LBFGS")


def _dot(one: Tensor, other: Tensor) -> Any:
    return quietly(matmul_arrays, _values(one)[None], _values(other)[:, None])[0, 0]


def _largest(vector: Tensor) -> Any:
    return np.abs(_values(vector)).max()


def _direction(state: dict[str, Any], grad: Tensor, history_size: int) -> Tensor:
    """Learn from the last move, and give minus the estimated inverse Hessian times the gradient."""
    state["n_iter"] += 1
    if state["n_iter"] == 1:
        state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
        return -grad
    with undeferred():
        change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
        if (curvature := change.dot(move)) > _LEAST_CURVATURE:
            for name, newest in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
                state[name] = [*state[name], newest][-history_size:]
            state["H_diag"] = curvature / change.dot(change)

    # Each iteration needs the last one's number, so as ops this would be hundreds of tiny ones, each read back.
    changes, moves = ([_values(each) for each in state[name]] for name in ("old_dirs", "old_stps"))
    history = list(zip(changes, moves, map(float, state["ro"]), strict=True))
    direction, shares = -_values(grad), []
    with np.errstate(all="ignore"):
        for changed, moved, weight in reversed(history):
            shares.append(moved.dot(direction) * weight)
            direction -= changed * shares[-1]
        direction *= float(state["H_diag"])
        for changed, moved, weight in history:
            direction += moved * (shares.pop() - changed.dot(direction) * weight)
    return grad.new_tensor(direction)


_DECREASE, _FLATNESS = 1e-4, 0.9  # the c1 and c2 of the conditions
_NARROWEST = 1e-9


class Trial(NamedTuple):
    """The function at one step along the line."""

    step: Any
    loss: float
    grad: Tensor
    slope: Any


@np.errstate(all="ignore")
def _cubic_minimum(one: Trial, other: Trial, lowest: Any, highest: Any) -> Any:
    """Where the cubic through both trials is least, within the bounds. Their middle if it has no minimum."""
    left, right = (one, other) if one.step <= other.step else (other, one)
    width = right.step - left.step
    bend = left.slope + right.slope - (3 * (right.loss - left.loss) / width if width else np.nan)
    square = bend**2 - left.slope * right.slope
    if not square >= 0:
        return (lowest + highest) / 2
    root = np.sqrt(square)
    best = right.step - width * ((right.slope + root - bend) / (right.slope - left.slope + 2 * root))
    return min(max(best, lowest), highest)


class StrongWolfe:
    """One search. `reach` is the direction's largest element, and `budget` the most trials after the first."""

    def __init__(self, evaluate: Callable[[Any], Trial], start: Trial, reach: float, budget: int) -> None:
        self._evaluate, self._start, self._reach, self._budget = evaluate, start, reach, budget
        self.trials = 0

    def search(self, step: Any) -> Trial:
        """Lengthen the step until it is good or a good one lies behind it."""
        previous, trial = self._start, self._try(step)
        while self.trials <= self._budget:
            if self._is_too_high(trial) or (self.trials > 2 and trial.loss >= previous.loss):
                return self._zoom(previous, trial)
            if self._is_flat(trial):
                return trial
            if trial.slope >= 0:
                return self._zoom(previous, trial)
            bounds = trial.step + 0.01 * (trial.step - previous.step), trial.step * 10
            previous, trial = trial, self._try(_cubic_minimum(previous, trial, *bounds))
        return self._start if self._start.loss <= trial.loss else trial

    def _zoom(self, one: Trial, other: Trial) -> Trial:
        """Narrow an interval that holds a good step."""
        best, far = (one, other) if one.loss <= other.loss else (other, one)
        was_at_edge = False
        while self.trials <= self._budget and abs(far.step - best.step) * self._reach >= _NARROWEST:
            lowest, highest = sorted([best.step, far.step])
            step, margin = _cubic_minimum(best, far, lowest, highest), 0.1 * (highest - lowest)
            is_at_edge = min(highest - step, step - lowest) < margin
            if is_at_edge and (was_at_edge or not lowest < step < highest):  # the interval has stopped shrinking
                step, is_at_edge = highest - margin if highest - step < step - lowest else lowest + margin, False
            was_at_edge, trial = is_at_edge, self._try(step)
            if self._is_too_high(trial) or trial.loss >= best.loss:
                best, far = (best, trial) if best.loss <= trial.loss else (trial, best)
            elif self._is_flat(trial):
                return trial
            else:
                best, far = trial, best if trial.slope * (far.step - best.step) >= 0 else far
        return best

    def _try(self, step: Any) -> Trial:
        self.trials += 1
        return self._evaluate(step)

    def _is_too_high(self, trial: Trial) -> bool:
        return trial.loss > self._start.loss + _DECREASE * trial.step * self._start.slope

    def _is_flat(self, trial: Trial) -> bool:
        return abs(trial.slope) <= -_FLATNESS * self._start.slope
