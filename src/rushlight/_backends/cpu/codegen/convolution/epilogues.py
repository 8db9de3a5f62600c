"""The code of an epilogue, which changes a panel's listed rows in place while they are in the cache."""

from __future__ import annotations

import functools
import hashlib

from rushlight._backends.cpu.codegen import elements
from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.values import I64, PTR, Value
from rushlight._backends.loops.convolution.contraction import C_OPERAND, ROW_WORDS, Epilogue
from rushlight._backends.loops.matmul.routines import Tile, cover, vector_size
from rushlight._backends.loops.nests import varying
from rushlight._ir.primitives import cast


def epilogue_pointer(function: Function, epilogue: Epilogue, tile: Tile) -> Value:
    """The function that takes the routine's operands and workspace, `rows_start`, and a panel's offset and column."""
    words = [(op if isinstance(op, str) else op.name, *rest) for op, *rest in epilogue]
    name = f"epilogue.{hashlib.sha256(repr((words, tile.width, tile.lanes)).encode()).hexdigest()[:32]}"
    return function.shared_pointer(name, functools.partial(_finish, epilogue, tile), (PTR, PTR, I64, I64, I64))


def _finish(
    body: Epilogue, tile: Tile, operands: Value, workspace: Value, rows_start: Value, offset: Value, column: Value
) -> None:
    function, lanes, by_row = offset.function, vector_size(tile.width, tile.lanes), varying(body, 0)
    pointers = {each.detail: operands.at(PTR, each.detail).load(PTR) for each in body if each.op == "load"}
    vectors: dict[int, dict[int, Value]] = {start: {} for start in cover(tile.width, tile.lanes)}

    def evaluate(position: Value, in_rows: bool) -> None:
        for at in (at for at, varies in enumerate(by_row) if varies == in_rows):
            op, dtype, args, detail, strides = body[at]
            for start, values in vectors.items():
                if op == "constant":
                    values[at] = elements.literal(function, dtype, detail, lanes)
                elif strides == (0, 0):
                    values[at] = elements.load(pointers[detail], dtype, 1).splat(lanes)
                elif isinstance(op, str):
                    address = pointers[detail].at(I64._replace(bits=8 * dtype.itemsize), position + start)
                    values[at] = elements.load(address, dtype, lanes)
                elif op is cast:
                    values[at] = elements.cast(values[args[0]], body[args[0]].dtype, dtype)
                else:
                    values[at] = elements.apply(op, body[args[-1]].dtype, *(values[arg] for arg in args))

    evaluate(column, in_rows=False)
    with function.loop(rows_start, workspace.at(I64, 1).load(I64), ROW_WORDS) as row:
        position = offset + workspace.at(I64, row + 1).load(I64)
        evaluate(position, in_rows=True)
        for start, values in vectors.items():  # only now, since the vectors may overlap
            result = values[len(body) - 1]
            pointers[C_OPERAND].at(result.type, position + start).store(result)
