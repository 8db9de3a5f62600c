"""What the planner needs to know about a processor."""

from __future__ import annotations

from dataclasses import dataclass

from rushlight._core.dtypes import DType


@dataclass(frozen=True)
class Machine:
    """The width and number of the vector registers."""

    vector_bytes: int
    registers: int

    @property
    def has_masks(self) -> bool:
        """Whether a masked load or store costs no more than a whole one, as with AVX-512."""
        return self.vector_bytes == 64

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize
