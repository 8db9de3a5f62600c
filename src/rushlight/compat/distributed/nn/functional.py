"""Collectives that give their results, and have gradients."""

from __future__ import annotations

from typing import Any

from rushlight._core.tensor import Tensor
from rushlight.autograd import Function
from rushlight.distributed._collectives import Group, ReduceOp, combined, stacked
from rushlight.distributed._groups import ProcessGroup, resolve

__all__ = ["all_gather"]


class _AllGather(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, group: ProcessGroup) -> Tensor:
        ctx.group = group
        return stacked(tensor, group, "all_gather")

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return combined(grad, ReduceOp.SUM, ctx.group, "all_gather's gradient")[ctx.group.rank()], None


def all_gather(tensor: Tensor, group: Group = None) -> tuple[Tensor, ...]:
    """Every rank's tensor. Its gradient is the sum of those that the ranks give to their copies."""
    return tuple(each.clone() for each in _AllGather.apply(tensor, resolve(group)))
