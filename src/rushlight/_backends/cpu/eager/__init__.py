"""Plugs native routines in under eager ops. Their modules, and LLVM, are loaded by the first op that is large."""

from __future__ import annotations

import os
import threading

from rushlight._core.storage import Array
from rushlight._ops.matmul_kernel import multiply_large_with

loading = threading.RLock()
"""Held while an eager op imports or compiles. A fork waits for it, so a child finds nothing half done."""

# Registered before any other, so a fork takes this lock last, as a thread that is running an op does.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=loading.acquire, after_in_parent=loading.release, after_in_child=loading.release)


def _first_product(a: Array, b: Array) -> Array | None:
    with loading:
        from rushlight._backends.cpu.eager.matmul import multiply
    multiply_large_with(multiply)
    return multiply(a, b)


multiply_large_with(_first_product)
