"""Plugs native routines in under eager ops. Their modules, and LLVM, are loaded by the first op that is large."""

from __future__ import annotations

from rushlight._backends.compiling import compiling
from rushlight._core.storage import Array
from rushlight._ops.matmul_kernel import multiply_large_with


def _first_product(a: Array, b: Array) -> Array | None:
    with compiling():
        from rushlight._backends.cpu.eager.matmul import multiply
    multiply_large_with(multiply)
    return multiply(a, b)


multiply_large_with(_first_product)
