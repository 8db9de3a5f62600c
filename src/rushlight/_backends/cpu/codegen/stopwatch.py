"""A routine that reads the processor's clock. One goes between every two tasks of a program that is being timed."""

from __future__ import annotations

import ctypes
from ctypes import Structure, c_int64

from rushlight._backends.cpu.codegen.builder import Module
from rushlight._backends.cpu.codegen.driver_records import Record
from rushlight._backends.cpu.codegen.values import I32, I64


class WatchRecord(Structure):
    """One thread's stopwatch. Its log follows it: `capacity` pairs of a total's address and a time."""

    _fields_ = (("last", c_int64), ("deadline", c_int64), ("laps", c_int64), ("capacity", c_int64))


class TotalRecord(Structure):
    _fields_ = (("ticks", c_int64), ("laps", c_int64))


def stopwatch_module() -> Module:
    """`now()` gives the time in ticks.

    The routine `lap` takes a watch and a total. It adds the time since the last lap to the total, logs that if there is
    room, and fails after the deadline, so that an endless loop ends.
    """
    module = Module()
    function = module.function("now", I64)
    function.returns(function.call(I64, "llvm.readcyclecounter"))

    function = module.routine("lap")
    watch, total = map(Record, (WatchRecord, TotalRecord), function.operands(2))
    now, laps = function.call(I64, "llvm.readcyclecounter"), watch["laps"]
    total["ticks"] += now - watch["last"]
    total["laps"] += 1
    watch["last"], watch["laps"] = now, laps + 1
    with function.when(laps < watch["capacity"]):
        entry = watch.pointer.at(I64, laps * 2 + ctypes.sizeof(WatchRecord) // ctypes.sizeof(c_int64))
        entry.store(total.pointer)
        entry.at(I64, 1).store(now)
    with function.when(now > watch["deadline"]):
        function.returns(function.constant(I32, 1))
    function.returns(function.constant(I32, 0))
    return module
