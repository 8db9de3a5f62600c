"""Gradients that exist on only some runs of a graph, such as those from a branch that may not be taken.

Eager mode has None for a tensor that the pass did not reach. A graph has a value on every run, so a flag goes with it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rushlight._core import dtypes
from rushlight._core.interpreters import thread
from rushlight._core.layout import Layout, layout
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import filled, full
from rushlight._ops.pointwise.selection import where
from rushlight._ops.tensor.sparse_methods import sparse_ops
from rushlight.autograd._nodes import GraphNode

_NEVER, _ALWAYS = -2, -1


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
        return sent if union is None else [only_if(union, grad) for grad in sent]

    def _either(self, one: Tensor | None, other: Tensor | None) -> Tensor | None:
        """Equal flags are one object, so that a loop carries each once."""
        if one is None or other is None or one is other:
            return one if one is other else None
        key = frozenset([id(one), id(other)])
        if key not in self._unions:
            self._unions[key] = one | other, one, other  # which keeps their ids theirs
        return self._unions[key][0]


def only_if(flag: Tensor, grad: Gradient) -> Gradient:
    if isinstance(grad, Conditional):
        return Conditional(grad.value, grad.flag & flag)
    return None if grad is None else Conditional(grad, flag)


def _zeros_unless(flag: Tensor | None, value: Tensor) -> Tensor:
    if flag is not None and value.is_sparse:
        entries = sparse_ops().entries
        return entries.with_values(value, where(flag, entries.values_of(value), 0))
    return value if flag is None else where(flag, value, 0)


@dataclass(frozen=True)
class Presence:
    """For each of some gradients, that it exists never or always, or else the number of the flag that tells.

    A graph takes and gives only tensors, so they are passed as a value for each, and then the flags.
    """

    cases: tuple[int, ...]

    @staticmethod
    def of(grads: Sequence[Gradient]) -> Presence:
        return _numbered(
            (id(grad.flag),) if isinstance(grad, Conditional) else _NEVER if grad is None else _ALWAYS for grad in grads
        )

    @staticmethod
    def unknown(count: int) -> Presence:
        return Presence(tuple(range(count)))

    def __or__(self, other: Presence) -> Presence:
        """What can stand for either."""
        pairs = zip(self.cases, other.cases, strict=True)
        return _numbered(one if one == two < 0 else (one, two) for one, two in pairs)

    def types(self, values: Sequence[Layout]) -> list[Layout]:
        return [*values, *[layout((), dtypes.bool)] * (max([-1, *self.cases]) + 1)]

    def packed(self, grads: Sequence[Gradient], types: Sequence[Layout]) -> list[Tensor]:
        values = [
            filled(like, 0) if grad is None else grad.value if isinstance(grad, Conditional) else grad
            for grad, like in zip(grads, types, strict=True)
        ]
        flagged = {case: grad for case, grad in zip(self.cases, grads, strict=True) if case >= 0}
        return values + [
            grad.flag if isinstance(grad, Conditional) else full((), grad is not None, dtypes.bool)
            for grad in flagged.values()
        ]

    def unpacked(self, tensors: Sequence[Tensor]) -> list[Gradient]:
        flags = tensors[len(self.cases) :]
        return [
            None if case == _NEVER else value if case == _ALWAYS else Conditional(value, flags[case])
            for case, value in zip(self.cases, tensors, strict=False)
        ]


def _numbered(cases: Iterable[Hashable]) -> Presence:
    """Equal tuples among them get one flag."""
    flags: dict[Hashable, int] = {}
    return Presence(tuple(case if isinstance(case, int) else flags.setdefault(case, len(flags)) for case in cases))
