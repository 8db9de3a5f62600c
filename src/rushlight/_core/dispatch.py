"""The function that takes an op's bound arguments down the stack of interpreters.

It runs for every op, so it is generated from the schema, with no loop and no test of what the schema settles. Its
globals are this module's.
"""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

from rushlight._core.calls import Call, Run, exactly  # noqa: F401
from rushlight._core.interpreters import Arguments, thread  # noqa: F401
from rushlight._core.tensor import Tensor

Treatment = Literal["tensor", "optional", "tensor or number", "list", "loose", "plain"]
"""What an argument is. A loose attribute may equal another and yet differ, as 0.0 and -0.0 do."""


class Tape(Protocol):
    """Gets each op that has an operand which requires a gradient."""

    def record(self, call: Call, args: Arguments, operands: Sequence[Any], result: Any) -> None:
        """Give the result its history. The call's `tensors_at` are positions in `operands`."""

    def write(self, op: Any, target: Tensor, source: Tensor) -> None:
        """Execute a write, and give the target its new history."""


tape: Tape


def register_tape(chosen: Tape) -> None:
    global tape
    tape = chosen


_SOURCE = """
def for_op(op, calls):
    def call_of(args):
        {arguments} = args
        operands = {operands}
{keys}
        return op._call_for(({key}), args)

    def apply(args):
        if thread.transforms:
            return op._transformed(args)
        {arguments} = args
        operands = {operands}
        has_history = is_captured = False
{keys_and_flags}
        key = {key}
        try:
            call = calls.get(key) or op._call_for(key, args)
        except TypeError:
            call = op._call_for(key, args)
        is_taped = has_history and thread.grad_enabled and op.differentiable
        if is_captured or thread.tracer is not None:
            return op._captured(call, args, operands, is_taped)
{execution}
        if is_taped:
            tape.record(call, args, operands, result)
        return result

    return apply, call_of
"""
_COMPUTE = """
if (deferral := thread.deferral) is None:
    result = (call.run or call.prepared())(args)
else:
    result = deferral.record(call.step or deferral.step_of(call), args, operands, is_taped)
"""
_VIEW = """
result = (call.run or call.prepared())(args)
if arg0._storage.made_as is not None and (deferral := thread.deferral) is not None:
    deferral.note_views(call.step or deferral.step_of(call), arg0, result)
"""
_FLAGS = """
if {tensor}._requires_grad or ({tensor}._view is not None and {tensor}._view.base._requires_grad):
    has_history = True
if {tensor}._storage.owner is not None:
    is_captured = True
"""
# For each treatment: how it makes its part of the key, where its tensor is at hand, and what that is called.
_KEYS: dict[Treatment, tuple[str, int, str]] = {
    "tensor": ("{key} = {arg}._layout", 0, "{arg}"),
    "optional": ("if {arg} is None:\n    {key} = None\nelse:\n    {key} = {arg}._layout", 4, "{arg}"),
    "tensor or number": (
        """
if type({arg}) is not Tensor and (type({arg}) in NOT_TENSORS or not isinstance({arg}, Tensor)):
    {key} = type({arg})
else:
    {key} = {arg}._layout""",
        4,
        "{arg}",
    ),
    "list": (
        """
{key} = None if {arg} is None else tuple([None if each is None else each._layout for each in {arg}])
for each in {arg} or ():
    if each is not None:""",
        8,
        "each",
    ),
    "loose": ("{key} = {arg} if type({arg}) is float and {arg} > 0 else exactly({arg})", 0, ""),
    "plain": ("", 0, ""),
}
NOT_TENSORS = frozenset([type(None), bool, int, float])
"""Types that `isinstance` is slow to refuse."""


@functools.cache
def _factory(treatments: tuple[Treatment, ...], is_view: bool) -> Callable[..., Any]:
    has_lists = "list" in treatments
    keys, keys_and_flags, parts = list[str](), list[str](), list[str]()
    for position, treatment in enumerate(treatments):
        names = {"arg": f"arg{position}", "key": f"key{position}"}
        source, depth, tensor = _KEYS[treatment]
        source, tensor = source.format(**names), tensor.format(**names)
        parts.append(names["key" if source else "arg"])
        listing = f"operands.append({tensor})" if has_lists and tensor else ""
        keys += source, textwrap.indent(listing, " " * depth)
        keys_and_flags += source, textwrap.indent(listing + (tensor and _FLAGS.format(tensor=tensor)), " " * depth)
    text = _SOURCE.format(
        arguments="".join([f"arg{position}, " for position in range(len(treatments))]) or "()",
        operands="[]" if has_lists else "args",
        key="".join([f"{part}, " for part in parts]) or "()",
        keys=textwrap.indent("\n".join(keys), " " * 8),
        keys_and_flags=textwrap.indent("\n".join(keys_and_flags), " " * 8),
        execution=textwrap.indent(_VIEW if is_view else _COMPUTE, " " * 8),
    )
    made: dict[str, Any] = {}
    exec(compile(text, "<rushlight dispatch>", "exec"), globals(), made)
    return made["for_op"]


def functions_for(op: Any) -> tuple[Run, Callable[[Arguments], Call]]:
    """The op's `apply` and its `call_of`."""
    return _factory(op._treatments, op.is_view)(op, op._calls)
