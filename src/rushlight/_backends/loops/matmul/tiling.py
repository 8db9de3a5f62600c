"""The matmul tile chooser: the routines, register tiles, cache blocks and packing for a product of known sizes.

There are up to three ways, which differ in the axis that vectors lie along, and the cheapest by estimate is taken:

- n: each element of A multiplies a row of B. This suits most products, but B's rows must be contiguous or be packed.
- k: each element of C is a dot product. This suits a few columns, or too few rows to repay transposing B.
- m: the first way, on the transposed product. This suits a few columns when A is column-major.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.routines import BatchSplit, Multiply, Pack, Panels, Tile, divide_up
from rushlight._backends.loops.program import Routine
from rushlight._core.dtypes import DType
from rushlight._core.layout import dense_strides
from rushlight._ir.windows import coalesced

# Any even number of rows from four is a sum of these, and either keeps the multipliers busy.
TILE_HEIGHTS = (6, 4)

FIRST_LEVEL_BYTES = 32 << 10
BLOCK_BYTES = 192 << 10
"""A block of B, which fits the second-level cache of any current desktop or server core."""
DISTANT_BYTES = 2 << 20
"""An operand larger than this comes from beyond the second-level cache."""
NEAR_ROW_BYTES = 512
"""Rows further apart than this crowd into few cache sets, and are prefetched poorly."""

BLOCK_DEPTH = 256
DOT_BLOCK_BYTES = 4 << 10
STREAMED_DEPTH = 8
"""The block depth for a wide B that is read once: as many rows as a prefetcher can follow."""
STAGED_ROWS, STAGED_DEPTH = 48, 96
"""The piece of a column-major A that is copied to the stack, which fits the first-level cache."""
FEW_ROWS = 16
"""With fewer rows than this, splitting them among threads would leave tiles part empty."""
SOME_ROWS, MANY_ROWS = 48, 96
"""With this many rows, B is read often enough to repay a copy: the first if it is distant, the second if in cache."""
FEW_MATRICES = 8
"""With fewer matrices than this, threads could not share them evenly."""


@dataclass(frozen=True)
class Product:
    """C[*batch, m, n] = A[*batch, m, k] @ B[*batch, k, n], where C is dense and no size is zero.

    Strides count elements, with the batch axes first. With `bias`, a dense vector of n is added to each finished row.
    """

    dtype: DType
    batch: tuple[int, ...]
    m: int
    n: int
    k: int
    a_strides: tuple[int, ...]
    b_strides: tuple[int, ...]
    bias: bool = False
    b_is_invariant: bool = False  # in the loop around the product, so that it is packed only once


class Use(NamedTuple):
    """An operand of a routine: "a", "b", "c", "bias" or a temporary.

    If `row_stride` is s, the routine's row r touches only the elements from r * s up to (r + 1) * s.
    """

    operand: str
    row_stride: int | None
    written: bool


class RoutineCall(NamedTuple):
    routine: Routine
    uses: tuple[Use, ...]


class ProductPlan(NamedTuple):
    """Calls to make in order, and the number of elements in each temporary."""

    calls: tuple[RoutineCall, ...]
    temporaries: dict[str, int]


@functools.lru_cache(maxsize=4096)
def plan_product(product: Product, machine: Machine) -> ProductPlan:
    product = simplified(product)
    lanes = machine.lanes(product.dtype)
    a_row_stride, a_column_stride = product.a_strides[-2:]
    plans = [_along_n(product, machine)]
    if a_column_stride == 1 and product.k >= 2 * lanes:
        plans.append(_along_k(product, machine))
    if a_row_stride == 1 and product.n < min(product.m, lanes) and not product.bias:
        plans.append(_along_m(product, machine))
    return min(plans, key=lambda plan: sum(call.routine.cost for call in plan.calls))


def simplified(product: Product) -> Product:
    """The same product with the fewest batch axes, and with the most useful stride on each axis of size one."""
    *a_batch, a_row, a_column = product.a_strides
    *b_batch, b_row, b_column = product.b_strides
    a_column, b_row = (1, product.n) if product.k == 1 else (a_column, b_row)
    b_column = 1 if product.n == 1 else b_column

    # The rows count as one more batch axis, along which B does not move.
    axes = coalesced(zip((*product.batch, product.m), (*a_batch, a_row), (*b_batch, 0), strict=True))
    if not axes or axes[-1][2] != 0:
        axes.append((1, product.k * a_column, 0))
    sizes, a_strides, b_strides = zip(*axes, strict=True)
    return replace(
        product,
        batch=sizes[:-1],
        m=sizes[-1],
        a_strides=(*a_strides, a_column),
        b_strides=(*b_strides[:-1], b_row, b_column),
    )


def _along_n(product: Product, machine: Machine) -> ProductPlan:
    packs = product.b_strides[-1] != 1 or repays_packing(product)
    lanes = machine.lanes(product.dtype)
    # A packed B has one layout for every m, so that all the products with one weight share it.
    vectors = tile_vectors(MANY_ROWS if packs else product.m, machine)
    distant = product.m * max(product.k, product.n) * product.dtype.itemsize > DISTANT_BYTES
    tile = Tile(product.dtype, lanes, _tile_heights(product.m), vectors * lanes, prefetch=distant)
    if not packs:
        return ProductPlan((_multiply(product, tile, "b", _in_place(product.b_strides, tile.width)),), {})

    width = min(tile.width, product.n)
    # Panels an odd number of blocks apart spread over the whole cache, even when k is a power of two.
    depth = product.k if product.k <= 2 * BLOCK_DEPTH else (divide_up(product.k, BLOCK_DEPTH) | 1) * BLOCK_DEPTH
    batch_strides, size = _packed_batch(product, divide_up(product.n, width) * depth * width)
    packed = Panels(batch_strides, width, 1, width, depth * width)
    pack = _pack(product, machine, ("b", "packed"), (product.k, product.n), product.b_strides, packed)
    return ProductPlan((pack, _multiply(product, tile, "packed", packed)), {"packed": size})


def _along_k(product: Product, machine: Machine) -> ProductPlan:
    lanes = machine.lanes(product.dtype)
    width = tile_vectors(product.m, machine)
    tile = Tile(product.dtype, lanes, _tile_heights(product.m), width, dot=True, tail=product.k % lanes)
    if product.b_strides[-2] == 1:
        return ProductPlan((_multiply(product, tile, "b", _in_place(product.b_strides, width)),), {})

    batch_strides, size = _packed_batch(product, product.n * product.k)
    dense = (*batch_strides, product.k, 1)
    target = _in_place(dense, min(product.k, BLOCK_DEPTH))
    pack = _pack(product, machine, ("b", "packed"), (product.n, product.k), _swapped(product.b_strides), target)
    return ProductPlan((pack, _multiply(product, tile, "packed", _in_place(_swapped(dense), width))), {"packed": size})


def _along_m(product: Product, machine: Machine) -> ProductPlan:
    batch, m, n = product.batch, product.m, product.n
    swapped = replace(product, m=n, n=m, a_strides=_swapped(product.b_strides), b_strides=_swapped(product.a_strides))
    lanes = machine.lanes(product.dtype)
    tile = Tile(product.dtype, lanes, _tile_heights(n), tile_vectors(n, machine) * lanes)
    routine, (b, a, c) = _multiply(swapped, tile, "a", _in_place(swapped.b_strides, tile.width))
    uses = b._replace(operand="b"), a
    if n == 1:
        return ProductPlan((RoutineCall(routine, (*uses, c)),), {})

    multiply = RoutineCall(routine, (*uses, c._replace(operand="transposed")))
    source_strides = _swapped(dense_strides((*batch, n, m)))
    pack = _pack(
        product, machine, ("transposed", "c"), (m, n), source_strides, _in_place(dense_strides((*batch, m, n)), n)
    )
    return ProductPlan((multiply, pack), {"transposed": math.prod(batch) * m * n})


def _tile_heights(m: int) -> tuple[int, ...]:
    return TILE_HEIGHTS if m > max(TILE_HEIGHTS) else (m,)


def tile_vectors(m: int, machine: Machine) -> int:
    """The sums in a row of a tile. Each needs a register in every row and one for B, and two are left for A.

    A single row uses each vector of B once, straight from memory, and needs more sums to keep the multipliers busy.
    """
    fitting = (machine.registers - 2) // (_tile_heights(m)[0] + 1)
    return 8 if m == 1 else 4 if fitting >= 4 else 2


def repays_packing(product: Product) -> bool:
    """Whether B's rows, though contiguous, are too far apart to prefetch well, and are read often enough to care."""
    row_bytes = abs(product.b_strides[-2]) * product.dtype.itemsize
    spread = row_bytes * product.k
    if product.b_is_invariant and product.m >= min(TILE_HEIGHTS) and spread > FIRST_LEVEL_BYTES:
        return True
    enough_rows = SOME_ROWS if spread > DISTANT_BYTES else MANY_ROWS
    return row_bytes > NEAR_ROW_BYTES and spread > 2 * FIRST_LEVEL_BYTES and product.m >= enough_rows


