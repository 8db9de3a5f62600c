"""The node that runs an op's derivative rules."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight._core.derivatives import Rule
from rushlight._core.errors import AutogradError
from rushlight._core.layout import Layout
from rushlight._core.op import Op
from rushlight._core.tensor import Tensor
from rushlight.autograd._nodes import Edge, Gradients, GraphNode, References, Replace, Saved

Place = int | tuple[int, int]
"""An op's operand: the position of its argument, and if that is a list, of its item too."""


class _Use(NamedTuple):
    """A rule that a backward pass runs."""

    rule: Rule
    needs: list[bool]
    routes: list[tuple[int, tuple[int, ...]]]  # an edge, and the indices that lead to its gradient in the rule's result


class Form:
    """What the nodes of an op share if the same operands need gradients."""

    __slots__ = ("op", "places", "saves", "saves_result", "uses")

    def __init__(self, op: Op, *places: Place) -> None:
        self.op = op
        self.places = [place if isinstance(place, tuple) else (place,) for place in places]  # one for each edge
        positions = {place[0] for place in self.places}
        saves = {at for rule in op.rules if not positions.isdisjoint(rule.inputs) for at in rule.saves}
        self.saves = sorted(saves - {len(op.schema.args)})
        self.saves_result = len(op.schema.args) in saves
        self.uses = functools.cache(self._find_uses)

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
        self._form, self._values = form, values
        self._saved: dict[int, Any] | None = saved

    @property
    def function(self) -> Op:
        return self._form.op

    def name(self) -> str:
        return f"{getattr(self, '_called', self._form.op.name).title().replace('_', '')}Backward0"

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
        values = [*self._values, None]
        for position, saved in self._saved.items():
            if type(saved) is tuple:
                values[position] = tuple([each and each.unpack(self) for each in saved])
            else:
                values[position] = saved.unpack(self)
        grad = self._filled(grads) if type(values[-2]) is tuple else grads[0]
        sent: list[Any] = [None] * len(needs)
        for rule, flags, routes in self._form.uses(*needs):
            values[-1] = flags
            found = rule(grad, values)
            for edge, indices in routes:
                sent[edge] = found
                for index in indices:
                    sent[edge] = sent[edge][index]
        return sent

    def _copy(self, edges: Sequence[Edge], replace: Replace) -> GraphNode:
        twin = self._with_edges(edges)
        twin._saved = self._saved and {position: replace(saved) for position, saved in self._saved.items()}
        return twin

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
    for position in form.saves:
        arg = args[position]
        if isinstance(arg, Tensor):
            saved[position] = Saved(arg)
        elif type(arg) is tuple and any(isinstance(item, Tensor) for item in arg):
            saved[position] = tuple([None if item is None else Saved(item) for item in arg])
    several = type(result) is tuple
    if form.saves_result:
        saved[len(args)] = tuple(map(Saved, result, itertools.count())) if several else Saved(result, 0)
    values.append(tuple([output._layout for output in result]) if several else result._layout)
    node = OpNode(form, edges, values, saved)
    node._inputs = inputs
    return node
