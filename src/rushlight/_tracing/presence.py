"""Passing gradients that may not exist to and from a graph, which takes and gives only tensors."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from rushlight._core import dtypes
from rushlight._core.layout import Layout, layout
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight.autograd._conditional import Conditional, Gradient

_NEVER, _ALWAYS = -2, -1


@dataclass(frozen=True)
class Presence:
    """For each of some gradients, that it exists never or always, or else the number of the flag that tells.

    They are passed as a value for each, and then the flags.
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
            full(like.shape, 0, like.dtype) if grad is None else grad.value if isinstance(grad, Conditional) else grad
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
