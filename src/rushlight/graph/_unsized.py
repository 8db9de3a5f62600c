"""Nodes whose shapes depend on values.

The IR has only static shapes. So a call with such a result is postponed: it is kept as a Python call on nodes, and so
is every call that uses its result. What is known of a shape comes from tracing the call at several sizes. A result
whose shape is the same at all of them, such as a sum, is an ordinary node again: one op that makes the postponed calls
on real tensors. That op checks the shapes that it finds, so a wrong guess is an error and never a wrong answer.
"""

from __future__ import annotations

import itertools
import math
import operator
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rushlight._core import dtypes, pytree
from rushlight._core.call_hook import register_error_handler
from rushlight._core.declare import primitive
from rushlight._core.dtypes import DType
from rushlight._core.errors import CaptureError, RushlightError, ShapeError
from rushlight._core.interpreters import Arguments, plainly, thread, using
from rushlight._core.layout import Layout, Size, layout
from rushlight._core.location import PACKAGE_FOLDER, Location, user_location
from rushlight._core.op import Function, KernelOp, Op, tracer_for
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor, holding
from rushlight._ops.tensor.construction import tensor
from rushlight._tracing.tracer import Tracer
from rushlight.autograd import grad
from rushlight.graph._recording import GraphRecorder, ValueDependentError, actual
from rushlight.graph._values import differentiable

# The last is larger than most indices and has many divisors, so that few calls fail on it.
_TRIAL_SIZES = (0, 1, 2, 5040)
_LARGEST_TRIAL = 1 << 20
_MOST_GUESSES = 1024
_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class _Call:
    function: Function
    structure: pytree.Spec
    leaves: list[Any]  # of its positional and keyword arguments
    nodes: list[Tensor]  # the ordinary nodes among those, and among those of the calls that it depends on
    location: Location | None = field(kw_only=True)
    records: bool = field(default_factory=lambda: thread.grad_enabled)
    serial: int = field(default_factory=lambda: next(_serials))

    @property
    def unsized(self) -> list[UnsizedNode]:
        return [each for each in self.leaves if isinstance(each, UnsizedNode)]

    def __call__(self, replace: Callable[[Any], Any]) -> Any:
        args, kwargs = pytree.unflatten(
            self.structure, [replace(each) if _is_operand(each) else each for each in self.leaves]
        )
        return self.function(*args, **kwargs)


class UnsizedNode:
    """A node with a size that is known only at run time, which its `shape` gives as None.

    Operators, methods and Rushlight's functions take it as they take any node.
    """

    __array_priority__ = 1000

    def __init__(self, call: _Call, index: int, shape: tuple[int | None, ...], dtype: DType) -> None:
        self._call, self._index = call, index
        self.shape, self.dtype, self.ndim = shape, dtype, len(shape)

    def __repr__(self) -> str:
        return f"UnsizedNode(shape={self.shape}, dtype={self.dtype})"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Tensor, name):
            raise AttributeError(f"a node of unknown size has no attribute {name!r}")
        member = getattr(Tensor, name)
        if not callable(member):
            return postpone(operator.attrgetter(name), (self,), {})
        return lambda *args, **kwargs: postpone(member, (self, *args), kwargs)

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise CaptureError(f"a node of shape {self.shape} has no length or values until it is run")

    __len__ = __bool__ = __array__ = __setitem__ = _refuse

    def __iter__(self) -> Iterator[Any]:
        return iter(self.unbind(0))


def _postponing(name: str) -> Function:
    return lambda *operands: postpone(getattr(Tensor, name), operands, {})


for _name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
):
    setattr(UnsizedNode, f"__{_name}__", _postponing(f"__{_name}__"))
    setattr(UnsizedNode, f"__r{_name}__", _postponing(f"__r{_name}__"))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert", "getitem"):
    setattr(UnsizedNode, f"__{_name}__", _postponing(f"__{_name}__"))


def _is_operand(leaf: Any) -> bool:
    return isinstance(leaf, (Tensor, UnsizedNode))


def nodes_under(leaves: Sequence[Any]) -> list[Tensor]:
    """The tensors among some values, and those that the unsized nodes among them are computed from."""
    found = (each._call.nodes if isinstance(each, UnsizedNode) else [each] for each in leaves if _is_operand(each))
    return list(dict.fromkeys(itertools.chain.from_iterable(found)))


