"""The node that runs an op's derivative rules."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight._core import version_counters
from rushlight._core.calls import Call, Place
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
    FREED,
    Edge,
    Flattened,
    Gradients,
    GraphNode,
    References,
    Saved,
    Take,
    fitted,
    without_history,
)
from rushlight.autograd._watching import watch

_CALLS_BEFORE_SCRIPT = 40
"""Writing a script takes about as long as it saves in so many."""
_MOST_SCRIPTS = 64  # for one blueprint, whose numbers may keep changing
_REAL = frozenset([float, int, bool])
_MOST_BLUEPRINTS = 8  # of one call


Saves = tuple[tuple[int, Any], ...]
"""Positions among the arguments and the result, each with the `output` of its `Saved`, or else one of these."""
_EACH, _DETACHED = "each", "detached"


class _Use(NamedTuple):
    """A rule that a backward pass runs."""

    rule: Rule
    needs: list[bool]
    routes: list[tuple[int, tuple[int, ...]]]  # an edge, and the indices that lead to its gradient in the rule's result


class Form:
    """What the nodes of an op share if the same operands need gradients."""

    __slots__ = ("edge_numbers", "op", "pins", "places", "saves", "saves_result", "saving", "uses")

    def __init__(self, op: Op, *places: Place) -> None:
        self.op = op
        self.places = [place if isinstance(place, tuple) else (place,) for place in places]  # one for each edge
        self.pins, self.edge_numbers = op.pins_operand, {place: edge for edge, place in enumerate(places)}
        positions = {place[0] for place in self.places}
        saves = {at for rule in op.rules if not positions.isdisjoint(rule.inputs) for at in rule.saves}
        self.saves = sorted(saves - {len(op.schema.args)})
        self.saves_result = len(op.schema.args) in saves
        self.uses = functools.cache(self._find_uses)
        self.saving = functools.cache(self._find_saving)

    def _find_saving(self, pinned: tuple[int, ...], *kinds: type) -> tuple[tuple[int, ...], Saves]:
        """The positions of what a node saves, and how, if the op's arguments and result are of these types."""
        result_at = len(kinds) - 1
        saves: list[tuple[int, Any]] = []
        for position in [*self.saves, result_at] if self.saves_result else self.saves:
            if kinds[position] is tuple and (position == result_at or position in self.op._lists_at):
                saves.append((position, _EACH))
            elif kinds[position] is Layout and position in pinned:
                saves.append((position, ~self.edge_numbers[position] if position in self.edge_numbers else _DETACHED))
            elif kinds[position] is Layout:
                saves.append((position, 0 if position == result_at else None))
        return tuple([position for position, _ in saves]), tuple(saves)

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
        *("form", "name", "values", "numbers_at", "given", "layouts", "attached", "saved_at", "saves"),
        *("holds_numbers", "needs", "previous", "scripts", "general"),
    )
    needs: int  # a bit for each of the call's `tensors_at`
    previous: Blueprint | None  # of the same call

    def __init__(
        self, form: Form, values: tuple[Any, ...], numbers_at: Sequence[int] = (), pinned: tuple[int, ...] = ()
    ) -> None:
        self.form, self.name, self.values, self.numbers_at = form, form.op.name, values, numbers_at
        self.given = given = values[-1]
        self.layouts: tuple[Layout, ...] = given if type(given) is tuple else (given,)
        self.attached: tuple[int, ...] = ()  # the results that get a history
        for index, each in enumerate(self.layouts):
            if each.dtype._is_inexact:
                self.attached += (index,)
        self.saved_at, self.saves = form.saving(pinned, *map(type, values))
        # By the gradient's layout, the edges needed and the numbers: a count of calls, then their script or None.
        self.scripts: dict[tuple[Any, ...], Any] = {}
        self.general: Any = None  # deferred mode's
        # Whether its nodes' numbers can be inputs of a graph. A tensor that stands for a number is rounded to its op's
        # dtype, and beside a 16-bit float the number is not.
        self.holds_numbers = not numbers_at or (
            isinstance(form.op, PointwiseOp)
            and given.dtype.itemsize > 2
            and _REAL.issuperset(map(values.__getitem__, numbers_at))
        )

    @property
    def saved_layouts(self) -> list[Layout]:
        layouts: list[Layout] = []
        for position, how in self.saves:
            layouts += filter(None, self.values[position]) if how is _EACH else (self.values[position],)
        return layouts

    def layout_at(self, edge: int) -> Layout:
        """That of the operand whose gradient takes this edge."""
        place = self.form.places[edge]
        return self.values[place[0]] if len(place) == 1 else self.values[place[0]][place[1]]


