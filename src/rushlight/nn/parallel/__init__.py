"""Wrappers that spread a model over devices or processes."""

import typing as _typing

from rushlight import _torch_names
from rushlight.nn.parallel.data_parallel import DataParallel

if _typing.TYPE_CHECKING:
    from rushlight.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel"]


def __getattr__(name: str) -> _typing.Any:
    """`rushlight.distributed` sets environment variables under a launcher, so it is loaded only when asked for."""
    if name == "DistributedDataParallel":
        return _torch_names.import_submodule(__name__, "distributed").DistributedDataParallel
    return _torch_names.import_submodule(__name__, name)
