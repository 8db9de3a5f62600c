"""Layers that add a border. `padding` is the amounts before and after each axis, from the last, or one for all."""

from __future__ import annotations

from typing import ClassVar

from rushlight._core.tensor import Tensor
from rushlight.nn import functional
from rushlight.nn.modules.module import Module, settings
from rushlight.nn.modules.utils import Sizes, as_tuple


class _Pad(Module):
    _axes: ClassVar[int]
    _mode: ClassVar[str]

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = as_tuple(padding, 2 * self._axes)

    def forward(self, input: Tensor) -> Tensor:
        return functional.pad(input, self.padding, self._mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPad(_Pad):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return functional.pad(input, self.padding, "constant", self.value)

    def extra_repr(self) -> str:
        return settings(self, "padding", "value")


class _ZeroPad(_ConstantPad):
    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)

    extra_repr = _Pad.extra_repr


class ConstantPad1d(_ConstantPad):
    """Pads the last dimension with `value`."""

    _axes = 1


class ConstantPad2d(_ConstantPad):
    """Pads the last two dimensions with `value`."""

    _axes = 2


class ConstantPad3d(_ConstantPad):
    """Pads the last three dimensions with `value`."""

    _axes = 3


class ZeroPad1d(_ZeroPad, ConstantPad1d):
    """Pads the last dimension with zeros."""


class ZeroPad2d(_ZeroPad, ConstantPad2d):
    """Pads the last two dimensions with zeros."""


class ZeroPad3d(_ZeroPad, ConstantPad3d):
    """Pads the last three dimensions with zeros."""


class ReflectionPad1d(_Pad):
    """Pads the last dimension with a mirror image."""

    _axes, _mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Pads the last two dimensions with a mirror image."""

    _axes, _mode = 2, "reflect"


class ReflectionPad3d(_Pad):
    """Pads the last three dimensions with a mirror image."""

    _axes, _mode = 3, "reflect"


class ReplicationPad1d(_Pad):
    """Pads the last dimension by repeating the outermost elements."""

    _axes, _mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Pads the last two dimensions by repeating the outermost elements."""

    _axes, _mode = 2, "replicate"


class ReplicationPad3d(_Pad):
    """Pads the last three dimensions by repeating the outermost elements."""

    _axes, _mode = 3, "replicate"


class CircularPad1d(_Pad):
    """Pads the last dimension by wrapping around."""

    _axes, _mode = 1, "circular"


class CircularPad2d(_Pad):
    """Pads the last two dimensions by wrapping around."""

    _axes, _mode = 2, "circular"


class CircularPad3d(_Pad):
    """Pads the last three dimensions by wrapping around."""

    _axes, _mode = 3, "circular"
