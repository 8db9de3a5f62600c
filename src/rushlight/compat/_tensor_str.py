"""Options for printing that last for a block."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rushlight._core import printing

__all__ = ["printoptions"]


@contextmanager
def printoptions(**options: Any) -> Iterator[None]:
    """A context with the arguments of `set_printoptions`."""
    before = printing._options
    printing.set_printoptions(**options)
    try:
        yield
    finally:
        printing.set_printoptions(**before._asdict())
