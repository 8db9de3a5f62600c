"""The base of all distributions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn, Self

from rushlight._core.errors import UnsupportedError, ValueRangeError
from rushlight._core.layout import Size
from rushlight._core.location import warn
from rushlight._core.tensor import Tensor
from rushlight.autograd import no_grad
from rushlight.distributions import constraints
from rushlight.distributions.utils import lazy_property

_SCALAR = Size()


class Distribution:
    """A batch of probability distributions. Samples have the shape `sample_shape + batch_shape + event_shape`.

    Unless `validate_args` is False, parameters are checked against `arg_constraints`, and values against `support`.
    """

    has_rsample: Any = False
    has_enumerate_support: Any = False
    _validate_args = __debug__

    def __init__(
        self,
        batch_shape: Sequence[int] = _SCALAR,
        event_shape: Sequence[int] = _SCALAR,
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            self._validate_parameters()
        super().__init__()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Say whether distributions validate when they are not told."""
        if value not in (True, False):
            raise ValueRangeError(f"expected True or False, got {value!r}")
        Distribution._validate_args = value

    def _declared(self, name: str) -> Any:
        try:
            return getattr(self, name)
        except NotImplementedError:
            warn(f"{type(self)} does not define `{name}`, so it cannot be validated; pass validate_args=False")
            return None

    def _validate_parameters(self) -> None:
        kind = type(self)
        for name, constraint in (self._declared("arg_constraints") or {}).items():
            is_pending = name not in self.__dict__ and isinstance(getattr(kind, name, None), lazy_property)
            if not is_pending and not constraints.is_dependent(constraint):
                constraint._enforce(getattr(self, name), f"parameter {name} of distribution {kind.__name__}")

    def _validate_sample(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise ValueRangeError(f"the value must be a Tensor, got {type(value).__name__}")
        shape, event = value._layout.shape, self._event_shape
        if event and shape[-len(event) :] != event:
            raise ValueRangeError(f"the value's shape must end with the event shape {tuple(event)}, got {shape}")
        expected = (*self._batch_shape, *event)
        if shape != expected and any(
            a != b and 1 not in (a, b) for a, b in zip(shape[::-1], expected[::-1], strict=False)
        ):
            raise ValueRangeError(f"the value's shape must broadcast with {expected}, got {shape}")
        if (support := self._declared("support")) is not None:
            support._enforce(value, f"value argument within the support of {type(self).__name__}")

    def _checked(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value

    def _extended_shape(self, sample_shape: Sequence[int] = _SCALAR) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _get_checked_instance(self, cls: type, _instance: Any = None) -> Any:
        """The blank object that `expand` of `cls` fills in."""
        if _instance is not None:
            return _instance
        if type(self).__init__ is not cls.__init__:  # type: ignore[misc]
            raise UnsupportedError(f"{type(self).__name__} has its own __init__, and so needs its own expand")
        return self.__new__(type(self))

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        """The same distribution with a larger batch shape. No parameter is copied."""
        raise self._lacks("expand")

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {name}")

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one sample of one distribution."""
        return self._event_shape

    @staticmethod
    def _abstract(name: str, doc: str) -> Any:
        def read(self: Distribution) -> NoReturn:
            raise self._lacks(name)

        return property(read, doc=doc)

    arg_constraints: Any = _abstract("arg_constraints", "The constraint on each parameter, by name.")
    support: Any = _abstract("support", "The constraint that samples satisfy.")
    mean: Any = _abstract("mean", "The expected value.")
    mode: Any = _abstract("mode", "The likeliest value.")
    variance: Any = _abstract("variance", "The expected squared distance from the mean.")

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = _SCALAR) -> Tensor:
        """Draw samples that have no gradient."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = _SCALAR) -> Tensor:
        """Draw samples that are differentiable in the parameters."""
        raise self._lacks("rsample")

    def sample_n(self, n: int) -> Tensor:
        """The older form of `sample((n,))`."""
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at a value."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a sample no larger than the value."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible value, along a new first dimension. The batch dimensions have size 1 unless `expand`."""
        raise self._lacks("enumerate_support")

    def entropy(self) -> Tensor:
        """The expected value of `-log_prob`."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def __repr__(self) -> str:
        given = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        listed = ", ".join(f"{name}: {each if each.numel() == 1 else each.shape}" for name, each in given.items())
        return f"{type(self).__name__}({listed})"
