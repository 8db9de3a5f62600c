"""Changing a sparse tensor's layout, dtype or device, copying it, and printing it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.device import CPU, META, StorageLayout
from rushlight._core.errors import ShapeError
from rushlight._core.interpreters import thread
from rushlight._core.op import Composite
from rushlight._core.printing import format_sparse
from rushlight._core.registry import OPS
from rushlight._core.sparse import SparseForm, sparse_tensor
from rushlight._core.tensor import Tensor
from rushlight._ops.gather_scatter import _scatter
from rushlight._ops.shape.copies import clone_as
from rushlight._ops.shape.views import detach
from rushlight._ops.sparse.duplicates import keys_of, numbering, ranks_of, summed
from rushlight._ops.sparse.entries import (
    COO,
    CSC,
    CSR,
    assemble,
    become,
    compressed,
    coo,
    coordinates_of,
    form_of,
    indices_of,
    nnz_of,
    sparse_dim_of,
    storage_of,
    unmasked,
    values_at,
    values_of,
)
from rushlight._ops.sparse.rules import RULES, TapedOp, is_sparse, rule, unsupported

PART_NAMES = {COO: ("indices",), CSR: ("crow_indices", "col_indices"), CSC: ("ccol_indices", "row_indices")}


def _merged(coordinates: Tensor, values: Tensor, shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The entries in row-major order, with those in one place added up."""
    if len(values) < 2 or values.is_meta:
        return coordinates, values
    ranks = ranks_of(keys_of(coordinates, tuple(shape)))
    count = int(ranks.max()._elements("coalesce(), whose result's size depends on them")) + 1
    sources = _scatter(ranks.new_zeros(count), (ranks,), numbering(ranks), False)
    return coordinates.index_select(1, sources), summed(values, ranks, count)


@unmasked("_to_layout(Tensor self, Layout layout, bool coalesces) -> Tensor", self=lambda grad: grad)
def _in_layout(x: Tensor, layout: StorageLayout, coalesces: bool) -> Tensor:
    coordinates, values, shape = coordinates_of(x), values_of(x), x._layout.shape
    is_sorted = form_of(x).is_coalesced and (x.layout is CSC) == (layout is CSC)
    if layout is COO and not coalesces:
        return coo(coordinates, values, shape, is_sorted)
    if layout is not COO and len(coordinates) != 2:
        raise unsupported(f"{layout} with {len(coordinates)} sparse dimensions in place of 2", x)
    outermost = shape
    if layout is CSC:
        coordinates, outermost = coordinates.flip(0), shape[1::-1]
    if not is_sorted:
        coordinates, values = _merged(coordinates, values, outermost)
    if layout is COO:
        return coo(coordinates, values, shape, True)
    indices = compressed(coordinates[0], outermost[0]), coordinates[1]
    return assemble(values, indices, SparseForm(layout, shape, True))


def check_layout(layout: StorageLayout) -> None:
    if layout not in PART_NAMES:
        raise unsupported(f"the layout {layout}")


def in_layout(x: Tensor, layout: StorageLayout) -> Tensor:
    check_layout(layout)
    return x if x.layout is layout else _in_layout(x, layout, False)


def coalesced(x: Tensor) -> Tensor:
    """The tensor with its entries in order and no two in one place, as those of a compressed layout always are."""
    return x if form_of(x).is_coalesced else _in_layout(x, COO, True)


def to_dense(x: Tensor) -> Tensor:
    shape = x._layout.shape
    places = keys_of(coordinates_of(x), shape)
    return summed(values_of(x), places, math.prod(shape[: sparse_dim_of(x)])).view(shape)


def _nonzeros(x: Tensor, sparse_dim: int) -> Tensor:
    present = (x != 0).reshape(*x.shape[:sparse_dim], math.prod(x.shape[sparse_dim:])).any(-1)
    coordinates = present.nonzero().t().contiguous()
    form = SparseForm(COO, x._layout.shape, True)
    return assemble(values_at(x, (coordinates,), form).contiguous(), (coordinates,), form)


_to_sparse = TapedOp(
    "_to_sparse(Tensor self, int sparse_dim) -> Tensor", _nonzeros, {"self": lambda grad: grad.to_dense()}
)


