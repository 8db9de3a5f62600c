"""The names that some Python code mentions, which bound the state that it can read or change."""

from __future__ import annotations

import dis
import functools
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType
from typing import NamedTuple

from rushlight._core.location import Location

_GLOBAL_OPS = frozenset(["LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS"])
_BY_NAME = frozenset(["getattr", "hasattr", "setattr", "delattr"])
_CONSTANT_CALL = frozenset(["LOAD_CONST", "PRECALL", "PUSH_NULL", "EXTENDED_ARG"])


class Mentions(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]  # strings included, since `getattr` makes attributes of them
    values: frozenset[str]  # the attributes that are used other than by being called
    strings: frozenset[str]
    imports: frozenset[str]
    computes_names: bool  # so that any attribute may be used
    reads: dict[str, Location]
    writes: dict[str, Location]


@functools.lru_cache(maxsize=4096)
def mentions_of(code: CodeType, file: str) -> Mentions:
    """Equal code objects may come from different files, so the file is part of the cache's key."""
    instructions = list(dis.get_instructions(code))
    global_names, attributes, values, imports = set(), set(), set(), set()
    reads: dict[str, Location] = {}
    writes: dict[str, Location] = {}
    computes_names = False
    for position, instruction in enumerate(instructions):
        name, operation = instruction.argval, instruction.opname
        if operation in _GLOBAL_OPS:
            global_names.add(name)
            computes_names |= name == "vars" or (name in _BY_NAME and not _names_a_constant(instructions, position))
        elif operation == "MATCH_CLASS":
            attributes.add("__match_args__")
            continue
        elif operation == "IMPORT_NAME":
            imports.add(name)
        elif instruction.opcode in dis.hasname:
            attributes.add(name)
            if not _loads_a_method(instruction):
                values.add(name)
        elif instruction.opcode not in dis.hasfree:
            continue
        if name == "attrgetter":
            following = (each.opname for each in instructions[position + 1 :] if each.opname not in _CONSTANT_CALL)
            computes_names |= next(following) != "CALL"
        line = instruction.positions.lineno if instruction.positions else None
        table = writes if operation.startswith(("STORE", "DELETE")) else reads
        table.setdefault(name, Location(file, line or code.co_firstlineno))
    strings = frozenset(words(code.co_consts))
    computes_names |= "__dict__" in attributes
    names = frozenset(global_names), strings | attributes, strings | values, strings, frozenset(imports)
    return Mentions(*names, computes_names, reads, writes)


def _loads_a_method(instruction: dis.Instruction) -> bool:
    if sys.version_info >= (3, 12):
        return instruction.opname == "LOAD_ATTR" and bool((instruction.arg or 0) & 1)
    return instruction.opname == "LOAD_METHOD"


def words(constants: Iterable[object]) -> Iterator[str]:
    """The parts of strings such as "lr" and "encoder.bias". Prose has spaces, and names nothing."""
    for constant in constants:
        if isinstance(constant, (tuple, frozenset)):
            yield from words(constant)
        elif isinstance(constant, str) and " " not in constant:
            yield from re.findall(r"\w+", constant)


def _names_a_constant(instructions: Sequence[dis.Instruction], start: int) -> bool:
    """Whether the call that starts here is as plain as `getattr(a.b, "name", default)`."""
    arguments: list[str] = []
    for instruction in instructions[start + 1 :]:
        operation = instruction.opname
        if operation == "CALL":
            return len(arguments) == instruction.arg and len(arguments) > 1 and arguments[1] == "LOAD_CONST"
        if operation == "LOAD_ATTR" and arguments:
            arguments[-1] = operation
        elif operation.startswith("LOAD_"):
            arguments.append(operation)
        elif operation not in ("PRECALL", "PUSH_NULL", "EXTENDED_ARG"):
            break
    return False
