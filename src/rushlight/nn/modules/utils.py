"""What layers share: sizes for each axis, and making parameters. Scripts import the private names, as from PyTorch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight._core.dtypes import DType
from rushlight._core.registry import FUNCTIONS
from rushlight.nn import init
from rushlight.nn._state import consume_prefix_in_state_dict_if_present
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = ["consume_prefix_in_state_dict_if_present"]

Sizes = int | Sequence[int]
"""A number for each axis, or one for all."""


def as_tuple(sizes: Any, count: int = 1) -> tuple[Any, ...]:
    """The sizes given, or one size so many times."""
    return tuple(sizes) if isinstance(sizes, Iterable) else (sizes,) * count


def _ntuple(n: int, name: str = "parse") -> Callable[[Any], tuple[Any, ...]]:
    """A function that makes a tuple of an iterable, and of anything else by repeating it `n` times."""

    def parse(x: Any) -> tuple[Any, ...]:
        return as_tuple(x, n)

    parse.__name__ = name
    return parse


_single, _pair = _ntuple(1, "_single"), _ntuple(2, "_pair")
_triple, _quadruple = _ntuple(3, "_triple"), _ntuple(4, "_quadruple")


def _reverse_repeat_tuple(t: Iterable[Any], n: int) -> tuple[Any, ...]:
    """The items from the last, each `n` times."""
    return tuple(item for item in reversed(tuple(t)) for _ in range(n))


def new_parameter(shape: Sequence[int], device: Any, dtype: DType | None) -> Parameter:
    """A parameter for `reset_parameters` to fill."""
    return Parameter(FUNCTIONS[None]["empty"](shape, device=device, dtype=dtype))


def draw_parameters(layer: Module, fan_in: int) -> None:
    """Fill a layer's weight and then its bias, uniform within ±1/√fan_in."""
    bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
    init.uniform_(layer.weight, -bound, bound)
    if layer.bias is not None:
        init.uniform_(layer.bias, -bound, bound)
