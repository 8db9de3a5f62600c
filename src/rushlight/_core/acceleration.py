"""Where a back end may put machine code in place of the NumPy kernels of a large call.

Work is counted in elements that go through one simple NumPy op, such as an addition. Each takes about 0.15 ns.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from rushlight._core.calls import Run
from rushlight._core.interpreters import Arguments

WORK_OF_A_CALL = 1 << 14
"""What it takes to call an op, however small."""
LEAST_WORK = 1 << 17
"""Below this, starting machine code costs about as much as it saves."""
HEAVY_WORK = 1 << 19
"""The least for code that changes a result's last bits, which must be compiled for the very first call."""


class Request(NamedTuple):
    """The calls of a function of ops that have the same layouts and attributes."""

    function: Callable[..., Any]  # or an op. It only calls ops, and on nothing but its arguments.
    args: Arguments  # with layouts for tensors, and for numbers that may differ from call to call their types
    results: Any  # the dense layout of its result, or a tuple of them
    work: float
    is_exact: bool  # whether NumPy and machine code give the same bits
    is_elementwise: bool = False  # whether it may be given the same elements in any shape and order
    written: int = 0  # how many of the first tensors it changes. The caller sees to their versions.
    is_urgent: bool = False  # see `Properties`

    @property
    def is_large(self) -> bool:
        return self.work >= (LEAST_WORK if self.is_exact else HEAVY_WORK)


_accelerator: Callable[[Request, Run], Run] | None = None


def register_accelerator(accelerator: Callable[[Request, Run], Run]) -> None:
    global _accelerator
    _accelerator = accelerator


def accelerated(request: Request, run: Run) -> Run:
    """A function that does what `run` does for these calls. It compiles nothing until it is called."""
    return run if _accelerator is None or not request.is_large else _accelerator(request, run)
