"""The error for an op that an exporter has no form for."""

from __future__ import annotations

from rushlight._core.errors import UnsupportedError
from rushlight._ir.graph import Node


def missing(node: Node, lack: str) -> UnsupportedError:
    """Names the op as users know it, and the line that called it."""
    error = UnsupportedError(f"{node.op.known_as or node.op.name.lstrip('_')} {lack}")
    error.location = node.location or error.location
    return error
