"""The error for an op that an exporter has no form for."""

from __future__ import annotations

from rushlight._core.errors import UnsupportedError
from rushlight._ir.graph import Node

_KNOWN_AS = {
    "_ranking": "sort, argsort or topk",
    "_place_of_rank": "kthvalue or median",
    "_middle": "median",
    "_substitute": "solve_triangular",
    "_unwind": "the gradient of a loop",
}


def missing(node: Node, lack: str) -> UnsupportedError:
    """Names the op as users know it, and the line that called it."""
    error = UnsupportedError(f"{_KNOWN_AS.get(node.op.name, node.op.name.lstrip('_'))} {lack}")
    error.location = node.location or error.location
    return error
