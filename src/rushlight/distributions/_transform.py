"""The base of transforms, and those that are made of other transforms."""

from __future__ import annotations

import copy
import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight._ops.shape.cat_split import cat, stack
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _sum_rightmost


def _reinterpreted(constraint: constraints.Constraint, count: int) -> constraints.Constraint:
    return constraints.independent(constraint, count) if count else constraint


class Transform:
    """A map of values. A subclass defines `domain`, `codomain`, `_call`, `_inverse` and `log_abs_det_jacobian`.

    With `cache_size=1` it remembers its last pair, so that inverting its own result is exact and free.
    """

    bijective: Any = False
    domain: Any
    codomain: Any

    def __init__(self, cache_size: int = 0) -> None:
        self._start_cache(cache_size)
        super().__init__()

    def _start_cache(self, cache_size: int) -> None:
        if cache_size not in (0, 1):
            raise ValueRangeError(f"cache_size must be 0 or 1, got {cache_size}")
        self._cache_size = cache_size
        self._cached_x_y: tuple[Any, Any] = (None, None)

    @property
    def event_dim(self) -> int:
        """How many dimensions one value spans."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueRangeError("the domain and the codomain each have their own event_dim")
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        """The inverse transform."""
        return _InverseTransform(self)

    sign: Any = Distribution._abstract("sign", "1 where the map increases, and -1 where it decreases.")
    _lacks: Any = Distribution._lacks

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same transform with another `cache_size`."""
        if cache_size == self._cache_size:
            return self
        twin = copy.copy(self)
        twin._start_cache(cache_size)
        return twin

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        if x is not self._cached_x_y[0]:
            self._cached_x_y = x, self._call(x)
        return self._cached_x_y[1]

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        if y is not self._cached_x_y[1]:
            self._cached_x_y = self._inverse(y), y
        return self._cached_x_y[0]

    def _call(self, x: Tensor) -> Tensor:
        raise self._lacks("_call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise self._lacks("_inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """The logarithm of how much volumes grow at x, whose image is y."""
        raise self._lacks("log_abs_det_jacobian")

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape of the result for an argument of this shape."""
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape of the argument for a result of this shape."""
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Comparable(Transform):
    """A transform that equals any other of its class with equal `_settings`."""

    def _settings(self) -> Sequence[Any]:
        return ()

    def __eq__(self, other: object) -> bool:
        def same(one: Any, another: Any) -> bool:
            return one is another or bool(equal.all() if isinstance(equal := one == another, Tensor) else equal)

        return isinstance(other, type(self)) and all(map(same, self._settings(), other._settings()))

    def __hash__(self) -> int:  # a subclass that is also a Module must be hashable
        return hash(type(self))


def _forwarded(path: str) -> Any:
    return property(operator.attrgetter(path))


class _InverseTransform(Comparable):
    domain, codomain, bijective, sign = map(_forwarded, ("inv.codomain", "inv.domain", "inv.bijective", "inv.sign"))

    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._inv = transform

    @property
    def inv(self) -> Transform:
        return self._inv

    def _settings(self) -> Sequence[Any]:
        return (self._inv,)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._inv.with_cache(cache_size).inv

    def __call__(self, x: Tensor) -> Tensor:
        return self._inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._inv.forward_shape(shape)

    def __repr__(self) -> str:
        return f"_InverseTransform({self._inv!r})"


class ComposeTransform(Comparable):
    """Applies its parts in order."""

    def __init__(self, parts: list[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) for part in parts] if cache_size else parts

    def _settings(self) -> Sequence[Any]:
        return (self.parts,)

    def _event_dims(self, least: int = 0) -> list[int]:
        """How many dimensions one value spans before each part, and after the last."""
        changes = (part.codomain.event_dim - part.domain.event_dim for part in self.parts)
        offsets = list(itertools.accumulate(changes, initial=0))
        first = max([least, *(part.domain.event_dim - at for part, at in zip(self.parts, offsets, strict=False))])
        return [first + offset for offset in offsets]

    @property
    def domain(self) -> constraints.Constraint:
        domain = self.parts[0].domain if self.parts else constraints.real
        return _reinterpreted(domain, self._event_dims()[0] - domain.event_dim)

    @property
    def codomain(self) -> constraints.Constraint:
        codomain = self.parts[-1].codomain if self.parts else constraints.real
        return _reinterpreted(codomain, self._event_dims()[-1] - codomain.event_dim)

    @property
    def bijective(self) -> bool:
        return all(part.bijective for part in self.parts)

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    @property
    def inv(self) -> Transform:
        return ComposeTransform([part.inv for part in reversed(self.parts)])

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self if cache_size == self._cache_size else ComposeTransform(self.parts, cache_size)

    def __call__(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda value, part: part(value), self.parts, x)

    def _log_growth(self, stages: Sequence[Tensor], least: int = 0) -> Any:
        """`log_abs_det_jacobian`, given the value before each part and after the last. It is 0 with no parts."""
        steps = zip(self.parts, itertools.pairwise(stages), self._event_dims(least), strict=False)
        terms = [
            _sum_rightmost(part.log_abs_det_jacobian(*pair), dims - part.domain.event_dim) for part, pair, dims in steps
        ]
        return functools.reduce(operator.add, terms) if terms else 0

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        if not self.parts:
            return rushlight.zeros_like(x)
        return self._log_growth([*itertools.accumulate(self.parts[:-1], lambda value, part: part(value), initial=x), y])

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return functools.reduce(lambda sizes, part: part.forward_shape(sizes), self.parts, shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.inv.forward_shape(shape)

    def __repr__(self) -> str:
        listed = ",\n    ".join(map(repr, self.parts))
        return f"{type(self).__name__}(\n    {listed}\n)"


class IndependentTransform(Transform):
    """Treats more dimensions as one value, so that `log_abs_det_jacobian` sums over them."""

    bijective, sign = map(_forwarded, ("base_transform.bijective", "base_transform.sign"))

    def __init__(self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.base_transform = base_transform.with_cache(cache_size)
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.domain = constraints.independent(base_transform.domain, reinterpreted_batch_ndims)
        self.codomain = constraints.independent(base_transform.codomain, reinterpreted_batch_ndims)

    def _call(self, x: Tensor) -> Tensor:
        self.domain._check_dimensions(x)
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        self.codomain._check_dimensions(y)
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(self.base_transform.log_abs_det_jacobian(x, y), self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_transform!r}, {self.reinterpreted_batch_ndims})"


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
