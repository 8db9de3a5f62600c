"""Images, with torchvision's names. Each module is imported on first use."""

from collections.abc import Callable as _Callable
from typing import Any as _Any

from rushlight._version import __version__ as __version__

__all__ = ["datasets", "io", "models", "ops", "transforms", "utils"]

__getattr__: _Callable[[str], _Any]  # imports a submodule on first use; every public package is given one
