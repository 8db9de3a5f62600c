"""Ops that are a whole derivative, such as `_softmax_backward`. Each has a decomposition, and needs no derivative.

So a backward pass makes one call where it would make dozens, and one that is differentiated in turn makes the dozens.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core.dtypes import HALVES
from rushlight._core.interpreters import thread
from rushlight._core.op import KernelOp
from rushlight._core.tensor import Tensor

Gradients = tuple[Tensor | None, ...]
Needs = tuple[bool, ...]


def gradient(op: KernelOp, *args: Any) -> Any:
    """The op's result, from its decomposition if a transform is watching, or a tape that could not differentiate it."""
    if not thread.transforms and (op.differentiable or not thread.grad_enabled):
        return op.apply(args)
    assert op.decomposition is not None
    if op.widens_halves or op.is_elementwise:
        args = tuple([arg.float() if isinstance(arg, Tensor) and arg.dtype in HALVES else arg for arg in args])
    return op.decomposition(*args)


def gradients(op: KernelOp, *args: Any, needs: Sequence[bool]) -> Gradients:
    """The same for an op that takes `needs` last and gives only those gradients. The others come back as None."""
    found = iter(gradient(op, *args, tuple(needs)))
    return tuple([next(found) if need else None for need in needs])
