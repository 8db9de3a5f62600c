"""The matmul tile chooser: the routines, register tiles, cache blocks and packing for a product.

There are four ways, which differ in the axes that vectors lie along. Estimates of their costs choose among them:

- n: each element of A multiplies a row of B. This suits most products, but B's rows must be contiguous or be packed.
- k: each element of C is a dot product. This suits a few columns, or too few rows to repay transposing B.
- m: the first way, on the transposed product. This suits a few columns when A is column-major.
- m and k: see `interleaved.py`. This suits a large column-major B, unless there are very many rows.

Where sizes vary, their estimates make the choices, and every choice is right for all sizes, zero included.
"""

from __future__ import annotations

import functools
import math
from dataclasses import replace

from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.interleaved import dots_pairs, plan_interleaved
from rushlight._backends.loops.matmul.operands import (
    FEW_MATRICES,
    axes_of,
    in_place,
    local_stride,
    packed_batch,
    plan_pack,
    row_major_strides,
    simplified,
    split_batch,
    swapped,
)
from rushlight._backends.loops.matmul.product import Product, ProductPlan, RoutineCall, Use
from rushlight._backends.loops.matmul.routines import (
    BLOCK_BYTES,
    CALL_CYCLES,
    CYCLES_PER_NANOSECOND,
    LINE_BYTES,
    STAGED_DEPTH,
    STAGED_ROWS,
    Multiply,
    MultiplySizes,
    Panels,
    SizedRoutine,
    Tile,
    copy_cycles,
    divide_up,
    even_step,
)
from rushlight._core.sizes import estimate, is_at_most, is_same, upper_bound

# Any even number of rows from four is a sum of these, and either keeps the multipliers busy.
TILE_HEIGHTS = (6, 4)

FIRST_LEVEL_BYTES = 32 << 10
DISTANT_BYTES = 2 << 20
"""An operand larger than this comes from beyond the second-level cache."""
NEAR_ROW_BYTES = 512
"""Rows further apart than this crowd into few cache sets, and are prefetched poorly."""

BLOCK_DEPTH = 256
DOT_BLOCK_BYTES = 4 << 10
STREAMED_DEPTH = 8
"""The block depth for a wide B that is read once: as many rows as a prefetcher can follow."""
PREFETCHED_DEPTH = 64
"""The same where the tile requests the next block, which must fit the cache beside this one."""
STREAMED_ROWS, STREAMED_COLUMNS = 128, 512
"""With fewer columns, threads that split them would each read too short a piece of every row."""
FEW_ROWS = 16
"""With fewer rows than this, splitting them among threads would leave tiles part empty."""
SOME_ROWS, MANY_ROWS = 48, 96
"""With this many rows, B is read often enough to repay a copy: the first if it is distant, the second if in cache."""
SOME_COLUMNS = 64
"""Enough for threads to share, and to repay a copy of A."""
COLUMNS_PER_ROW = 8
"""Enough to repay a copy of A that leaves the cache."""
COUNTLESS_ROWS = 512
"""With this many rows, writing a copy of B to distant memory is little of the work."""
ITERATIONS = 8
"""A guess at those of a loop, which share the cost of what is done before it."""


@functools.lru_cache(maxsize=4096)
def plan_product(product: Product, machine: Machine) -> ProductPlan:
    product = simplified(product)
    if _suits_interleaving(product, machine):
        return plan_interleaved(product, machine)
    usual, lanes = product.typical, machine.lanes(product.dtype)
    a_row_stride, a_column_stride = product.a_strides[-2:]
    plans = [_along_n(product, machine)]
    can_dot = is_same(a_column_stride, 1) and (product.all_terms is None or is_same(product.b_strides[-2], 1))
    if can_dot and usual.k >= lanes:
        plans.append(_along_k(product, machine))
    if is_same(a_row_stride, 1) and usual.n < min(usual.m, lanes) and not (product.bias or product.b_halves):
        plans.append(_along_m(product, machine))

    def cost(call: RoutineCall) -> float:
        is_hoisted = product.b_is_invariant and usual.m >= min(TILE_HEIGHTS) and call.uses[-1].operand == "packed"
        return call.routine.cost / (ITERATIONS if is_hoisted else 1)

    return min(plans, key=lambda plan: sum(map(cost, plan.calls)))


