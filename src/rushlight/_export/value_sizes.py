"""Sizes that an exported model takes from a tensor's value, as it must for the longest of packed sequences."""

from __future__ import annotations

from rushlight._core.declare import primitive
from rushlight._core.storage import Array


@primitive(
    "_give_size(Tensor size, int root) -> ()", infer=lambda *_: (), has_effect=True, known_as="a packed sequence"
)
def give_size(size: Array, root: int) -> tuple[()]:
    """From here on, the graph's symbol of this number has the value of a positive int64."""
    return ()
