"""Keeping every rank's copy of a model the same, with few messages: tensors travel together in flat buckets."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence

import rushlight
from rushlight._core import dtypes
from rushlight._core.interpreters import plainly, thread, using
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check
from rushlight.distributed import _exchanges
from rushlight.distributed._collectives import ReduceOp, combined, received, stacked
from rushlight.distributed._groups import ProcessGroup

_DENSE, _SPARSE = 1, 2  # the kinds of gradient, where 0 is none


def check_alike(tensors: Sequence[Tensor], group: ProcessGroup) -> None:
    """Raise in every rank unless all have tensors of the same shapes and dtypes."""
    shapes = _fingerprint([(tuple(each.shape), each.dtype, each.requires_grad) for each in tensors])
    model = f"{len(tensors)} tensors with {sum(each.numel() for each in tensors)} elements (shapes {shapes})"
    _exchanges.meet(group._number, f"DistributedDataParallel of {model}")


def copy_first_rank(tensors: Iterable[Tensor], group: ProcessGroup, bucket_bytes: float) -> None:
    """Give the tensors the values that they have in the group's first rank."""
    _replace(tensors, bucket_bytes, lambda flat: received(flat, 0, group, "DistributedDataParallel's broadcast"))


def average_gradients(parameters: Sequence[Tensor], group: ProcessGroup, bucket_bytes: float, differ: bool) -> None:
    """Replace each `.grad` by its mean over the ranks. Only if they `differ` may it be None in some ranks alone."""
    name = "DistributedDataParallel's all_reduce"
    if differ:
        _add_missing_gradients(parameters, group)
    gradients = [parameter.grad for parameter in parameters]
    if unused := [position for position, gradient in enumerate(gradients) if gradient is None]:
        advice = "if ranks differ in that, pass find_unused_parameters=True"
        name += f" (the parameters at {unused} have no gradient; {advice})"
    for parameter, gradient in zip(parameters, gradients, strict=True):
        if gradient is not None and gradient.is_sparse:
            parameter.grad = _sparse_mean(gradient, group, name)
    present = [gradient for gradient in gradients if gradient is not None and not gradient.is_sparse]
    _replace(present, bucket_bytes, lambda flat: combined(flat, ReduceOp.AVG, group, name))


def _sparse_mean(gradient: Tensor, group: ProcessGroup, name: str) -> Tensor:
    """The entries of every rank, which travel padded to the same number."""
    counts = stacked(rushlight.tensor(gradient._nnz()), group, name).tolist()

    def joined(part: Tensor) -> Tensor:
        padded = rushlight.cat([part, part.new_zeros(max(counts) - len(part), *part.shape[1:])])
        return rushlight.cat([each[:count] for each, count in zip(stacked(padded, group, name), counts, strict=True)])

    indices, values = joined(gradient._indices().t()).t(), joined(gradient._values())
    return rushlight.sparse_coo_tensor(indices, values / len(counts), gradient.shape)


def _add_missing_gradients(parameters: Sequence[Tensor], group: ProcessGroup) -> None:
    """A parameter that only other ranks used gets zeros. One that no rank used keeps None."""
    here = [0 if (grad := each.grad) is None else _SPARSE if grad.is_sparse else _DENSE for each in parameters]
    anywhere = combined(rushlight.tensor(here), ReduceOp.MAX, group, "DistributedDataParallel's search for unused")
    if all(here):
        return
    with plainly():
        used = anywhere.tolist()
    if thread.observer is not None:  # a replay in which other ranks use other parameters fails here, and is run eagerly
        check(anywhere == rushlight.tensor(used), anywhere, "other parameters are used than in the traced call", False)
    for parameter, is_here, is_used in zip(parameters, here, used, strict=True):
        if is_used and not is_here:
            zeros = rushlight.zeros_like(parameter)
            parameter.grad = zeros.to_sparse(1) if is_used == _SPARSE else zeros


def _replace(tensors: Iterable[Tensor], bucket_bytes: float, exchange: Callable[[Tensor], Tensor]) -> None:
    """Writing through `.data` leaves versions alone, since a tape that is still in use may have saved a buffer."""
    with using(grad_enabled=False):
        for bucket in _buckets(tensors, bucket_bytes):
            flat = exchange(rushlight.cat([each.reshape(-1) for each in bucket]))
            for tensor, piece in zip(bucket, flat.split([each.numel() for each in bucket]), strict=True):
                tensor.data.copy_(piece.view(tensor.shape))


def _buckets(tensors: Iterable[Tensor], most_bytes: float) -> Iterator[list[Tensor]]:
    """Each has one dtype, and is over the limit only if it has one tensor."""
    filling: dict[dtypes.DType, tuple[list[Tensor], int]] = {}
    for tensor in tensors:
        bucket, size = filling.get(tensor.dtype) or ([], 0)
        added = tensor.numel() * tensor.element_size()
        if bucket and size + added > most_bytes:
            yield bucket
            bucket, size = [], 0
        bucket.append(tensor)
        filling[tensor.dtype] = bucket, size + added
    yield from (bucket for bucket, _ in filling.values())


def _fingerprint(value: object) -> str:
    return f"{zlib.crc32(repr(value).encode()):08x}"
