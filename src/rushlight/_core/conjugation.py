"""The storage behind `conj()`, which is a view."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core.dtypes import DType
from rushlight._core.layout import Layout, layout
from rushlight._core.storage import Array, Storage


class Conjugated(Storage):
    """The memory of another storage, seen with each imaginary part negated. Every read and write does that anew.

    It has no memory itself, so its tensors keep no window. A real one is a view of the parts: odd places are imaginary.
    """

    __slots__ = ("_dtype", "source")

    def __init__(self, source: Storage, dtype: DType) -> None:
        super().__init__(None, source.owner)
        self.source, self._dtype = source, dtype

    def __reduce__(self) -> tuple[Any, ...]:
        return Storage, (np.array(self.array),)

    @property
    def array(self) -> Array | None:
        """A read-only copy."""
        memory = self.source.array
        if memory is None:
            return None
        parts = self._dtype.to_real() if memory.nbytes % self._dtype.itemsize else self._dtype
        return self.elements(layout((memory.nbytes // parts.itemsize,), parts), 0)

    @property
    def nbytes(self) -> int:
        return self.source.nbytes

    def elements(self, seen: Layout, offset: int) -> Array | None:
        """A read-only copy of what a tensor with this layout and offset holds now."""
        if self.source.array is None:
            return None
        copy = np.asarray(conjugate(self.source.window(seen, offset), seen, offset))
        copy.flags.writeable = False
        return copy

    def store(self, values: Array, seen: Layout, offset: int) -> None:
        assert self.source.array is not None  # which waits for pending ops
        window: Any = self.source.window(seen, offset)
        np.copyto(window, conjugate(values.astype(window.dtype), seen, offset))


def origin(storage: Storage) -> Storage:
    """The storage that has the memory, or the cell in a trace."""
    return storage.source if type(storage) is Conjugated else storage


def signs(seen: Layout, offset: int) -> Array:
    """For a view of the parts of complex numbers, 1 at each real one and -1 at each imaginary. It broadcasts."""
    steps = [np.arange(size if stride % 2 else 1) for size, stride in zip(seen.shape, seen.strides, strict=True)]
    return np.asarray(1 - 2 * (sum(np.ix_(*steps), offset) % 2), seen.dtype._numpy)


def conjugate(values: Any, seen: Layout, offset: int) -> Any:
    return np.conjugate(values) if seen.dtype.is_complex else values * signs(seen, offset)
