"""Computing a result a chunk at a time, for ops whose temporaries are many times their operands and result."""

from __future__ import annotations

import itertools
from collections.abc import Callable

from rushlight._core.device import META
from rushlight._core.interpreters import thread
from rushlight._core.mutation import copy_into
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import blank
from rushlight._ops.shape.views import replaced

CHUNK = 1 << 18
"""The elements of a temporary. A few of them fit in the cache, and each op on one outlasts its dispatch."""
# A recording gets longer with each chunk, and fuses most temporaries away once it is compiled.
_DEFERRED_CHUNK = 1 << 22


def chunks(length: int, width: int = 1) -> list[tuple[int, int]]:
    """The start and length of each chunk of rows that need `width` elements each. The last one takes the remainder.

    A trace gets one chunk: a compiler fuses the temporaries away, and a length may be symbolic.
    """
    if thread.tracer is not None or thread.transforms or thread.device is META:
        return [(0, length)]
    step = (CHUNK if thread.deferral is None else _DEFERRED_CHUNK) // (width or 1) or 1
    if length < 2 * step:
        return [(0, length)]
    starts = range(0, length - step + 1, step)
    return [(start, stop - start) for start, stop in itertools.pairwise([*starts, length])]


def in_chunks(compute: Callable[[int, int], Tensor], length: int, width: int = 1, dim: int = 0) -> Tensor:
    """The concatenation along `dim` of `compute(start, length)` for each of the `chunks`, in order."""
    every = chunks(length, width)
    if len(every) == 1:
        return compute(0, length)
    for start, count in every:
        part = compute(start, count)
        if not start:
            result = blank(replaced(part._layout.shape, dim % part.ndim, length), part.dtype)
        copy_into(result.narrow(dim, start, count), part)
    return result
