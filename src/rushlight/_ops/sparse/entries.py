"""Taking a sparse tensor apart and making one. All other ops are dense ops between the two.

The gradient of a sparse tensor is a tensor of its shape. It is usually sparse, with the same entries.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import observers
from rushlight._core.device import StorageLayout
from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import thread, using
from rushlight._core.layout import Shape
from rushlight._core.op import Function, needs_tape
from rushlight._core.sparse import SparseForm, SparseStorage, sparse_tensor
from rushlight._core.tensor import Tensor
from rushlight._ops.gather_scatter import Indices, _gather
from rushlight._ops.pointwise.selection import keep
from rushlight._ops.shape.cat_split import cat, stack
from rushlight._ops.shape.views import detach
from rushlight._ops.sparse.duplicates import is_last, keys_of, ranks_of, summed
from rushlight._ops.sparse.rules import TapedOp, is_sparse, unsupported

COO, CSR, CSC = StorageLayout.sparse_coo, StorageLayout.sparse_csr, StorageLayout.sparse_csc


def storage_of(x: Tensor) -> SparseStorage:
    assert type(x._storage) is SparseStorage
    return x._storage


def form_of(x: Tensor) -> SparseForm:
    return storage_of(x).form


def indices_of(x: Tensor) -> Indices:
    """The indices as they are stored."""
    return storage_of(x).parts[:-1]


def nnz_of(x: Tensor) -> int:
    return len(storage_of(x).parts[-1])


def sparse_dim_of(x: Tensor) -> int:
    return x.ndim - storage_of(x).parts[-1].ndim + 1


def expanded_offsets(offsets: Tensor, count: int) -> Tensor:
    """For each of `count` entries, the row that compressed indices put it in."""
    starts = offsets[1:-1].long()
    return summed(starts.new_ones(starts.shape), starts, count + 1)[:count].cumsum(0)


def compressed(rows: Tensor, count: int) -> Tensor:
    """Where each of `count` rows starts, and the last ends, among entries that are in order."""
    return summed(rows.new_ones(rows.shape), rows + 1, count + 1).cumsum(0)


def _coordinates(indices: Indices, format: StorageLayout) -> Tensor:
    if format is COO:
        return indices[0]
    outer, inner = expanded_offsets(indices[0], len(indices[1])), indices[1].long()
    return stack((outer, inner) if format is CSR else (inner, outer))


def coordinates_of(x: Tensor) -> Tensor:
    """An int64 matrix with a row for each sparse dimension and a column for each entry, whatever the layout."""
    return _coordinates(indices_of(x), x.layout)


def are_same(first: Indices, second: Indices) -> bool:
    """Whether the indices are known to be equal, by being in the same memory."""
    return len(first) == len(second) and all(
        one._storage is other._storage and one._layout is other._layout and one._offset == other._offset
        for one, other in zip(first, second, strict=True)
    )


def values_at(source: Tensor, indices: Indices, form: SparseForm) -> Tensor:
    """What a tensor of any layout holds at the entries that these indices name."""
    if is_sparse(source) and form_of(source) == form and form.is_coalesced and are_same(indices_of(source), indices):
        return values_of(source)
    wanted = _coordinates(indices, form.format)
    if not is_sparse(source):
        return _gather(source, wanted.unbind()) if len(wanted) else source.expand(wanted.shape[1], *source.shape)
    if sparse_dim_of(source) != len(wanted):
        raise unsupported("mixing different numbers of sparse dimensions", source)
    count = nnz_of(source)
    ranks = ranks_of(keys_of(cat((coordinates_of(source), wanted), 1), form.shape))
    return _gather(summed(values_of(source), ranks[:count], len(ranks)), (ranks[count:],))


def by_entry(vector: Tensor, values: Tensor) -> Tensor:
    """A vector with an element for each entry, shaped to broadcast with their values."""
    return vector.view(len(vector), *[1] * (values.ndim - 1))


def _assemble(values: Tensor, indices: Indices, form: SparseForm) -> Tensor:
    """The sparse tensor with these parts, whose memory it shares."""
    kept = values if thread.transforms else detach.apply((values,))  # a transform follows the values themselves
    return sparse_tensor(form, (*[detach.apply((each,)) for each in indices], kept))


assemble = TapedOp(
    "_sparse_tensor(Tensor values, Tensor[] indices, Any form) -> Tensor",
    _assemble,
    {"values": lambda grad, indices, form: values_at(grad, indices, form)},
)


def coo(coordinates: Tensor, values: Tensor, shape: Sequence[int], is_coalesced: bool = False) -> Tensor:
    return assemble(values, (coordinates,), SparseForm(COO, tuple(shape), is_coalesced or len(values) < 2))


def with_values(x: Tensor, values: Tensor) -> Tensor:
    """A tensor with the same entries, and these values."""
    shape: Shape = (*x._layout.shape[: sparse_dim_of(x)], *values.shape[1:])
    return assemble(values, indices_of(x), form_of(x)._replace(shape=shape))


def _values_vjp(grad: Tensor, indices: Indices, form: SparseForm) -> Tensor:
    """Each of the entries in one place has that place's whole gradient, so only one of them may keep it."""
    if not form.is_coalesced:
        grad = keep(by_entry(is_last(keys_of(indices[0], form.shape)), grad), grad)
    return assemble(grad, indices, form)


