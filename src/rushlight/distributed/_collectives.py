"""The calls that every rank of a group makes together. They write in place, and have no gradient."""

from __future__ import annotations

import enum
import pickle
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np

import rushlight
from rushlight._core import dtypes, observers
from rushlight._core.errors import ArgumentError, DTypeError, ShapeError, ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.distributed import _exchanges
from rushlight.distributed._groups import ProcessGroup, resolve

Group = ProcessGroup | None


class ReduceOp(enum.Enum):
    """How the ranks' elements are combined."""

    SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR = range(8)


ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]  # in PyTorch, the class of the members
_BITWISE = (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR)


class Work:
    """What `async_op=True` gives. The collective has finished by then."""

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False) -> Work | None:
    """Replace the tensor in every rank by the combination of them all."""
    if (group := resolve(group)).rank() >= 0:
        _write(tensor, combined(tensor, op, group, "all_reduce"))
    return _finished(async_op)


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Replace the tensor in the rank `dst` by the combination of every rank's."""
    if (group := resolve(group)).rank() >= 0:
        root = _position(group, "dst", dst, group_dst)
        result = combined(tensor, op, group, f"reduce to rank {group._ranks[root]}")
        if group.rank() == root:
            _write(tensor, result)
    return _finished(async_op)


def broadcast(
    tensor: Tensor, src: int | None = None, group: Group = None, async_op: bool = False, group_src: int | None = None
) -> Work | None:
    """Replace the tensor in every rank by that of the rank `src`."""
    if (group := resolve(group)).rank() >= 0:
        root = _position(group, "src", src, group_src)
        result = received(tensor, root, group, "broadcast")
        if group.rank() != root:
            _write(tensor, result)
    return _finished(async_op)


def all_gather(tensor_list: list[Tensor], tensor: Tensor, group: Group = None, async_op: bool = False) -> Work | None:
    """Fill each tensor of the list with that rank's `tensor`."""
    if (group := resolve(group)).rank() >= 0:
        _fill(tensor_list, stacked(tensor, group, "all_gather"), "tensor_list")
    return _finished(async_op)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """Fill the output with every rank's input, stacked, joined along the first dimension, or flattened."""
    if (group := resolve(group)).rank() >= 0:
        result = stacked(input_tensor, group, "all_gather_into_tensor")
        if _checked(output_tensor).ndim != result.ndim and result.ndim > 1:
            result = result.flatten(0, -1 if output_tensor.ndim == 1 else 1)
        _check_fits(output_tensor, result, "output_tensor")
        _write(output_tensor, result)
    return _finished(async_op)


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """In the rank `dst`, by default 0, fill each tensor of the list with that rank's `tensor`."""
    if (group := resolve(group)).rank() >= 0:
        root = _position(group, "dst", dst, group_dst, default=0)
        result = stacked(tensor, group, f"gather to rank {group._ranks[root]}")
        if group.rank() == root:
            _fill(gather_list, result, "gather_list")
    return _finished(async_op)


def barrier(group: Group = None, async_op: bool = False, device_ids: Sequence[int] | None = None) -> Work | None:
    """Wait until every rank has come here."""
    if (group := resolve(group)).rank() >= 0:
        _exchanges.meet(group._number, "barrier")
    return _finished(async_op)


def all_gather_object(object_list: list[Any], obj: Any, group: Group = None) -> None:
    """Set each item of the list to that rank's `obj`. Objects travel as pickles, so the ranks must trust each other."""
    if (group := resolve(group)).rank() >= 0:
        _load_into(object_list, _pickles(obj, group, "all_gather_object"), "object_list")


def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Group = None,
    group_dst: int | None = None,
) -> None:
    """In the rank `dst`, by default 0, set each item of the list to that rank's `obj`."""
    if (group := resolve(group)).rank() >= 0:
        root = _position(group, "dst", dst, group_dst, default=0)
        pickles = _pickles(obj, group, f"gather_object to rank {group._ranks[root]}")
        if group.rank() == root:
            _load_into(object_gather_list, pickles, "object_gather_list")


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: Any = None,
    group_src: int | None = None,
) -> None:
    """Replace the items of the list in every rank by those of the rank `src`, by default 0."""
    if (group := resolve(group)).rank() >= 0:
        root = _position(group, "src", src, group_src, default=0)
        is_root, name = group.rank() == root, f"broadcast_object_list with {len(object_list)} items"
        data = _pickled(list(object_list) if is_root else None)
        size = int(received(rushlight.tensor(len(data)), root, group, name))
        data = received(data if is_root else data.new_empty(size), root, group, name)
        if not is_root:
            object_list[:] = pickle.loads(data.numpy().data)


