"""What a recording is made of. A step is a call of an op or of a bundle, and its kind is all of it but its sizes."""

from __future__ import annotations

import enum
import math
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from rushlight._core.calls import Call, Place, Run
from rushlight._core.interpreters import Arguments, undeferred
from rushlight._core.layout import Layout
from rushlight._core.location import user_location
from rushlight._core.mutation import InPlace, Write, check_result_fits
from rushlight._core.op import KernelOp, ViewOp
from rushlight._ir.graph import Graph
from rushlight._jit.deferred.patterns import resized, split

# What interpreting is taken to cost. No clock is read, so a seeded run compiles at the same step every time.
_SECONDS_PER_OP = 1e-5
_SECONDS_PER_VIEW = 2e-6
_SECONDS_PER_ELEMENT = 1e-9

_HEAVY = 1e-3  # seconds
_LARGE = 1 << 24  # bytes
_EXACT = 2**53


class Role(enum.Enum):
    """What the recorder does with a step."""

    RECORD = enum.auto()
    VIEW = enum.auto()  # is made at once, and recorded only if its source is a pending result
    CHECK = enum.auto()  # fails on some values, so it runs at its call, where the program may be ready for the error
    RUN = enum.auto()


class Bundle:
    """A function that only calls ops, and is recorded as one step in place of about `size` of them.

    `at` gives the function for some sizes. It takes tensors and then numbers, and its results are dense and fresh.
    """

    def __init__(self, at: Callable[[Sequence[int]], Callable[..., Any]], size: int) -> None:
        self.at, self.size = at, size


class Kind:
    """An op and an example of its attributes, or a bundle. It writes to no operand after the first `written`."""

    def __init__(
        self, op: Any, example: Arguments, places: Sequence[Place], numbers_at: Sequence[int], written: int
    ) -> None:
        self.op, self.example, self.places, self.numbers_at, self.written = op, example, places, numbers_at, written
        self.has_lists = tuple in map(type, places)
        self.is_view = isinstance(op, ViewOp)
        self.size: int = op.size if type(op) is Bundle else not self.is_view  # in ops

    def arguments(self, attributes: Arguments, operands: Iterable[Any], numbers: Iterable[Any]) -> Arguments:
        args = [*attributes]
        if self.has_lists:
            take = iter(operands).__next__
            for position in dict.fromkeys([place if isinstance(place, int) else place[0] for place in self.places]):
                given = args[position]
                args[position] = tuple([each and take() for each in given]) if type(given) is tuple else take()
        else:
            for place, operand in zip(self.places, operands, strict=True):
                args[place] = operand  # type: ignore[index]
        if numbers:
            for position, number in zip(self.numbers_at, numbers, strict=True):
                args[position] = number
        return tuple(args)

    def apply(self, sizes: Sequence[int], operands: Iterable[Any], numbers: Iterable[Any]) -> Any:
        """Dispatch the call that has these sizes."""
        if type(self.op) is Bundle:
            return self.op.at(sizes)(*operands, *numbers)
        return self.op.apply(self.arguments(resized(self.example, iter(sizes).__next__), operands, numbers))


class Step:
    """A kind at some sizes, on operands of some layouts."""

    __slots__ = (
        *("kind", "sizes", "role", "call", "run", "results", "result", "tensors_at", "numbers_at", "is_special"),
        *("cost", "divides", "is_large", "is_inexact", "most_cost", "is_skipped", "location"),
    )
    kind: Kind
    sizes: tuple[int, ...]
    run: Run  # of a bundle
    results: tuple[Layout, ...]
    result: Layout | None  # if it gives a tensor and not a tuple
    tensors_at: Sequence[int]  # as in a `Call`
    numbers_at: Sequence[int]
    cost: float
    is_large: bool  # in its results, so that there may be no memory for them
    is_inexact: bool  # whether it works on floats, and so takes any float as a number

    def __init__(self, role: Role, call: Call | None = None) -> None:
        self.role, self.call = role, call
        self.location = user_location() if role is Role.RECORD else None  # where it first came
        self.is_special = True  # whether the recorder must look at more than its operands
        self.divides = False  # integers, so that it is recorded only when the divisor is known to have no zero
        # These describe the recordings that begin with it.
        self.most_cost = 0.0
        self.is_skipped = False  # whether their ops run at once, all being too cheap to gain from native code

    def describe(self, kind: Kind, sizes: Sequence[int], operands: Sequence[Layout], results: Any) -> Step:
        self.kind, self.sizes = kind, tuple(sizes)
        self.result, self.results = (results, (results,)) if type(results) is Layout else (None, results)
        self.tensors_at = range(len(kind.places)) if self.call is None else self.call.tensors_at
        self.numbers_at = kind.numbers_at
        elements, self.is_large, self.is_inexact = 0, False, False
        for each in self.results:
            if each.numel * each.dtype.itemsize >= _LARGE:
                self.is_large = True
        # A lookup in a large table reads no more than it gives.
        only_moves = isinstance(kind.op, KernelOp) and kind.op.moves_only
        most = sum([each.numel for each in self.results]) if only_moves else math.inf
        for each in (*operands, *self.results):
            elements += each.numel if each.numel < most else int(most)
            if each.dtype._is_inexact:
                self.is_inexact = True
        # The more ops a bundle has, the more of its elements are in temporaries, which are not seen here.
        work = elements * _SECONDS_PER_ELEMENT * math.log2(1 + kind.size)
        self.cost = (kind.size * _SECONDS_PER_OP or _SECONDS_PER_VIEW) + work
        return self

    def fits(self, number: float) -> bool:
        """Whether no dtype would refuse the number, and a float64 input can stand for it."""
        return -_EXACT < number < _EXACT or (type(number) is float and self.is_inexact)

    def evaluate(self, args: Arguments) -> Any:
        call = self.call
        return self.run(args) if call is None else (call.run or call.prepared())(args)