def postpone(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """What the call gives, with an unsized or an ordinary node for each tensor."""
    leaves, structure = pytree.flatten((tuple(args), kwargs))
    tracer = actual(tracer_for(nodes_under(leaves)))
    if isinstance(tracer, GraphRecorder):
        tracer.check_open()
    with using(tracer=tracer):
        # Copies, since the originals may be changed in place before the call is made.
        leaves = [each.clone() if isinstance(each, Tensor) else each for each in leaves]
        call = _Call(function, structure, leaves, nodes_under(leaves), location=user_location())
        for node in call.nodes:
            tracer.cell_of(node)  # which refuses those of another graph
        trials, returned = _trials(call)
        results = [_merged(call, index, found) for index, found in enumerate(zip(*trials, strict=True))]
        sized = [each for each in results if isinstance(each, UnsizedNode) and None not in each.shape]
        nodes = iter(Formula(sized).as_nodes() if sized else ())
        is_sized = {id(each) for each in sized}
        return pytree.unflatten(returned, [next(nodes) if id(each) in is_sized else each for each in results])


class _Trial(Tracer):
    """Traces a call as if each size that it finds from values were `size`."""

    def __init__(self, size: int) -> None:
        super().__init__("trial")
        self.size = size
        self.used_size = False

    def run(self, call: _Call, sizes: Sequence[int]) -> tuple[list[Any], pytree.Spec]:
        """The flattened results, where each unsized operand has one of `sizes` for its unknowns."""
        guesses = dict(zip(map(id, call.unsized), sizes, strict=True))
        operands = {
            id(each): self.argument(
                layout(tuple(guesses[id(each)] if size is None else size for size in each.shape), each.dtype)
            )
            for each in call.leaves
            if _is_operand(each)
        }
        with plainly(), using(tracer=self):
            results = call(lambda each: operands[id(each)])
        if any(each._version for each in operands.values()) or any(each.cell.written for each in self.captures):
            raise CaptureError("a call on a node of unknown size cannot work in place or draw random numbers")
        return pytree.flatten(results)

    def apply(self, op: Op, args: Arguments) -> Any:
        if isinstance(op, KernelOp) and op.infer_at_size is not None:
            self.used_size = True
            return self.argument(op.infer_at_size(self.size, *args))
        if isinstance(op, KernelOp) and op.has_effect:
            raise CaptureError("a node of unknown size cannot be printed; fetch it instead")
        return super().apply(op, args)


def _trials(call: _Call) -> tuple[list[list[Any]], pytree.Spec]:
    """The results at each size that the call accepts. The sizes that it mentions are likely to be among those."""
    numbers = [abs(each) for each in call.leaves if type(each) is int]
    known = {size for each in call.leaves if _is_operand(each) for size in each.shape if size is not None}
    mentioned = {*numbers, *(each + 1 for each in numbers), math.prod(numbers), *known}
    sizes = sorted({*_TRIAL_SIZES, *(each for each in mentioned if each <= _LARGEST_TRIAL)})
    outcomes: list[tuple[list[Any], pytree.Spec]] = []

    def attempt(size: int, guesses: Sequence[int]) -> RushlightError | None:
        try:
            trial = _Trial(size)
            outcomes.append(trial.run(call, guesses))
            if trial.used_size:  # which has nothing to do with the operands' sizes
                outcomes.append(_Trial(size + 1).run(call, guesses))
        except CaptureError:
            raise
        except RushlightError as error:
            return error
        return None

    errors = [attempt(size, [size] * len(call.unsized)) for size in sizes]
    # The operands may have to differ, each to match another of known shape.
    for guesses in itertools.islice(itertools.product(sorted(known), repeat=len(call.unsized)), _MOST_GUESSES):
        if not outcomes:
            attempt(sizes[-1], guesses)
    if not outcomes and errors[-1]:
        raise errors[-1]
    if len({structure for _, structure in outcomes}) > 1:
        raise CaptureError("the number of results depends on a size that is known only at run time")
    return [results for results, _ in outcomes], outcomes[0][1]


def _merged(call: _Call, index: int, found: Sequence[Any]) -> Any:
    """One result of a call, from what it was in each trial. Sizes that vary become nodes of int64."""
    last = found[-1]
    if isinstance(last, Tensor):
        shapes = [each.shape for each in found]
        if any(len(shape) != last.ndim for shape in shapes):
            raise CaptureError("the number of dimensions depends on a size that is known only at run time")
        shape = tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True))
        return UnsizedNode(call, index, shape, last.dtype)
    if all(each == last for each in found):
        return last
    if type(last) not in (int, Size):
        raise CaptureError(f"this {type(last).__name__} depends on a size that is known only at run time")
    return UnsizedNode(call, index, np.shape(last), dtypes.int64)


