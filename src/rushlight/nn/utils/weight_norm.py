"""Weight normalization (Salimans and Kingma, 2016), as a hook. `parametrizations` has the newer form."""

from __future__ import annotations

from typing import Any, TypeVar

from rushlight._core.tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils._norms import find_hook, norm_except, take_hook, with_magnitude

Layer = TypeVar("Layer", bound=Module)


class WeightNorm:
    """The hook that computes the weight before each call."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, -1 if dim is None else dim

    def compute_weight(self, module: Module) -> Tensor:
        return with_magnitude(getattr(module, f"{self.name}_g"), getattr(module, f"{self.name}_v"), self.dim)

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module))

    @staticmethod
    def apply(module: Module, name: str, dim: int | None) -> WeightNorm:
        if find_hook(module, WeightNorm, name) is not None:
            raise RuntimeError(f"'{name}' already has a weight norm")
        hook, weight = WeightNorm(name, dim), module.get_parameter(name).detach()
        magnitude = norm_except(weight, hook.dim)
        delattr(module, name)
        module.register_parameter(f"{name}_g", Parameter(magnitude))
        module.register_parameter(f"{name}_v", Parameter(weight))
        hook(module, None)
        module.register_forward_pre_hook(hook)
        return hook


def weight_norm(module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Learn a parameter as g · v / ‖v‖, in `<name>_g` and `<name>_v`, with a norm for each slice along `dim`."""
    WeightNorm.apply(module, name, dim)
    return module


def remove_weight_norm(module: Layer, name: str = "weight") -> Layer:
    """Make it one parameter again, with its current value."""
    weight = take_hook(module, WeightNorm, name).compute_weight(module)
    for suffix in ("", "_g", "_v"):
        delattr(module, name + suffix)
    module.register_parameter(name, Parameter(weight))
    return module
