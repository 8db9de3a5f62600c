"""Options for printing, and the parts of a tensor's text."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rushlight._core import printing
from rushlight._core.tensor import Tensor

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


class _CurrentOptions:
    def __getattr__(self, name: str) -> Any:
        return getattr(printing._options, name)

    def __setattr__(self, name: str, value: Any) -> None:
        printing.set_printoptions(**printing._options._asdict() | {name: value})


PRINT_OPTS = _CurrentOptions()


def _tensor_str(self: Tensor, indent: int) -> str:
    """The elements in their brackets, for a text in which they start at this column."""
    values = self._elements("_tensor_str")
    return printing._Grid(values, self.dtype, printing._options, indent).render() if values.size else "[]"
