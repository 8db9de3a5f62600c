"""Recording ops in a graph.

Tensors alias and change; values in a graph do neither. So each storage has a cell that holds its current value. A view
records nothing, a read takes a window of the cell's value, and a write gives it a new one, which every alias sees.
"""

from __future__ import annotations

import functools
import itertools
import operator
import weakref
from dataclasses import dataclass
from typing import Any

from rushlight._core import observers
from rushlight._core.conjugation import Conjugated, origin, signs
from rushlight._core.dtypes import DType, float64, from_numpy
from rushlight._core.elementwise import PointwiseOp, Typing
from rushlight._core.errors import CaptureError
from rushlight._core.interpreters import Arguments, thread
from rushlight._core.layout import Layout, Shape, broadcast_strides, layout
from rushlight._core.location import Location, user_location
from rushlight._core.op import KernelOp, Op, quietly
from rushlight._core.size_floats import SizeFloat
from rushlight._core.sizes import Dim, fixed, generic, identical, is_same
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, make_tensor, map_tensors
from rushlight._ir import primitives
from rushlight._ir.graph import Graph, Value, result_types
from rushlight._ops.pointwise.arithmetic import add, div, mul, sub
from rushlight._ops.pointwise.complex_numbers import _conj
from rushlight._ops.pointwise.powers import _pow
from rushlight._tracing.uncertain_copies import IsSkipped, UncertainCopies

_serials = itertools.count()
_ARITHMETIC = {operator.add: add, operator.sub: sub, operator.mul: mul, operator.truediv: div, operator.pow: _pow}


@dataclass(eq=False, slots=True)
class Cell:
    """A run of a storage from element `start`, which holds `value` when seen through the dense `layout`."""

    value: Value
    layout: Layout
    start: int = 0
    written: bool = False


@dataclass(eq=False, slots=True)
class Capture:
    """A storage from outside the graph, which became a parameter. `whole` is a contiguous tensor over all of it."""

    whole: Tensor
    parameter: Value
    cell: Cell


def run_of(size: int, dtype: DType, like: Layout) -> Layout:
    """A contiguous layout of that many elements, in the shape of `like` if it fits, which saves a window."""
    return layout(like.shape if like.contiguous and is_same(like.numel, size) else (size,), dtype, None, like.device)


