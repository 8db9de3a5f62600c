"""Finding code that could tell a `Dim` from an int, and so must be traced with plain sizes."""

from __future__ import annotations

import functools
import itertools
from types import CodeType

from rushlight._core.location import Location
from rushlight._jit.guards.bytecode import plain_instructions
from rushlight._jit.guards.executed import Executed
from rushlight._jit.problems import Unreplayable

# Modules, classes and functions that go by the exact type of a number.
_SERIALIZERS = "json", "orjson", "yaml", "msgpack", "marshal", "save"
_STRICT = frozenset([*_SERIALIZERS, "statistics", "Decimal", "timedelta", "permutation", "default_rng"])
_COMPARISONS = ("IS_OP", "COMPARE_OP", "CONTAINS_OP")
_OPERANDS = ("LOAD_", "BUILD_TUPLE", "BUILD_LIST", "BUILD_SET")


def exact_type_use(executed: Executed) -> Unreplayable | None:
    """Branches that did not run count too, since the next call may take them."""
    for ran in executed.user_code:
        reads = ran.mentions.reads
        for name in sorted(_STRICT.intersection(reads)):
            return Unreplayable(f"it uses {name}, which takes no dynamic size", reads[name])
        if "type" in ran.mentions.globals and (line := _line_of_type_test(ran.code)):
            reason = "it compares a type with int or float (isinstance allows dynamic sizes)"
            return Unreplayable(reason, Location(ran.code.co_filename, line))
    packages = {str(ran.globals.get("__name__")).partition(".")[0] for ran in executed.ran.values()}
    return Unreplayable(f"it uses {min(found)}, which takes no dynamic size") if (found := packages & _STRICT) else None


@functools.lru_cache(maxsize=1024)
def _line_of_type_test(code: CodeType) -> int | None:
    """As in `type(n) is int`, `type(n) in (int, float)` and `int == type(n)`."""
    instructions = plain_instructions(code)
    for at, each in enumerate(instructions):
        if each.opname == "LOAD_GLOBAL" and each.argval in ("int", "float"):
            after = instructions[at + 1 :]
            user = next(itertools.dropwhile(lambda later: later.opname.startswith(_OPERANDS), after), each)
            if user.opname in _COMPARISONS or (after[0].opname, after[0].argval) == ("LOAD_GLOBAL", "type"):
                return (each.positions and each.positions.lineno) or code.co_firstlineno
    return None