def combined(tensor: Tensor, op: ReduceOp, group: ProcessGroup, name: str) -> Tensor:
    """A new tensor with the combination of every rank's."""
    if not isinstance(op, ReduceOp):
        raise ArgumentError(f"op must be a ReduceOp, got {type(op).__name__}")
    dtype, is_additive = _checked(tensor).dtype, op in (ReduceOp.SUM, ReduceOp.AVG)
    if (op in _BITWISE if dtype._is_inexact else op is ReduceOp.AVG) or (dtype.is_complex and not is_additive):
        raise DTypeError(f"{name} cannot combine {dtype} by {op.name}")
    reduction, divisor = ("SUM", group.size()) if op is ReduceOp.AVG else (op.name, 1)
    call, sent = f"{name} by {op.name} of {_described(tensor)}", _as_reals(tensor)
    if dtype is dtypes.bool:
        reduction, sent = {"SUM": "MAX", "PRODUCT": "MIN"}.get(reduction, reduction), sent.to(dtypes.uint8)
    return _as_dtype(_exchanges.reduced(sent, reduction, divisor, group._number, call), dtype)


def received(tensor: Tensor, root: int, group: ProcessGroup, name: str) -> Tensor:
    """A new tensor with the elements that it has at this position in the group."""
    call = f"{name} from rank {group._ranks[root]} of {_described(tensor)}"
    return _as_dtype(_exchanges.from_root(_as_reals(tensor), root, group._number, call), tensor.dtype)


def stacked(tensor: Tensor, group: ProcessGroup, name: str) -> Tensor:
    call = f"{name} of {_described(tensor)}"
    return _as_dtype(_exchanges.stacked(_as_reals(tensor), group.size(), group._number, call), tensor.dtype)


def _pickled(value: Any) -> Tensor:
    observers.unreplayable("it exchanges Python objects with other ranks")
    return rushlight.from_numpy(np.frombuffer(bytearray(pickle.dumps(value)), np.uint8))


def _pickles(value: Any, group: ProcessGroup, name: str) -> list[Tensor]:
    data = _pickled(value)
    sizes = stacked(rushlight.tensor(len(data)), group, name).tolist()
    rows = stacked(rushlight.cat([data, data.new_zeros(max(sizes) - len(data))]), group, name)
    return [row[:size] for row, size in zip(rows, sizes, strict=True)]


def _load_into(items: list[Any] | None, pickles: list[Tensor], name: str) -> None:
    _one_for_each_rank(items, len(pickles), name)[:] = [pickle.loads(each.numpy().data) for each in pickles]


def _fill(targets: list[Tensor] | None, rows: Tensor, name: str) -> None:
    pairs = list(zip(_one_for_each_rank(targets, len(rows), name), rows.unbind(), strict=True))
    for target, row in pairs:
        _check_fits(target, row, f"each tensor of {name}")
    for target, row in pairs:
        _write(target, row)


def _one_for_each_rank(items: list[Any] | None, size: int, name: str) -> list[Any]:
    """Outputs are checked after the exchange, so that a mistake in one rank does not leave the others waiting."""
    if not isinstance(items, list) or len(items) != size:
        got = f"one of {len(items)}" if isinstance(items, list) else type(items).__name__
        raise ValueRangeError(f"{name} must be a list with an item for each of the {size} ranks, got {got}")
    return items


def _check_fits(target: Tensor, result: Tensor, name: str) -> None:
    if _checked(target).dtype is not result.dtype or target.shape != result.shape:
        kind = ShapeError if target.dtype is result.dtype else DTypeError
        raise kind(f"{name} must be {_described(result)}, got {_described(target)}")


def _position(group: ProcessGroup, name: str, rank: int | None, position: int | None, default: Any = None) -> int:
    """Where in the group a root is, which the caller gives either by its rank in the world or by this position."""
    if rank is None and position is None:
        rank = default
    if (rank is None) == (position is None):
        raise ValueRangeError(f"give either {name} or group_{name}")
    name, given, known = (
        (name, rank, group._ranks) if position is None else (f"group_{name}", position, range(group.size()))
    )
    if given is None or given not in known:
        raise ValueRangeError(f"{name} must be one of {list(known)}, got {given!r}")
    return known.index(given)


def _checked(tensor: Tensor) -> Tensor:
    if not isinstance(tensor, Tensor):
        raise ArgumentError(f"expected a tensor, got {type(tensor).__name__}")
    return tensor


def _described(tensor: Tensor) -> str:
    return f"{str(_checked(tensor).dtype).rpartition('.')[2]}{list(tensor.shape)}"


def _as_reals(tensor: Tensor) -> Tensor:
    return rushlight.view_as_real(tensor.detach()) if tensor.dtype.is_complex else tensor.detach()


def _as_dtype(reals: Tensor, dtype: dtypes.DType) -> Tensor:
    return rushlight.view_as_complex(reals) if dtype.is_complex else reals.to(dtype)


def _write(target: Tensor, result: Tensor) -> None:
    target.data.copy_(result)


def _finished(async_op: bool) -> Work | None:
    return Work() if async_op else None
