"""The node that runs an op's derivative rules."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight._core import dtypes
from rushlight._core.derivatives import Rule
from rushlight._core.elementwise import PointwiseOp
from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import is_plain
from rushlight._core.layout import Layout, layout
from rushlight._core.op import QUIET, Op, readable
from rushlight._core.tensor import Tensor, adopt
from rushlight._ops.reduce.reductions import summed_to
from rushlight.autograd._nodes import Edge, Flattened, Gradients, GraphNode, References, Saved, Take, without_history

Place = int | tuple[int, int]
"""An op's operand: the position of its argument, and if that is a list, of its item too."""


_KERNEL_DTYPES = (dtypes.float32, dtypes.float64)
_REAL = (float, int, bool)


class _Use(NamedTuple):
    """A rule that a backward pass runs."""

    rule: Rule
    needs: list[bool]
    routes: list[tuple[int, tuple[int, ...]]]  # an edge, and the indices that lead to its gradient in the rule's result


class Form:
    """What the nodes of an op share if the same operands need gradients."""

    __slots__ = ("edge_numbers", "kernels", "op", "pins", "places", "saves", "saves_result", "uses")

    def __init__(self, op: Op, *places: Place) -> None:
        self.op = op
        self.places = [place if isinstance(place, tuple) else (place,) for place in places]  # one for each edge
        self.pins, self.edge_numbers = op.pins_operand, {place: edge for edge, place in enumerate(places)}
        positions = {place[0] for place in self.places}
        saves = {at for rule in op.rules if not positions.isdisjoint(rule.inputs) for at in rule.saves}
        self.saves = sorted(saves - {len(op.schema.args)})
        self.saves_result = len(op.schema.args) in saves
        self.uses = functools.cache(self._find_uses)
        # For each edge, the position of its argument and its rule, if they all have kernels.
        by_input = {rule.inputs[0]: rule for rule in op.rules if rule.kernel is not None}
        found = [(place, by_input[place]) for place in places if isinstance(place, int) and place in by_input]
        self.kernels = found if len(found) == len(places) else None

    def gradients(self, grad: Any, values: Sequence[Any], needs: Sequence[bool]) -> Gradients:
        """What the op's rules give for each edge. `values` is the op's arguments and then its result."""
        sent: list[Any] = [None] * len(needs)
        for rule, flags, routes in self.uses(*needs):
            found = rule(grad, [*values, flags])
            for edge, indices in routes:
                sent[edge] = found
                for index in indices:
                    sent[edge] = sent[edge][index]
        return sent

    def _find_uses(self, *needs: bool) -> list[_Use]:
        wanted = {edge: place for edge, place in enumerate(self.places) if needs[edge]}
        positions, uses = {place[0] for place in wanted.values()}, []
        if missing := positions - {at for rule in self.op.rules for at in rule.inputs}:
            raise AutogradError(f"{self.op.name} has no derivative for '{self.op.schema.args[min(missing)].name}'")
        for rule in self.op.rules:
            routes = [
                (edge, (rule.inputs.index(position), *item) if len(rule.inputs) > 1 else tuple(item))
                for edge, (position, *item) in wanted.items()
                if position in rule.inputs
            ]
            if routes:
                uses.append(_Use(rule, [at in positions for at in rule.inputs], routes))
        return uses


form_of = functools.lru_cache(maxsize=4096)(Form)


