"""Dynamic axes: which they are, and the sizes to trace the model at."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._core.errors import CaptureError, ShapeError, ValueRangeError
from rushlight._core.layout import wrap_dim
from rushlight._export.recording import Example, Trace, refusal
from rushlight.onnx._wiring import Body

Axes = dict[int, str]
"""The names of one tensor's dynamic axes."""
Sizes = tuple[int, ...]

_TRIED = 4
_AGREEING = 3  # sizes of each axis: two to fit a formula, and one to test it


def named_axes(tensor: str, given: Any, ndim: int) -> Axes:
    """From a mapping to names or from a list of axes."""
    if not isinstance(given, Mapping):
        given = {axis: f"{tensor}_dynamic_axes_{number}" for number, axis in enumerate(given, 1)}
    for axis, name in given.items():
        if not isinstance(axis, int) or not -ndim <= axis < ndim:
            raise ValueRangeError(f"{tensor!r} has {ndim} dimensions, so its axis {axis!r} cannot be dynamic")
        if not isinstance(name, str) or not name:
            raise ValueRangeError(f"the name of a dynamic axis must be a string, got {name!r}")
    return {wrap_dim(axis, ndim): name for axis, name in given.items()}


class Sample(NamedTuple):
    trace: Trace
    body: Body


class Samples(NamedTuple):
    """Calls whose graphs have one outline, and those that gave another and so must be checked by their results."""

    alike: list[Sample]
    others: list[Trace]


def sampled(example: Example, first: Sample, axes: Sequence[Axes], translate: Callable[[Trace], Body]) -> Samples:
    """Axes of one name change together. If the model refuses that, all that are equal in the example do."""
    sizes: dict[str, int] = {}
    for array, own in zip(example.inputs, axes, strict=True):
        for axis, name in own.items():
            if not array.shape[axis]:
                raise ShapeError(f"the dynamic axis {name!r} must not be empty in the example")
            if sizes.setdefault(name, array.shape[axis]) != array.shape[axis]:
                raise ShapeError(f"the dynamic axis {name!r} has two sizes, {sizes[name]} and {array.shape[axis]}")
    try:
        return _Sampler(example, axes, sizes, translate).run(first)
    except CaptureError:
        tied = {name: next(other for other in sizes if sizes[other] == size) for name, size in sizes.items()}
        if len(set(tied.values())) == len(tied):
            raise
    axes = [{axis: tied[name] for axis, name in own.items()} for own in axes]
    return _Sampler(example, axes, {name: sizes[name] for name in tied.values()}, translate).run(first)


class _Sampler:
    def __init__(
        self, example: Example, axes: Sequence[Axes], sizes: Mapping[str, int], translate: Callable[[Trace], Body]
    ) -> None:
        self._example, self._axes, self._translate = example, axes, translate
        self._names, self._given = list(sizes), tuple(sizes.values())
        self._traces: dict[Sizes, Trace] = {}

    def run(self, first: Sample) -> Samples:
        taken = [self._accepted(at) for at in range(len(self._names))]
        # Each axis moves alone and then all at once, away from the example, whose sizes may be special.
        base = tuple(each[0] for each in taken)
        points = [_with(base, at, size) for at, each in enumerate(taken) for size in each]
        points.append(tuple(each[1 + at % (len(each) - 1)] for at, each in enumerate(taken)))
        groups: dict[Hashable, dict[Sizes, Sample]] = collections.defaultdict(dict)
        groups[first.body.outline({})][self._given] = first
        for sizes in dict.fromkeys(points):
            if isinstance(trace := self._trace(sizes), Trace):
                body = self._translate(trace)
                groups[body.outline({})][sizes] = Sample(trace, body)
        alike = max(groups.values(), key=len)
        for name, seen in zip(self._names, zip(*alike, strict=True), strict=True):
            if len(set(seen)) < _AGREEING:
                raise refusal(f"it runs other ops at each size of the dynamic axis {name!r}, as a Python loop would")
        others = [sample.trace for group in groups.values() if group is not alike for sample in group.values()]
        return Samples(list(alike.values()), others)

    def _accepted(self, at: int) -> list[int]:
        """Other sizes of one axis that the model takes. It may have a limit, or need a multiple of something."""
        given, problem = self._given[at], None
        accepted: list[int] = []
        above = (given + 2 + at, given + 5 + 3 * at, 2 * given + 9, given + 1)
        below = (given - 1 - at, given - 4, given // 2 - 1, given - 3)
        multiples = (2 * given, 3 * given, given // 2, 4 * given, given // 4, 3 * given // 4)
        for size in dict.fromkeys((*above, *below, *multiples)):
            if size > 1 and size != given and len(accepted) < _TRIED:
                if isinstance(outcome := self._trace(_with(self._given, at, size)), Trace):
                    accepted.append(size)
                else:
                    problem = problem or outcome
        if len(accepted) < _AGREEING - 1:
            reason = f"it takes too few sizes but {given} along the dynamic axis {self._names[at]!r}: {problem}"
            raise refusal(reason) from problem
        return accepted

    def _trace(self, sizes: Sizes) -> Trace | Exception:
        """The call on the example's own elements repeated, or else the model's objection to those sizes."""
        if sizes not in self._traces:
            by_name, arrays = dict(zip(self._names, sizes, strict=True)), list(self._example.inputs)
            for at, own in enumerate(self._axes):
                for axis, name in own.items():
                    arrays[at] = arrays[at].take(np.arange(by_name[name]), axis, mode="wrap")
            try:
                self._traces[sizes] = self._example.trace(arrays)
            except CaptureError:
                raise
            except (AssertionError, IndexError, RuntimeError, ValueError) as objection:
                return objection
        return self._traces[sizes]


def _with(sizes: Sizes, at: int, size: int) -> Sizes:
    return (*sizes[:at], size, *sizes[at + 1 :])
