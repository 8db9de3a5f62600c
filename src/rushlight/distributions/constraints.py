"""Sets of values: those that a distribution's parameters may take, and those that it gives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import linalg
from rushlight._core import dtypes
from rushlight._core.errors import ValueRangeError
from rushlight._core.limits import finfo
from rushlight._core.tensor import Tensor
from rushlight.distributions._validation import SLACK, on_simplex, require, require_simplex, require_within, within

_demands: dict[tuple[Any, ...], str] = {}  # since writing one out costs as much as the check
_MOST_DEMANDS = 256


class Constraint:
    """A set of values, each of which spans the last `event_dim` dimensions of a tensor."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """Whether each value is in the set."""
        raise NotImplementedError

    def _enforce(self, value: Tensor, subject: str) -> None:
        require.apply((self.check(value), self._demand(subject, type(self).__name__.lstrip("_"))))

    @staticmethod
    def _demand(subject: str, name: str) -> str:
        return f"Expected {subject} to satisfy the constraint {name}"

    def __repr__(self) -> str:
        return f"{type(self).__name__.lstrip('_')}()"


class _Dependent(Constraint):
    """A placeholder for a set that depends on other parameters. Calling it gives one with what is known of it."""

    def __init__(self, *, is_discrete: bool | None = None, event_dim: int | None = None) -> None:
        self._known: dict[str, Any] = {"is_discrete": is_discrete, "event_dim": event_dim}

    def _told(self, name: str) -> Any:
        if self._known[name] is None:
            raise NotImplementedError(f"{name} of a dependent constraint is known only for an instance")
        return self._known[name]

    is_discrete: Any = property(lambda self: self._told("is_discrete"))
    event_dim: Any = property(lambda self: self._told("event_dim"))

    def __call__(self, **known: Any) -> Any:
        return _Dependent(**self._known | known)

    def check(self, value: Tensor) -> Tensor:
        raise ValueRangeError("a dependent constraint cannot check values")


class _DependentProperty(property, _Dependent):
    """A property that, read from the class, is a dependent constraint."""

    def __init__(self, fn: Any = None, **known: Any) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, **known)

    def __call__(self, fn: Any = None, **known: Any) -> Any:
        return _DependentProperty(fn, **self._known | known)


def is_dependent(constraint: Constraint) -> bool:
    """Whether a constraint is only a placeholder."""
    return isinstance(constraint, _Dependent)


class _IndependentConstraint(Constraint):
    """Treats more dimensions as one value, which is valid if all its parts are."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint, self.reinterpreted_batch_ndims = base_constraint, reinterpreted_batch_ndims

    is_discrete: Any = property(lambda self: self.base_constraint.is_discrete)
    event_dim: Any = property(lambda self: self.base_constraint.event_dim + self.reinterpreted_batch_ndims)

    def _check_dimensions(self, value: Tensor) -> None:
        if value.ndim < self.event_dim:
            raise ValueRangeError(f"expected at least {self.event_dim} dimensions, got {value.ndim}")

    def check(self, value: Tensor) -> Tensor:
        self._check_dimensions(value)
        valid, count = self.base_constraint.check(value), self.reinterpreted_batch_ndims
        return valid.flatten(-count).all(-1) if count else valid

    def _enforce(self, value: Tensor, subject: str) -> None:
        self._check_dimensions(value)
        self.base_constraint._enforce(value, subject)

    def __repr__(self) -> str:
        return f"IndependentConstraint({self.base_constraint!r}, {self.reinterpreted_batch_ndims})"


class MixtureSameFamilyConstraint(Constraint):
    """Values that are valid for every component. The components lie along the last batch dimension of the base."""

    def __init__(self, base_constraint: Constraint) -> None:
        self.base_constraint = base_constraint
        self.is_discrete, self.event_dim = base_constraint.is_discrete, base_constraint.event_dim

    def check(self, value: Tensor) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)

    def __repr__(self) -> str:
        return f"MixtureSameFamilyConstraint({self.base_constraint!r})"


class _Range(Constraint):
    """Numbers between bounds, which may be tensors. A subclass has as attributes only the bounds that it needs."""

    _ends = "[]"

    def _limits(self) -> tuple[Any, Any]:
        return getattr(self, "lower_bound", -math.inf), getattr(self, "upper_bound", math.inf)

    def check(self, value: Tensor) -> Tensor:
        return within(value, *self._limits(), self._ends, self.is_discrete and value.is_floating_point())

    def _enforce(self, value: Tensor, subject: str) -> None:
        low, high = self._limits()
        if isinstance(low, Tensor) or isinstance(high, Tensor) or type(self).check is not _Range.check:
            super()._enforce(value, subject)
        else:
            whole = self.is_discrete and value._layout.dtype.is_floating_point
            if (message := _demands.get(key := (subject, type(self), low, high))) is None:
                if len(_demands) > _MOST_DEMANDS:
                    _demands.clear()
                message = _demands[key] = self._demand(subject, repr(self))
            require_within.apply((value, float(low), float(high), self._ends, whole, message))

    def __repr__(self) -> str:
        bounds = ", ".join([f"{name}={bound}" for name, bound in vars(self).items()])
        return f"{type(self).__name__.lstrip('_')}({bounds})"


