"""The arrays of one block of queries, which have a lane for each query, and the products and passes that make them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

from rushlight._backends.cpu.codegen.builder import Local
from rushlight._backends.cpu.codegen.maths import exp
from rushlight._backends.cpu.codegen.matmul.microkernels import TileBlock, multiply_block
from rushlight._backends.cpu.codegen.matmul.packing import Copy, copy_panels
from rushlight._backends.cpu.codegen.values import I32, PTR, U8, U16, Type, Value, ValueLike
from rushlight._backends.loops.attention.routines import CHUNK, WORD, Attend, workspace_rows
from rushlight._backends.loops.matmul.routines import Tile


class Matrix(NamedTuple):
    """Strides count elements."""

    start: Value
    element: Type
    row_stride: Value
    column_stride: Value

    @property
    def transposed(self) -> Matrix:
        return self._replace(row_stride=self.column_stride, column_stride=self.row_stride)

    def from_row(self, row: ValueLike) -> Matrix:
        return self._replace(start=self.start.at(self.element, self.row_stride * row))

    def at(self, row: ValueLike, column: ValueLike) -> Value:
        """In a matrix whose rows are contiguous."""
        return self.from_row(row).start.at(self.element, column)


def multiply(tiles: Sequence[Tile], a: Matrix, b: Matrix, c: Matrix, sizes: Sequence[Value], accumulate: Value) -> None:
    """C = A @ B, or C += that. `sizes` are the rows, the columns and the terms. Only A may have any strides."""

    def define(*arguments: Value) -> None:
        whole, function, widest = TileBlock(*arguments), arguments[0].function, tiles[-1].width
        with function.pieces(0, whole.width, widest) as (column, columns):
            panel = whole._replace(b=whole.b.at(b.element, column), c=whole.c.at(c.element, column), width=columns)
            for narrower, tile in zip((0, *(each.width for each in tiles)), tiles, strict=False):
                with function.when((columns > narrower) & (columns <= tile.width)):
                    multiply_block(function, tile, panel)

    function, (rows, columns, depth) = accumulate.function, sizes
    block = TileBlock(
        a=a.start,
        b=b.start,
        c=c.start,
        bias=function.constant(PTR, 0),
        rows=rows,
        panels=function.index(1),
        width=columns,
        depth=depth,
        a_row_stride=a.row_stride,
        a_column_stride=a.column_stride,
        b_stride=b.row_stride,
        b_panel_stride=function.index(0),
        c_row_stride=c.row_stride,
        accumulate=accumulate,
    )
    shapes = ".".join(f"{tile.heights[0]}x{tile.width}" for tile in tiles)
    function.call_shared(f"tiles.{c.element.vector(tiles[0].lanes).suffix}.{shapes}", define, *block)


def _gather_bits(
    bools: Value, row_stride: Value, words: Value, word_stride: Value, queries: Value, keys: Value
) -> None:
    """The strides count bytes. The last word's bools overlap those before them, instead of crossing the end."""
    function = bools.function
    with function.when(keys >= WORD), function.loop(0, keys, WORD) as key:
        start, target = key.intrinsic("smin", keys - WORD), words.at(U8, key / WORD * word_stride)
        with function.loop(0, queries) as query:
            flags = bools.at(U8, query * row_stride + start).load(U8.vector(WORD)).ne(0)
            target.at(I32, query).store(flags.bitcast(U16).to(I32) >> (key - start).to(I32))
    with function.when((keys > 0) & (keys < WORD)), function.loop(0, queries) as query:
        word = function.variable(function.constant(I32, 0))
        with function.loop(0, keys) as key:
            word.value |= bools.at(U8, query * row_stride + key).load(U8).ne(0).to(I32) << key.to(I32)
        words.at(I32, query).store(word.value)