def _filler(is_view: bool) -> Step:
    step = Step(Role.RECORD).describe(Kind(None, (), (), (), 0), (), (), ())
    step.kind.is_view, step.kind.size, step.cost = is_view, 0, 0.0
    return step


MORE_RESULTS, MORE_VIEWS = _filler(False), _filler(True)
"""Hold the slots of a step's results after the first. Their one operand is that step."""

_OPERAND = object()
_kinds: weakref.WeakValueDictionary[Hashable, Kind] = weakref.WeakValueDictionary()


def step_of(call: Call) -> Step:
    """Make a call's step, or raise what eager mode would for its layouts."""
    op, layouts = call.op, call.layouts
    role = _role_of(op.functional if type(op) is InPlace else op, call, layouts)
    step = Step(role, call)
    if role is Role.RECORD or role is Role.VIEW:
        example, sizes = [*call.args], list[int]()
        for position in op._data_at:
            if type(example[position]) is Layout:
                example[position] = _OPERAND
        for position in op._lists_at:
            example[position] = example[position] and tuple([each and _OPERAND for each in example[position]])
        key = op, *[split(each, sizes) for each in example]
        written = int(op.mutates or type(op) is InPlace)
        try:
            kind = _kinds.get(key) or _kinds.setdefault(
                key, Kind(op, tuple(example), call.places, call.numbers_at, written)
            )
        except TypeError:  # an argument of type Any
            return Step(Role.RUN, call)
        step.describe(kind, sizes, layouts, () if role is Role.VIEW else _results_of(call))
        step.divides = isinstance(op, KernelOp) and op.can_fail_for(step.results)
        is_usual = role is Role.RECORD and step.result is not None and step.cost < _HEAVY
        step.is_special = not is_usual or op._takes_lists or step.divides or step.is_large
        for each in step.results:
            if each.dtype.is_complex:
                step.role, step.is_special = Role.RUN, True
        for position in op._loose_at:
            if type(number := call.args[position]) in (int, float) and not step.fits(number):
                step.role, step.is_special = Role.RUN, True
    call.step = step
    return step


def _role_of(op: Any, call: Call, layouts: Sequence[Layout]) -> Role:
    if type(op) is not ViewOp and type(op) is not Write:
        if not isinstance(op, KernelOp) or op.infer is None or op.has_effect:
            return Role.RUN
        if op.can_fail_for(nonzero_divisor=True):
            return Role.CHECK
    for each in layouts:
        if each.dtype.is_complex:
            return Role.RUN
    for arg in call.args:
        if type(arg) is Graph or arg is complex or type(arg) is complex:  # a subgraph may hold a check
            return Role.RUN
    return Role.RUN if not call.is_on_cpu else Role.VIEW if type(op) is ViewOp else Role.RECORD


def _results_of(call: Call) -> Any:
    op = call.op
    if type(op) is InPlace:
        check_result_fits(op.functional.infer(*call.args), call.args[0])  # type: ignore[attr-defined]
    return () if op.mutates or type(op) is InPlace else op.infer(*call.args)


def bundle_kind(bundle: Bundle, tensors: int, numbers: int, written: int) -> Kind:
    return Kind(bundle, (None,) * (tensors + numbers), range(tensors), range(tensors, tensors + numbers), written)


def bundle_step(kind: Kind, sizes: Sequence[int], operands: Sequence[Layout], results: tuple[Layout, ...]) -> Step:
    def run(args: Arguments) -> Any:
        with undeferred():
            return kind.op.at(sizes)(*args)

    step = Step(Role.RECORD).describe(kind, sizes, operands, results)
    step.run = run
    return step
