"""Reading an operand of 16-bit floats as float32."""

from __future__ import annotations

from rushlight._backends.cpu.codegen import halves
from rushlight._backends.cpu.codegen.values import F32, U16, Type, Value
from rushlight._backends.loops.matmul.routines import Halves
from rushlight._core import dtypes

_F16 = Type("f", 16)


def stored_as(vector: Type, source: Halves | None) -> Type:
    """The type in memory of what is computed as `vector`."""
    return U16.vector(vector.lanes) if source and not source.is_cast else vector


def load_widened(pointer: Value, vector: Type, source: Halves | None, mask: Value | None = None) -> Value:
    return widened(pointer.load(stored_as(vector, source), mask), source)


def widened(value: Value, source: Halves | None) -> Value:
    if source is None:
        return value
    if source.dtype is dtypes.bfloat16:
        return halves.rounded_to_bfloat16(value) if source.is_cast else halves.from_bfloat16(value)
    if source.has_instructions:
        return (value.to(_F16) if source.is_cast else value.bitcast(_F16)).to(F32)
    return halves.from_float16(halves.to_float16(value) if source.is_cast else value)


def suffix_of(vector: Type, source: Halves | None) -> str:
    """For the name of a shared function."""
    if source is None:
        return vector.suffix
    return f"{vector.suffix}.{source.dtype._numpy.name}.{source.is_cast:d}{source.has_instructions:d}"
