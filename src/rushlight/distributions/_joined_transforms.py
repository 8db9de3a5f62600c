"""Transforms and constraints that treat each part of a tensor along one dimension in its own way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core.tensor import Tensor
from rushlight._ops.shape.cat_split import cat, stack
from rushlight.distributions import constraints
from rushlight.distributions._transform import Transform
from rushlight.distributions.utils import _sum_rightmost


class Joined(Transform):
    """What `CatTransform` and `StackTransform` share. A subclass says how to split a tensor and join it again."""

    _join: Any

    def __init__(self, tseq: Sequence[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = [each.with_cache(cache_size) if cache_size else each for each in tseq], dim
        self.bijective = all(each.bijective for each in tseq)

    def _split(self, x: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError

    def _call(self, x: Tensor) -> Tensor:
        return self._join([each(part) for each, part in zip(self.transforms, self._split(x), strict=True)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._join(
            [each.inv(part) for each, part in zip(self.transforms, self._split(y), strict=True)], self.dim
        )

    def _log_growths(self, x: Tensor, y: Tensor) -> list[Tensor]:
        parts = zip(self.transforms, self._split(x), self._split(y), strict=True)
        return [each.log_abs_det_jacobian(before, after) for each, before, after in parts]


class CatTransform(Joined):
    """Applies each transform to its own stretch of a dimension. The stretches have these `lengths`, by default 1."""

    _join = staticmethod(cat)

    def __init__(
        self, tseq: Sequence[Transform], dim: int = 0, lengths: Sequence[int] | None = None, cache_size: int = 0
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = [1] * len(tseq) if lengths is None else list(lengths)
        self.domain = constraints.cat([each.domain for each in tseq], dim, self.lengths)
        self.codomain = constraints.cat([each.codomain for each in tseq], dim, self.lengths)

    def _split(self, x: Tensor) -> Sequence[Tensor]:
        return x.split(self.lengths, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        pairs = zip(self._log_growths(x, y), self.transforms, strict=True)
        growths = [_sum_rightmost(growth, self.event_dim - each.event_dim) for growth, each in pairs]
        dim = self.dim % x.ndim - x.ndim + self.event_dim
        return cat(growths, dim) if dim < 0 else stack(growths).sum(0)


class StackTransform(Joined):
    """Applies each transform at its own index of a dimension."""

    _join = staticmethod(stack)

    def __init__(self, tseq: Sequence[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(tseq, dim, cache_size)
        self.domain = constraints.stack([each.domain for each in tseq], dim)
        self.codomain = constraints.stack([each.codomain for each in tseq], dim)

    def _split(self, x: Tensor) -> Sequence[Tensor]:
        return x.unbind(self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return stack(self._log_growths(x, y), self.dim)
