"""Reductions of consecutive runs of elements."""

from __future__ import annotations

import math

from rushlight._core.declare import composite
from rushlight._core.errors import ShapeError, UnsupportedError
from rushlight._core.layout import wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.checks import check, check_floating
from rushlight._ops.reduce.sorting import searchsorted
from rushlight._ops.shape.cat_split import cat

_IDENTITIES = {"sum": 0, "mean": 0, "prod": 1, "max": -math.inf, "amax": -math.inf, "min": math.inf, "amin": math.inf}


def _offsets(x: Tensor, lengths: Tensor | None, offsets: Tensor | None, axis: int, unsafe: bool) -> Tensor:
    """Where each segment starts, and where the last one ends."""
    given = lengths if offsets is None else offsets
    if given is None:
        raise UnsupportedError("expected lengths or offsets")
    if given.ndim != axis + 1 or given.shape[:-1] != x.shape[:axis]:
        raise ShapeError(f"expected segments for each index before axis {axis} of {x._layout}, got {given._layout}")
    if offsets is not None:
        return offsets.long()
    if not unsafe:
        check(given >= 0, given, "a length must not be negative, got {}", False)
        total = given.sum(-1)
        check(total == x.shape[axis], total, f"the lengths must add up to {int(x.shape[axis])}, got {{}}", False)
    return cat([given.new_zeros((*given.shape[:-1], 1)), given], -1).cumsum(-1)


@composite(
    "segment_reduce(Tensor data, str reduce, *, Tensor? lengths=None, Tensor? offsets=None, int axis=0, "
    "bool unsafe=False, Scalar? initial=None) -> Tensor",
    aliases=["_segment_reduce"],
)
def segment_reduce(
    x: Tensor,
    reduce: str,
    lengths: Tensor | None,
    offsets: Tensor | None,
    axis: int,
    unsafe: bool,
    initial: float | None,
) -> Tensor:
    """The sum, mean, prod, max or min of each segment of an axis. Each reduction starts from `initial`."""
    check_floating(x.dtype)
    if reduce not in _IDENTITIES:
        raise UnsupportedError(f"reduce must be one of {', '.join(_IDENTITIES)}, got {reduce!r}")
    axis = wrap_dim(axis, x.ndim)
    offsets = _offsets(x, lengths, offsets, axis, unsafe)
    count, inner = offsets.shape[-1] - 1, x.shape[axis + 1 :]

    def spread(values: Tensor) -> Tensor:
        return values.reshape(*values.shape, *[1] * len(inner))

    # Two more segments take the elements before the first offset and after the last.
    owners = searchsorted(offsets, iota(x.shape[axis]).expand(x.shape[: axis + 1]), right=True)
    start = x.new_full((*x.shape[:axis], count + 2, *inner), _IDENTITIES[reduce] if initial is None else initial)
    way = {"mean": "sum", "max": "amax", "min": "amin"}.get(reduce, reduce)
    reduced = start.scatter_reduce(axis, spread(owners).expand(x.shape), x, way).narrow(axis, 1, count)
    if reduce != "mean":
        return reduced.contiguous()
    sizes = spread(offsets.diff())
    means = reduced / sizes.clamp(min=1)
    return means.masked_fill(sizes == 0, math.nan) if initial is None else means
