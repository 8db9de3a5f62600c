"""Finding where values belong in a sorted sequence, and whether they are in a set."""

from __future__ import annotations

from rushlight._core import dtypes
from rushlight._core.declare import formula, primitive
from rushlight._core.errors import DomainError, DTypeError, ShapeError
from rushlight._core.layout import layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.index.gather import _gather
from rushlight._ops.index.lookups import taken_along
from rushlight._ops.pointwise.operands import Operand, dtype_of, in_dtype
from rushlight._ops.reduce.sorting import sorted_values
from rushlight._ops.shape.views import shaped

# Up to this many pairs, or this many members, comparing each element with each member beats sorting the members.
_FEW_PAIRS, _FEW_MEMBERS = 1 << 14, 8


@primitive(
    "_insertion_points(Tensor sequences, Tensor values, bool right) -> Tensor",
    infer=lambda _, values, right: layout(values.shape, dtypes.int64),
)
def insertion_points(sequences: Array, values: Array, right: bool) -> Array:
    """The two have one dtype, and one shape but for the last dimension."""
    # NumPy's search is a plain bisection only for one sequence that is in order and has no NaN.
    if sequences.ndim == 1 and len(sequences) > 1 and (sequences[1:] >= sequences[:-1]).all():
        return sequences.searchsorted(values, "right" if right else "left")
    return insertion_points._run_decomposition(sequences, values, right)


@insertion_points.decomposes
def _bisected(sequences: Tensor, values: Tensor, right: bool) -> Tensor:
    size = sequences.shape[-1]
    starts = values.new_zeros(values.shape, dtype=dtypes.int64)
    stops = starts + size
    for _ in range(size.bit_length()):
        middles = (starts + stops) >> 1
        probes = taken_along(sequences, sequences.ndim - 1, middles.clamp_max(size - 1))
        is_before = (probes > values if right else probes >= values) | (starts == stops)
        starts, stops = starts.where(is_before, middles + 1), middles.where(is_before, stops)
    return starts


@formula(
    "searchsorted(Tensor sorted_sequence, Tensor self, *, bool out_int32=False, bool right=False, str? side=None, "
    "Tensor? sorter=None) -> Tensor",
    numbers=["self"],
)
def searchsorted(
    sequences: Tensor, values: Operand, out_int32: bool, right: bool, side: str | None, sorter: Tensor | None
) -> Tensor:
    """Where each value would go in the sorted last dimension: before its equals, or after them if `right`."""
    if side not in (None, "left", "right") or (side == "left" and right):
        raise DomainError(f'side must be "left" or "right" and agree with right={right}, got {side!r}')
    dtype = dtype_of(sequences, values)
    sequences, values = in_dtype(sequences, dtype).detach(), in_dtype(values, dtype).detach()
    shape, wanted = sequences._layout.shape, values._layout.shape
    if not shape or (len(shape) > 1 and shape[:-1] != wanted[:-1]):
        raise ShapeError(f"expected one sequence, or one for each row of values, got shapes {shape} and {wanted}")
    if sorter is not None:
        if sorter.shape != shape:
            raise ShapeError(f"sorter must have the sequence's shape {shape}, got {sorter._layout.shape}")
        sequences = sequences.gather(-1, sorter).view(shape)
    points = insertion_points(sequences, values.flatten() if len(shape) == 1 else values, right or side == "right")
    return shaped(in_dtype(points, dtypes.int32 if out_int32 else dtypes.int64), wanted)


@formula(
    "bucketize(Tensor self, Tensor boundaries, *, bool out_int32=False, bool right=False) -> Tensor",
    numbers=["self"],
    variants="function",
)
def bucketize(values: Operand, boundaries: Tensor, out_int32: bool, right: bool) -> Tensor:
    """How many of the sorted boundaries are below each value, or if `right`, not above it."""
    if boundaries.ndim != 1:
        raise ShapeError(f"the boundaries must be a vector, got shape {boundaries._layout.shape}")
    return searchsorted.function(boundaries, values, out_int32, right, None, None)


@formula("isin(Tensor elements, Tensor test_elements, *, bool assume_unique=False, bool invert=False) -> Tensor")
def isin(elements: Operand, members: Operand, assume_unique: bool, invert: bool) -> Tensor:
    """Whether each element is among `test_elements`."""
    dtype = dtype_of(elements, members)
    if dtype is dtypes.bool:
        raise DTypeError("expected integers or floats, got torch.bool")
    elements, members = in_dtype(elements, dtype).detach(), in_dtype(members, dtype).detach().flatten()
    if len(members) <= _FEW_MEMBERS or len(members) * elements.numel() <= _FEW_PAIRS:
        found = (members.view(len(members), *(1,) * elements.ndim) == elements).any(0)
    else:
        if dtype.is_floating_point:  # a NaN equals nothing, and would mislead the search
            members = members.where(members == members, members.nanmedian())
        members = sorted_values(members, 0)
        points = searchsorted(members, elements).clamp_max(len(members) - 1)
        found = _gather(members, (points,)) == elements
    return ~found if invert else found
