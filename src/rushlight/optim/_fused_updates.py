"""Running an element-wise update as one loop of machine code, when nothing records it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.acceleration import WORK_OF_A_CALL, Request, accelerated
from rushlight._core.call_hook import hook_users, is_hooked
from rushlight._core.calls import Run
from rushlight._core.device import CPU
from rushlight._core.interpreters import is_plain
from rushlight._core.layout import Layout
from rushlight._core.tensor import Tensor

Formula = Callable[..., None]
_TYPICAL_OPS = 10
_KINDS = {float: float, int: float}


def update_elements(formula: Formula, written: Sequence[Tensor | None], grad: Tensor, *settings: Any) -> None:
    """Call `formula(*written, grad, *settings)`, which works in place on each element of `written`.

    It must use only ops that are exact, and nothing but its arguments. It may branch on a setting that is a bool or
    None, and not on a number.
    """
    args = *written, grad, *settings
    if not is_plain() or (hook_users and is_hooked(args, {})):
        formula(*args)
        return
    described = [each._layout if isinstance(each, Tensor) else _KINDS.get(type(each), each) for each in args]
    _prepared(formula, len(written), *described)(args)
    for each in written:
        if each is not None:
            each._version_counter[0] += 1


@functools.lru_cache(maxsize=4096)
def _prepared(formula: Formula, written: int, *described: Any) -> Run:
    def run(args: Sequence[Any]) -> None:
        formula(*args)

    first, layouts = described[0], [each for each in described if type(each) is Layout]
    written -= described[:written].count(None)
    # Beside a 16-bit float, a number keeps more bits than the tensor that would stand for it.
    if first.dtype not in (dtypes.float32, dtypes.float64) or not all(each.dense for each in layouts[:written]):
        return run
    if any((each.shape, each.dtype, each.device) != (first.shape, first.dtype, CPU) for each in layouts):
        return run
    work = _TYPICAL_OPS * (first.numel + WORK_OF_A_CALL)
    return accelerated(Request(formula, described, (), work, is_exact=True, is_elementwise=True, written=written), run)
