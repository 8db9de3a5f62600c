"""Running an element-wise update as one loop of machine code or one script of kernels, when nothing records it."""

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
from rushlight._core.kernel_scripts import CALLS_BEFORE_SCRIPT, Script, script_of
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
    request = Request(formula, described, (), work, is_exact=True, is_elementwise=True, written=written)
    return accelerated(request, _Scripted(request).run)


class _Scripted:
    """Runs the formula's ops, and once it has done so often, only their kernels."""

    def __init__(self, request: Request) -> None:
        self._request, self._calls = request, 0
        self._places = [at for at, each in enumerate(request.args) if type(each) is Layout or each is float]
        self._script: Script | None = None

    def run(self, args: Sequence[Any]) -> None:
        self._calls += 1
        if self._calls == CALLS_BEFORE_SCRIPT:
            described = [self._request.args[at] for at in self._places]
            self._script = script_of(self._with_switches, described, self._request.written)
        if self._script is None or self._script(*[args[at] for at in self._places]) is None:
            self._request.function(*args)

    def _with_switches(self, *tensors: Tensor) -> tuple[()]:
        given = dict(zip(self._places, tensors, strict=True))
        self._request.function(*[given.get(at, each) for at, each in enumerate(self._request.args)])
        return ()
