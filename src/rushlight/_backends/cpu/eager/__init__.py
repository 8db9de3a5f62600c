"""Runs large eager calls as plans of one op. These modules are loaded by the first such call, and LLVM when needed.

`calls` receives them, `signatures` says which share code, `policy` when it is compiled, and `specialization` how.
"""

from __future__ import annotations

from rushlight._backends.compiling import compiling
from rushlight._core.acceleration import Request, register_accelerator
from rushlight._core.calls import Run
from rushlight._core.storage import Array
from rushlight._ops.matmul_kernel import multiply_large_with


def _first_product(a: Array, b: Array) -> Array | None:
    with compiling():
        from rushlight._backends.cpu.eager.products import multiply
    multiply_large_with(multiply)
    return multiply(a, b)


multiply_large_with(_first_product)


def _first_large_call(request: Request, run: Run) -> Run:
    with compiling():
        from rushlight._backends.cpu.eager.calls import accelerate
    register_accelerator(accelerate)
    return accelerate(request, run)


register_accelerator(_first_large_call)
