"""How large a graph may be compiled."""

from __future__ import annotations

from rushlight._core.errors import CaptureError

MOST_NODES = 100_000
"""Planning this many takes about 20 seconds."""


def too_large() -> str:
    """A clause that says why, and what to do."""
    return (
        f"it has more than {MOST_NODES:,} ops, the most that can be compiled; a Python loop is unrolled, "
        "so compile only its body, or write it with rushlight.scan or rushlight.while_loop"
    )


def check_size(nodes: int) -> None:
    if nodes > MOST_NODES:
        raise CaptureError(f"the graph is refused, because {too_large()}")
