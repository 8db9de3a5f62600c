"""Finite differences, and integrals by the trapezoid rule."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.errors import DomainError, DTypeError, ShapeError
from rushlight._core.layout import Shape
from rushlight._core.sizes import generic
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check_not_negative
from rushlight._ops.operands import Operand
from rushlight._ops.shape.cat_split import Tensors, cat
from rushlight._ops.shape.views import between, distinct_dims, existing_dim, replaced


def _steps(x: Tensor, dim: int) -> Tensor:
    later, earlier = between(x, dim, 1, None), between(x, dim, None, -1)
    return later ^ earlier if x.dtype is dtypes.bool else later - earlier


def _lying_along(vector: Tensor, x: Tensor, dim: int) -> Tensor:
    if vector.shape != (x.shape[dim],):
        raise ShapeError(f"expected {x.shape[dim]} coordinates for dimension {dim}, got shape {vector._layout.shape}")
    return vector.view(replaced((1,) * x.ndim, dim, len(vector)))


@composite("diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) -> Tensor")
def diff(x: Tensor, times: int, dim: int, prepend: Tensor | None, append: Tensor | None) -> Tensor:
    """Each element less the one before it along a dimension, `n` times over, once the ends are joined on."""
    dim = existing_dim(x._layout, dim)
    check_not_negative("n", times)
    if not times:
        return x.clone()
    if prepend is not None or append is not None:
        x = cat([each for each in (prepend, x, append) if each is not None], dim)
    for _ in range(min(times, max(generic(x.shape[dim]), 1))):
        x = _steps(x, dim)
    return x


def _slope_along(y: Tensor, dim: int, spacing: Operand, edge_order: int) -> Tensor:
    """The slope of the parabola through each three neighbours, which is linear between the slopes of its chords."""
    if y.shape[dim] <= edge_order:
        raise ShapeError(f"dimension {dim} needs more than {edge_order} elements, got shape {y._layout.shape}")
    if isinstance(spacing, Tensor) and spacing.ndim:
        widths = _steps(_lying_along(spacing, y, dim), dim)
        chords = _steps(y, dim) / widths
        before, after = between(widths, dim, None, -1), between(widths, dim, 1, None)
        inner = (between(chords, dim, None, -1) * after + between(chords, dim, 1, None) * before) / (before + after)
    else:
        chords = _steps(y, dim) / spacing
        inner = (between(y, dim, 2, None) - between(y, dim, None, -2)) / spacing / 2
    first, last = between(chords, dim, None, 1), between(chords, dim, -1, None)
    if edge_order == 2:
        first, last = 2 * first - between(inner, dim, None, 1), 2 * last - between(inner, dim, -1, None)
    return cat((first, inner, last), dim)


def _slopes(y: Tensor, spacing: Sequence[Operand] | float, dim: Shape | None, edge_order: int) -> Tensors:
    dims = range(y.ndim) if dim is None else distinct_dims(dim, y.ndim)
    spacings = spacing if isinstance(spacing, Sequence) else [spacing] * len(dims)
    if edge_order not in (1, 2):
        raise DomainError(f"edge_order must be 1 or 2, got {edge_order}")
    if len(spacings) != len(dims):
        raise ShapeError(f"expected a spacing for each of {len(dims)} dimensions, got {len(spacings)}")
    if y.dtype in (dtypes.bool, dtypes.uint8):
        raise DTypeError(f"expected a signed dtype, got {y.dtype}")
    return tuple(_slope_along(y, axis, each, edge_order) for axis, each in zip(dims, spacings, strict=True))


_SLOPES = "int[1]? dim=None, int edge_order=1) -> Tensor[]"


@composite(f"gradient(Tensor self, *, Scalar? spacing=None, {_SLOPES}", variants="function")
def gradient(y: Tensor, spacing: float | None, dim: Shape | None, edge_order: int) -> Tensors:
    """The slope along each dimension, by central differences of samples that are `spacing` apart, by default 1."""
    return _slopes(y, 1 if spacing is None else spacing, dim, edge_order)


@composite(f"gradient.coordinates(Tensor self, *, Tensor[] spacing, {_SLOPES}", variants="function")
def gradient_at(y: Tensor, coordinates: Tensors, dim: Shape | None, edge_order: int) -> Tensors:
    """The same with a vector of the samples' coordinates for each dimension."""
    return _slopes(y, coordinates, dim, edge_order)


@composite(f"gradient.spacings(Tensor self, *, Scalar[] spacing, {_SLOPES}", variants="function")
def gradient_by(y: Tensor, spacings: Sequence[float], dim: Shape | None, edge_order: int) -> Tensors:
    """The same with a spacing for each dimension."""
    return _slopes(y, spacings, dim, edge_order)


def _doubled_areas(y: Tensor, x: Tensor | None, width: Operand | None, dim: int) -> tuple[Tensor, int]:
    """Twice the area of each trapezoid, and the dimension that they lie along, counted from the end."""
    dim = existing_dim(y._layout, dim)
    if y.dtype is dtypes.bool or (x is not None and x.dtype is dtypes.bool):
        raise DTypeError("expected integers or floats, got torch.bool")
    if x is not None:
        if width is not None:
            raise DomainError("only one of x and dx may be given")
        x = _lying_along(x, y, dim) if x.ndim == 1 else x.view((1,) * (y.ndim - x.ndim) + x._layout.shape)
        width = _steps(x, dim + x.ndim - y.ndim)
    heights = between(y, dim, None, -1) + between(y, dim, 1, None)
    return heights if width is None else heights * width, dim - y.ndim


_SAMPLES = "Tensor y, Tensor? x=None, *, Tensor? dx=None, int dim=-1"


@composite(f"trapezoid({_SAMPLES}) -> Tensor", numbers=["dx"], aliases=["trapz"])
def trapezoid(y: Tensor, x: Tensor | None, width: Operand | None, dim: int) -> Tensor:
    """The integral along a dimension by the trapezoid rule, for samples at `x`, or `dx` apart, by default 1."""
    areas, dim = _doubled_areas(y, x, width, dim)
    return areas.sum(dim) / 2


@composite(f"cumulative_trapezoid({_SAMPLES}) -> Tensor", numbers=["dx"])
def cumulative_trapezoid(y: Tensor, x: Tensor | None, width: Operand | None, dim: int) -> Tensor:
    """`trapezoid` from the first sample up to each later one."""
    areas, dim = _doubled_areas(y, x, width, dim)
    return areas.cumsum(dim) / 2
