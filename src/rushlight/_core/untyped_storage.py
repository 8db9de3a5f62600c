"""A storage as users see it: a run of bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core.errors import UnsupportedError
from rushlight._core.storage import Array


class UntypedStorage:
    """The memory that a tensor shares with its views."""

    def __init__(self, memory: Array) -> None:
        if not isinstance(memory, np.ndarray):
            raise UnsupportedError("a storage comes only from a tensor's untyped_storage(), or from from_file()")
        self._memory = memory

    @staticmethod
    def from_file(filename: str, shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """The first bytes of a file, mapped into memory. Writes reach the file only if it is `shared`."""
        mapped = np.memmap(filename, np.uint8, "r+" if shared else "c", shape=nbytes) if nbytes else b""
        return UntypedStorage(np.frombuffer(mapped, np.uint8))

    def __getitem__(self, index: int | slice) -> Any:
        """One byte, or a storage over a stretch of them."""
        chosen = self._memory.reshape(-1).view(np.uint8)[index]
        return UntypedStorage(chosen) if isinstance(index, slice) else int(chosen)

    def untyped(self) -> UntypedStorage:
        """Itself."""
        return self

    def data_ptr(self) -> int:
        """The address of the first byte, or 0 if there is none."""
        return int(self._memory.ctypes.data) if self._memory.size else 0

    def nbytes(self) -> int:
        """The number of bytes."""
        return self._memory.nbytes

    size = __len__ = nbytes