def _suits_interleaving(product: Product, machine: Machine) -> bool:
    """Whether bringing B in costs more than the barriers and the longer end of each tile that this way needs."""
    usual = product.typical
    if product.batch or not (is_same(product.a_strides[-1], 1) and is_same(product.b_strides[-2], 1)):
        return False
    if usual.m < 2 or usual.n < SOME_COLUMNS or (product.b_is_invariant and usual.b_bytes <= DISTANT_BYTES):
        return False
    if usual.m < FEW_ROWS or dots_pairs(product, machine):
        return usual.b_bytes > FIRST_LEVEL_BYTES
    if usual.m * usual.k * product.dtype.itemsize > DISTANT_BYTES and usual.n < COLUMNS_PER_ROW * usual.m:
        return False
    # Rows that vary may be far fewer than their estimate, and packing would then be most of the work.
    most_rows = min(usual.k, COUNTLESS_ROWS) * (1 if type(product.m) is int else 2)
    return usual.b_bytes > BLOCK_BYTES // 2 and usual.m <= most_rows


def _along_n(product: Product, machine: Machine) -> ProductPlan:
    usual = product.typical
    if is_same(product.b_strides[-1], 1) and _suits_streaming(usual, machine):
        tile = _outer_tile(product, machine, usual.m)._replace(streams=True)
        return ProductPlan((_multiply(product, tile, "b", in_place(product.b_strides, tile.width)),), {})
    packs = not is_same(product.b_strides[-1], 1) or _repays_packing(usual)
    distant = usual.m * max(usual.k, usual.n) * product.dtype.itemsize > DISTANT_BYTES
    # A packed B has one layout for every m, so that all the products with one weight share it.
    tile = _outer_tile(product, machine, MANY_ROWS if packs else usual.m)._replace(prefetch=distant)
    if not packs or _packs_as_it_goes(usual, tile):
        return ProductPlan((_multiply(product, tile, "b", in_place(product.b_strides, tile.width), packs),), {})

    k, n = product.k, product.n
    width = tile.width if not is_at_most(n, tile.width) else upper_bound(n)
    # Panels an odd number of blocks apart spread over the whole cache, even when k is a power of two.
    depth = k if usual.k <= 2 * BLOCK_DEPTH else (divide_up(k, BLOCK_DEPTH) // 2 * 2 + 1) * BLOCK_DEPTH
    batch_strides, size = packed_batch(product, divide_up(n, width) * depth * width)
    packed = Panels(batch_strides, width, 1, width, depth * width, padded=True)
    pack = plan_pack(product.dtype, product.batch, (k, n), product.b_strides, packed, machine, halves=product.b_halves)
    return ProductPlan((pack, _multiply(product, tile, "packed", packed)), {"packed": size})


def _suits_streaming(product: Product, machine: Machine) -> bool:
    """Whether a row-major B comes from so far that it should be requested while the rows before it are in use."""
    is_wide = product.n * product.dtype.itemsize > NEAR_ROW_BYTES
    if not is_wide or product.m < min(TILE_HEIGHTS) or product.a_strides[-1] != 1 or product.b_is_invariant:
        return False
    if product.m < SOME_ROWS:
        return _dominated_by_b(product, BLOCK_BYTES)
    # With more rows, packing is soon repaid: at once if a tile is so narrow that the requests slow it down.
    is_usable = machine.vector_bytes >= LINE_BYTES and not (product.batch or product.b_halves)
    return (
        is_usable and product.m <= STREAMED_ROWS and product.n >= STREAMED_COLUMNS and product.b_bytes > DISTANT_BYTES
    )


def _packs_as_it_goes(product: Product, tile: Tile) -> bool:
    """Whether each block of B is needed by one thread and once, so that its copy need never leave the cache."""
    if product.all_terms is not None:
        return True
    if product.b_is_invariant or product.b_is_shared or 0 in product.b_strides[:-2]:
        return False
    if math.prod(product.batch) >= FEW_MATRICES:
        return True
    return product.b_bytes > DISTANT_BYTES and product.m < COUNTLESS_ROWS and product.n >= FEW_MATRICES * tile.width


def _along_k(product: Product, machine: Machine) -> ProductPlan:
    width = tile_vectors(product.m, machine)
    tile = Tile(product.dtype, machine.lanes(product.dtype), _tile_heights(product.m), width, dot=True)
    if is_same(product.b_strides[-2], 1):
        return ProductPlan((_multiply(product, tile, "b", in_place(product.b_strides, width)),), {})

    batch_strides, size = packed_batch(product, product.n * product.k)
    dense = (*batch_strides, product.k, 1)
    target = in_place(dense, min(upper_bound(product.k), BLOCK_DEPTH))
    shape, strides = (product.n, product.k), swapped(product.b_strides)
    pack = plan_pack(product.dtype, product.batch, shape, strides, target, machine, halves=product.b_halves)
    multiply = _multiply(product, tile, "packed", in_place(swapped(dense), width))
    return ProductPlan((pack, multiply), {"packed": size})


def _along_m(product: Product, machine: Machine) -> ProductPlan:
    batch, m, n = product.batch, product.m, product.n
    transposed = replace(product, m=n, n=m, a_strides=swapped(product.b_strides), b_strides=swapped(product.a_strides))
    tile = _outer_tile(transposed, machine, n)
    routine, (b, a, c) = _multiply(transposed, tile, "a", in_place(transposed.b_strides, tile.width))
    uses = b._replace(operand="b"), a
    if is_same(n, 1):
        return ProductPlan((RoutineCall(routine, (*uses, c)),), {})

    multiply = RoutineCall(routine, (*uses, c._replace(operand="transposed")))
    source_strides = swapped(row_major_strides((*batch, n, m)))
    target = in_place(row_major_strides((*batch, m, n)), upper_bound(n))
    pack = plan_pack(product.dtype, batch, (m, n), source_strides, target, machine, ("transposed", "c"))
    return ProductPlan((multiply, pack), {"transposed": math.prod(batch) * m * n})


def _outer_tile(product: Product, machine: Machine, rows: int) -> Tile:
    """As wide as suits so many `rows`. If the columns vary, a wider one would need too many tiles for its edges."""
    lanes, vectors = machine.lanes(product.dtype), tile_vectors(rows if type(product.n) is int else MANY_ROWS, machine)
    return Tile(product.dtype, lanes, _tile_heights(product.m), vectors * lanes, ragged=True)


def _tile_heights(m: int) -> tuple[int, ...]:
    return (upper_bound(m),) if is_at_most(m, max(TILE_HEIGHTS)) else TILE_HEIGHTS


def _edge_tiles(tile: Tile, n: int) -> tuple[Tile, ...]:
    """For the columns that whole panels leave over, from the narrowest."""
    if type(n) is int and not n % tile.width:
        return ()
    if tile.dot:
        return (tile.narrowed(n % tile.width if type(n) is int and n < 2 * tile.width else 1),)
    if type(n) is int:
        return (tile.narrowed(n % tile.width),)
    widths = range(tile.lanes, min(tile.width, upper_bound(n)) + tile.lanes, tile.lanes)
    return tuple(tile.narrowed(width)._replace(ragged=True) for width in widths)


def tile_vectors(m: int, machine: Machine) -> int:
    """The sums in a row of a tile. Each needs a register in every row and one for B, and two are left for A.

    A single row uses each vector of B once, straight from memory, and needs more sums to keep the multipliers busy.
    """
    fitting = (machine.registers - 2) // (_tile_heights(m)[0] + 1)
    return 8 if is_same(m, 1) else 4 if fitting >= 4 else 2


def _repays_packing(product: Product) -> bool:
    """Whether B's rows, though contiguous, are too far apart to prefetch well, and are read often enough to care."""
    row_bytes = abs(product.b_strides[-2]) * product.dtype.itemsize
    spread = row_bytes * product.k
    if product.b_is_invariant and product.m >= min(TILE_HEIGHTS) and spread > FIRST_LEVEL_BYTES:
        return True
    if product.b_halves and product.m >= SOME_ROWS:  # so that it is widened only once
        return True
    enough_rows = SOME_ROWS if spread > DISTANT_BYTES else MANY_ROWS
    return row_bytes > NEAR_ROW_BYTES and spread > 2 * FIRST_LEVEL_BYTES and product.m >= enough_rows


def _dominated_by_b(product: Product, few_rows_bytes: int) -> bool:
    """Whether reading B once is much of the work: it is large, and there are not many rows to use it."""
    return product.m < SOME_ROWS and product.b_bytes > (few_rows_bytes if product.m < FEW_ROWS else DISTANT_BYTES)


def _repays_staging(product: Product, tile: Tile) -> bool:
    """Whether a tile's share of a column-major A would fall out of the first-level cache between panels."""
    row_stride, column_stride = product.a_strides[-2:]
    spread = abs(column_stride) * product.dtype.itemsize * min(product.k, BLOCK_DEPTH)
    column_major = row_stride == 1 and abs(column_stride) > STAGED_ROWS and product.m >= tile.lanes
    return column_major and spread > FIRST_LEVEL_BYTES and product.n > 2 * tile.width


def _blocks(product: Product, tile: Tile, b: Panels, packs: bool, stages: bool) -> tuple[int, int]:
    """The depth and width of the blocks of B. Where they can be, they are even, since a sliver would run slowly."""
    itemsize = product.dtype.itemsize
    is_wide = not packs and abs(estimate(b.row_stride)) * itemsize > NEAR_ROW_BYTES
    if tile.dot:
        depth = even_step(product.k, DOT_BLOCK_BYTES // itemsize, tile.lanes)
    elif tile.streams:
        depth = PREFETCHED_DEPTH // (2 if product.typical.m < FEW_ROWS else 1)
    elif is_wide and _dominated_by_b(product.typical, BLOCK_BYTES):
        depth = STREAMED_DEPTH
    else:
        depth = even_step(product.k, STAGED_DEPTH if stages else BLOCK_DEPTH, 1)
    return depth, even_step(product.n, BLOCK_BYTES // (depth * itemsize), tile.width)


def _multiply(product: Product, tile: Tile, b_operand: str, b: Panels, packs: bool = False) -> RoutineCall:
    batch, m, n, k, usual = product.batch, product.m, product.n, product.k, product.typical
    halves = product.b_halves if b_operand == "b" else None
    tile = tile._replace(b_halves=None if packs else halves)
    # Rows are kept while B is small, since only they let a chain of routines run without barriers.
    has_more_panels = divide_up(usual.n, tile.width) > max(1, usual.m // min(TILE_HEIGHTS))
    by_panels = (has_more_panels and _dominated_by_b(usual, FIRST_LEVEL_BYTES)) or packs or tile.streams
    split = split_batch(batch, divide_up(n, tile.width) if by_panels else m)
    stages = is_same(product.a_strides[-2], 1) and _repays_staging(usual, tile)
    depth, width = _blocks(product, tile, b, packs, stages)
    terms = (k, 0) if product.all_terms is None else (product.all_terms, k)
    strides = product.a_strides[-2], product.a_strides[-1], b.row_stride, b.column_stride, b.panel_stride
    c_strides = row_major_strides((*batch, m, n))
    cycles = usual.m * tile.row_cycles(usual.n, usual.k) + CALL_CYCLES
    cycles += copy_cycles(product.dtype, k, n, product.b_strides) if packs else 0
    code = Multiply(
        lanes=tile.lanes,
        panel_width=tile.width,
        tile=tile if upper_bound(n) >= tile.width else None,
        edges=_edge_tiles(tile, n),
        by_panels=by_panels,
        bias=product.bias,
        packs=packs,
        stages=stages,
        batch_rank=len(batch),
        b_halves=halves,
    )
    sizes = MultiplySizes(m, n, k, *terms, *strides, depth, width)
    routine = SizedRoutine(
        code,
        sizes=(*sizes, *split.sizes(product.a_strides[:-2], b.batch_strides, c_strides[:-2])),
        rows=split.rows,
        cost=math.prod(usual.batch) * cycles / CYCLES_PER_NANOSECOND,
        work=math.prod(batch) * m * n * k,
        flops=2 * math.prod(usual.batch) * usual.m * usual.n * usual.k,
        workspace=depth * width * product.dtype.itemsize if packs else 0,
    )

    by_rows = split.in_parts and not by_panels
    uses = [
        Use("a", local_stride(split, (m, k), product.a_strides, by_rows), False),
        Use(b_operand, local_stride(split, *axes_of(b, k, n)), False),
        Use("c", local_stride(split, (m, n), c_strides, by_rows), True),
    ]
    if product.all_terms is not None:  # rows that are spaced to fill a buffer would hold more terms than there are
        uses[:2] = [use._replace(row_stride=None) for use in uses[:2]]
    return RoutineCall(routine, (*uses, Use("bias", None, False)) if product.bias else tuple(uses))