class OpNode(GraphNode):
    """`_values` is the op's arguments and then its result, with layouts for tensors.

    `_saved` has what the rules need of those, by position: a `Saved`, or for a list a tuple of them.
    """

    __slots__ = ("_form", "_saved", "_values")
    _is_self_contained = True

    def __init__(self, form: Form, edges: Sequence[Edge], values: list[Any], saved: dict[int, Any]) -> None:
        result = values[-1]
        GraphNode.__init__(self, edges, result if type(result) is tuple else (result,))
        self._form, self._values, self._called = form, values, form.op.name
        self._saved: dict[int, Any] | None = saved

    @property
    def function(self) -> Op:
        return self._form.op

    @property
    def _is_reusable(self) -> bool:  # type: ignore[override]
        return self._saved == {}

    def name(self) -> str:
        return f"{self._called.title().replace('_', '')}Backward0"

    def _input_positions(self) -> Sequence[int]:
        tensors: list[tuple[int, ...]] = []
        for position, value in enumerate(self._values):
            if type(value) is tuple:
                tensors += [(position, item) for item, each in enumerate(value) if type(each) is Layout]
            elif type(value) is Layout:
                tensors.append((position,))
        numbers = {place: number for number, place in enumerate(tensors)}
        return [numbers[place] for place in self._form.places]

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        if self._saved is None:
            raise self._released_error()
        values = self._values.copy()
        for position, saved in self._saved.items():
            if type(saved) is tuple:
                values[position] = tuple([each and each.unpack(self) for each in saved])
            else:
                values[position] = saved.unpack(self)
        if type(values[-1]) is tuple:
            grad: Any = self._filled(grads)
        else:
            grad = grads[0]
            if self._form.kernels and is_plain() and (given := QUIET.copy().run(self._by_kernels, grad, values, needs)):
                return given
        return self._form.gradients(grad, values, needs)

    def _by_kernels(self, grad: Tensor, values: list[Any], needs: Sequence[bool]) -> Gradients | None:
        """The same by the rules' kernels, or None if they do not take these tensors."""
        dtype, array = grad._layout.dtype, readable(grad)
        if array is None or dtype not in _KERNEL_DTYPES:
            return None
        operands = [array, *values, *self._values]
        for position in self._saved or ():
            tensor = values[position]
            operands[position + 1] = saved = readable(tensor)
            if saved is None or (tensor._layout.dtype is not dtype and self._promotes(tensor)):
                return None
        sent: list[Tensor | None] = []
        for edge, (position, rule) in enumerate(self._form.kernels or ()):
            if not needs[edge]:
                sent.append(None)
                continue
            found, wanted = rule.kernel(*rule.kernel_arguments(operands)), self._values[position]  # type: ignore[misc]
            if found.shape != wanted.shape:
                found = summed_to(found, wanted.shape)
            if found is array:
                sent.append(grad)
            elif found.flags.c_contiguous:
                sent.append(adopt(found, layout(wanted.shape, dtype)))
            else:
                strides = tuple([stride // dtype.itemsize for stride in found.strides])
                sent.append(adopt(found, layout(wanted.shape, dtype, strides).packed()))
        return sent

    def _promotes(self, saved: Tensor) -> bool:
        """Whether NumPy might widen a gradient that meets this tensor of another dtype. It is no mask and no index."""
        return saved.dtype is not dtypes.bool and (saved.dtype._is_inexact or isinstance(self._form.op, PointwiseOp))

    def _flatten(self, held: list[Any]) -> Flattened:
        values, saved = self._values, self._saved or {}
        for each in saved.values():
            if type(each) is tuple:
                held += filter(None, each)
            else:
                held.append(each)
        # A tensor that stands for a number is rounded to its op's dtype, and beside a 16-bit float the number is not.
        if (
            len(values) > len(self._inputs) + 1
            and isinstance(self._form.op, PointwiseOp)
            and values[-1].dtype.itemsize > 2
        ):
            values = values.copy()
            for position, value in enumerate(values):
                if type(value) in _REAL:
                    held.append(value)
                    values[position] = type(value)
        return OpNode._unflatten, self._form, self._called, tuple(values), *saved

    @staticmethod
    def _unflatten(edges: Sequence[Edge], take: Take, form: Form, called: str, fixed: Any, *saved_at: int) -> GraphNode:
        saved = {
            at: tuple([each and take() for each in fixed[at]]) if type(fixed[at]) is tuple else take()
            for at in saved_at
        }
        values = list(fixed)
        for position, value in enumerate(values):
            if type(value) is type:
                number = take()
                values[position] = number.to(values[-1].dtype) if isinstance(number, Tensor) else number
        node = OpNode(form, edges, values, saved)
        node._called = called
        return node

    def _certain_error(self) -> str | None:
        if self._saved is None:
            return super()._certain_error()
        held = self._saved.values()
        return self._modified_error(each for value in held for each in (value if type(value) is tuple else [value]))

    def release(self) -> None:
        self._released = True
        if self._saved:
            self._saved = None


def node_for(
    form: Form, args: Sequence[Any], result: Any, edges: list[Edge], values: list[Any], inputs: References
) -> OpNode:
    """The node of a call. `values` is `args` with layouts for tensors, and is taken over."""
    saved: dict[int, Any] = {}
    pins = form.pins
    for position in form.saves:
        arg = args[position]
        if isinstance(arg, Tensor):
            if pins is None or not pins(position, arg):
                saved[position] = Saved(arg)
            else:
                edge = form.edge_numbers.get(position)
                saved[position] = Saved(without_history(arg)) if edge is None else Saved(arg, ~edge)
        elif type(arg) is tuple and any(isinstance(item, Tensor) for item in arg):
            saved[position] = tuple([None if item is None else Saved(item) for item in arg])
    several = type(result) is tuple
    if form.saves_result:
        saved[len(args)] = tuple(map(Saved, result, itertools.count())) if several else Saved(result, 0)
    values.append(tuple([output._layout for output in result]) if several else result._layout)
    node = OpNode(form, edges, values, saved)
    node._inputs = inputs
    return node
