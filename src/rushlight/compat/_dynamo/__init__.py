"""Stands for `torch._dynamo`, whose hints scripts often give."""

from rushlight._core.tensor import Tensor
from rushlight._jit.dynamic.families import mark_dynamic

from ..compiler import allow_in_graph, assume_constant_result, disable, is_compiling, reset
from . import config
from .eval_frame import OptimizedModule

__all__ = [
    "OptimizedModule",
    "allow_in_graph",
    "assume_constant_result",
    "config",
    "disable",
    "graph_break",
    "is_compiling",
    "mark_dynamic",
    "mark_static_address",
    "reset",
]


def graph_break() -> None:
    """End a graph of PyTorch's compiler, which changes no result."""


def mark_static_address(t: Tensor, guard: bool = False) -> None:
    """Say that a tensor's memory will not move. `compile` checks that by itself."""
