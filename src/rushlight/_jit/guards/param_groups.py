"""Which of the optimizers' settings a replay can read afresh, so that a new learning rate needs no new trace.

That is right only if nothing but the update uses the setting, so any other code that takes `param_groups` must plainly
use only other keys.
"""

from __future__ import annotations

import dis
from collections.abc import Iterable, Sequence
from types import CodeType

from rushlight._backends.cpu.pointer_comparison import Accessor
from rushlight._jit.guards.bytecode import plain_instructions
from rushlight._jit.guards.snapshot import Snapshot


def private_groups(snapshot: Snapshot) -> set[int]:
    """The ids of the parameter groups that can be reached only through an optimizer's `param_groups`."""
    lists = [row for row in snapshot.rows if row.access is Accessor.SEQUENCE and id(row.holder) not in snapshot.aliased]
    groups = (group for row in lists if row.path and row.path.name == "param_groups" for group in row.values)
    return set(map(id, groups)) - snapshot.aliased


def keys_used(sites: Iterable[tuple[CodeType, int]]) -> set[str] | None:
    """Of the groups that the instructions at these offsets took. None if any key may be."""
    found: set[str] = set()
    for code, offset in sites:
        instructions = plain_instructions(code)
        position = max(at for at, each in enumerate(instructions) if each.offset <= offset)
        if (keys := _keys_of_groups(code, instructions, position)) is None:
            return None
        found |= keys
    return found


def _keys_of_groups(code: CodeType, instructions: Sequence[dis.Instruction], position: int) -> set[str] | None:
    """For `param_groups[i]["key"]`, and for a loop or comprehension over the groups."""
    if instructions[position].argval != "param_groups":
        return None
    rest = instructions[position + 1 :]
    if len(rest) > 2 and rest[0].opname.startswith("LOAD_") and _is_subscript(rest[1]):
        return _key(rest[2:])
    before = [each.argval for each in instructions[:position] if type(each.argval) is CodeType]
    for at, each in enumerate(rest):
        if each.opname == "FOR_ITER":
            return _keys_of_variable(code, instructions, rest[at + 1])
        if each.opname == "CALL" and before and before[-1].co_varnames[:1] == (".0",) and each.arg == 0:
            inner = plain_instructions(before[-1])
            loop = next(at for at, each in enumerate(inner) if each.opname == "FOR_ITER")
            return _keys_of_variable(before[-1], inner, inner[loop + 1])
        if not _leads_to_loop(each):
            break
    return None


def _leads_to_loop(instruction: dis.Instruction) -> bool:
    """An inlined comprehension starts its empty result between taking the iterator and its loop."""
    starts_result = instruction.opname.startswith("BUILD_") and instruction.arg == 0
    return starts_result or instruction.opname.startswith(("GET_ITER", "LOAD_FAST_AND_CLEAR", "SWAP"))


def _keys_of_variable(
    code: CodeType, instructions: Sequence[dis.Instruction], store: dis.Instruction
) -> set[str] | None:
    if store.opname != "STORE_FAST" or not {"locals", "vars"}.isdisjoint(code.co_names):
        return None
    found: set[str] = set()
    for position, each in enumerate(instructions):
        is_load = each.opname.startswith("LOAD_FAST") and each.opname != "LOAD_FAST_AND_CLEAR"
        if is_load and each.argval == store.argval:
            if (keys := _key(instructions[position + 1 :])) is None:
                return None
            found |= keys
    return found


def _key(instructions: Sequence[dis.Instruction]) -> set[str] | None:
    if len(instructions) > 1 and instructions[0].opname == "LOAD_CONST" and _is_subscript(instructions[1]):
        return {instructions[0].argval}
    return None


def _is_subscript(instruction: dis.Instruction) -> bool:
    return instruction.opname in ("BINARY_SUBSCR", "STORE_SUBSCR") or instruction.argrepr == "[]"
