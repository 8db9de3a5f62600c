"""Gradients that exist on only some runs of a graph, such as those from a branch that may not be taken.

Eager mode has None for a tensor that the pass did not reach. A graph has a value on every run, so a flag goes with it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from rushlight._core.interpreters import thread
from rushlight._core.tensor import Tensor
from rushlight._ops.pointwise.selection import where
from rushlight.autograd._nodes import GraphNode


class Conditional(NamedTuple):
    """A gradient where `flag` is true. Otherwise it stands for None, and `value` may hold anything, even NaN."""

    value: Tensor
    flag: Tensor


Gradient = Tensor | Conditional | None


def or_zeros(grad: Gradient) -> Tensor | None:
    """Zeros on the runs in which a conditional gradient does not exist."""
    return _zeros_unless(grad.flag, grad.value) if isinstance(grad, Conditional) else grad


def settled(grad: Gradient) -> Gradient:
    """A tensor or None, if the flag has a value. A compiled call is then replayed only where it has that value."""
    if not isinstance(grad, Conditional) or grad.flag._storage.owner is not None:
        return grad
    holds = bool(grad.flag) if thread.observer is None else thread.observer.assume(grad.flag)
    return grad if holds is None else grad.value if holds else None


class Flags:
    """Those of one backward pass, whose gradients so far are in `sums`. `by_edge` lacks the ones that always exist."""

    __slots__ = ("_sums", "_unions", "by_edge")

    def __init__(self, sums: dict[Any, Tensor]) -> None:
        self.by_edge: dict[Hashable, Tensor] = {}
        self._sums = sums
        self._unions: dict[frozenset[int], tuple[Tensor, ...]] = {}

    def addend(self, key: Hashable, value: Tensor, flag: Tensor | None) -> Tensor:
        """Prepare a sum for another term, and give what to add to it."""
        if key in self._sums and (earlier := self.by_edge.pop(key, None)) is not flag:
            self._sums[key], value = _zeros_unless(earlier, self._sums[key]), _zeros_unless(flag, value)
            flag = self._either(earlier, flag)
        if flag is not None:
            self.by_edge[key] = flag
        return value

    def settle_for(self, node: GraphNode) -> None:
        """The user's code must not run for a gradient that does not exist."""
        keys = [key for index in range(len(node._layouts)) if (key := (id(node), index)) in self.by_edge]
        if keys and (node._hooks is not None or not (node._takes_conditionals or node._is_self_contained)):
            for key in keys:
                grad = settled(self.gradient_at(key))
                if not isinstance(grad, Conditional):
                    del self.by_edge[key]
                if grad is None:
                    del self._sums[key]

    def gradient_at(self, key: Hashable) -> Gradient:
        return Conditional(self._sums[key], self.by_edge[key]) if key in self.by_edge else self._sums.get(key)

    def through(self, node: GraphNode, grads: Sequence[Any], backward: Callable[[Any], Any]) -> Sequence[Gradient]:
        """What a node sends on, which exists if any of its own gradients does."""
        flags = [self.by_edge.get((id(node), index)) for index in range(len(grads))]
        pairs = list(zip(grads, flags, strict=True))
        if node._takes_conditionals and node._hooks is None:
            return backward([grad if flag is None else Conditional(grad, flag) for grad, flag in pairs])
        union, *others = (flag for grad, flag in pairs if grad is not None)
        for flag in others:
            union = self._either(union, flag)
        sent = backward([grad if flag is union else _zeros_unless(flag, grad) for grad, flag in pairs])
        return sent if union is None else [_only_if(union, grad) for grad in sent]

    def _either(self, one: Tensor | None, other: Tensor | None) -> Tensor | None:
        """Equal flags are one object, so that a loop carries each once."""
        if one is None or other is None or one is other:
            return one if one is other else None
        key = frozenset([id(one), id(other)])
        if key not in self._unions:
            self._unions[key] = one | other, one, other  # which keeps their ids theirs
        return self._unions[key][0]


def _only_if(flag: Tensor, grad: Gradient) -> Gradient:
    if isinstance(grad, Conditional):
        return Conditional(grad.value, grad.flag & flag)
    return None if grad is None else Conditional(grad, flag)


def _zeros_unless(flag: Tensor | None, value: Tensor) -> Tensor:
    return value if flag is None else where(flag, value, 0)
