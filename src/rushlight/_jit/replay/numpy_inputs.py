"""NumPy arrays as arguments, which are inputs like tensors if all that the function does is make tensors of them.

What NumPy does with an array cannot be watched, so that has to be plain from the function's code.
"""

from __future__ import annotations

import dis
import functools
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from rushlight._core.errors import RushlightError
from rushlight._core.tensor import Tensor
from rushlight._jit.guards.bytecode import plain_instructions
from rushlight._jit.guards.origins import Origin, origin_of
from rushlight._ops.tensor.construction import FedArray, as_tensor, asarray, from_numpy, tensor

_CONVERTERS = frozenset(map(id, [from_numpy, as_tensor, asarray, tensor, Tensor]))
_SEES_LOCALS = frozenset(["locals", "vars", "eval", "exec"])
_LOADS = ("LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_CONST")

_Callee = tuple[str, str | None]
"""A global's name, and that of an attribute of it."""


def with_fed_arrays(function: Callable[..., Any], args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments, with a `FedArray` for each array that is only converted."""
    bound = 0
    if type(function) is MethodType:
        function, bound = function.__func__, 1
    while type(function) is FunctionType and origin_of(function.__code__.co_filename) is Origin.ENGINE:
        function = function.__dict__.get("__wrapped__")  # type: ignore[assignment]  # as `no_grad` wraps one
    if type(function) is not FunctionType:
        return args
    fed = list(args)
    for position, array in enumerate(args):
        if type(array) is np.ndarray and array.flags.c_contiguous:
            callees = _callees(function.__code__, position + bound)
            if callees is not None and all(_converts(function.__globals__, *each) for each in callees):
                try:
                    fed[position] = FedArray.of(array)
                except RushlightError:  # of a dtype that no tensor has
                    continue
    return tuple(fed)


def _converts(namespace: dict[str, Any], name: str, attribute: str | None) -> bool:
    value = namespace.get(name)
    if attribute is not None:
        value = vars(value).get(attribute) if isinstance(value, ModuleType) else None
    return id(value) in _CONVERTERS


@functools.lru_cache(maxsize=256)
def _callees(code: CodeType, position: int) -> list[_Callee] | None:
    """What the parameter is the first argument of. None if it is used in any other way."""
    if position >= code.co_argcount or not _SEES_LOCALS.isdisjoint(code.co_names):
        return None
    name, instructions = code.co_varnames[position], plain_instructions(code)
    found = [_callee_at(instructions, index) for index in _uses(code, instructions, name)]
    return None if name in code.co_cellvars or None in found else [each for each in found if each]


def _uses(code: CodeType, instructions: Sequence[dis.Instruction], name: str) -> Iterator[int]:
    """The instructions that name a parameter and may run before it is assigned to."""
    offsets = [instruction.offset for instruction in instructions]
    handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    pending, seen = [0], {len(instructions)}
    while pending:
        if (index := pending.pop()) in seen:
            continue
        seen.add(index)
        instruction = instructions[index]
        if instruction.opcode in dis.haslocal and instruction.argval == name:
            if instruction.opname == "STORE_FAST":
                continue
            yield index
        if not instruction.opname.startswith(("RETURN_VALUE", "RETURN_CONST", "RERAISE")):
            pending.append(index + 1)
        if instruction.opcode in dis.hasjrel:
            pending.append(bisect_left(offsets, instruction.argval))
        pending += [
            bisect_left(offsets, each.target) for each in handlers if each.start <= instruction.offset < each.end
        ]


def _callee_at(instructions: Sequence[dis.Instruction], index: int) -> _Callee | None:
    """The callee, if this loads the first argument of a call as plain as `a.b(x, dtype=c.d)`."""
    before = list(instructions[:index])
    attribute = before.pop() if before and before[-1].opname in ("LOAD_ATTR", "LOAD_METHOD") else None
    if not before or before[-1].opname != "LOAD_GLOBAL" or (attribute and attribute.is_jump_target):
        return None
    loads = 0
    for each in instructions[index:]:
        if each.is_jump_target:
            break
        if each.opname in ("CALL", "CALL_KW"):
            is_whole = loads == (each.arg or 0) + (each.opname == "CALL_KW")
            return (before[-1].argval, attribute.argval if attribute else None) if is_whole else None
        if each.opname.startswith(_LOADS):
            loads += 1
        elif not (each.opname == "LOAD_ATTR" and loads > 1):
            break
    return None
