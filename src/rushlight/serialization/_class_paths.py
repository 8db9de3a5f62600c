"""The names under which classes and functions go in pickles: PyTorch's, so that either library reads the file."""

from __future__ import annotations

import functools
import sys
from typing import Any

from rushlight._torch_names import ALIASES, alias_of, look_up
from rushlight.serialization._sources import Refusal
from rushlight.serialization._tensors import REBUILDERS, STORAGE_TYPES

_WITHOUT_COUNTERPART = ("rushlight.graph", "rushlight._backends", "rushlight.errors")
_FUNCTION_MODULES = ("rushlight.nn.functional", "rushlight.linalg", "rushlight.special", "rushlight.fft")
_PUBLIC_HOMES = {"torch._C": "torch", "torch._C._nn": "torch.nn.functional"}  # of what PyTorch writes in C++
_LACKING_KINDS = {"qtensor": "quantized", "nested": "nested", "meta_tensor": "meta"}


def is_pytorchs(module: str) -> bool:
    return module.partition(".")[0] in ALIASES


def counterpart(module: str, name: str) -> Any:
    """What stands for something that a pickle names in one of PyTorch's modules."""
    dotted = f"{module}.{name}"
    if known := REBUILDERS.get(dotted) or STORAGE_TYPES.get(dotted):
        return known
    for word, kind in _LACKING_KINDS.items():
        if dotted.startswith(f"torch._utils._rebuild_{word}"):
            raise Refusal(f"it holds a {kind} tensor, which Rushlight lacks")
    if module == "torch.torch_version":
        return str
    if module == "torch.return_types":
        return functools.partial(_named_result, counterpart("torch", f"return_types.{name}"))
    try:
        return look_up(f"{_PUBLIC_HOMES.get(module, module)}.{name}")
    except AttributeError:
        raise Refusal(f"it refers to {dotted}, which Rushlight lacks") from None


def _named_result(cls: Any, fields: tuple[Any, ...], hidden_fields: object) -> Any:
    return cls._make(fields)


def pytorch_path(member: Any) -> tuple[str, str] | None:
    """The module and name in PyTorch of one of Rushlight's public classes or functions. None for anything else."""
    module = getattr(member, "__module__", None) or ""
    if module.partition(".")[0] != "rushlight" or module.startswith(_WITHOUT_COUNTERPART):
        return None
    return _search(member)


@functools.cache
def _search(member: Any) -> tuple[str, str] | None:
    for module in filter(sys.modules.__contains__, (member.__module__.partition("._")[0], *_FUNCTION_MODULES)):
        names = [name for name, value in vars(sys.modules[module]).items() if value is member]
        if names:
            return alias_of(module), member.__name__ if member.__name__ in names else names[0]
    return None
