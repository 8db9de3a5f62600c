"""The part of the driver that brings a table up to date with the sizes of a run."""

from __future__ import annotations

import ctypes

from rushlight._backends.cpu.codegen.builder import Module
from rushlight._backends.cpu.codegen.driver_records import CopyRecord, FormulaRecord, Record, TableRecord
from rushlight._backends.cpu.codegen.values import BOOL, I8, I64, PTR, Value
from rushlight._backends.loops.formulas import Operation


def floor_quotient(left: Value, right: Value) -> Value:
    divisor = right.intrinsic("smax", 1)
    return left / divisor - (left % divisor < 0).to(I64)


def emit_resize(module: Module) -> None:
    """resize(table, sizes): if they are not the last run's, evaluate the formulas, and copy each result to its uses."""
    function = module.function("resize", None, PTR, PTR)
    words, sizes = function.arguments
    table, registers = Record(TableRecord, words), words.at(I8, ctypes.sizeof(TableRecord))
    symbols, changed = table["symbols"], function.variable(function.constant(BOOL, 0))
    with function.loop(0, symbols) as position:
        size, register = sizes.at(I64, position).load(I64), registers.at(I64, position)
        changed.value |= size.ne(register.load(I64))
        register.store(size)
    with function.when(~function.retire(changed)):
        function.returns()

    formulas, results = Record(FormulaRecord, table["formulas"]), registers.at(I64, symbols)
    with function.loop(0, table["formula_count"]) as position:
        formula = formulas.after(position)
        operation = formula["operation"]
        left, right = (words.at(I64, formula[side]).load(I64) for side in ("left", "right"))
        ring = operation.eq(Operation.ADD).select(left + right, left * right)
        extreme = operation.eq(Operation.MINIMUM).select(left.intrinsic("smin", right), left.intrinsic("smax", right))
        result = function.variable((operation < Operation.MINIMUM).select(ring, extreme))
        with function.when(operation.eq(Operation.FLOOR_DIVIDE)):
            result.value = floor_quotient(left, right)
        results.at(I64, position).store(function.retire(result))

    copies = Record(CopyRecord, table["copies"])
    with function.loop(0, table["copy_count"]) as position:
        copy = copies.after(position)
        words.at(I64, copy["target"]).store(words.at(I64, copy["source"]).load(I64))
    function.returns()
