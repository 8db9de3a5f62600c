"""Transforms from all real numbers onto the set of a constraint, for optimising or sampling without bounds."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight._core.errors import UnsupportedError
from rushlight._core.tensor import Tensor
from rushlight.distributions import constraints, transforms


class ConstraintRegistry:
    """Calling it with a constraint gives the transform from the factory that is registered for its class."""

    def __init__(self) -> None:
        self._factories: dict[type, Callable[[Any], transforms.Transform]] = {}

    def register(self, constraint: Any, factory: Any = None) -> Any:
        """Register a function from a constraint to a transform. Without `factory`, this is a decorator."""
        if factory is None:
            return functools.partial(self.register, constraint)
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, constraints.Constraint):
            raise TypeError(f"expected a Constraint or a subclass of it, got {constraint!r}")
        self._factories[kind] = factory
        return factory

    def __call__(self, constraint: constraints.Constraint) -> transforms.Transform:
        if type(constraint) not in self._factories:
            raise UnsupportedError(f"no transform is registered for {type(constraint).__name__}")
        return self._factories[type(constraint)](constraint)


def _beyond(bound: Any, direction: int) -> transforms.Transform:
    return transforms.ComposeTransform([transforms.ExpTransform(), transforms.AffineTransform(bound, direction)])


def _between(constraint: Any) -> transforms.Transform:
    bounds = constraint.lower_bound, constraint.upper_bound
    if not any(isinstance(each, Tensor) for each in bounds) and bounds == (0, 1):
        return transforms.SigmoidTransform()
    stretch = transforms.AffineTransform(constraint.lower_bound, constraint.upper_bound - constraint.lower_bound)
    return transforms.ComposeTransform([transforms.SigmoidTransform(), stretch])


def _standard_registry() -> ConstraintRegistry:
    registry = ConstraintRegistry()
    registry._factories |= {
        type(constraints.real): lambda _: transforms.identity_transform,
        constraints.greater_than: lambda each: _beyond(each.lower_bound, 1),
        constraints.greater_than_eq: lambda each: _beyond(each.lower_bound, 1),
        constraints.less_than: lambda each: _beyond(each.upper_bound, -1),
        type(constraints.corr_cholesky): lambda _: transforms.CorrCholeskyTransform(),
        constraints.interval: _between,
        constraints.half_open_interval: _between,
        constraints.independent: lambda each: transforms.IndependentTransform(
            registry(each.base_constraint), each.reinterpreted_batch_ndims
        ),
        constraints.cat: lambda each: transforms.CatTransform([*map(registry, each.cseq)], each.dim, each.lengths),
        constraints.stack: lambda each: transforms.StackTransform([*map(registry, each.cseq)], each.dim),
    }
    return registry


biject_to = _standard_registry()
"""Its transforms are one to one, and have `log_abs_det_jacobian`."""
biject_to.register(constraints.simplex, lambda _: transforms.StickBreakingTransform())

transform_to = _standard_registry()
"""Its transforms may be many to one, where that is simpler."""
transform_to.register(constraints.simplex, lambda _: transforms.SoftmaxTransform())
transform_to.register(constraints.lower_cholesky, lambda _: transforms.LowerCholeskyTransform())
transform_to.register(constraints.positive_definite, lambda _: transforms.PositiveDefiniteTransform())
transform_to.register(constraints.positive_semidefinite, lambda _: transforms.PositiveDefiniteTransform())
