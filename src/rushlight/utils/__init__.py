"""Loading data, logging, checkpointing activations and exchanging tensors. Each module is imported on first use."""

from collections.abc import Callable as _Callable
from typing import Any as _Any

from rushlight.utils._swapping import swap_tensors

__all__ = ["checkpoint", "data", "dlpack", "hooks", "model_zoo", "swap_tensors", "tensorboard"]

__getattr__: _Callable[[str], _Any]  # imports a submodule on first use; every public package is given one
