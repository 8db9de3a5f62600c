"""Gradients through ops with complex results.

The gradient of a real loss L with respect to z = x + iy is dL/dx + i dL/dy. Through a holomorphic f it is therefore
multiplied by the conjugate of f'(z), while a rule multiplies by f'(z) itself. Conjugating before and after the rule
makes up the difference, so one rule serves real and complex numbers alike.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence
from typing import Any

from rushlight._core.derivatives import Rule
from rushlight._core.op import Op
from rushlight._core.tensor import Tensor


class _ConjugatedRule(Rule):
    """A rule that sees no complex value has real coefficients, or states the adjoint itself, and runs as it is."""

    def __init__(self, rule: Rule) -> None:
        self._rule, self.inputs, self.saves = rule, rule.inputs, rule.saves

    def __call__(self, grad: Any, values: Sequence[Any]) -> Any:
        if not any(_is_complex(values[position]) for position in self.saves):
            return self._rule(grad, values)
        return _conjugated(self._rule(_conjugated(grad), values))


def _is_complex(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_complex, value))
    return value.dtype.is_complex if isinstance(value, Tensor) else isinstance(value, complex)


def _conjugated(grads: Any) -> Any:
    if isinstance(grads, (tuple, list)):
        return tuple(map(_conjugated, grads))
    return None if grads is None else grads.conj_physical()


@functools.lru_cache(maxsize=1024)
def for_complex_results(op: Op) -> Op:
    """The op whose rules the tape runs when this one has given a complex result."""
    if op.is_view or op.schema.namespace is not None:  # a user's rule follows the convention by itself
        return op
    twin = copy.copy(op)
    twin.rules = list(map(_ConjugatedRule, op.rules))
    return twin
