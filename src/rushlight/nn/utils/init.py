"""Making a module whose parameters are about to be overwritten."""

from __future__ import annotations

import inspect
from typing import Any, TypeVar

from rushlight.nn.modules.module import Module

Made = TypeVar("Made", bound=Module)


def skip_init(module_cls: type[Made], *args: Any, device: Any = "cpu", **kwargs: Any) -> Made:
    """`module_cls(*args, **kwargs)`, built on meta and then given memory. Rely on none of the parameters' values."""
    if not (isinstance(module_cls, type) and issubclass(module_cls, Module)):
        raise RuntimeError(f"skip_init expects a subclass of Module, got {module_cls!r}")
    parameters = inspect.signature(module_cls).parameters
    if "device" not in parameters and all(each.kind is not each.VAR_KEYWORD for each in parameters.values()):
        raise RuntimeError(f"skip_init needs a module that takes a `device`, and {module_cls.__name__} does not")
    return module_cls(*args, **kwargs, device="meta").to_empty(device=device)