def to_sparse(x: Tensor, layout: StorageLayout, sparse_dim: int | None) -> Tensor:
    """A tensor of any layout in a sparse one."""
    check_layout(layout)
    if is_sparse(x):
        if sparse_dim not in (None, sparse_dim_of(x)):
            raise unsupported("changing the number of sparse dimensions", x)
        return in_layout(x, layout)
    sparse_dim = x.ndim if sparse_dim is None else sparse_dim
    if not min(x.ndim, 1) <= sparse_dim <= x.ndim:
        raise ShapeError(f"expected from 1 to {x.ndim} sparse dimensions, got {sparse_dim}")
    return in_layout(_to_sparse(x, sparse_dim), layout)


def sparse_mask(x: Tensor, mask: Tensor) -> Tensor:
    if not is_sparse(mask) or mask.shape != x.shape:
        raise ShapeError(
            f"the mask must be sparse and of shape {tuple(x.shape)}, got {mask.layout} {tuple(mask.shape)}"
        )
    return assemble(values_at(x, indices_of(mask), form_of(mask)), indices_of(mask), form_of(mask))


@unmasked("_to_copy(Tensor self, ScalarType dtype, Device device) -> Tensor", self=lambda grad: grad)
def _copy(x: Tensor, dtype: dtypes.DType, device: Any) -> Tensor:
    indices = tuple([each.to(device, copy=True) for each in indices_of(x)])
    return assemble(values_of(x).to(device, dtype, copy=True), indices, form_of(x))


@rule("clone", "_clone")
def clone(x: Tensor, *_: Any) -> Tensor:
    if x._requires_grad or thread.transforms:
        return _copy(x, x.dtype, x.device)
    # Every sparse gradient comes this way, so it skips the conversions.
    return sparse_tensor(
        form_of(x), [clone_as.apply((each, each._layout.packed().strides)) for each in storage_of(x).parts]
    )


@rule("to.device")
def _to(x: Tensor, device: Any, dtype: Any = None, non_blocking: bool = False, copy: bool = False, *_: Any) -> Tensor:
    device, dtype = device or x.device, dtype or x.dtype
    if not is_sparse(x):
        return x.to(device, dtype, copy=copy)
    return _copy(x, dtype, device) if copy or dtype is not x.dtype or device is not x.device else x


rule("to.dtype", "_cast")(lambda x, dtype, *rest: _to(x, None, dtype, *rest))
rule("to.other", "type_as")(lambda x, other, *rest: _to(x, other.device, other.dtype, *rest))
rule("positive", "resolve_conj", "resolve_neg")(lambda x: x)
rule("is_contiguous")(lambda x, memory_format: False)


@rule("detach")
def _detach(x: Tensor) -> Tensor:
    alias = assemble.function(detach.apply((storage_of(x).parts[-1],)), indices_of(x), form_of(x))
    alias._version_counter = x._version_counter
    return alias


# These ask only about the shape, dtype and device.
for _name in "numel is_same_size is_floating_point is_complex is_signed is_conj is_neg is_inference get_device".split():  # noqa: SIM905
    _op = OPS[_name]
    assert isinstance(_op, Composite)
    RULES[_op] = _op.function


@rule("copy_")
def _copy_(x: Tensor, source: Any, non_blocking: bool) -> Tensor:
    if not (is_sparse(x) and is_sparse(source)) or x.layout is not source.layout:
        raise unsupported("copying between layouts", x, source)
    if x.shape != source.shape:
        raise ShapeError(f"a sparse tensor of shape {tuple(source.shape)} does not fit in {tuple(x.shape)}")
    return become(x, _copy(source, x.dtype, x.device))


def describe(x: Tensor, suffixes: Sequence[str], name: str) -> str:
    """The `repr`."""
    default = dtypes.get_default_dtype()
    notes = [] if x.device is CPU else [f"device='{x.device}'"]
    notes += [f"size={x._layout.shape}", *([] if x.device is META else [f"nnz={nnz_of(x)}"])]
    notes += [] if x.dtype in (default, default.to_complex(), dtypes.int64, dtypes.bool) else [f"dtype={x.dtype}"]
    arrays = [
        each._elements("print() or repr()") if each._is_stored and not each.is_meta else each._layout.shape
        for each in storage_of(x).parts
    ]
    parts = dict(zip((*PART_NAMES[x.layout], "values"), arrays, strict=True))
    return format_sparse(parts, [*notes, f"layout={x.layout}", *suffixes], name)
