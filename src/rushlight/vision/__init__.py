"""Images, with torchvision's names. Each module is imported on first use."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from rushlight._version import __version__ as __version__

__all__ = ["datasets", "io", "models", "transforms", "utils"]


def __getattr__(name: str) -> _ModuleType:
    if name in __all__:
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"Rushlight has no 'vision.{name}'; it implements only part of torchvision's API", name=name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
