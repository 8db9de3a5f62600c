"""The routine that computes attention, or its gradients, for a block of queries at a time.

A block's scores are kept transposed, with a row for each key and a lane for each query. So the softmax never works
across lanes, and the keys and values are the left operands of their products, which are read where they lie. Only the
block's own queries are packed. Its scores fill a *strip* of the thread's workspace, a chunk of keys at a time.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.routines import Tile, divide_up
from rushlight._backends.loops.matmul.tiling import TILE_HEIGHTS, tile_vectors
from rushlight._core.dtypes import DType
from rushlight._core.sizes import estimate, upper_bound

BLOCK_BYTES = 256
"""A row of a strip."""
CHUNK = 96
"""The keys in a chunk, whose scores stay in the first-level cache from their product to the next pass."""
WORD = 16
"""Bools are transposed as bits, those of this many keys at a time."""
SHORT_CAUSAL = 192
"""Up to this many queries, blocks of half the size skip enough more to make up for their narrower tiles."""


class Scoring(NamedTuple):
    """What makes weights of the products of queries and keys, apart from the operands.

    With `zeroes`, a query that is allowed no key has weights of zero, where a plain softmax gives NaN. Where a mask
    equals `forbids`, the score becomes `fill`, or with none has minus infinity added to it, which keeps a NaN. Dropout
    multiplies the weights that it keeps by `boost`.
    """

    scale: float
    boost: float
    causal: bool = False
    zeroes: bool = False
    forbids: bool = True
    fill: float | None = None


class AttendSizes(NamedTuple):
    queries: int
    keys: int
    width: int
    value_width: int


@dataclass(frozen=True)
class Attend:
    """It takes `AttendSizes`, the row and column strides of each operand, and a batch.

    The operands are batches of matrices, named in `operands`, and then the workspace:

    - "query", "key" and "value";
    - perhaps a "bias" to add to the scores, a bool "mask", and the bools that dropout has "kept";
    - the "out" to write, or its "grad" and any of "query_grad", "key_grad" and "value_grad" to write.

    The parts of a matrix are its blocks of `block` queries. Gradients are summed over those, so it then has one part.
    A product takes the narrowest of its tiles that is wide enough: `query_tiles` if it has a column for each query.
    """

    dtype: DType
    lanes: int
    block: int
    scoring: Scoring
    operands: tuple[str, ...]
    query_tiles: tuple[Tile, ...]
    width_tiles: tuple[Tile, ...]
    batch_rank: int


def workspace_rows(sizes: AttendSizes, operands: tuple[str, ...], words: int) -> dict[str, int]:
    """The arrays in the workspace, in order, each of so many rows of one block. The keys' bits take `words`."""
    rows = {"peak": 1, "total": 1, "query": sizes.width, "scores": sizes.keys}
    rows |= {name: count for name, count in (("bias", CHUNK), ("mask", words), ("kept", words)) if name in operands}
    if "grad" not in operands:
        return rows | {"sums": sizes.value_width}
    return rows | {"sums": sizes.width, "mean": 1, "grad": sizes.value_width, "slopes": sizes.keys}


def block_size(dtype: DType, lanes: int, queries: int, causal: bool) -> int:
    block = BLOCK_BYTES // dtype.itemsize // (2 if causal and estimate(queries) <= SHORT_CAUSAL else 1)
    return divide_up(min(block, upper_bound(queries)), lanes) * lanes


def tiles_for(dtype: DType, machine: Machine, block: int | None, *columns: int) -> tuple[Tile, ...]:
    """For products of these numbers of columns, perhaps taken a `block` at a time. The narrowest comes first."""
    lanes = machine.lanes(dtype)
    widest = min(tile_vectors(max(TILE_HEIGHTS), machine) * lanes, block or BLOCK_BYTES)
    widths: set[int] = set()
    for count in columns:
        if type(count) is not int:
            widths.update(range(1, min(widest, upper_bound(count)) + 1))
            continue
        for piece in (min(count, block), count % block) if block else (count,):
            widths.update((min(piece, widest), piece % widest))
    whole = Tile(dtype, lanes, TILE_HEIGHTS, widest)
    rounded = sorted({divide_up(width, lanes) * lanes for width in widths if width})
    return tuple(whole.narrowed(width)._replace(ragged=True) for width in rounded)
