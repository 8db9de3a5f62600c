"""Names for annotations."""

import os
from typing import IO

from rushlight._core import device, dtypes, layout

__all__ = ["Device", "FileLike", "Number"]

Device = device.Device | str | int | None
FileLike = str | os.PathLike[str] | IO[bytes]
Number = int | float | bool

# Libraries import these too.
_device, _dtype = device.Device, dtypes.DType
_size = layout.Size | list[int] | tuple[int, ...]
