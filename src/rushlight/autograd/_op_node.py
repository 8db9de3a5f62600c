"""The node that runs an op's derivative rules."""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight._core.calls import Call, Place
from rushlight._core.collector import STRIDE, allowance
from rushlight._core.derivatives import Rule
from rushlight._core.elementwise import PointwiseOp
from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import is_plain
from rushlight._core.kernel_scripts import Script, script_of
from rushlight._core.layout import Layout
from rushlight._core.op import Op
from rushlight._core.tensor import Tensor
from rushlight.autograd._conjugation import for_complex_results
from rushlight.autograd._nodes import (
    Edge,
    Flattened,
    Gradients,
    GraphNode,
    References,
    Saved,
    Take,
    attach,
    fitted,
    sequence_numbers,
    without_history,
)
from rushlight.autograd._watching import anomalies

_CALLS_BEFORE_SCRIPT = 40
"""Writing a script takes about as long as it saves in so many."""
_MOST_SCRIPTS = 64  # for one blueprint, whose numbers may keep changing
_REAL = (float, int, bool)


class _Use(NamedTuple):
    """A rule that a backward pass runs."""

    rule: Rule
    needs: list[bool]
    routes: list[tuple[int, tuple[int, ...]]]  # an edge, and the indices that lead to its gradient in the rule's result


class Form:
    """What the nodes of an op share if the same operands need gradients."""

    __slots__ = ("edge_numbers", "op", "pins", "places", "saves", "saves_result", "uses")

    def __init__(self, op: Op, *places: Place) -> None:
        self.op = op
        self.places = [place if isinstance(place, tuple) else (place,) for place in places]  # one for each edge
        self.pins, self.edge_numbers = op.pins_operand, {place: edge for edge, place in enumerate(places)}
        positions = {place[0] for place in self.places}
        saves = {at for rule in op.rules if not positions.isdisjoint(rule.inputs) for at in rule.saves}
        self.saves = sorted(saves - {len(op.schema.args)})
        self.saves_result = len(op.schema.args) in saves
        self.uses = functools.cache(self._find_uses)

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


class Blueprint:
    """What the nodes of a `Call` share if the same operands need gradients.

    `values` is the op's arguments and then its result, with layouts for tensors and a type for each number that
    a node holds.
    """

    __slots__ = (
        *("form", "values", "numbers_at", "layouts", "attached", "saved_at", "saves"),
        *("holds_numbers", "scripts", "general"),
    )

    def __init__(self, form: Form, values: tuple[Any, ...], numbers_at: Sequence[int] = ()) -> None:
        self.form, self.values, self.numbers_at = form, values, numbers_at
        self.layouts: tuple[Layout, ...] = values[-1] if type(values[-1]) is tuple else (values[-1],)
        self.attached = [index for index, each in enumerate(self.layouts) if each.dtype._is_inexact]
        wanted = [*form.saves, len(values) - 1] if form.saves_result else form.saves
        self.saved_at = [position for position in wanted if _has_tensors(values[position])]
        # For each of `saved_at`, its position and the `output` of its `Saved`, or else how it is saved.
        self.saves: list[tuple[int, Any]] = []
        # By the gradient's layout, the edges needed and the numbers: a count of calls, then their script or None.
        self.scripts: dict[tuple[Any, ...], Any] = {}
        self.general: Any = None  # deferred mode's
        # Whether its nodes' numbers can be inputs of a graph. A tensor that stands for a number is rounded to its op's
        # dtype, and beside a 16-bit float the number is not.
        self.holds_numbers = not numbers_at or (
            isinstance(form.op, PointwiseOp)
            and values[-1].dtype.itemsize > 2
            and all([values[position] in _REAL for position in numbers_at])  # noqa: C419
        )

    @property
    def saved_layouts(self) -> list[Layout]:
        groups = [self.values[position] for position in self.saved_at]
        return [each for group in groups for each in (group if type(group) is tuple else (group,)) if each]

    @property
    def edge_layouts(self) -> list[Layout]:
        return [functools.reduce(operator.getitem, place, self.values) for place in self.form.places]  # type: ignore[arg-type,misc]


def _has_tensors(value: Any) -> bool:
    return type(value) is Layout or (type(value) is tuple and Layout in map(type, value))


_EACH, _DETACHED = object(), object()


def blueprint_of(call: Call, needs: int, args: Sequence[Any], given: Any) -> Blueprint:
    """`needs` has a bit for each of the call's `tensors_at`, and `given` has the layouts of the results."""
    places = [place for place, position in zip(call.places, call.tensors_at, strict=True) if needs >> position & 1]
    first = next((each for each in (given if type(given) is tuple else (given,)) if each.dtype._is_inexact), None)
    form = form_of(for_complex_results(call.op) if first and first.dtype.is_complex else call.op, *places)
    blueprint = Blueprint(form, (*call.args, given), call.numbers_at)
    for position in blueprint.saved_at:
        if type(blueprint.values[position]) is tuple:
            how = _EACH
        elif position == len(args):
            how = 0
        elif form.pins is not None and form.pins(position, args[position]):
            how = ~form.edge_numbers[position] if position in form.edge_numbers else _DETACHED
        else:
            how = None
        blueprint.saves.append((position, how))
    return blueprint


