"""A search along a line for a step that meets the strong Wolfe conditions (Nocedal and Wright, section 3.5).

Slopes are NumPy scalars of the parameters' dtype. They round as PyTorch's do, and divide by zero without raising.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rushlight._core.tensor import Tensor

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
