"""Loading data, logging, checkpointing activations and exchanging tensors. Each module is imported on first use."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

__all__ = ["checkpoint", "data", "dlpack", "hooks", "model_zoo", "tensorboard"]


def __getattr__(name: str) -> _ModuleType:
    if name in (*__all__, "_pytree"):
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"Rushlight has no 'utils.{name}'; it implements only part of PyTorch's API", name=name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
