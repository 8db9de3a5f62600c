"""Calls to the C maths library, for what is too rare to deserve vector code."""

from __future__ import annotations

from rushlight._backends.cpu.codegen.values import Value


def call(name: str, *operands: Value) -> Value:
    """Apply a C99 function to each lane in turn. `name` is that of its `double` form.

    Only C99 names are safe: the loader must find them in the process on Linux, macOS and Windows alike.
    """
    function, type = operands[0].function, operands[0].type
    symbol = f"{name}f" if type.bits == 32 else name
    result = function.variable(operands[0])
    with function.loop(0, type.lanes) as lane:
        element = function.call(type.scalar, symbol, *(operand.lane(lane) for operand in operands))
        result.value = result.value.with_lane(lane, element)
    return function.retire(result)