_values = TapedOp(
    "_sparse_values(Tensor self, Tensor[] indices, Any form) -> Tensor",
    lambda x, indices, form: detach.apply((storage_of(x).parts[-1],)),
    {"self": _values_vjp},
)


def values_of(x: Tensor) -> Tensor:
    """The values, with the tensor's history. Unless it is coalesced, only what is linear in them may use this."""
    storage = storage_of(x)
    if not (x._requires_grad and thread.grad_enabled):
        return storage.parts[-1]
    if _sees_all_of_gradient(x) or not storage.is_made_by(thread.observer):
        observers.unreplayable("it takes the gradient of a sparse tensor that it does not make from dense values")
    with using(transforms=()):
        return _values(x, storage.parts[:-1], storage.form)


def _sees_all_of_gradient(x: Tensor) -> bool:
    """Whether the gradient at places with no entry can be seen. That of `assemble` drops it."""
    return x._requires_grad and (x._node is None or x._node.function is not assemble)


class _Unmasked(TapedOp):
    def is_recorded(self, tensors: Sequence[Tensor]) -> bool:
        if not any(is_sparse(each) and _sees_all_of_gradient(each) for each in tensors):
            return False
        observers.unreplayable("it takes the gradient of a sparse tensor that it does not make from dense values")
        return True


def unmasked(schema: str, **vjp: Function) -> Callable[[Function], TapedOp]:
    """Declare a linear op whose gradient may be dense, as PyTorch's is. It is computed only where that can be seen."""
    return lambda function: _Unmasked(schema, function, vjp)


def become(x: Tensor, other: Tensor) -> Tensor:
    """Give a sparse tensor the entries of another, in place."""
    check_unrecorded(x, other)
    return _repointed(x, other)


def reformed(x: Tensor, **fields: Any) -> Tensor:
    """Change fields of a sparse tensor's form, in place."""
    if "shape" in fields:
        check_unrecorded(x)
    return _repointed(x, sparse_tensor(form_of(x)._replace(**fields), storage_of(x).parts))


def _repointed(x: Tensor, other: Tensor) -> Tensor:
    observers.restructure(x)
    x._point_at(other)
    x._version_counter[0] += 1
    return x


def check_unrecorded(*operands: Any) -> None:
    if thread.grad_enabled and needs_tape([each for each in operands if isinstance(each, Tensor)]):
        raise AutogradError("a sparse tensor cannot be modified in place while gradients are recorded")
