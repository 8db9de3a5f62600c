"""Recorded ops. Recordings that begin alike share steps, so one that recurs only follows a path through a tree."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from rushlight._core.interpreters import Arguments, undeferred
from rushlight._core.layout import Layout
from rushlight._core.location import Location

# What interpreting is taken to cost. No clock is read, so a seeded run compiles at the same step every time.
_SECONDS_PER_OP = 1e-5
_SECONDS_PER_ELEMENT = 1e-9


class TensorRef(NamedTuple):
    """A tensor: a window on the result in `slot`, or if that is negative, the input `~slot` as it is."""

    slot: int
    layout: Layout
    offset: int


class Number(NamedTuple):
    """A Python number that may be another each time, by its position among those of the recording."""

    position: int


class Bundle:
    """A function that only calls ops, and is recorded as one step in place of about `size` of them.

    It writes to no argument after the first `written`. Its results are dense, and in memory of their own.
    """

    def __init__(self, function: Callable[..., Any], results: tuple[Layout, ...], written: int, size: int) -> None:
        self.function, self.results, self.written, self.size = function, results, written, size

    def apply(self, args: Arguments) -> Any:
        return self.function(*args)

    def evaluate(self, args: Arguments) -> Any:
        with undeferred():
            return self.function(*args)


class Step:
    """An op or a bundle, and the recording that ends with it. The root stands for the empty recording."""

    __slots__ = (
        *("before", "key", "op", "args", "results", "written", "location", "divides", "is_large"),
        *("first", "length", "size", "cost", "inputs", "numbers", "slots", "input_bytes", "is_taped"),
        *("most_cost", "is_skipped", "next", "recordings"),
    )

    def __init__(self) -> None:
        self.before: Step | None = None
        self.key: Hashable = None  # of this step in the `next` of the one before
        self.op: Any = None
        self.args: Arguments = ()  # with an `TensorRef` for each tensor
        self.results: Any = None  # a layout, a tuple of them, or None
        self.written = 0  # how many of the leading arguments
        self.location: Location | None = None  # where it was first recorded
        self.divides = False  # integers, so that it is recorded only when the divisor is known to have no zero
        self.is_large = False  # in its results, so that there may be no memory for them

        # These describe the whole recording.
        self.first = self
        self.length = self.size = 0  # in steps, and in ops
        self.cost = 0.0
        self.inputs = self.numbers = self.slots = 0
        self.input_bytes = 0  # of its ops. A bundle's are kept alive anyway, by a tape or an optimizer.
        self.is_taped = False

        # These describe the recordings that begin with it.
        self.most_cost = 0.0
        self.is_skipped = False  # whether their ops run at once, all being too cheap to gain from native code

        self.next: dict[Hashable, Any] = {}  # a step, what to do in place of recording one, or a check's preview
        self.recordings: dict[Hashable, Any] = {}  # by how the inputs overlap

    def followed_by(self, key: Hashable, op: Any, args: Arguments, results: Any, written: int) -> Step:
        step = Step()
        step.before, step.key, step.op, step.args, step.results, step.written = self, key, op, args, results, written
        elements, step.inputs, step.numbers, step.input_bytes = 0, self.inputs, self.numbers, self.input_bytes
        for each in (*_leaves(args), *step.result_layouts):
            if type(each) is TensorRef:
                elements += each.layout.numel
                if -each.slot > step.inputs:
                    step.inputs = -each.slot
                    step.input_bytes += 0 if type(op) is Bundle else each.layout.span * each.layout.dtype.itemsize
            elif type(each) is Layout:
                elements += each.numel
            elif type(each) is Number:
                step.numbers += 1
        size = op.size if type(op) is Bundle else 1
        step.first, step.length, step.size = self.first if self.length else step, self.length + 1, self.size + size
        step.slots = self.slots + len(step.result_layouts)
        # The more ops a bundle has, the more of its elements are in temporaries, which are not seen here.
        step.cost = self.cost + size * _SECONDS_PER_OP + elements * _SECONDS_PER_ELEMENT * math.log2(1 + size)
        return step

    @property
    def result_layouts(self) -> tuple[Layout, ...]:
        return (self.results,) if type(self.results) is Layout else self.results or ()

    @property
    def result_slots(self) -> range:
        return range(self.slots - len(self.result_layouts), self.slots)

    @property
    def operands(self) -> list[TensorRef]:
        return [each for each in _leaves(self.args) if type(each) is TensorRef]

    def path(self) -> list[Step]:
        """The steps of the recording, in order."""
        steps, step = [], self
        while step.before is not None:
            steps.append(step)
            step = step.before
        return steps[::-1]


def _leaves(args: Arguments) -> Iterator[Any]:
    for arg in args:
        if type(arg) is tuple:
            yield from arg
        else:
            yield arg


def prune(roots: Iterable[Step], ends: Iterable[Step]) -> None:
    """Drop all that leads to none of `ends`."""
    kept = {step for end in ends for step in end.path()}
    for step in (*roots, *kept):
        step.next = {key: each for key, each in step.next.items() if each in kept}
