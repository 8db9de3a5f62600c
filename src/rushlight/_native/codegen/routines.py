"""One module of LLVM IR for the routines of a program."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from rushlight._native.codegen import matmul
from rushlight._native.codegen.builder import Function, Module
from rushlight._native.codegen.nests import emit_nest
from rushlight._native.codegen.target import Target
from rushlight._native.codegen.twister import emit_twister
from rushlight._native.loops.nests import Nest
from rushlight._native.loops.program import Routine
from rushlight._native.loops.twister import Twister

_EMITTERS: dict[type, Callable[[Function, Any, Target], None]] = {
    Nest: emit_nest,
    Twister: emit_twister,
    **matmul.EMITTERS,
}


def emit_routines(routines: Iterable[Routine], target: Target) -> tuple[str, dict[Routine, str]]:
    """The module's text, and the name of the function for each distinct routine."""
    module = Module()
    names = {routine: f"routine{number}" for number, routine in enumerate(dict.fromkeys(routines))}
    for routine, name in names.items():
        _EMITTERS[type(routine)](module.routine(name), routine, target)
    return str(module), names
