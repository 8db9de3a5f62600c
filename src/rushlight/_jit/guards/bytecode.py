"""The names that a piece of Python code mentions, and how it uses them."""

from __future__ import annotations

import dis
import functools
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

from rushlight._core.location import Location

_GLOBAL_OPS = frozenset(["LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS"])
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_PADDING = frozenset(["PRECALL", "PUSH_NULL", "KW_NAMES", "EXTENDED_ARG", "NOP", "NOT_TAKEN"])
_ITEM_WRITES = ("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE")
_MUTATORS = frozenset(
    ["add", "append", "clear", "discard", "extend", "insert", "pop", "remove", "setdefault", "update"]
)
_BY_NAME = frozenset(["getattr", "hasattr", "setattr", "delattr"])
MEMBERSHIP = "__contains__"
"""Ends the chain of what stands after `in`."""


class Chain(NamedTuple):
    """The attributes that are taken from a variable in a row, as `path` and `join` are in `os.path.join(a, b)`."""

    attributes: tuple[str, ...]
    is_called: bool


class Import(NamedTuple):
    """`variable` is bound to these attributes of `module`, which starts with dots if it is relative."""

    module: str
    attributes: tuple[str, ...]
    variable: str


@dataclass
class Mentions:
    globals: dict[str, set[Chain]] = field(default_factory=dict)
    variables: dict[str, set[Chain]] = field(default_factory=dict)  # those that are local or in a closure
    imports: list[Import] = field(default_factory=list)
    attributes: set[str] = field(default_factory=set)  # with the words in strings, which `getattr` may be given
    values: set[str] = field(default_factory=set)  # the attributes that are used other than by being called
    named_calls: set[int] = field(default_factory=set)  # the offsets of calls as plain as `getattr(a.b, "name")`
    compares_identities: bool = False
    inspects_history: bool = False
    writes_items: bool = False  # whether it may change a list, a dict or a set
    reads: dict[str, Location] = field(default_factory=dict)
    writes: dict[str, Location] = field(default_factory=dict)


@functools.lru_cache(maxsize=4096)
def mentions_of(code: CodeType, file: str) -> Mentions:
    """Equal code objects may come from different files, so the file is part of the cache's key."""
    instructions, found = plain_instructions(code), Mentions()
    callees = {_start(each) for each in instructions if each.opname in _CALLS} - {None}
    constant_names: dict[int, str] = {}  # by the position of the first argument of `getattr`
    found.values.update(words(code.co_consts))
    for position, instruction in enumerate(instructions):
        name, operation = instruction.argval, instruction.opname
        if operation in _GLOBAL_OPS or instruction.opcode in dis.hasfree or instruction.opcode in dis.haslocal:
            if operation in _GLOBAL_OPS or operation.startswith("LOAD"):
                chain = _chain(instructions, position, _start(instruction) in callees, constant_names.get(position))
                (found.globals if operation in _GLOBAL_OPS else found.variables).setdefault(name, set()).add(chain)
            if name in _BY_NAME and (call := _call_with_a_constant_name(instructions, position)):
                constant_names[position + 1] = call[1]
                found.named_calls.add(call[0])
            if operation not in _GLOBAL_OPS and name not in code.co_freevars:
                continue
        elif operation == "IMPORT_NAME":
            found.imports += _imports(instructions, position)
        elif instruction.opcode in dis.hasname:
            (found.attributes if _loads_a_method(instruction) else found.values).add(name)
            found.inspects_history |= name == "grad_fn" and not _is_tested_for_none(instructions, position)
            found.inspects_history |= name == "retains_grad"
        else:
            found.compares_identities |= operation == "IS_OP" and instructions[position - 1].opname != "LOAD_CONST"
            found.values.update(["__match_args__"] * (operation == "MATCH_CLASS"))
            continue
        line = instruction.positions.lineno if instruction.positions else None
        table = found.writes if operation.startswith(("STORE", "DELETE")) else found.reads
        table.setdefault(name, Location(file, line or code.co_firstlineno))
    found.attributes |= found.values
    found.writes_items = any(each.opname in _ITEM_WRITES for each in instructions) or bool(_MUTATORS & found.attributes)
    return found


