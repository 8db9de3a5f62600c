"""`_foreach_add_` and its kin, with which optimizers written for PyTorch apply a method to lists of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core.call_hook import overridable
from rushlight._core.errors import ShapeError
from rushlight._core.tensor import Tensor

_NAMES = """abs add addcdiv addcmul ceil clamp_max clamp_min cos div erf exp expm1 floor lerp log log1p maximum minimum
mul neg pow reciprocal round rsqrt sigmoid sign sin sqrt sub tanh"""


def _apply(name: str, tensor: Tensor, operands: list[Any], options: dict[str, Any]) -> Any:
    if name.startswith("addc") and len(operands) == 3:
        *operands, value = operands
        options = {"value": value}
    elif name == "pow" and not isinstance(tensor, Tensor):
        return tensor ** operands[0]
    return getattr(tensor, name.replace("maximum", "clamp_min").replace("minimum", "clamp_max"))(*operands, **options)


def _over_lists(name: str) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Sequence[Tensor]:
        lengths = {len(each) for each in args if isinstance(each, (list, tuple))}
        if len(lengths) != 1 or not (count := min(lengths)):
            raise ShapeError(f"_foreach_{name} takes lists of one length that are not empty, got {sorted(lengths)}")
        columns = [each if isinstance(each, (list, tuple)) else [each] * count for each in args]
        results = tuple(_apply(name, first, rest, kwargs) for first, *rest in zip(*columns, strict=True))
        return args[0] if name.endswith("_") else results

    function.__name__ = function.__qualname__ = f"_foreach_{name}"
    function.__doc__ = f"`Tensor.{name}` on each tensor of a list. Any other argument may be a list too."
    return overridable(function)


FUNCTIONS = {
    f"_foreach_{name}": _over_lists(name)
    for name in [*_NAMES.split(), *(f"{name}_" for name in _NAMES.split()), "copy_", "zero_", "norm", "max"]
}