class Strip:
    """The work on `count` queries from `first`. Lanes past the last hold harmless numbers, which reach no result."""

    def __init__(
        self, routine: Attend, sizes: Any, operands: Mapping[str, Matrix], workspace: Value, first: Value, count: Value
    ) -> None:
        self.function = function = workspace.function
        self.routine, self.scoring, self.operands, self.first, self.count = (
            routine,
            routine.scoring,
            operands,
            first,
            count,
        )
        self.sizes = sizes
        self.vector = Type("f", 8 * routine.dtype.itemsize, routine.lanes)
        self.columns = (count + (routine.lanes - 1)) & -routine.lanes
        self.keys = sizes.keys.intrinsic("smin", first + count) if routine.scoring.causal else sizes.keys
        self.arrays: dict[str, Matrix] = {}
        array = Matrix(workspace, self.vector.scalar, function.index(routine.block), function.index(1))
        for name, rows in workspace_rows(sizes, routine.operands, sizes.keys / WORD + 1).items():
            self.arrays[name], array = array, array.from_row(rows)

    def own_rows(self, name: str) -> Matrix:
        """The block's part of an operand that has a row for each query."""
        return self.operands[name].from_row(self.first)

    def chunks(self) -> AbstractContextManager[tuple[Value, Value]]:
        return self.function.pieces(0, self.keys, CHUNK)

    def vectors(self) -> AbstractContextManager[Value]:
        return self.function.loop(0, self.columns, self.vector.lanes)

    def multiply(self, a: Matrix, b: Matrix, c: Matrix, rows: Value, depth: Value, accumulate: ValueLike = 0) -> None:
        """A product with a column for each query."""
        multiply(self.routine.query_tiles, a, b, c, (rows, self.columns, depth), self.function.index(accumulate))

    def fill(self, array: Matrix, rows: ValueLike, number: float) -> None:
        with self.vectors() as column, self.function.loop(0, rows) as row:
            array.at(row, column).store(self.function.constant(self.vector, number))

    def pack(self, source: Matrix, target: Matrix, rows: Value) -> None:
        """Transpose a matrix that has a row for each query."""
        function = self.function
        with function.when(self.count < self.columns), function.loop(0, rows) as row:
            target.at(row, self.columns - self.vector.lanes).store(function.constant(self.vector, 0))
        self._copy(source.transposed, target, rows, self.count, padded=True)

    def unpack(self, source: Matrix, target: Matrix, rows: Value) -> None:
        self._copy(source.transposed, target, self.count, rows, padded=False)

    def _copy(self, source: Matrix, target: Matrix, height: Value, width: Value, padded: bool) -> None:
        copy = Copy(
            source.start, target.start, source.row_stride, source.column_stride, target.row_stride, height, width
        )
        copy_panels(self.vector, copy, width, width, self.function.index(padded))

    def gather_bits(self, name: str) -> None:
        """Turn the block's part of an operand of bools into words, each of which has the bits of `WORD` keys."""
        if name in self.operands:
            bools, words = self.own_rows(name), self.arrays[name]
            stride = self.function.index(self.routine.block * self.vector.bits // 8)
            arguments = bools.start, bools.row_stride, words.start, stride, self.count, self.keys
            self.function.call_shared("gather_bits", _gather_bits, *arguments)

    def bit(self, name: str, key: Value, column: Value) -> Value:
        row = self.arrays[name].from_row(key >> (WORD.bit_length() - 1))
        words = row.start.at(I32, column).load(I32.vector(self.vector.lanes))
        return (words & (self.function.constant(I32, 1) << (key & (WORD - 1)).to(I32))).ne(0)

    def get(self, name: str, row: ValueLike, column: Value) -> Value:
        return self.arrays[name].at(row, column).load(self.vector)

    def put(self, name: str, row: ValueLike, column: Value, value: Value) -> None:
        self.arrays[name].at(row, column).store(value)

    def dropped(self, x: Value, key: Value, column: Value) -> Value:
        if "kept" not in self.operands:
            return x
        return x * self.bit("kept", key, column).select(x.like(self.scoring.boost), 0)

    def masked(self, x: Value, key: Value, column: Value, fill: ValueLike) -> Value:
        if "mask" not in self.operands:
            return x
        bit = self.bit("mask", key, column)
        return bit.select(fill, x) if self.scoring.forbids else bit.select(x, fill)

    @contextmanager
    def summing(self, name: str, column: Value) -> Iterator[Local]:
        """A sum that starts from zero and is then added to a row of statistics, which keeps long sums accurate."""
        total = self.function.variable(self.function.constant(self.vector, 0))
        yield total
        self.put(name, 0, column, self.get(name, 0, column) + self.function.retire(total))

    def score(self) -> None:
        """Fill "scores", and "peak" with their maxima. Those pass over NaN, which the sums then find."""
        function, arrays, scoring = self.function, self.arrays, self.scoring
        self.pack(self.own_rows("query"), arrays["query"], self.sizes.width)
        self.gather_bits("mask")
        self.gather_bits("kept")
        self.fill(arrays["peak"], 1, -math.inf)
        self.fill(arrays["total"], 1, 0)
        with self.chunks() as (key, keys):
            scores = arrays["scores"].from_row(key)
            self.multiply(self.operands["key"].from_row(key), arrays["query"], scores, keys, self.sizes.width)
            if "bias" in self.operands:
                self.pack(self.own_rows("bias").transposed.from_row(key).transposed, arrays["bias"], keys)
            with self.vectors() as column:
                peak = function.variable(self.get("peak", 0, column))
                # Of each query, counted from the chunk's first key.
                position = function.vector(I32, range(self.vector.lanes))
                position += (self.first + column - key).intrinsic("smin", CHUNK).to(I32)
                with function.loop(0, keys) as row:
                    x = scores.at(row, column).load(self.vector) * scoring.scale
                    if "bias" in self.operands:
                        x += self.get("bias", row, column)
                    x = self.masked(x, key + row, column, x - math.inf if scoring.fill is None else scoring.fill)
                    if scoring.causal:
                        x = (position < row.to(I32)).select(-math.inf, x)
                    scores.at(row, column).store(x)
                    peak.value = (x > peak.value).select(x, peak.value)
                self.put("peak", 0, column, peak.value)

    @contextmanager
    def powers(self, key: Value, keys: Value) -> Iterator[tuple[Value, Value, Value]]:
        """Loop over the key, column and exponential of each vector in a chunk, and add the last to "total"."""
        with self.vectors() as column, self.summing("total", column) as total:
            peak = self.get("peak", 0, column)
            peak = peak.eq(-math.inf).select(0, peak) if self.scoring.zeroes else peak
            with self.function.loop(key, key + keys) as row:
                power = exp(self.get("scores", row, column) - peak)
                total.value += power
                yield row, column, power

    def share(self, column: Value) -> Value:
        """What makes weights of the exponentials. With no keys at all, even a plain softmax leaves sums of zero."""
        total = self.get("total", 0, column)
        return total.eq(0).select(0, total.like(1) / total)
