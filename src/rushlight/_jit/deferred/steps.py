"""What a recording is made of. A step is a call of an op or of a bundle, and its kind is all of it but its sizes."""

from __future__ import annotations

import enum
import functools
import math
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from rushlight._backends.placement import Placement
from rushlight._backends.protocol import Evaluator
from rushlight._core.calls import Call, Place, Run, is_small
from rushlight._core.device import CPU
from rushlight._core.interpreters import Arguments, at_once
from rushlight._core.layout import Layout
from rushlight._core.location import user_location
from rushlight._core.mutation import InPlace, Write, check_result_fits
from rushlight._core.op import KernelOp, ViewOp
from rushlight._ir.graph import Graph
from rushlight._jit.deferred.patterns import resized, split

# What interpreting is taken to cost. No clock is read, so a seeded run compiles at the same step every time.
SECONDS_PER_OP = 1e-5
_SECONDS_PER_VIEW = 2e-6
_SECONDS_PER_ELEMENT = 1e-9

MANY = 8  # operands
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
        self, op: Any, role: Role, example: Arguments, places: Sequence[Place], numbers_at: Sequence[int], written: int
    ) -> None:
        self.op, self.role, self.example, self.written = op, role, example, written
        self.places, self.numbers_at = places, numbers_at
        self.has_lists = tuple in map(type, places)
        self.is_view = role is Role.VIEW
        self.size: int = op.size if type(op) is Bundle else op is not None and not self.is_view  # in ops
        self.only_moves = isinstance(op, KernelOp) and op.moves_only
        self.may_divide = isinstance(op, KernelOp) and op.can_fail == "zero_divisor"
        self.is_inexact = False  # whether an operand holds floats
        self.least_cost = self.size * SECONDS_PER_OP if self.size else _SECONDS_PER_VIEW * (op is not None)
        # The more ops a bundle has, the more of its elements are in temporaries, which a step does not see.
        self.element_cost = _SECONDS_PER_ELEMENT * math.log2(1 + self.size)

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
    """A kind at some sizes, on operands of some layouts. `run` is a bundle's, and `call` an op's."""

    __slots__ = (
        *("kind", "sizes", "role", "call", "run", "results", "result", "tensors_at", "numbers_at", "is_special"),
        *("cost", "divides", "is_large", "is_inexact", "most_cost", "is_skipped", "location"),
    )
    run: Run

    def __init__(self, kind: Kind, sizes: Sequence[int], elements: int, given: Any, call: Call | None = None) -> None:
        """The operands have so many `elements`, and `given` has the layout of the result, or a tuple of them."""
        self.kind, self.sizes, self.role, self.call = kind, tuple(sizes), kind.role, call
        self.result: Layout | None = given if type(given) is Layout else None
        self.results: tuple[Layout, ...] = (given,) if type(given) is Layout else given
        self.tensors_at: Sequence[int] = kind.places if call is None else call.tensors_at  # type: ignore[assignment]
        self.numbers_at = kind.numbers_at
        self.is_inexact = kind.is_inexact  # so that it takes any float as a number
        self.is_large = False  # in its results, so that there may be no memory for them
        made = 0
        for each in self.results:
            made += each.numel
            if each.numel * each.dtype.itemsize >= _LARGE:
                self.is_large = True
            if each.dtype._is_inexact:
                self.is_inexact = True
                if each.dtype.is_complex:
                    self.role = Role.RUN
        if kind.only_moves and elements > 2 * made:  # a lookup in a large table reads no more than it gives
            elements = 2 * made
        self.cost: float = kind.least_cost + (elements + made) * kind.element_cost
        # Integers, so that it is recorded only when the divisor is known to have no zero.
        self.divides = kind.may_divide and kind.op.can_fail_for(self.results)
        # Whether the recorder must look at more than its operands.
        self.is_special = self.role is not _RECORD or self.cost >= _HEAVY or self.divides or self.is_large
        if call is None or len(kind.places) >= MANY:
            self.is_special = True
        self.location = user_location() if _names_lines(Evaluator._revision) else None  # where it first came
        # These describe the recordings that begin with it.
        self.most_cost = 0.0
        self.is_skipped = False  # whether their ops run at once, all being too cheap to gain from native code

    @property
    def gives_results(self) -> bool:
        return bool(self.kind.op.schema.returns)

    def fits(self, number: float) -> bool:
        """Whether no dtype would refuse the number, and a float64 input can stand for it."""
        return -_EXACT < number < _EXACT or (type(number) is float and self.is_inexact)

    def evaluate(self, args: Arguments) -> Any:
        call = self.call
        return self.run(args) if call is None else (call.run or call.prepared())(args)