def whole_of(storage: Storage, like: Layout) -> Layout:
    """The run of all of a storage that has memory. Off the CPU it is only bytes, so `like` gives the dtype."""
    dtype = like.dtype if storage.array is None else from_numpy(storage.array.dtype)
    return run_of(storage.nbytes // dtype.itemsize, dtype, like)


@functools.lru_cache(maxsize=1024)
def _axes_at(op: Op) -> list[int]:
    return [position for position, arg in enumerate(op.schema.args) if arg.names_axes]


def _without_floats(attribute: Any) -> Any:
    """A float that is computed from sizes fixes them if it is an attribute."""
    if isinstance(attribute, tuple):
        return tuple.__new__(type(attribute), map(_without_floats, attribute))
    return attribute.fixed() if type(attribute) is SizeFloat else attribute


class Tracer:
    """Records ops in `graph`. If `eager`, it also runs them, and their results are ordinary tensors."""

    def __init__(self, name: str, eager: bool = False) -> None:
        self.graph = Graph(name)
        self.eager = eager
        self.serial = next(_serials)
        self.closed = False
        # Weak, so that tracing keeps no intermediate alive, and what is left afterwards is what escaped.
        self.cells: weakref.WeakKeyDictionary[Storage, Cell] = weakref.WeakKeyDictionary()
        self.captures: list[Capture] = []
        self._location: Location | None = None
        self._uncertain: UncertainCopies | None = None

    def argument(self, layout: Layout) -> Tensor:
        """A tensor that stands for a new parameter."""
        return self.placeholder(self.graph.parameter(layout), layout.packed())

    def strided_argument(self, like: Layout) -> Tensor:
        """A tensor with these very strides, over a new parameter that is all the memory that it spans."""
        return make_tensor(self.argument(layout((like.span,), like.dtype, None, like.device))._storage, like, 0, None)

    def placeholder(self, value: Value, layout: Layout) -> Tensor:
        """A tensor with no memory that stands for a value."""
        tensor: Tensor = make_tensor(Storage(None, self), layout, 0, None)
        self.cells[tensor._storage] = Cell(value, layout)
        return tensor

    def apply(self, op: Op, args: Arguments) -> Any:
        if op.is_view:
            views = op.evaluate(args)
            if thread.observer is not None:
                self._locate()  # for the view's derivative
                for view in views if type(views) is tuple else (views,):
                    thread.observer.aliased(view, args[0])
            return views
        if self.closed:
            raise CaptureError(f"a tensor of the finished graph {self.graph.name!r} was used outside it")
        self._location = self._locate()
        if op.mutates:
            return self._write(op, *args)
        assert isinstance(op, KernelOp)
        if op.infer is None:
            if not self.eager:
                raise CaptureError("the shape of the result depends on values, so it cannot be part of a graph")
            observers.unreplayable(f"the shape of {op.name.lstrip('_')}'s result depends on values")
            return op.evaluate(args)
        found = op.result_layouts(args)
        layouts = found if type(found) is tuple else (found,)
        results = (
            self._evaluate(op, args, layouts) if self.eager else None
        )  # first, so that an op that raises leaves no node
        values = self._record(op, args, layouts)
        if not self.eager and type(found) is tuple:
            return tuple(map(self.placeholder, values, layouts))
        if not self.eager:
            return self.placeholder(values[0], found)
        for result, value in zip(results if type(results) is tuple else (results,), values, strict=True):
            self.cells[result._storage] = Cell(value, result._layout)
        return results

    def may_alias(self, copy: Tensor, source: Tensor, is_skipped: IsSkipped) -> None:
        self._uncertain = self._uncertain or UncertainCopies()
        self._uncertain.add(copy, source, is_skipped)

    def _evaluate(self, op: KernelOp, args: Arguments, layouts: tuple[Layout, ...]) -> Any:
        return op.evaluate(args)

    def _locate(self) -> Location | None:
        return user_location()

    def read(self, tensor: Tensor) -> Value:
        """The tensor's current value."""
        if self._uncertain:
            self._uncertain.check_read(tensor)
        value = self._stored(tensor)
        return self._conjugate(value, tensor) if type(tensor._storage) is Conjugated else value

    def _conjugate(self, value: Value, tensor: Tensor) -> Value:
        if value.dtype.is_complex:
            return self._add(_conj, value)
        factors = self._add(primitives.constant, primitives.Literal(signs(tensor._layout, tensor._offset)))
        return self._add(mul, value, self._broadcast(factors, value.shape))

    def _stored(self, tensor: Tensor) -> Value:
        cell = self.cell_of(tensor)
        if tensor._layout is cell.layout and (tensor._offset is cell.start or is_same(tensor._offset, cell.start)):
            return cell.value
        own = tensor._layout
        if own.dtype is cell.layout.dtype:
            return self._window(self.contents(cell), own.shape, own.strides, tensor._offset - cell.start)
        reals, window, offset = self._as_reals(cell, tensor)
        value = self._window(reals, window.shape, window.strides, offset)
        return self._add(primitives.from_pairs, value) if own.dtype.is_complex else value

    def _as_reals(self, cell: Cell, tensor: Tensor) -> tuple[Value, Layout, int]:
        """Where one is complex and the other real: the cell's contents, and the tensor's window and offset in them."""
        if tensor.dtype.is_complex:
            return self.contents(cell), tensor._layout.as_pairs(), 2 * tensor._offset - cell.start
        return self._add(primitives.to_pairs, self.contents(cell)), tensor._layout, tensor._offset - 2 * cell.start

    def contents(self, cell: Cell) -> Value:
        """The cell's value with its axes in memory order, so that row-major order is that of the storage."""
        if cell.layout.contiguous:
            return cell.value
        shape, strides = cell.value.shape, cell.value.type.strides
        order = cell.layout.order
        return self._window(cell.value, tuple(shape[axis] for axis in order), tuple(strides[axis] for axis in order), 0)

    def cell_of(self, tensor: Tensor) -> Cell:
        cell = self.cells.get(origin(tensor._storage)) or self.capture(tensor)
        if thread.observer is not None and tensor._is_stored:
            thread.observer.aliased(next(each.whole for each in self.captures if each.cell is cell), tensor)
        return cell

    def capture(self, tensor: Tensor) -> Cell:
        """Make a parameter of the storage under a tensor from outside."""
        storage, own = origin(tensor._storage), tensor._layout
        owner: Any = storage.owner
        if owner is not None:
            whole_layout = run_of(owner.cells[storage].layout.numel, owner.cells[storage].layout.dtype, own)
        else:
            whole_layout = whole_of(storage, own)
        whole = make_tensor(storage, whole_layout, 0, storage.window(whole_layout, 0))
        whole._version_counter = tensor._version_counter
        parameter = self.graph.parameter(whole_layout)
        cell = self.cells[storage] = Cell(parameter, whole_layout)
        self.captures.append(Capture(whole, parameter, cell))
        return cell

    def _record(self, op: KernelOp, args: Arguments, layouts: tuple[Layout, ...]) -> tuple[Value, ...]:
        if not isinstance(op, PointwiseOp):
            recorded = list(map_tensors(self.read, _without_floats(tuple(args))))
            for position in _axes_at(op):
                recorded[position] = fixed(recorded[position])
            return self.graph.append(op, tuple(recorded), layouts, self._location)
        typing, operands, conditions = op.typing(args), [], op.promotion.conditions
        shape, dtype = typing.result.shape, typing.result.dtype
        for position, arg in enumerate(args):
            if not isinstance(arg, Tensor):
                operands.append(self._number(op, position, arg, typing))
                continue
            value = self.read(arg)
            if position >= conditions and not value.type.dtype is typing.common is typing.computed:
                value = self._cast(value, typing.common, typing.computed)
            operands.append(value if value.type is typing.result else self._broadcast(value, shape))
        if dtype is typing.computed:
            return self.graph.append(op, tuple(operands), layouts, self._location)
        return (self._cast(self._add(op, *operands), dtype),)

    def _number(self, op: PointwiseOp, position: int, number: float, typing: Typing) -> Value:
        if type(number) is SizeFloat:
            rounded_to = typing.common if op.promotion.gives_bool else typing.computed
            return self._broadcast(self._cast(self._float(number), rounded_to, typing.computed), typing.result.shape)
        if type(number) is Dim:
            rounded_to = typing.common if op.promotion.gives_bool else typing.computed
            return self._cast(self._add(primitives.full, typing.result.shape, number, rounded_to), typing.computed)
        element = quietly(op.number, number, typing).item()
        return self._add(primitives.full, typing.result.shape, element, typing.computed)

    def _float(self, number: Any) -> Value:
        if type(number) is SizeFloat:
            return self._add(_ARITHMETIC[number.operation], *map(self._float, number.operands))
        return self._add(primitives.full, (), number if type(number) is Dim else float(number), float64)

    def _write(self, op: Op, target: Tensor, source: Tensor) -> None:
        if target._storage.owner is not self and thread.tracer is not self:
            raise CaptureError(f"a result of the graph {self.graph.name!r} cannot be written to a tensor outside it")
        window = target._layout
        new = self._broadcast(self._cast(self.read(source), window.dtype), window.shape)
        if type(target._storage) is Conjugated:
            new = self._conjugate(new, target)
        cell = self.cell_of(target)
        if self.eager:
            op.evaluate((target, source))
        if window.dtype is not cell.layout.dtype:
            reals, place, offset = self._as_reals(cell, target)
            new = self._add(primitives.to_pairs, new) if window.dtype.is_complex else new
            written = self._add(primitives.write, reals, new, place.strides, offset)
            cell.value = written if window.dtype.is_complex else self._add(primitives.from_pairs, written)
            cell.layout = cell.value.type
        elif is_same(window.numel, cell.layout.numel) and window.dense:
            cell.value, cell.layout = new, window
        else:
            cell.value = self._add(
                primitives.write, self.contents(cell), new, window.strides, target._offset - cell.start
            )
            cell.layout = cell.value.type
        cell.written = True
        if self._uncertain:
            self._uncertain.note_write(target)

    def _add(self, op: KernelOp, *args: Any) -> Value:
        return self.graph.append(op, args, result_types(op, args), self._location)[0]

    def _window(self, value: Value, shape: Shape, strides: Shape, offset: int) -> Value:
        return self._add(primitives.window, value, shape, strides, offset if all(generic(shape)) else 0)

    def _broadcast(self, value: Value, shape: Shape) -> Value:
        if identical(value.shape, shape):
            return value
        return self._window(value, shape, broadcast_strides(value.type, shape), 0)

    def _cast(self, value: Value, *dtypes: DType) -> Value:
        for dtype in dtypes:
            if primitives.drops_imaginary(value.dtype, dtype):
                pairs = self._add(primitives.to_pairs, value)
                value = self._window(pairs, value.shape, pairs.type.strides[:-1], 0)
            if value.dtype is not dtype:
                value = self._add(primitives.cast, value, dtype)
        return value
