"""What a thread is doing, and for which line of the program, by the frames on its stack."""

from __future__ import annotations

import enum
import functools
import os
from dis import opmap
from typing import NamedTuple

from rushlight._core.location import PACKAGE_FOLDER, Location
from rushlight._jit.guards.origins import Origin, is_user_program, origin_of
from rushlight.cli._sampling import Stack


class Part(enum.Enum):
    """Of the wall time."""

    IMPORTS = "starting and imports"
    DATA = "waiting for data"
    PYTHON = "your Python and libraries"
    RECORDING = "recording and dispatch"
    COMPILING = "compiling"
    NUMPY = "NumPy kernels"
    NATIVE = "native code"
    WAITING = "other waiting"


class Setting(enum.Enum):
    """What has led to it, which decides the remedy."""

    OP_BY_OP = enum.auto()
    READ = enum.auto()  # a flush, because a value is needed
    CUT = enum.auto()  # a flush at the end of a step
    REPLAY = enum.auto()
    NOT_REPLAYED = enum.auto()
    FALLBACK = enum.auto()
    WORKERS = enum.auto()
    POOL = enum.auto()  # it is one of the threads that help with kernels


class Activity(NamedTuple):
    part: Part
    setting: Setting
    line: Location | None  # the innermost of the program, or else of a library
    function: Location | None  # where that line's function begins


MARKS: dict[str, Part | Setting] = {
    "_backends/cpu/host_calls.py:HostCalls.run": Setting.FALLBACK,
    "_backends/cpu/runtime/frame.py:Frame.run": Part.NATIVE,
    "_backends/cpu/runtime/pool.py:Pool._serve": Setting.POOL,
    "_core/elementwise.py:PointwiseOp.prepare.<locals>.run": Part.NUMPY,
    "_core/mutation.py:InPlace._overwrite": Part.NUMPY,
    "_core/mutation.py:Write._copy": Part.NUMPY,
    "_core/op.py:KernelOp.prepare.<locals>.run": Part.NUMPY,
    "_core/op.py:quietly": Part.NUMPY,
    "_jit/deferred/batch.py:Batch.flush": Setting.READ,
    "_jit/deferred/mode.py:call_deferred": Setting.NOT_REPLAYED,
    "_jit/deferred/recording.py:Recorder.cut": Setting.CUT,
    "_jit/function.py:CompiledFunction.__call__": Setting.REPLAY,
    "_jit/function.py:CompiledFunction._compile": Part.COMPILING,
    "_jit/function.py:CompiledFunction._trace": Part.COMPILING,
    "utils/data/_epochs.py:ParallelEpoch.__init__": Setting.WORKERS,
    "utils/data/_epochs.py:ParallelEpoch.__next__": Setting.WORKERS,
    "utils/data/_epochs.py:LocalEpoch.__next__": Part.DATA,
}
"""By a function of the package. The rest of it is recording and dispatch."""
_PARTS = {Setting.FALLBACK: Part.NUMPY, Setting.WORKERS: Part.DATA}
# An outer setting that says more than this inner one.
_UNCHANGED = {(Setting.CUT, Setting.READ), (Setting.NOT_REPLAYED, Setting.READ), (Setting.NOT_REPLAYED, Setting.CUT)}
_WAITS = ("threading.py", "queue.py", "selectors.py", "socket.py", "subprocess.py", "thread.py", "connection.py")


def activity_of(stack: Stack, is_compiling: bool) -> Activity:
    code, offset, _ = stack[0]
    # A thread stops only at calls and loops, so the time before a function's first instruction is its caller's.
    stack = stack[len(stack) > 1 and code.co_code[offset] == opmap["RESUME"] :]
    part, setting, rank, blamed = Part.PYTHON, Setting.OP_BY_OP, 1, None
    meanings = [_meaning(code.co_filename, code.co_qualname) for code, _, _ in reversed(stack)]
    for (code, _, line), (mark, claim) in zip(reversed(stack), meanings, strict=True):
        if isinstance(mark, Setting):
            if mark is Setting.READ and part is Part.DATA:  # it runs the step before
                part = Part.RECORDING
            setting = setting if (setting, mark) in _UNCHANGED else mark
            mark = _PARTS.get(mark, Part.RECORDING)
        if mark is not None and not _encloses(part, mark):
            part = mark
        if claim >= rank and not (part is Part.IMPORTS and rank > 1):
            rank, blamed = claim, (code.co_filename, line or code.co_firstlineno, code.co_firstlineno)
    if is_compiling:
        part = Part.COMPILING
    elif part is Part.PYTHON and _waits(code.co_filename):
        part = Part.WAITING
    is_own_import = part is Part.IMPORTS and any(mark is Part.RECORDING for mark, _ in meanings)
    if blamed is None or is_own_import:  # which no change to the program would save
        return Activity(part, setting, None, None)
    return Activity(part, setting, Location(blamed[0], blamed[1]), Location(blamed[0], blamed[2]))


def _encloses(outer: Part, inner: Part) -> bool:
    """Whether what is called counts as part of its caller."""
    if outer in (Part.IMPORTS, Part.NUMPY, Part.NATIVE):
        return inner is Part.RECORDING or (outer is Part.IMPORTS and inner is Part.PYTHON)
    return outer in (Part.DATA, Part.COMPILING)


@functools.cache
def _meaning(file: str, function: str) -> tuple[Part | Setting | None, int]:
    """What a frame says, if anything, and its claim to the blame: the program's comes before a library's."""
    if file.startswith("<frozen importlib"):
        return Part.IMPORTS, 0
    origin, own = origin_of(file), file.removeprefix(PACKAGE_FOLDER).replace(os.sep, "/")
    if origin is Origin.USER:
        return Part.PYTHON, 0 if file.startswith("<") else 1 + is_user_program(file)
    if origin is Origin.STANDARD or own.startswith(("cli/", "__main__")):
        return None, 0
    return MARKS.get(f"{own}:{function}", Part.RECORDING), 0


@functools.cache
def _waits(file: str) -> bool:
    return origin_of(file) is Origin.STANDARD and os.path.basename(file) in _WAITS