@functools.lru_cache(maxsize=1)
def _names_lines(revision: int) -> bool:
    """A flush raises only if a user's evaluator does, so only then are lines worth the time to find."""
    return Placement()._has_users_code()


_RECORD, _VIEW = Role.RECORD, Role.VIEW  # an enum is slow to look into
MORE_RESULTS, MORE_VIEWS = (Step(Kind(None, role, (), (), (), 0), (), 0, ()) for role in (_RECORD, _VIEW))
"""Hold the slots of a step's results after the first. Their one operand is that step."""

_OPERAND = object()
_MOST_KINDS = 4096
_kinds: dict[Hashable, Kind] = {}
_kinds_in_use: weakref.WeakValueDictionary[Hashable, Kind] = weakref.WeakValueDictionary()


def step_of(call: Call) -> Step:
    """Make a call's step, or raise what eager mode would for its layouts."""
    op, args = call.op, call.args
    key, elements = [*args, op], 0
    sizes: list[int] = []
    for position in op._operands_at:
        arg = args[position]
        if type(arg) is Layout:
            key[position] = arg.dtype if arg.device is CPU else arg.device
            elements += arg.numel
        elif type(arg) is tuple:
            key[position] = tuple([each and (each.dtype if each.device is CPU else each.device) for each in arg])
            elements += sum([each.numel for each in arg if each])
    for position in op._attributes_at:
        key[position] = split(args[position], sizes)
    try:
        kind = _kinds.get(tuple(key)) or _new_kind(tuple(key), call)
    except TypeError:  # an argument of type Any
        kind = _kind_of(call, Role.RUN)
    call.step = step = Step(kind, sizes, elements, _results_of(call) if kind.role is _RECORD else (), call)
    for position in op._loose_at:
        if type(number := args[position]) in (int, float) and step.role is _RECORD and not step.fits(number):
            step.role, step.is_special = Role.RUN, True
    return step


def _new_kind(key: Hashable, call: Call) -> Kind:
    """Programs tell kinds apart by identity, so one that is in use is not made again."""
    role = _role_of(call.op.functional if type(call.op) is InPlace else call.op, call)
    kind = _kinds_in_use.get(key) or _kinds_in_use.setdefault(key, _kind_of(call, role))
    if all(map(is_small, call.args)):
        if len(_kinds) > _MOST_KINDS:
            _kinds.clear()
        _kinds[key] = kind
    return kind


def _kind_of(call: Call, role: Role) -> Kind:
    op, example = call.op, [*call.args]
    for position in op._operands_at:
        if type(arg := example[position]) is Layout:
            example[position] = _OPERAND
        elif type(arg) is tuple:
            example[position] = tuple([each and _OPERAND for each in arg])
    kind = Kind(op, role, tuple(example), call.places, call.numbers_at, int(op.mutates or type(op) is InPlace))
    kind.is_inexact = any(each.dtype._is_inexact for each in call.layouts)
    return kind


def _role_of(op: Any, call: Call) -> Role:
    if type(op) is not ViewOp and type(op) is not Write:
        if not isinstance(op, KernelOp) or op.infer is None or op.has_effect:
            return Role.RUN
        if op.can_fail_for(nonzero_divisor=True):
            return Role.CHECK
    is_complex = any(each.dtype.is_complex for each in call.layouts) or any(arg is complex for arg in call.args)
    if is_complex or not call.is_on_cpu or any(type(arg) in (Graph, complex) for arg in call.args):
        return Role.RUN  # a subgraph may hold a check
    return Role.VIEW if type(op) is ViewOp else Role.RECORD


def _results_of(call: Call) -> Any:
    op = call.op
    if type(op) is InPlace:
        check_result_fits(op.functional.infer(*call.args), call.args[0])  # type: ignore[attr-defined]
    return () if op.mutates or type(op) is InPlace else op.infer(*call.args)


def bundle_kind(bundle: Bundle, tensors: int, numbers: int, written: int) -> Kind:
    kind = Kind(
        bundle, Role.RECORD, (None,) * (tensors + numbers), range(tensors), range(tensors, tensors + numbers), written
    )
    kind.is_inexact = True
    return kind


def bundle_step(kind: Kind, sizes: Sequence[int], operands: Sequence[Layout], results: tuple[Layout, ...]) -> Step:
    function = None

    def run(args: Arguments) -> Any:
        nonlocal function
        function = function or kind.op.at(sizes)
        with at_once():
            return function(*args)

    step = Step(kind, sizes, sum([each.numel for each in operands]), results)
    step.run = run
    return step
