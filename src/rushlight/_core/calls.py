"""What is worked out once for all the calls of an op that differ only in their elements and numbers."""

from __future__ import annotations

import collections
import enum
from collections.abc import Callable, Hashable
from typing import Any

from rushlight._core.collector import STRIDE, allowance
from rushlight._core.device import CPU
from rushlight._core.dtypes import DType
from rushlight._core.interpreters import Arguments
from rushlight._core.layout import Layout
from rushlight._core.sizes import SYMBOLIC, eager_scopes, traced
from rushlight._core.tensor import Tensor, make_tensor

Run = Callable[[Arguments], Any]
Place = int | tuple[int, int]
"""An op's operand: the position of its argument, and if that is a list, of its item too."""

MOST_CALLS = 8192


class Call:
    """An op and its `args`, with a layout for each tensor and a type for each number that is data.

    Each interpreter keeps here what it would otherwise work out on every call.
    """

    __slots__ = ("__weakref__", "args", "blueprint", "numbers_at", "op", "places", "run", "step", "tensors_at")

    def __init__(self, op: Any, args: Arguments) -> None:
        described = [*args]
        places: tuple[Place, ...] = ()
        numbers_at: tuple[int, ...] = ()
        for position in op._operands_at:
            arg = args[position]
            if isinstance(arg, Tensor):
                described[position] = arg._layout
                places += (position,)
            elif type(arg) is tuple:
                described[position] = tuple([None if each is None else each._layout for each in arg])
                places += tuple([(position, item) for item, each in enumerate(arg) if each is not None])
            elif arg is not None:
                described[position] = type(arg)
                numbers_at += (position,)
        self.op = op
        self.args = tuple(described)
        self.places = places
        # Positions among the arguments, or if the op takes lists, among `op.tensors(args)`.
        self.tensors_at: Any = range(len(places)) if op._lists_at else places
        self.numbers_at = numbers_at
        self.run: Run | None = None
        self.blueprint: Any = None  # the tape's
        self.step: Any = None  # deferred mode's

    @property
    def layouts(self) -> list[Layout]:
        """Those of its tensors."""
        args = self.args
        return [args[place] if isinstance(place, int) else args[place[0]][place[1]] for place in self.places]

    @property
    def is_on_cpu(self) -> bool:
        return all([each.device is CPU for each in self.layouts])  # noqa: C419

    def prepared(self) -> Run:
        """Make `run`, which computes the result at once."""
        if eager_scopes and not self.op.is_view and _is_symbolic(self.args):
            run: Run = lambda args: self.op.evaluate(_as_traced(args))  # noqa: E731
        else:
            run = self.op.prepare(self)
        self.run = run
        return run


def _is_symbolic(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_symbolic, value))
    if type(value) is Layout:
        return value.as_traced is not value
    return (value if type(value) is type else type(value)) in SYMBOLIC


def _as_traced(value: Any) -> Any:
    """Arguments with the numbers that their sizes are in the trace, which is what kernels compute with."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_as_traced, value))
    if isinstance(value, Tensor) and (plain := value._layout.as_traced) is not value._layout:
        alias = make_tensor(value._storage, plain, traced(value._offset), value._window)
        alias._version_counter = value._version_counter
        return alias
    return value.as_traced if type(value) is Layout else traced(value)


_oldest_first: collections.deque[tuple[dict[Hashable, Call], Hashable]] = collections.deque()


def remember(table: dict[Hashable, Call], key: Hashable, call: Call) -> None:
    """Each new call displaces the oldest, so that sizes which keep changing give the garbage collector no work."""
    table[key] = call
    _oldest_first.append((table, key))
    if len(_oldest_first) > MOST_CALLS:
        _forget(*_oldest_first.popleft())
    elif not len(_oldest_first) % STRIDE:
        allowance.sample(call)


def _forget(table: dict[Hashable, Call], key: Hashable) -> None:
    if (call := table.pop(key, None)) is not None:
        call.step = None  # which refers to it


def forget_calls() -> None:
    """For a setting that changes what ops do, such as the default dtype."""
    for entry in list(_oldest_first):
        _forget(*entry)


def exactly(value: Any) -> Any:
    """A key for an attribute that tells 1 from 1.0, and 0.0 from -0.0."""
    kind = type(value)
    if kind is float:
        return kind, value if value and value == value else repr(value)
    if kind is tuple:
        return tuple(map(exactly, value))
    return kind, repr(value) if kind is complex else value


def is_small(value: Any) -> bool:
    """Whether a cache may keep this attribute alive. An array or a graph may be large."""
    if isinstance(value, tuple):
        return all(map(is_small, value))
    return value is None or isinstance(value, (int, float, complex, str, type, DType, Layout, enum.Enum))