def blueprint_of(call: Call, needs: int, args: Sequence[Any], given: Any) -> Blueprint:
    """`given` has the layouts of the results."""
    blueprint, count = call.blueprint, 0
    while blueprint is not None:
        if blueprint.needs == needs and blueprint.given == given:
            return blueprint
        blueprint, count = blueprint.previous, count + 1
    form = _form_of_call(call.op, call.places, needs, _is_complex(given))
    pinned: tuple[int, ...] = ()
    if form.pins is not None:
        pinned = tuple([at for at in form.saves if at in call.places and form.pins(at, args[at])])
    blueprint = Blueprint(form, (*call.args, given), call.numbers_at, pinned)
    blueprint.needs, blueprint.previous = needs, call.blueprint if count < _MOST_BLUEPRINTS else None
    call.blueprint = blueprint
    return blueprint


def _is_complex(given: Any) -> bool:
    """Whether the first result that gets a history is."""
    if type(given) is Layout:
        return given.dtype.is_complex
    return next((each.dtype.is_complex for each in given if each.dtype._is_inexact), False)


@functools.lru_cache(maxsize=4096)
def _form_of_call(op: Op, places: tuple[Place, ...], needs: int, is_complex: bool) -> Form:
    positions: Any = range(len(places)) if op._takes_lists else places
    needed = [place for place, position in zip(places, positions, strict=True) if needs >> position & 1]
    return form_of(for_complex_results(op) if is_complex else op, *needed)


def saved_for(blueprint: Blueprint, args: Sequence[Any], result: Any) -> list[Saved]:
    saved = []
    for position, how in blueprint.saves:
        if how is None and not (watch.packer or version_counters.owed):  # as most are, at a third of the cost
            each = _new(Saved)
            each._tensor = tensor = args[position]
            each._output = None
            each._version = tensor._version_counter[0]
            saved.append(each)
        elif how is _EACH and position == len(args):
            saved += [Saved(each, index) for index, each in enumerate(result)]
        elif how is _EACH:
            saved += [Saved(each) for each in args[position] if each is not None]
        elif how is _DETACHED:
            saved.append(Saved(without_history(args[position])))
        else:
            saved.append(Saved(result if how == 0 else args[position], how))
    return saved


_new = object.__new__


class OpNode(GraphNode):
    """`_saved` has the tensors that the rules need, in the order of their positions.

    `_references` has only the inputs that have no edge, since an edge leads to the others.
    """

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
        return not self._blueprint.saved_layouts

    @property
    def _inputs(self) -> References:
        edges, others = dict(zip(self._input_positions(), self._edges, strict=True)), iter(self._references)
        count = len(self._tensor_places())
        return [_sender(edges[at]) if at in edges else next(others, FREED) for at in range(count)]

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

    def _tensor_places(self) -> list[tuple[int, ...]]:
        tensors: list[tuple[int, ...]] = []
        for position, value in enumerate(self._blueprint.values[:-1]):
            if type(value) is tuple:
                tensors += [(position, item) for item, each in enumerate(value) if type(each) is Layout]
            elif type(value) is Layout:
                tensors.append((position,))
        return tensors

    def _input_positions(self) -> Sequence[int]:
        numbers = {place: number for number, place in enumerate(self._tensor_places())}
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
            sent, wanted = enumerate(self._by_rules([grad], needs, saved)), self._blueprint.layout_at
            return [each if each is None else fitted(each, wanted(edge), self) for edge, each in sent]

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
        blueprint, saves = _rebuilt(form, fixed)
        node = OpNode(blueprint, edges, [take() for _ in range(saves)])
        if blueprint.numbers_at:
            numbers = [take() for _ in blueprint.numbers_at]
            node._numbers = [each.to(fixed[-1].dtype) if isinstance(each, Tensor) else each for each in numbers]
        node._called = called
        return node

    def _certain_error(self) -> str | None:
        return super()._certain_error() if self._saved is None else self._modified_error(self._saved)

    def release(self) -> None:
        self._released = True
        if self._saved:
            self._saved = None


_REBUILT: dict[tuple[Form, int], tuple[Blueprint, int]] = {}
_MOST_REBUILT = 2048


def _rebuilt(form: Form, values: tuple[Any, ...]) -> tuple[Blueprint, int]:
    """The blueprint of a flattened node, and how many tensors it saves. It keeps the values, and so their id."""
    found = _REBUILT.get((form, id(values)))
    if found is None:
        if len(_REBUILT) > _MOST_REBUILT:
            _REBUILT.clear()
        blueprint = Blueprint(form, values, tuple([at for at, value in enumerate(values) if type(value) is type]))
        found = _REBUILT[form, id(values)] = blueprint, len(blueprint.saved_layouts)
    return found


def _sender(edge: Edge) -> Any:
    """A weak reference to the tensor whose gradient takes this edge."""
    target, index = edge
    return weakref.ref(target) if isinstance(target, Tensor) else target._outputs[index] or FREED