class Formula:
    """Unsized nodes as a function of the ordinary ones in `operands`."""

    def __init__(self, results: Sequence[UnsizedNode]) -> None:
        self._results = results
        self.operands = nodes_under(results)
        calls, pending = set(), [each._call for each in results]
        while pending:
            if (call := pending.pop()) not in calls:
                calls.add(call)
                pending += [each._call for each in call.unsized]
        self._calls = sorted(calls, key=operator.attrgetter("serial"))

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        given = {id(node): value for node, value in zip(self.operands, tensors, strict=True)}
        made: dict[_Call, list[Any]] = {}

        def value_of(operand: Any) -> Tensor:
            if isinstance(operand, Tensor):
                return given[id(operand)]
            found = made[operand._call][operand._index]
            found = found if isinstance(found, Tensor) else tensor(found, dtype=dtypes.int64)
            pairs = itertools.zip_longest(operand.shape, found.shape, fillvalue=-1)
            if any(expected not in (None, size) or size < 0 for expected, size in pairs):
                error = ShapeError(f"a result was expected to have shape {operand.shape}, and has {tuple(found.shape)}")
                error.location = operand._call.location
                raise error
            return found

        for call in self._calls:
            try:
                with using(grad_enabled=thread.grad_enabled and call.records):
                    made[call] = pytree.flatten(call(value_of))[0]
            except RushlightError as error:
                error.location, error.is_located = call.location, True
                raise
        return [value_of(result) for result in self._results]

    def as_nodes(self) -> tuple[Tensor, ...]:
        types = tuple(layout(each.shape, each.dtype) for each in self._results)
        return _postponed.apply((_Typed(self, types), tuple(self.operands)))


@dataclass(frozen=True, eq=False)
class _Typed:
    function: Callable[..., Sequence[Tensor]]
    types: tuple[Layout, ...]

    def __repr__(self) -> str:
        return "<calls on unknown sizes>"


@primitive(
    "_postponed(Any calls, Tensor[] operands) -> Tensor[]", infer=lambda calls, _: calls.types, widens_halves=False
)
def _postponed(calls: _Typed, operands: tuple[Array, ...]) -> tuple[Array, ...]:
    with plainly():
        return tuple(np.array(each._array) for each in calls.function(*(holding(each.copy()) for each in operands)))


@_postponed.vjp("operands")
def _postponed_vjp(grads: tuple[Tensor, ...], calls: _Typed, operands: tuple[Tensor, ...]) -> list[Tensor | None]:
    """Another op of the same kind, which makes the calls again with the tape on."""
    count, floats = len(operands), [at for at, each in enumerate(operands) if each.dtype.is_floating_point]

    def backward(*tensors: Tensor) -> Sequence[Tensor]:
        inputs, seeds = [differentiable(each) for each in tensors[:count]], tensors[count:]
        creates_graph, wanted = thread.grad_enabled, [inputs[at] for at in floats]
        with using(grad_enabled=True):
            live = [pair for pair in zip(calls.function(*inputs), seeds, strict=True) if pair[0].requires_grad]
            outputs, live_seeds = [pair[0] for pair in live], [pair[1] for pair in live]
            return grad(outputs, wanted, live_seeds, create_graph=creates_graph, materialize_grads=True)

    types = tuple(layout(operands[at]._layout.shape, operands[at].dtype) for at in floats)
    found = dict(zip(floats, _postponed.apply((_Typed(backward, types), (*operands, *grads))), strict=True))
    return [found.get(at) for at in range(count)]


_WRITTEN_IN_OPS = tuple(PACKAGE_FOLDER + folder + os.sep for folder in ("_core", "_ops", "graph"))


def _postpone_failed(error: RushlightError, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    has_unsized = any(isinstance(leaf, UnsizedNode) for leaf in pytree.flatten((args, kwargs))[0])
    # A function that is written in ops counts on sizes, so it is postponed whole and not op by op.
    caller = sys._getframe(3)  # of the function that called `handle_error`
    is_outermost = not caller.f_code.co_filename.startswith(_WRITTEN_IN_OPS)
    if not has_unsized and not (isinstance(error, ValueDependentError) and is_outermost):
        return NotImplemented
    try:
        return postpone(function, args, kwargs)
    except RushlightError as refusal:
        raise refusal from None


register_error_handler(_postpone_failed)
