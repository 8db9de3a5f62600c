"""Making sparse tensors from indices and values. The indices are always checked, as dense ops check theirs."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes, observers
from rushlight._core.call_hook import overridable
from rushlight._core.device import Device, StorageLayout
from rushlight._core.dtypes import DType
from rushlight._core.errors import DeviceError, DTypeError, ShapeError
from rushlight._core.layout import Shape
from rushlight._core.op import Op
from rushlight._core.registry import OPS
from rushlight._core.sparse import SparseForm
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check
from rushlight._ops.shape.cat_split import stack
from rushlight._ops.sparse.conversions import check_layout
from rushlight._ops.sparse.duplicates import keys_of
from rushlight._ops.sparse.entries import (
    COO,
    CSC,
    CSR,
    assemble,
    become,
    compressed,
    coo,
    coordinates_of,
    expanded_offsets,
    form_of,
    indices_of,
    sparse_dim_of,
)
from rushlight._ops.sparse.rules import RULES, is_sparse, rule, unsupported
from rushlight._ops.tensor.construction import as_tensor
from rushlight._ops.tensor.creation import zeros

_Device = Device | str | None


class check_sparse_tensor_invariants(contextlib.ContextDecorator):
    """Set the default of the constructors' `check_invariants`, for a block, for a function or for good.

    That checks the order of the indices. Their range is always checked.
    """

    _is_on = False

    def __init__(self, enable: bool = True) -> None:
        self._wanted = enable
        self._previous: list[bool] = []

    def __enter__(self) -> None:
        self._previous.append(self.is_enabled())
        check_sparse_tensor_invariants._is_on = self._wanted

    def __exit__(self, *_: object) -> None:
        check_sparse_tensor_invariants._is_on = self._previous.pop()

    @staticmethod
    def is_enabled() -> bool:
        """Whether the order is checked by default."""
        return check_sparse_tensor_invariants._is_on

    @staticmethod
    def enable() -> None:
        """Check the order by default."""
        check_sparse_tensor_invariants._is_on = True

    @staticmethod
    def disable() -> None:
        """Do not check the order by default."""
        check_sparse_tensor_invariants._is_on = False


def no_entries(shape: Shape, layout: StorageLayout, dtype: Any, device: Any, sparse_dim: int | None = None) -> Tensor:
    """A sparse tensor of zeros."""
    check_layout(layout)
    sparse_dim = len(shape) if sparse_dim is None else sparse_dim
    values = zeros((0, *shape[sparse_dim:]), dtype=dtype, device=device)
    if layout is COO:
        return coo(values.new_zeros((sparse_dim, 0), dtype=dtypes.int64), values, shape)
    if sparse_dim != 2:
        raise unsupported(f"{layout} with {sparse_dim} sparse dimensions in place of 2")
    indices = tuple([values.new_zeros(size, dtype=dtypes.int64) for size in (shape[layout is CSC] + 1, 0)])
    return assemble(values, indices, SparseForm(layout, tuple(shape), True))


def _declare_factory(op: Op) -> None:
    def make(*args: Any) -> Tensor:
        given = {arg.name: value for arg, value in zip(op.schema.args, args, strict=True)}
        like: Any = given.get("self")
        dtype, device = (given[name] or getattr(like, name, None) for name in ("dtype", "device"))
        layout = given["layout"] or like.layout
        shape = like._layout.shape if (size := given.get("size")) is None else size
        if layout is StorageLayout.strided:
            return zeros(shape, dtype=dtype, device=device)
        return no_entries(
            shape, layout, dtype, device, sparse_dim_of(like) if is_sparse(like) and size is None else None
        )

    RULES[op] = make


for _name in ("zeros", "empty", "zeros_like", "empty_like", "new_zeros", "new_empty"):
    _declare_factory(OPS[_name])


@rule("zero_")
def _zero_(x: Tensor) -> Tensor:
    return become(x, no_entries(x._layout.shape, x.layout, x.dtype, x.device, sparse_dim_of(x)))


def _as_values(values: Any, dtype: DType | None, device: _Device, pin_memory: bool) -> Tensor:
    if pin_memory:
        raise DeviceError("pin_memory=True needs a GPU")
    tensor = as_tensor(values, dtype=dtype, device=device)
    return tensor if tensor.ndim else tensor.view(1)


def _extent(indices: Tensor) -> int:
    return int(indices.max()) + 1 if indices.numel() else 0


def _check_range(indices: Tensor, dim: int, size: int) -> None:
    message = f"index {{}} is out of bounds for dimension {dim} with size {size}"
    check((indices >= 0) & (indices < size), indices, message, False)


def _checked_shape(size: Sequence[int], sparse_dim: int, values: Tensor, count: int) -> Shape:
    shape = tuple(map(int, size))
    if len(values) != count:
        raise ShapeError(f"expected a value for each of {count} indices, got {len(values)}")
    if len(shape) < sparse_dim or shape[sparse_dim:] != values.shape[1:]:
        raise ShapeError(
            f"{sparse_dim} sparse dimensions and values of shape {tuple(values.shape)} do not make the size {shape}"
        )
    return shape


def check_indices(x: Tensor, must_be_in_order: bool | None = None) -> None:
    """Refuse indices that are out of range, and if asked, those that are not in the order that the tensor claims."""
    indices, shape, is_transposed = indices_of(x), x._layout.shape, x.layout is CSC
    if x.layout is COO:
        for dim, row in enumerate(indices[0]):
            _check_range(row, dim, shape[dim])
    else:
        offsets, inner = indices
        message = f"the compressed indices must rise from 0 to {len(inner)}, got {{}}"
        check(offsets[:1] == 0, offsets[:1], message, False)
        check(offsets[1:] >= offsets[:-1], offsets[1:], message, False)
        check(offsets[-1:] == len(inner), offsets[-1:], message, False)
        _check_range(inner, int(not is_transposed), shape[not is_transposed])
    if must_be_in_order and form_of(x).is_coalesced:
        keys = keys_of(coordinates_of(x).flip(0), shape[1::-1]) if is_transposed else keys_of(coordinates_of(x), shape)
        check(keys[1:] > keys[:-1], keys[1:], "the indices must be in order, with no two entries in one place", False)


def _finished(x: Tensor, check_invariants: bool | None, requires_grad: bool) -> Tensor:
    if check_invariants is None:
        check_invariants = observers.choice(check_sparse_tensor_invariants.is_enabled)
    check_indices(x, check_invariants)
    return x.requires_grad_() if requires_grad else x


def unchecked_coo(
    indices: Tensor, values: Tensor, size: Sequence[int] | None, is_coalesced: bool | None = None
) -> Tensor:
    """It checks only shapes, so the elements may come later."""
    if indices.ndim != 2 or indices.dtype is not dtypes.int64:
        raise ShapeError(f"the indices must be int64 with a row for each sparse dimension, got {indices._layout}")
    size = (*map(_extent, indices), *values.shape[1:]) if size is None else size
    return coo(indices, values, _checked_shape(size, len(indices), values, indices.shape[1]), bool(is_coalesced))


def unchecked_compressed(
    layout: StorageLayout | None, offsets: Tensor, inner: Tensor, values: Tensor, size: Sequence[int] | None
) -> Tensor:
    """The same for the compressed layouts."""
    if layout is not CSR and layout is not CSC:
        raise unsupported(f"the compressed layout {layout}")
    if offsets.ndim != 1 or inner.ndim != 1:
        raise unsupported(f"a batch of matrices in {layout}")
    if not {offsets.dtype, inner.dtype} <= {dtypes.int32, dtypes.int64}:
        raise DTypeError(f"the indices must be torch.int64 or torch.int32, got {offsets.dtype} and {inner.dtype}")
    if size is None:
        size = (*(len(offsets) - 1, _extent(inner))[:: 1 if layout is CSR else -1], *values.shape[1:])
    shape = _checked_shape(size, 2, values, len(inner))
    if len(offsets) != (count := shape[layout is CSC] + 1):
        raise ShapeError(f"the size {shape} needs {count} compressed indices, got {len(offsets)}")
    return assemble(values, (offsets, inner), SparseForm(layout, shape, True))


@overridable
def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Sequence[int] | None = None,
    *,
    dtype: DType | None = None,
    device: _Device = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Tensor:
    """The tensor with `values[k]` at `indices[:, k]` and zeros elsewhere. Values in one place add up.

    `size` is by default the least that holds them. Given only a size, it makes a tensor of zeros.
    """
    if values is None:
        return _finished(no_entries(tuple(indices if size is None else size), COO, dtype, device), False, requires_grad)
    values = _as_values(values, dtype, device, pin_memory)
    indices = as_tensor(indices, dtype=dtypes.int64, device=values.device)
    return _finished(unchecked_coo(indices, values, size, is_coalesced), check_invariants, requires_grad)


@overridable
def sparse_compressed_tensor(
    compressed_indices: Any,
    plain_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: DType | None = None,
    layout: StorageLayout | None = None,
    device: _Device = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> Tensor:
    """`sparse_csr_tensor` or `sparse_csc_tensor`, as `layout` says."""
    values = _as_values(values, dtype, device, pin_memory)
    offsets, inner = (
        as_tensor(each, dtype=None if hasattr(each, "dtype") else dtypes.int64, device=values.device)
        for each in (compressed_indices, plain_indices)
    )
    return _finished(unchecked_compressed(layout, offsets, inner, values, size), check_invariants, requires_grad)


def sparse_csr_tensor(
    crow_indices: Any, col_indices: Any, values: Any, size: Sequence[int] | None = None, **options: Any
) -> Tensor:
    """The matrix whose row i has the entries from `crow_indices[i]` to `crow_indices[i + 1]`, in `col_indices`."""
    return sparse_compressed_tensor(crow_indices, col_indices, values, size, layout=CSR, **options)


def sparse_csc_tensor(
    ccol_indices: Any, row_indices: Any, values: Any, size: Sequence[int] | None = None, **options: Any
) -> Tensor:
    """The matrix whose column j has the entries from `ccol_indices[j]` to `ccol_indices[j + 1]`, in `row_indices`."""
    return sparse_compressed_tensor(ccol_indices, row_indices, values, size, layout=CSC, **options)


def legacy_coo(arguments: Sequence[Any], dtype: DType, device: _Device) -> Tensor:
    """What `sparse.FloatTensor` and `new` make, from sizes or from indices, values and perhaps a size."""
    if arguments and isinstance(arguments[0], Tensor):
        if arguments[1].dtype is not dtype:
            raise DTypeError(f"expected values of {dtype}, got {arguments[1].dtype}")
        return sparse_coo_tensor(*arguments, device=device)
    sizes = arguments[0] if len(arguments) == 1 and isinstance(arguments[0], Sequence) else arguments
    return no_entries(tuple(sizes) or (0,), COO, dtype, device)


def _convert_indices_from_coo_to_csr(input: Tensor, size: int, *, out_int32: bool = False) -> Tensor:
    """The compressed form of row indices that are in order."""
    _check_range(input, 0, size)
    return compressed(input.long(), size).to(dtypes.int32 if out_int32 else dtypes.int64)


def _convert_indices_from_csr_to_coo(
    crow_indices: Tensor, col_indices: Tensor, *, out_int32: bool = False, transpose: bool = False
) -> Tensor:
    """The row and the column of each entry, as the two rows of a matrix."""
    _check_range(crow_indices, 0, len(col_indices) + 1)
    pair = expanded_offsets(crow_indices, len(col_indices)), col_indices.long()
    return stack(pair[::-1] if transpose else pair).to(dtypes.int32 if out_int32 else dtypes.int64)
