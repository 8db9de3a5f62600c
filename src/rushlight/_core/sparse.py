"""The storage of a sparse tensor, which is a few dense tensors. Its ops are in `_ops/sparse`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

from rushlight._core.device import StorageLayout
from rushlight._core.errors import UnsupportedError
from rushlight._core.interpreters import Arguments, thread
from rushlight._core.layout import Shape, layout
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, make_tensor


class SparseForm(NamedTuple):
    """All that a sparse tensor is besides its parts."""

    format: StorageLayout
    shape: Shape
    is_coalesced: bool  # whether the entries are in order, with no two in one place


class _NotDenseError(UnsupportedError, TypeError):
    """PyTorch raises a TypeError from `numpy()`, and a RuntimeError from the others."""


class _SparseRules:
    """The owner of every sparse storage. Dispatch tests for an owner anyway, so dense ops pay nothing for it."""

    serial: Any = math.inf

    def apply(self, op: Any, args: Arguments) -> Any:
        return op.apply_sparse(args)


_RULES = _SparseRules()


class SparseStorage(Storage):
    """It has no memory and never changes. `parts` are its indices and then its values, as aliases that no user has."""

    __slots__ = ("_maker", "form", "format", "parts")

    def __init__(self, form: SparseForm, parts: tuple[Tensor, ...]) -> None:
        super().__init__(None, _RULES)
        self.form, self.format, self.parts = form, form.format, parts
        self._maker = thread.tracer and thread.tracer.serial

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseStorage, (self.form, self.parts)

    @property
    def device(self) -> Any:  # type: ignore[override]
        return self.parts[-1].device

    def refuse_reading(self, through: str) -> NoReturn:
        raise _NotDenseError(f"{through} needs a dense tensor, got one of layout {self.format}; use to_dense() first")

    def is_made_by(self, tracer: Any) -> bool:
        """Whether it was made while that tracer was recording."""
        return tracer is not None and self._maker == tracer.serial


def sparse_tensor(form: SparseForm, parts: Iterable[Tensor]) -> Tensor:
    """A tensor with no history. Its strides are zero, as in PyTorch."""
    storage = SparseStorage(form, tuple(parts))
    values = storage.parts[-1]._layout
    return make_tensor(storage, layout(form.shape, values.dtype, (0,) * len(form.shape), values.device), 0, None)


Forms = tuple[SparseForm | None, ...]


def flatten_sparse(tensors: Iterable[Tensor]) -> tuple[list[Tensor], Forms]:
    """The tensors with each sparse one replaced by its parts, and the form of each, or None if it is dense."""
    flat: list[Tensor] = []
    forms: list[SparseForm | None] = []
    for tensor in tensors:
        if type(storage := tensor._storage) is SparseStorage:
            flat += storage.parts
            forms.append(storage.form)
        else:
            flat.append(tensor)
            forms.append(None)
    return flat, tuple(forms)


def unflatten_sparse(flat: Iterator[Tensor], forms: Sequence[SparseForm | None]) -> list[Tensor]:
    """The inverse, which takes only as many tensors as it needs."""
    return [
        next(flat)
        if form is None
        else sparse_tensor(form, [next(flat) for _ in range(2 if form.format is StorageLayout.sparse_coo else 3)])
        for form in forms
    ]
