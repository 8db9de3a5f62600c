"""Loading data, logging, checkpointing activations and exchanging tensors. Each module is imported on first use."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from rushlight._core import torch_names as _names

__all__ = ["checkpoint", "data", "dlpack", "hooks", "model_zoo", "tensorboard"]


def __getattr__(name: str) -> _ModuleType:
    if name in (*__all__, "_pytree"):
        return _import_module(f"{__name__}.{name}")
    return _names.lacks(__name__, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
