"""What the nodes of an op share: which rules they run, and what they save."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight._core import version_counters
from rushlight._core.calls import Call, Place
from rushlight._core.derivatives import Rule
from rushlight._core.elementwise import PointwiseOp
from rushlight._core.errors import AutogradError
from rushlight._core.layout import Layout
from rushlight._core.op import Op
from rushlight.autograd._conjugation import for_complex_results
from rushlight.autograd._nodes import (
    Gradients,
    Saved,
    without_history,
)
from rushlight.autograd._watching import watch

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


_REBUILT: dict[tuple[Form, int], tuple[Blueprint, int]] = {}
_MOST_REBUILT = 2048


def rebuilt(form: Form, values: tuple[Any, ...]) -> tuple[Blueprint, int]:
    """The blueprint of a flattened node, and how many tensors it saves. It keeps the values, and so their id."""
    found = _REBUILT.get((form, id(values)))
    if found is None:
        if len(_REBUILT) > _MOST_REBUILT:
            _REBUILT.clear()
        blueprint = Blueprint(form, values, tuple([at for at, value in enumerate(values) if type(value) is type]))
        found = _REBUILT[form, id(values)] = blueprint, len(blueprint.saved_layouts)
    return found
