"""The methods of sparse tensors. `_ops/sparse` does the work, and is imported only when one of them needs it."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import Any

from rushlight._core.device import StorageLayout
from rushlight._core.errors import DomainError, ShapeError
from rushlight._core.methods import method, query
from rushlight._core.op import register_sparse_rules
from rushlight._core.tensor import Tensor

_COO, _CSR, _CSC = StorageLayout.sparse_coo, StorageLayout.sparse_csr, StorageLayout.sparse_csc


def sparse_ops() -> ModuleType:
    from rushlight._ops import sparse

    return sparse


register_sparse_rules(lambda op, args: sparse_ops().rules.apply(op, args))


def _parts(x: Tensor, name: str, *layouts: StorageLayout) -> tuple[Tensor, ...]:
    if x.layout not in layouts:
        raise DomainError(f"{name}() needs a tensor of layout {' or '.join(map(str, layouts))}, got {x.layout}")
    return x._storage.parts  # type: ignore[attr-defined]


def _check_coalesced(x: Tensor, name: str) -> None:
    if x.layout is _COO and not is_coalesced(x):
        raise DomainError(f"{name}() needs a coalesced tensor, and this one may repeat an index; call coalesce() first")


def is_sparse_csr(self: Tensor) -> bool:
    """Whether the layout is `sparse_csr`."""
    return self._storage.format is _CSR


query(property(is_sparse_csr))


@method
def is_coalesced(self: Tensor) -> bool:
    """Whether the entries of a COO tensor are known to be in order, with no two in one place."""
    _parts(self, "is_coalesced", _COO)
    return self._storage.form.is_coalesced  # type: ignore[attr-defined]


@method
def coalesce(self: Tensor) -> Tensor:
    """The COO tensor with its entries in order, and those in one place added up."""
    return self if is_coalesced(self) else sparse_ops().conversions.coalesced(self)


@method
def _coalesced_(self: Tensor, coalesced: bool) -> Tensor:
    """Declare whether a COO tensor is coalesced."""
    return self if is_coalesced(self) == coalesced else sparse_ops().entries.reformed(self, is_coalesced=coalesced)


@method
def sparse_resize_(self: Tensor, size: Sequence[int], sparse_dim: int, dense_dim: int) -> Tensor:
    """Enlarge the sparse dimensions of a COO tensor."""
    _parts(self, "sparse_resize_", _COO)
    kept = (sparse_dim, dense_dim, len(size)) == (self.sparse_dim(), self.dense_dim(), self.ndim)
    if not kept or tuple(size[sparse_dim:]) != self.shape[sparse_dim:] or any(map(int.__lt__, size, self.shape)):
        raise ShapeError(f"only sparse dimensions can change, and only grow, got {tuple(size)} for {tuple(self.shape)}")
    return sparse_ops().entries.reformed(self, shape=tuple(size))


@method
def indices(self: Tensor) -> Tensor:
    """Those of a coalesced COO tensor, with a row for each sparse dimension and a column for each entry."""
    _check_coalesced(self, "indices")
    return _parts(self, "indices", _COO)[0].detach()


@method
def _indices(self: Tensor) -> Tensor:
    """`indices`, whether or not the tensor is coalesced."""
    return _parts(self, "_indices", _COO)[0].detach()


@method
def _values(self: Tensor) -> Tensor:
    """`values` without history, whether or not the tensor is coalesced."""
    return _parts(self, "_values", _COO)[-1].detach()


@method
def values(self: Tensor) -> Tensor:
    """Those of a sparse tensor's entries, in its memory. A COO tensor must be coalesced."""
    _parts(self, "values", _COO, _CSR, _CSC)
    _check_coalesced(self, "values")
    stored = sparse_ops().entries.values_of(self)
    return stored.view(stored.shape)


@method
def crow_indices(self: Tensor) -> Tensor:
    """Where the entries of each row of a CSR matrix start, and those of the last end."""
    return _parts(self, "crow_indices", _CSR)[0].detach()


@method
def col_indices(self: Tensor) -> Tensor:
    """The column of each entry of a CSR matrix."""
    return _parts(self, "col_indices", _CSR)[1].detach()


@method
def ccol_indices(self: Tensor) -> Tensor:
    """Where the entries of each column of a CSC matrix start, and those of the last end."""
    return _parts(self, "ccol_indices", _CSC)[0].detach()


@method
def row_indices(self: Tensor) -> Tensor:
    """The row of each entry of a CSC matrix."""
    return _parts(self, "row_indices", _CSC)[1].detach()


@method
def _nnz(self: Tensor) -> int:
    """The number of entries that a sparse tensor stores."""
    return len(_parts(self, "_nnz", _COO, _CSR, _CSC)[-1])


@method
def sparse_dim(self: Tensor) -> int:
    """The number of leading dimensions that a sparse tensor's indices cover."""
    return 0 if self.layout is StorageLayout.strided else sparse_ops().entries.sparse_dim_of(self)


@method
def dense_dim(self: Tensor) -> int:
    """The number of dimensions after the sparse ones."""
    return self.ndim - sparse_dim(self)


@method
def to_dense(self: Tensor) -> Tensor:
    """The tensor with all its elements in memory, which is itself unless it is sparse."""
    return self if self.layout is StorageLayout.strided else sparse_ops().conversions.to_dense(self)


@method
def to_sparse(
    self: Tensor, sparse_dim: int | None = None, *, layout: StorageLayout | None = None, dense_dim: int | None = None
) -> Tensor:
    """The elements that are not zero, in a sparse layout, by default COO. Either count of dimensions may be given."""
    count: Any = sparse_dim if dense_dim is None else self.ndim - dense_dim
    return sparse_ops().conversions.to_sparse(self, layout or _COO, count)


@method
def to_sparse_coo(self: Tensor) -> Tensor:
    """`to_sparse` in the COO layout."""
    return to_sparse(self)


@method
def to_sparse_csr(self: Tensor, dense_dim: int | None = None) -> Tensor:
    """`to_sparse` in compressed rows."""
    return to_sparse(self, layout=_CSR, dense_dim=dense_dim)


@method
def to_sparse_csc(self: Tensor, dense_dim: int | None = None) -> Tensor:
    """`to_sparse` in compressed columns."""
    return to_sparse(self, layout=_CSC, dense_dim=dense_dim)


@method
def sparse_mask(self: Tensor, mask: Tensor) -> Tensor:
    """A sparse tensor with the indices of `mask`, and this tensor's values there."""
    return sparse_ops().conversions.sparse_mask(self, mask)