class _Real(_Range):
    """Any number but NaN."""


# Libraries tell constraints apart with `isinstance`, so `integer_interval` must not derive from `interval`.


class _Above(_Range):
    def __init__(self, lower_bound: Any) -> None:
        self.lower_bound = lower_bound


class _GreaterThanEq(_Above):
    pass


class _GreaterThan(_Above):
    _ends = "(]"


class _IntegerGreaterThan(_Above):
    is_discrete = True


class _LessThan(_Range):
    _ends = "[)"

    def __init__(self, upper_bound: Any) -> None:
        self.upper_bound = upper_bound


class _Between(_Range):
    def __init__(self, lower_bound: Any, upper_bound: Any) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound


class _Interval(_Between):
    pass


class _HalfOpenInterval(_Between):
    _ends = "[)"


class _IntegerInterval(_Between):
    is_discrete = True


class _Boolean(_Range):
    is_discrete = True

    def _limits(self) -> tuple[Any, Any]:
        return 0, 1


class _Simplex(Constraint):
    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        return on_simplex(value)

    def _enforce(self, value: Tensor, subject: str) -> None:
        if type(self) is _Simplex:
            require_simplex.apply((value, self._demand(subject, "Simplex")))
        else:
            super()._enforce(value, subject)


class _OneHot(Constraint):
    is_discrete, event_dim = True, 1

    def check(self, value: Tensor) -> Tensor:
        return boolean.check(value).all(-1) & (value.sum(-1) == 1)


class _Multinomial(Constraint):
    """Vectors of counts whose sum is at most a bound."""

    is_discrete, event_dim = True, 1

    def __init__(self, upper_bound: Any) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


class _LowerTriangular(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return (value.tril() == value).flatten(-2).all(-1)


class _LowerCholesky(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return lower_triangular.check(value) & (linalg.diagonal(value) > 0).all(-1)


class _CorrCholesky(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        slack = 10 * finfo(value.dtype).eps * value.shape[-1]
        return lower_cholesky.check(value) & ((value.detach().norm(dim=-1) - 1).abs() <= slack).all(-1)


class _Square(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        if value.shape[-1] != value.shape[-2]:
            return value.new_zeros(value.shape[:-2], dtype=dtypes.bool)
        return self._check_square(value.detach())

    def _check_square(self, value: Tensor) -> Tensor:
        return value.new_ones(value.shape[:-2], dtype=dtypes.bool)


class _Symmetric(_Square):
    def _check_square(self, value: Tensor) -> Tensor:
        return value.isclose(value.mT, atol=SLACK).flatten(-2).all(-1)


class _PositiveSemidefinite(_Symmetric):
    def _check_square(self, value: Tensor) -> Tensor:
        return super()._check_square(value) & (linalg.eigvalsh(value.nan_to_num()) >= 0).all(-1)


class _PositiveDefinite(_Symmetric):
    def _check_square(self, value: Tensor) -> Tensor:
        return super()._check_square(value) & (linalg.cholesky_ex(value)[1] == 0)


class _Stack(Constraint):
    """A constraint for each index of a dimension."""

    def __init__(self, cseq: Sequence[Constraint], dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim
        self.is_discrete = any(each.is_discrete for each in cseq)
        inner = max(each.event_dim for each in cseq)
        self.event_dim = inner + (-inner <= dim < 0)

    def check(self, value: Tensor) -> Tensor:
        parts = zip(self.cseq, value.unbind(self.dim), strict=True)
        return rushlight.stack([each.check(part) for each, part in parts], self.dim)


class _Cat(Constraint):
    """A constraint for each stretch of a dimension. The stretches have these `lengths`, by default 1."""

    def __init__(self, cseq: Sequence[Constraint], dim: int = 0, lengths: Sequence[int] | None = None) -> None:
        self.cseq, self.dim = list(cseq), dim
        self.is_discrete = any(each.is_discrete for each in cseq)
        self.lengths = [1] * len(cseq) if lengths is None else list(lengths)
        self.event_dim = max(each.event_dim for each in cseq)

    def check(self, value: Tensor) -> Tensor:
        parts = zip(self.cseq, value.split(self.lengths, self.dim), strict=True)
        return rushlight.cat([each.check(part) for each, part in parts], self.dim)


cat, stack = _Cat, _Stack
dependent, dependent_property = _Dependent(), _DependentProperty
independent, multinomial = _IndependentConstraint, _Multinomial
greater_than, greater_than_eq, less_than = _GreaterThan, _GreaterThanEq, _LessThan
interval, half_open_interval, integer_interval = _Interval, _HalfOpenInterval, _IntegerInterval
real, positive, nonnegative, unit_interval = _Real(), _GreaterThan(0.0), _GreaterThanEq(0.0), _Interval(0.0, 1.0)
boolean, nonnegative_integer, positive_integer = _Boolean(), _IntegerGreaterThan(0), _IntegerGreaterThan(1)
real_vector, simplex, one_hot = independent(real, 1), _Simplex(), _OneHot()
lower_triangular, lower_cholesky, corr_cholesky = _LowerTriangular(), _LowerCholesky(), _CorrCholesky()
square, symmetric = _Square(), _Symmetric()
positive_semidefinite, positive_definite = _PositiveSemidefinite(), _PositiveDefinite()
