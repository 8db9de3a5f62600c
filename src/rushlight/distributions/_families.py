"""What several of the built-in distributions share."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import ValueRangeError
from rushlight._core.layout import Size, broadcast_shape, layout
from rushlight._core.limits import finfo
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.checks import in_range
from rushlight._ops.index.along import _gather_along, taken_along
from rushlight._ops.operands import in_dtype
from rushlight._ops.pointwise.selection import keep
from rushlight._ops.random.sampling import draw_category
from rushlight._ops.reduce.reductions import _sum, sums_along
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _clamped_log, broadcast_all, lazy_property, logits_to_probs, probs_to_logits

HALF_LOG_TAU = math.log(math.tau) / 2


def log_beta(first: Tensor, second: Tensor) -> Tensor:
    """The logarithm of the beta function."""
    return first.lgamma() + second.lgamma() - (first + second).lgamma()


def weighted(weight: Tensor, logarithm: Tensor) -> Tensor:
    """A weight times a logarithm, where 0 times minus infinity is 0."""
    return weight * logarithm.clamp_min(finfo(logarithm.dtype).min)


@primitive(
    "_normalized(Tensor self) -> Tensor",
    infer=lambda x: x.packed(),
    decomposition=lambda x: x / _sum(x, (x.ndim - 1,)),
    work=2,
)
def _normalized(x: Array) -> Array:
    """Each vector divided by its sum. This and the next are one op each, since a policy takes them at each step."""
    return x / sums_along(x, (x.ndim - 1,))


@_normalized.vjp("self")
def _normalized_vjp(grad: Tensor, self: Tensor) -> Tensor:
    last = (self.ndim - 1,)
    total = _sum(self, last)
    return (grad - _sum(grad * self, last) / total) / total


@primitive(
    "_clamped_log_at(Tensor self, Tensor places, float eps) -> Tensor",
    infer=lambda x, places, _: layout(places.shape, x.dtype),
    decomposition=lambda x, places, eps: _clamped_log(taken_along(x, places.ndim, places), eps),
    work=0,
)
def _clamped_log_at(x: Array, places: Array, eps: float) -> Array:
    if not places.ndim:
        return np.log(min(max(x[places.item()], x.dtype.type(eps)), x.dtype.type(1 - eps)))
    return _clamped_log.kernel(_gather_along.kernel(x, places.ndim, places), eps)


@_clamped_log_at.vjp("self")
def _clamped_log_at_vjp(grad: Tensor, self: Tensor, places: Tensor, eps: float) -> Tensor:
    inside = self.clamp(eps, 1 - eps)
    return keep((places.unsqueeze(-1) == iota(self.shape[-1])) & (inside == self), grad.unsqueeze(-1) / inside)


@composite("_log_at_categories(Tensor self, Tensor indices, bool is_log) -> Tensor")
def _log_at_categories(x: Tensor, indices: Tensor, is_log: bool) -> Tensor:
    """The logit of each vector at its index, from logits or from probabilities."""
    own = x._layout
    places = in_range(in_dtype(indices, dtypes.int64), own.ndim - 1, own.shape[-1], bounds=False)
    return taken_along(x, own.ndim - 1, places) if is_log else _clamped_log_at.apply((x, places, finfo(own.dtype).eps))


class BuiltIn(Distribution):
    """A distribution whose parameters are attributes that start with its batch shape, so that it can expand them.

    No class in this file defines `__init__`, since subclasses call `super(Normal, self).__init__(batch_shape)`.
    """

    def _take(self, validate_args: bool | None, **parameters: Any) -> None:
        """Initialise from parameters that broadcast to the batch shape."""
        tensors = broadcast_all(*parameters.values())
        for name, tensor in zip(parameters, tensors, strict=True):
            setattr(self, name, tensor)
        super().__init__(tensors[0].shape, validate_args=validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        kinds = [each for each in type(self).__mro__ if each.__module__.startswith(f"{__package__}.")]
        new, parameters = self._get_checked_instance(kinds[0], _instance), set(self.arg_constraints)
        for kind in kinds:  # a subclass may declare other parameters than those that it inherits
            parameters.update(declared if isinstance(declared := vars(kind).get("arg_constraints"), dict) else ())
        for name, value in vars(self).items():
            if isinstance(value, Distribution):
                extra = value.batch_shape[len(self._batch_shape) :]
                value = value.expand((*batch_shape, *extra))
            elif name in parameters and isinstance(value, Tensor):
                value = value.expand((*batch_shape, *value.shape[len(self._batch_shape) :]))
            elif isinstance(getattr(type(self), name, None), lazy_property):
                continue  # it has the old shape
            vars(new).setdefault(name, value)
        new._batch_shape = Size(batch_shape)
        return new

    def _enumerated(self, values: Tensor, expand: bool) -> Tensor:
        values = values.view(len(values), *[1] * len(self._batch_shape), *self._event_shape)
        return values.expand(self._extended_shape((len(values),))) if expand else values


class LocationScale(BuiltIn):
    """A distribution of `loc + scale * noise` on all real numbers, with noise that is symmetric about 0."""

    arg_constraints: Any = {"loc": constraints.real, "scale": constraints.positive}
    support: Any = constraints.real
    has_rsample = True
    loc: Tensor
    scale: Tensor

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _noise(self, shape: Size) -> Tensor:
        raise NotImplementedError

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + self._noise(self._extended_shape(sample_shape)) * self.scale

    def _standardized(self, value: Tensor) -> Tensor:
        return (self._checked(value) - self.loc) / self.scale


class ProbsOrLogits(BuiltIn):
    """A distribution that is given either `probs` or `logits`, and computes the other when it is asked for."""

    _is_binary = True

    def _choose(self, probs: Any, logits: Any) -> dict[str, Any]:
        if (probs is None) == (logits is None):
            raise ValueRangeError("Either `probs` or `logits` must be specified, but not both")
        self._given = "logits" if probs is None else "probs"
        return {self._given: logits if probs is None else probs}

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits, self._is_binary)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs, self._is_binary)

    @property
    def _param(self) -> Tensor:
        return getattr(self, self._given)

    @property
    def param_shape(self) -> Size:
        return self._param.shape


class OverCategories(ProbsOrLogits):
    """The probabilities of categories along the last dimension, which are normalised."""

    arg_constraints: Any = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _is_binary = False

    def _take_categories(self, probs: Any, logits: Any, validate_args: bool | None, *, vectors: bool) -> None:
        """Initialise for samples that are indices, or `vectors` with an element for each category."""
        ((name, given),) = self._choose(probs, logits).items()
        shape = given._layout.shape
        if not shape:
            raise ValueRangeError(f"`{name}` must have at least one dimension")
        given = given if given.dtype.is_floating_point else given.to(dtypes.get_default_dtype())
        if probs is None:
            self.logits = given.log_softmax(-1)
        else:
            self.probs = _normalized(given) if given.dtype.itemsize > 2 else given / given.sum(-1, keepdim=True)
        self._num_events = shape[-1]
        super().__init__(shape[:-1], shape[-1:] if vectors else (), validate_args)

    def _indices(self, sample_shape: Sequence[int]) -> Tensor:
        if not sample_shape and self.probs._layout.contiguous and self._num_events:
            return draw_category(self.probs, None, False)
        rows, shape = self.probs.detach().reshape(-1, self._num_events), (*sample_shape, *self._batch_shape)
        return rows.multinomial(math.prod(sample_shape), True).t().reshape(shape)

    def _log_probs_at(self, indices: Tensor) -> Tensor:
        is_log = "logits" in vars(self) or type(self).logits is not ProbsOrLogits.logits
        vectors = self.logits if is_log else self.probs
        if indices._layout.shape != vectors._layout.shape[:-1]:
            shape = broadcast_shape(indices._layout.shape, vectors._layout.shape[:-1])
            indices, vectors, is_log = indices.expand(shape), self.logits.expand(*shape, -1), True
        return _log_at_categories(vectors, indices, is_log)

    def _entropy_of_one(self) -> Tensor:
        return -weighted(self.probs, self.logits).sum(-1)


def of_base(name: str) -> Any:
    """A property that is the same as that of `base_dist`."""
    return property(operator.attrgetter(f"base_dist.{name}"))


class GaussianVectors(BuiltIn):
    """Normal vectors around `loc`. A subclass has its own way to hold the covariance."""

    support = constraints.real_vector
    has_rsample = True
    loc: Tensor

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    def _roots(self) -> list[Tensor]:
        """Matrices whose products with their own transposes add up to the covariance."""
        raise NotImplementedError

    def _log_volume(self) -> Tensor:
        """Half the logarithm of the covariance's determinant."""
        raise NotImplementedError

    def _squared_distance(self, columns: Tensor) -> Tensor:
        """The squared Mahalanobis lengths of the columns, summed."""
        raise NotImplementedError

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._squared_distance((self._checked(value) - self.loc).unsqueeze(-1))
        return distance * -0.5 - (self._log_volume() + self._event_shape[0] * HALF_LOG_TAU)

    def entropy(self) -> Tensor:
        return (self._log_volume() + self._event_shape[0] * (0.5 + HALF_LOG_TAU)).expand(self._batch_shape)