def plain_instructions(code: CodeType) -> list[dis.Instruction]:
    """The instructions that do something. One that loads or stores two variables, as from Python 3.13 on, is split."""
    found: list[dis.Instruction] = []
    each: Any
    for each in dis.get_instructions(code):
        if each.opcode in dis.haslocal and type(each.argval) is tuple:
            first = "STORE_FAST" if each.opname.startswith("STORE_FAST") else "LOAD_FAST"
            second = "STORE_FAST" if each.opname.endswith("STORE_FAST") else "LOAD_FAST"
            found.append(each._replace(opname=first, argval=each.argval[0]))
            found.append(each._replace(opname=second, argval=each.argval[1], offset=each.offset + 1, label=None))
        elif each.opname not in _PADDING or each.is_jump_target:
            found.append(each)
    return found


def words(constants: Iterable[object]) -> Iterator[str]:
    """The parts of strings such as "lr" and "encoder.bias". Prose has spaces, and names nothing."""
    for constant in constants:
        if isinstance(constant, (tuple, frozenset)):
            yield from words(constant)
        elif isinstance(constant, str) and " " not in constant:
            yield from re.findall(r"\w+", constant)


def _start(instruction: dis.Instruction) -> tuple[int | None, int] | None:
    """Where its expression starts in the source. That of a call starts with the callee."""
    at = instruction.positions
    return None if at is None or at.col_offset is None else (at.lineno, at.col_offset)


def _chain(instructions: Sequence[dis.Instruction], position: int, is_called: bool, last: str | None) -> Chain:
    attributes = []
    while (following := instructions[position := position + 1]).opname in _ATTRIBUTE_LOADS:
        attributes.append(following.argval)
        is_called |= _loads_a_method(following)
    if following.opname in ("STORE_ATTR", "DELETE_ATTR"):
        last = following.argval
    elif following.opname == "CONTAINS_OP":
        last = MEMBERSHIP
    return Chain(tuple(attributes), is_called) if last is None else Chain((*attributes, last), False)


def _loads_a_method(instruction: dis.Instruction) -> bool:
    if sys.version_info >= (3, 12):
        return instruction.opname in ("LOAD_ATTR", "LOAD_SUPER_ATTR") and bool((instruction.arg or 0) & 1)
    return instruction.opname == "LOAD_METHOD"


def _is_tested_for_none(instructions: Sequence[dis.Instruction], position: int) -> bool:
    first, second = (*instructions[position + 1 : position + 3], instructions[-1])[:2]
    return first.opname.startswith(("POP_JUMP", "TO_BOOL")) or (first.argval is None and second.opname == "IS_OP")


def _call_with_a_constant_name(instructions: Sequence[dis.Instruction], start: int) -> tuple[int, str] | None:
    """The offset of the call that starts here and its second argument, if it is as plain as `f(a.b, "name", c)`."""
    arguments: list[Any] = []  # the constants, and None for the others
    for instruction in instructions[start + 1 :]:
        if instruction.is_jump_target:
            break
        if instruction.opname == "CALL" and len(arguments) == instruction.arg and len(arguments) > 1:
            return (instruction.offset, arguments[1]) if type(arguments[1]) is str else None
        if instruction.opname == "LOAD_ATTR" and arguments:
            arguments[-1] = None
        elif instruction.opname.startswith("LOAD_"):
            arguments.append(instruction.argval if instruction.opname == "LOAD_CONST" else None)
        else:
            break
    return None


def _imports(instructions: Sequence[dis.Instruction], position: int) -> Iterator[Import]:
    level, names, module = (each.argval for each in instructions[position - 2 : position + 1])
    module = "." * level + (module if names else module.partition(".")[0])
    attributes: list[str] = []
    remaining = len(names) if names else 1
    for instruction in instructions[position + 1 :]:
        if instruction.opname == "IMPORT_FROM":
            attributes.append(instruction.argval)
        elif instruction.opname.startswith("STORE_"):
            yield Import(module, tuple(attributes), instruction.argval)
            attributes, remaining = [], remaining - 1
            if not remaining:
                return