class OpNode(GraphNode):
    """`_saved` has the tensors that the rules need, in the order of their positions."""

    __slots__ = ("_blueprint", "_numbers", "_saved")
    _is_self_contained = True

    def __init__(self, blueprint: Blueprint, edges: Sequence[Edge], saved: list[Saved]) -> None:
        GraphNode.__init__(self, edges, blueprint.layouts)
        self._blueprint, self._called = blueprint, blueprint.form.op.name
        self._numbers: Sequence[Any] = ()
        self._saved: Sequence[Saved] | None = saved

    @property
    def function(self) -> Op:
        return self._blueprint.form.op

    @property
    def _is_reusable(self) -> bool:  # type: ignore[override]
        return not self._blueprint.saved_at

    @property
    def _values(self) -> list[Any]:
        """The blueprint's, with the node's numbers."""
        values = [*self._blueprint.values]
        if self._numbers:
            for position, number in zip(self._blueprint.numbers_at, self._numbers, strict=True):
                values[position] = number
        return values

    def name(self) -> str:
        return f"{self._called.title().replace('_', '')}Backward0"

    def _input_positions(self) -> Sequence[int]:
        tensors: list[tuple[int, ...]] = []
        for position, value in enumerate(self._blueprint.values):
            if type(value) is tuple:
                tensors += [(position, item) for item, each in enumerate(value) if type(each) is Layout]
            elif type(value) is Layout:
                tensors.append((position,))
        numbers = {place: number for number, place in enumerate(tensors)}
        return [numbers[place] for place in self._blueprint.form.places]

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        if self._saved is None:
            raise self._released_error()
        saved = []
        for each in self._saved:
            saved.append(each.unpack(self))
        if len(grads) == 1 and (grad := grads[0]) is not None and is_plain():
            key = grad._layout, *needs, *self._numbers
            script = self._blueprint.scripts.get(key, 0)
            if type(script) is int:
                script = self._counted(key, script + 1, needs, [grad, *saved])
            if script is not None and (given := script(grad, *saved)) is not None:
                return given
        return self._by_rules(grads, needs, saved)

    def _by_rules(self, grads: Gradients, needs: Sequence[bool], saved: Sequence[Tensor]) -> Gradients:
        blueprint, values, remaining = self._blueprint, self._values, iter(saved)
        for position in blueprint.saved_at:
            if type(values[position]) is tuple:
                values[position] = tuple([each and next(remaining) for each in values[position]])
            else:
                values[position] = next(remaining)
        return blueprint.form.gradients(self._filled(grads) if type(values[-1]) is tuple else grads[0], values, needs)

    def _counted(self, key: tuple[Any, ...], count: int, needs: Sequence[bool], given: list[Tensor]) -> Script | None:
        """Note a call that has no script yet, and write one if it is time."""
        scripts = self._blueprint.scripts
        if len(scripts) > _MOST_SCRIPTS:
            scripts.clear()
        if count < _CALLS_BEFORE_SCRIPT:
            scripts[key] = count
            return None

        def gradients(grad: Tensor, *saved: Tensor) -> Gradients:
            sent = zip(self._by_rules([grad], needs, saved), self._blueprint.edge_layouts, strict=True)
            return [each if each is None else fitted(each, wanted, self) for each, wanted in sent]

        is_known = self.function.is_built_in and all(self._numbers)  # a key does not tell 0.0 from -0.0
        script = scripts[key] = script_of(gradients, [each._layout for each in given]) if is_known else None
        return script

    def _flatten(self, held: list[Any]) -> Flattened:
        blueprint = self._blueprint
        held += self._saved or ()
        if blueprint.holds_numbers:
            held += self._numbers
        values = blueprint.values if blueprint.holds_numbers else tuple(self._values)
        return OpNode._unflatten, blueprint.form, self._called, values

    @staticmethod
    def _unflatten(edges: Sequence[Edge], take: Take, form: Form, called: str, fixed: tuple[Any, ...]) -> GraphNode:
        numbers_at = [position for position, value in enumerate(fixed) if type(value) is type]
        blueprint = Blueprint(form, fixed, numbers_at)
        node = OpNode(blueprint, edges, [take() for _ in blueprint.saved_layouts])
        numbers = [take() for _ in numbers_at]
        node._numbers = [each.to(fixed[-1].dtype) if isinstance(each, Tensor) else each for each in numbers]
        node._called = called
        return node

    def _certain_error(self) -> str | None:
        return super()._certain_error() if self._saved is None else self._modified_error(self._saved)

    def release(self) -> None:
        self._released = True
        if self._saved:
            self._saved = None


_new, _reference, _next = object.__new__, weakref.ref, sequence_numbers.__next__


def record_node(blueprint: Blueprint, args: Sequence[Any], result: Any, edges: list[Edge], inputs: References) -> None:
    """Make the node of a call, and attach its results. This runs for every op, so it calls no constructor."""
    node = _new(OpNode)
    node._blueprint = blueprint
    node._edges = edges
    node._layouts = blueprint.layouts
    node._inputs = inputs
    node._sequence = sequence = _next()
    if not sequence % STRIDE:
        allowance.sample(node)
    node._called = blueprint.form.op.name
    node._hooks = None
    node._released = False
    node._numbers = node._saved = ()
    if blueprint.numbers_at:
        node._numbers = numbers = []
        for position in blueprint.numbers_at:
            numbers.append(args[position])
    if blueprint.saves:
        node._saved = saved = []
        for position, how in blueprint.saves:
            if how is _EACH and position == len(args):
                saved += [Saved(each, index) for index, each in enumerate(result)]
            elif how is _EACH:
                saved += [Saved(each) for each in args[position] if each is not None]
            elif how is _DETACHED:
                saved.append(Saved(without_history(args[position])))
            else:
                saved.append(Saved(result if how == 0 else args[position], how))
    if anomalies.enabled:
        anomalies.note_origin(node)
    if type(result) is tuple:
        node._outputs = [None] * len(result)
        for index in blueprint.attached:
            attach(result[index], node, index)
    else:
        result._node = node
        result._output_index = 0
        result._requires_grad = True
        node._outputs = [_reference(result)]
