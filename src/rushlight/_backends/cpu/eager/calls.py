"""Turning a request into a function that runs its calls, as machine code when the policy says so."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._backends.cpu.eager import policy
from rushlight._backends.cpu.eager.signatures import Number, Unsuitable, signature_of
from rushlight._backends.cpu.eager.specialization import Specialization
from rushlight._core import dtypes
from rushlight._core.acceleration import Request
from rushlight._core.calls import Run
from rushlight._core.dtypes import DType
from rushlight._core.elementwise import PointwiseOp, Typing
from rushlight._core.interpreters import Arguments
from rushlight._core.layout import Layout, broadcast_strides, layout
from rushlight._core.mutation import copy_into
from rushlight._core.op import Function, KernelOp, quietly
from rushlight._core.storage import Storage, address_of
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._ir.windows import coalesced


def accelerate(request: Request, run: Run) -> Run:
    try:
        return _Calls(request, run).run
    except Unsuitable:
        return run


class _Calls:
    """Threads can share it."""

    def __init__(self, request: Request, fallback: Run) -> None:
        function, args, results, self._work, is_exact, is_elementwise, self._written, is_urgent = request
        self._fallback, self._gives_tuple = fallback, type(results) is tuple
        self._results = results = results if self._gives_tuple else (results,)
        self._tensors: Callable[[Arguments], Sequence[Tensor]] = _picking(args, Layout)
        self._numbers, number = _picking(args, type) if type in map(type, args) else None, Number(dtypes.float64)
        spans = [arg.span * arg.dtype.itemsize for arg in args if type(arg) is Layout] if self._written else []
        self._pairs = [(a, b, spans[a], spans[b]) for a in range(self._written) for b in range(a + 1, len(spans))]
        if is_elementwise:
            args, results = _flattened(args, results)
        if isinstance(function, PointwiseOp):
            typing = function._typing(*request.args)
            self._numbers = self._numbers and functools.partial(_converted, self._numbers, function, typing)
            function, args = _promoting(function, bool(self._written)), (typing.common, typing.computed, *args)
            number = Number(typing.computed)
        elif isinstance(function, KernelOp):
            if self._numbers:  # the op would not take a tensor for one
                raise Unsuitable
            self._tensors = function.tensors
            function = applying(function)
        self._number_dtype = number.dtype._numpy
        is_one_run = is_elementwise and all(each.ndim == 1 for each in args if type(each) is Layout)
        args = tuple([number if type(arg) is type else arg for arg in args])
        signature, self._sizes = signature_of(args, results, is_one_run)
        self._family = policy.family_of(function, signature, self._written, is_exact, is_urgent)
        self._code: Specialization | None = None

    def run(self, args: Arguments) -> Any:
        if self._family.is_due(self._work):
            code = self._code = self._code or self._family.code_for(self._sizes, self._work)
            if code is not None and code.executable is not None and (made := self._launch(code, args)) is not None:
                return tuple(made) if self._gives_tuple else made[0]
        return self._fallback(args)

    def _launch(self, code: Specialization, args: Arguments) -> list[Tensor] | None:
        """None, with nothing changed, if some memory is not plain or a check fails."""
        tensors, addresses, made = self._tensors(args), [], []
        for tensor in tensors:
            storage = tensor._storage
            if (storage.pending is not None and storage.array is None) or storage.memory is None:
                return None
            addresses.append((storage._address or storage.locate()) + tensor._offset * tensor._layout.dtype.itemsize)
        if self._written and not self._can_write(tensors, addresses):
            return None
        if self._numbers:
            numbers = np.array(self._numbers(args), self._number_dtype)
            start = address_of(numbers)
            addresses += range(start, start + numbers.nbytes, numbers.itemsize)
        for each in self._results:
            storage = Storage(np.empty(each.shape if each.contiguous else each.numel, each.dtype._numpy))
            addresses.append(storage.locate())
            made.append(make_tensor(storage, each, 0, storage.memory if each.contiguous else storage.window(each, 0)))
        return made if code.run(addresses, self._sizes, self._work) else None

    def _can_write(self, tensors: Sequence[Tensor], addresses: Sequence[int]) -> bool:
        """Whether the written tensors have plain memory that no other operand shares. It waits for their readers."""
        for written, other, length, other_length in self._pairs:
            if -other_length < addresses[other] - addresses[written] < length:
                return False
        for tensor in tensors[: self._written]:
            if type(tensor._storage) is not Storage or tensor._write_back is not None or tensor._storage.array is None:
                return False
        return True


def _picking(args: Arguments, kind: type) -> Callable[[Arguments], Sequence[Any]]:
    """The function that takes from a call's arguments those that are described by an object of this kind."""
    places = [place for place, arg in enumerate(args) if type(arg) is kind]
    return operator.itemgetter(*places) if len(places) > 1 else lambda args: [args[place] for place in places]


def _flattened(args: Arguments, results: Sequence[Layout]) -> tuple[Arguments, list[Layout]]:
    """The same elements in as few axes as possible, so that most calls of an element-wise function share their code."""
    whole = results[0] if results else args[0]
    layouts = list(dict.fromkeys([each for each in (*args, *results) if type(each) is Layout]))
    strides = [broadcast_strides(each, whole.shape) for each in layouts]
    axes = coalesced([(whole.shape[axis], *[each[axis] for each in strides]) for axis in whole.order])
    shape, *steps = zip(*axes, strict=True) if axes else [(1,)] * (1 + len(layouts))
    flat = {each: layout(shape, each.dtype, own) for each, own in zip(layouts, steps, strict=True)}
    return tuple([flat[arg] if type(arg) is Layout else arg for arg in args]), [flat[each] for each in results]


@functools.cache
def applying(op: KernelOp) -> Function:
    def apply(*args: Any) -> Any:
        for size in op.few_valued(*args) if op.few_valued else ():
            int(size)  # which leaves a guard
        return op.apply(args)

    return apply


def _converted(numbers: Callable[[Arguments], Sequence[Any]], op: PointwiseOp, typing: Typing, args: Arguments) -> Any:
    return [quietly(op.number, number, typing) for number in numbers(args)]


@functools.cache
def _promoting(op: PointwiseOp, in_place: bool) -> Function:
    """The dtypes are given, since they depend on which operands had dimensions before all were flattened."""

    def apply(common: DType, computed: DType, *operands: Tensor) -> Any:
        conditions = op.promotion.conditions
        others = [each.to(common).to(computed) if each.ndim else each for each in operands[conditions:]]
        result = op.apply((*operands[:conditions], *others))
        if in_place:
            copy_into.apply((operands[0], result))
        return None if in_place else result

    return apply
