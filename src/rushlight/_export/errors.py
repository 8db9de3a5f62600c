"""The errors of an export."""

from __future__ import annotations

import sys
from typing import Any

from rushlight._core.errors import CaptureError, UnsupportedError
from rushlight._core.location import Location, user_frame, user_location
from rushlight._core.op import Composite, Op
from rushlight._ir.graph import Node

_CALLS = Op.apply.__code__, Composite.apply.__code__


def refusal(reason: str, location: Location | None = None) -> CaptureError:
    error = CaptureError(f"the model cannot be exported, because {reason}")
    error.location = location or error.location
    return error


class CallLocation(Location):
    """A line of the user's, and the public op that it was in."""

    called: str


def call_location() -> Location | None:
    """The user's line. The op is the outermost on the stack, so it is the one that the line or its module calls."""
    outer, called = user_frame(), None
    frame: Any = sys._getframe(1)
    while frame is not outer:
        if frame.f_code in _CALLS and not (name := frame.f_locals["self"].name).startswith("_"):
            called = name
        frame = frame.f_back
    if outer is None or called is None:
        return user_location()
    location = CallLocation(outer.f_code.co_filename, outer.f_lineno)
    location.called = called
    return location


def missing(node: Node, lack: str) -> UnsupportedError:
    """The error for an op that an exporter has no form for. It names the op that the user called, and its line."""
    own = node.op.known_as or node.op.name.lstrip("_")
    called = getattr(node.location, "called", own)
    error = UnsupportedError(f"{called} {lack}" if called in own else f"{called} uses {own}, which {lack}")
    error.location = node.location or error.location
    return error
