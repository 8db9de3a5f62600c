"""Element-wise ops. Those that would turn a zero into something else have no rule."""

from __future__ import annotations

from typing import Any

from rushlight._core.errors import DomainError, DTypeError, ShapeError
from rushlight._core.layout import broadcast_shape
from rushlight._core.mutation import InPlace
from rushlight._core.op import Op
from rushlight._core.promotion import can_cast
from rushlight._core.registry import OPS
from rushlight._core.tensor import Tensor
from rushlight._ops.gather_scatter import _gather, _scatter, scatter_in_place
from rushlight._ops.operands import in_dtype
from rushlight._ops.shape.cat_split import cat
from rushlight._ops.sparse.conversions import coalesced, in_layout
from rushlight._ops.sparse.duplicates import keys_of, ranks_of
from rushlight._ops.sparse.entries import (
    CSC,
    are_same,
    become,
    check_unrecorded,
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
    with_values,
)
from rushlight._ops.sparse.rules import RULES, is_sparse, rule, unsupported
from rushlight._ops.sparse.shape import matches

_KEEP_ZERO = """
    abs angle asin asinh atan atanh ceil conj_physical deg2rad erf erfinv expm1 floor frac isinf isnan isneginf isposinf
    log1p nan_to_num rad2deg relu round round.decimals sgn sign signbit sin sinh sqrt square tan tanh trunc
"""


def _mapped(op: Op, x: Tensor, *args: Any) -> Tensor:
    x = coalesced(x)
    return with_values(x, op.apply((values_of(x), *args)))


def _check_scalar(what: str, x: Any, other: Any) -> None:
    if not is_sparse(x) or is_sparse(other) or (isinstance(other, Tensor) and other.ndim):
        raise unsupported(f"{what} anything but a number", x, other)


for _name in _KEEP_ZERO.split():
    RULES[OPS[_name]] = lambda *args, op=OPS[_name]: _mapped(op, *args)

rule("conj")(lambda x: x.conj_physical() if x.dtype.is_complex else x)
rule("adjoint")(lambda x: x.mT.conj())
rule("relu.nn")(lambda x, inplace: x.relu_() if inplace else x.relu())


@rule("pow")
def _pow(x: Any, exponent: Any) -> Tensor:
    _check_scalar("a power with", x, exponent)
    if isinstance(exponent, Tensor) or not exponent:
        raise DomainError(f"the exponent of a sparse tensor must be a number other than zero, got {exponent}")
    return _mapped(OPS["pow"], x, exponent)


@unmasked("_mul(Tensor self, Any factor) -> Tensor", self=lambda grad, factor: grad * factor)
def _times_number(x: Tensor, factor: Any) -> Tensor:
    return with_values(x, values_of(x) * factor)


@unmasked("_div(Tensor self, Any divisor) -> Tensor", self=lambda grad, divisor: grad / divisor)
def _over_number(x: Tensor, divisor: Any) -> Tensor:
    return with_values(x, values_of(x) / divisor)


@unmasked("_neg(Tensor self) -> Tensor", self=lambda grad: -grad)
def _neg(x: Tensor) -> Tensor:
    return with_values(x, -values_of(x))


rule("neg")(_neg)


@rule("mul.Tensor")
def _mul(x: Any, other: Any) -> Tensor:
    if not is_sparse(x):
        x, other = other, x
    if not isinstance(other, Tensor):
        return _times_number(x, other)
    if not (other.ndim or is_sparse(other)):
        return with_values(x, values_of(x) * other)
    if x.shape != (other.shape if is_sparse(other) else broadcast_shape(x.shape, other.shape)):
        raise ShapeError(f"a sparse tensor does not broadcast, got shapes {tuple(x.shape)} and {tuple(other.shape)}")
    if is_sparse(other):
        return _intersection(x, other)
    return with_values(x, values_of(x) * values_at(other.expand(x.shape), indices_of(x), form_of(x)))


def _intersection(x: Tensor, other: Tensor) -> Tensor:
    """The product, with an entry wherever both have one."""
    x, other = coalesced(x), coalesced(other)
    if _have_same_entries(x, other):
        return with_values(x, values_of(x) * values_of(other))
    count, coordinates = nnz_of(x), _joined_coordinates(x, other)
    ranks = ranks_of(keys_of(coordinates, x._layout.shape))
    ours, theirs = matches(ranks[count:], len(ranks), ranks[:count])
    values = _gather(values_of(x), (ours,)) * _gather(values_of(other), (theirs,))
    return in_layout(coo(coordinates.index_select(1, ours), values, x.shape, x.layout is not CSC), x.layout)


def _have_same_entries(x: Tensor, other: Tensor) -> bool:
    return form_of(x) == form_of(other) and are_same(indices_of(x), indices_of(other))


def _joined_coordinates(x: Tensor, other: Tensor) -> Tensor:
    if sparse_dim_of(x) != sparse_dim_of(other):
        raise unsupported("mixing different numbers of sparse dimensions", x, other)
    return cat((coordinates_of(x), coordinates_of(other)), 1)


