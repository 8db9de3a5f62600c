"""The bases of the transform classes, and the checks of their arguments."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Sequence
from typing import Any

from rushlight._core.errors import ValueRangeError
from rushlight.nn import Module
from rushlight.vision.transforms._images import Image, InterpolationMode
from rushlight.vision.transforms._random import happens

Range = float | Sequence[float]


class Transform(Module):
    """A module that shows its constructor's arguments, which it keeps under the same names."""

    def extra_repr(self) -> str:
        names = [name for name in inspect.signature(type(self).__init__).parameters if name in vars(self)]
        values = [getattr(self, name) for name in names]
        shown = [value.value if isinstance(value, InterpolationMode) else value for value in values]
        return ", ".join(f"{name}={value}" for name, value in zip(names, shown, strict=True))


class WithProbability(Transform):
    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = checked_probability(p)

    def forward(self, img: Image) -> Image:
        return self._changed(img) if happens(self.p) else img

    def _changed(self, img: Image) -> Image:
        raise NotImplementedError


def checked_probability(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueRangeError(f"p must be from 0 to 1, got {p}")
    return p


def checked_range(name: str, bounds: Any, lowest: float = -float("inf"), highest: float = float("inf")) -> Any:
    if not isinstance(bounds, Sequence) or len(bounds) != 2 or not lowest <= bounds[0] <= bounds[1] <= highest:
        raise ValueRangeError(f"{name} must be (low, high), in order and within [{lowest}, {highest}], got {bounds}")
    return bounds


def symmetric_range(name: str, extent: Any) -> list[float]:
    """(low, high), given as those or as one number that reaches as far each side of 0."""
    bounds = (-extent, extent) if isinstance(extent, numbers.Real) else extent
    return [float(each) for each in checked_range(name, bounds)]