def dominated_by_b(product: Product, few_rows_bytes: int) -> bool:
    """Whether reading B once is much of the work: it is large, and there are not many rows to use it."""
    size = product.k * product.n * product.dtype.itemsize
    return product.m < SOME_ROWS and size > (few_rows_bytes if product.m < FEW_ROWS else DISTANT_BYTES)


def repays_staging(product: Product, tile: Tile) -> bool:
    """Whether a tile's share of a column-major A would fall out of the first-level cache between panels."""
    row_stride, column_stride = product.a_strides[-2:]
    spread = abs(column_stride) * product.dtype.itemsize * min(product.k, BLOCK_DEPTH)
    column_major = row_stride == 1 and abs(column_stride) > STAGED_ROWS and product.m >= tile.lanes
    return column_major and spread > FIRST_LEVEL_BYTES and product.n > 2 * tile.width


def _blocks(product: Product, tile: Tile, b: Panels, staged: bool) -> tuple[int, int]:
    """The depth and width of the blocks of B. They are made even, since a sliver would run slowly."""
    itemsize = product.dtype.itemsize
    if tile.dot:
        depth = even_step(product.k, DOT_BLOCK_BYTES // itemsize, tile.lanes)
    elif abs(b.row_stride) * itemsize > NEAR_ROW_BYTES and dominated_by_b(product, BLOCK_BYTES):
        depth = STREAMED_DEPTH
    else:
        depth = even_step(product.k, STAGED_DEPTH if staged else BLOCK_DEPTH, 1)
    return depth, even_step(product.n, BLOCK_BYTES // (depth * itemsize), tile.width)


def even_step(size: int, limit: int, multiple: int) -> int:
    return divide_up(divide_up(size, divide_up(size, limit)), multiple) * multiple


def _multiply(product: Product, tile: Tile, b_operand: str, b: Panels) -> RoutineCall:
    batch, m, n, k = product.batch, product.m, product.n, product.k
    panels = divide_up(n, tile.width)
    # Rows are kept while B is small, since only they let a chain of routines run without barriers.
    by_panels = panels > max(1, m // min(TILE_HEIGHTS)) and dominated_by_b(product, FIRST_LEVEL_BYTES)
    split = _split(batch, panels if by_panels else m)
    staged_rows = STAGED_ROWS if repays_staging(product, tile) else 0
    blocks = _blocks(product, tile, b, staged_rows > 0)
    routine = Multiply(tile, split, by_panels, m, n, k, product.a_strides, b, product.bias, *blocks, staged_rows)

    by_rows = split.parts > 1 and not by_panels
    b_shape, b_strides = _axes(b, k, n)
    uses = (
        Use("a", _row_stride(split, (m, k), product.a_strides, by_rows), False),
        Use(b_operand, _row_stride(split, b_shape, b_strides), False),
        Use("c", _row_stride(split, (m, n), dense_strides((*batch, m, n)), by_rows), True),
    )
    return RoutineCall(routine, (*uses, Use("bias", None, False)) if product.bias else uses)


def _pack(
    product: Product,
    machine: Machine,
    operands: tuple[str, str],
    shape: tuple[int, int],
    strides: tuple[int, ...],
    target: Panels,
) -> RoutineCall:
    # A matrix that is broadcast along an axis is copied once.
    kept = [axis for axis, stride in enumerate(target.batch_strides) if stride]
    strides = (*(strides[axis] for axis in kept), *strides[-2:])
    target = target._replace(batch_strides=tuple(target.batch_strides[axis] for axis in kept))
    split = _split(tuple(product.batch[axis] for axis in kept), divide_up(shape[1], target.width))
    routine = Pack(product.dtype, machine.lanes(product.dtype), split, *shape, strides, target)
    read = Use(operands[0], _row_stride(split, shape, strides), False)
    return RoutineCall(routine, (read, Use(operands[1], _row_stride(split, *_axes(target, *shape)), True)))


def _split(batch: tuple[int, ...], parts: int) -> BatchSplit:
    """Rows along as few axes as give threads enough to share."""
    for axes in range(1, len(batch) + 1):
        if math.prod(batch[:axes]) >= FEW_MATRICES:
            return BatchSplit(batch, axes)
    return BatchSplit(batch, len(batch), parts)


def _row_stride(split: BatchSplit, shape: Sequence[int], strides: Sequence[int], by_rows: bool = False) -> int | None:
    """`Use.row_stride` for matrices of this shape. `by_rows` says that the parts of a matrix are its rows."""
    if split.parts > 1 and not by_rows:
        return None
    axes = list(zip((*split.batch, *shape), strides, strict=True))
    outer, inner = axes[: split.axes + by_rows], axes[split.axes + by_rows :]
    if any(stride < 0 for size, stride in inner if size > 1):
        return None
    extent = 1 + sum((size - 1) * stride for size, stride in inner)
    step = outer[-1][1] if outer else extent
    evenly_spaced = len(coalesced(outer)) <= 1
    return step if evenly_spaced and extent <= step else None


def _axes(panels: Panels, height: int, width: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A shape and strides that reach every element of matrices laid out as `panels`."""
    strides = (*panels.batch_strides, panels.row_stride, panels.column_stride)
    if panels.panel_stride == panels.width * panels.column_stride:
        return (height, width), strides
    return (height, panels.width, divide_up(width, panels.width)), (*strides, panels.panel_stride)


def _in_place(strides: tuple[int, ...], width: int) -> Panels:
    return Panels(strides[:-2], strides[-2], strides[-1], width, width * strides[-1])


def _packed_batch(product: Product, matrix_size: int) -> tuple[tuple[int, ...], int]:
    """The batch strides of a copy of B, which is broadcast where B is, and the elements in the copy."""
    sizes = [size if stride else 1 for size, stride in zip(product.batch, product.b_strides, strict=False)]
    dense = dense_strides((*sizes, matrix_size))
    strides = tuple(stride if size > 1 else 0 for size, stride in zip(sizes, dense, strict=False))
    return strides, math.prod(sizes) * matrix_size


def _swapped(strides: tuple[int, ...]) -> tuple[int, ...]:
    return (*strides[:-2], strides[-1], strides[-2])