@rule("div.Tensor", "div.mode")
def _div(x: Any, divisor: Any, rounding_mode: str | None = None) -> Tensor:
    _check_scalar("dividing by", x, divisor)
    if rounding_mode is not None:
        return _mapped(OPS["div.mode"], x, divisor, rounding_mode)
    return with_values(x, values_of(x) / divisor) if isinstance(divisor, Tensor) else _over_number(x, divisor)


rule("floor_divide")(lambda x, divisor: _div(x, divisor, "floor"))


def _placed(dense: Tensor, x: Tensor, alpha: Any = 1) -> tuple[Tensor, tuple[Tensor, ...], Tensor, bool]:
    """The arguments of a scatter that adds a sparse tensor."""
    places, values = coordinates_of(x).unbind(), in_dtype(_scaled(values_of(x), alpha), dense.dtype)
    if not places:
        dense, places = dense[None], (values.new_zeros(len(values)).long(),)
    return dense, places, values, True


@unmasked("_add(Tensor self, Tensor other) -> Tensor", self=lambda grad: grad, other=lambda grad: grad)
def _sum_of(x: Tensor, other: Tensor) -> Tensor:
    if not is_sparse(x):
        dtype = (x.new_zeros(0) + storage_of(other).parts[-1].new_zeros(0)).dtype
        return _scatter(*_placed(x.to(dtype), other)).view(other.shape)
    if _have_same_entries(x, other):
        return with_values(x, values_of(x) + values_of(other))
    total = coo(_joined_coordinates(x, other), cat((values_of(x), values_of(other))), x.shape)
    # The gradient of one lookup counts as coalesced, and a sum of those must keep a fixed size to be compiled.
    are_coalesced = form_of(x).is_coalesced and form_of(other).is_coalesced and max(nnz_of(x), nnz_of(other)) > 1
    return in_layout(coalesced(total) if are_coalesced else total, x.layout)


def _check_addends(x: Any, other: Any) -> None:
    if not (isinstance(x, Tensor) and isinstance(other, Tensor)):
        raise unsupported("adding a number", x, other)
    if x.shape != other.shape:
        raise ShapeError(f"a sparse tensor does not broadcast, got shapes {tuple(x.shape)} and {tuple(other.shape)}")


def _scaled(x: Any, alpha: Any) -> Any:
    return x if not isinstance(alpha, Tensor) and alpha == 1 else x * alpha


@rule("add.Tensor", "add.alpha")
def _add(x: Any, other: Any, alpha: Any = 1) -> Tensor:
    _check_addends(x, other)
    other = _scaled(other, alpha)
    return _sum_of(x, other) if is_sparse(other) else _sum_of(other, x)


@rule("add_.Tensor", "add_.alpha")
def _add_(x: Tensor, other: Any, alpha: Any = 1) -> Tensor:
    """Into a dense tensor, it touches only the entries. A sparse one is coalesced, so that it cannot grow for ever."""
    _check_addends(x, other)
    if is_sparse(x):
        total = _add(x, other, alpha)
        if is_sparse(total) and not are_same(indices_of(x), indices_of(total)):
            total = in_layout(coalesced(total), x.layout)
            if form_of(x).is_coalesced and nnz_of(total) == nnz_of(x):  # it has no new entry
                total = with_values(x, values_of(total))
        return _store(x, total)
    _check_cast(other, x)
    add_entries(x, other, alpha)
    return x


def add_entries(dense: Tensor, x: Tensor, factor: Any) -> None:
    """`dense += x * factor`, where the factor is a number or a tensor that stands for one."""
    scatter_in_place.apply(_placed(dense, x, factor))


rule("sub.Tensor", "sub.alpha")(lambda x, other, alpha=1: _add(x, other, -alpha))
rule("sub_.Tensor", "sub_.alpha")(lambda x, other, alpha=1: _add_(x, other, -alpha))


def _check_cast(result: Tensor, target: Tensor) -> None:
    if not can_cast(result.dtype, target.dtype):
        raise DTypeError(f"a result of {result.dtype} cannot be stored in {target.dtype}")


def _store(x: Tensor, result: Tensor) -> Tensor:
    """Finish an in-place op. If the entries stay where they are, so does the memory of their values."""
    if not (is_sparse(x) and is_sparse(result)):
        raise unsupported("changing the layout in place", x, result)
    _check_cast(result, x)
    check_unrecorded(x, result)
    if not are_same(indices_of(x), indices_of(result)):
        return become(x, result.to(x.dtype))
    storage_of(x).parts[-1].copy_(values_of(result))
    x._version_counter[0] += 1
    return x


for _op in list(OPS.values()):
    if isinstance(_op, InPlace) and _op.functional in RULES and _op not in RULES:
        RULES[_op] = lambda x, *args, op=_op.functional: _store(x, op.apply((x, *args)))
