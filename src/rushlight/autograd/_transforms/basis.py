"""The directions along which a Jacobian is taken, for several tensors at once."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota


def standard_basis(tensors: Sequence[Tensor]) -> list[Tensor]:
    """A batch for each tensor. Example i has a one at the i-th of all their elements, and zeros at the others."""
    places, start, batches = iota(sum(tensor.numel() for tensor in tensors)), 0, []
    for tensor in tensors:
        ones = places[:, None] == places[start : start + tensor.numel()]
        batches.append(ones.to(tensor.device, tensor.dtype).view(len(places), *tensor.shape))
        start += tensor.numel()
    return batches


def blocks_of(stack: Tensor, tensors: Sequence[Tensor], dim: int) -> list[Tensor]:
    """Cut the first or the last dimension, which runs over their `standard_basis`, into the shapes of the tensors."""
    parts = stack.split([tensor.numel() for tensor in tensors], dim) if len(tensors) > 1 else [stack]
    before, after = ((), stack.shape[1:]) if dim == 0 else (stack.shape[:-1], ())
    return [part.reshape((*before, *tensor.shape, *after)) for part, tensor in zip(parts, tensors, strict=True)]
