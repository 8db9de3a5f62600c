"""What the planner needs to know about a processor."""

from __future__ import annotations

from dataclasses import dataclass

from rushlight._core.dtypes import DType


@dataclass(frozen=True)
class Machine:
    """The width and number of the vector registers, and whether it has VNNI's dot products of bytes."""

    vector_bytes: int
    registers: int
    dots_bytes: bool = False
    converts_float16: bool = False  # to and from float32, in one instruction
    dots_bfloat16: bool = False  # in pairs, at twice the rate of float32
    threads: int = 2  # a hint for sharing out work, which must change no bit of any result

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize
