"""Wrappers that spread a model over devices or processes."""

import importlib as _importlib
import typing as _typing

from rushlight._core import torch_names as _names
from rushlight.nn.parallel.data_parallel import DataParallel

if _typing.TYPE_CHECKING:
    from rushlight.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel"]


def __getattr__(name: str) -> _typing.Any:
    """`rushlight.distributed` sets environment variables under a launcher, so it is loaded only when asked for."""
    if name not in ("DistributedDataParallel", "distributed"):
        _names.lacks(__name__, name)
    module = _importlib.import_module(f"{__name__}.distributed")
    return module if name == "distributed" else module.DistributedDataParallel
