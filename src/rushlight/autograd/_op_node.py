"""The node that runs an op's derivative rules."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from rushlight._core.interpreters import is_plain
from rushlight._core.kernel_scripts import CALLS_BEFORE_SCRIPT, Script, script_of
from rushlight._core.layout import Layout
from rushlight._core.op import Op
from rushlight._core.tensor import Tensor
from rushlight.autograd._blueprints import Blueprint, Form, rebuilt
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
)

_MOST_SCRIPTS = 64  # for one blueprint, whose numbers may keep changing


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
        if count < CALLS_BEFORE_SCRIPT:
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
        blueprint, saves = rebuilt(form, fixed)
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


def _sender(edge: Edge) -> Any:
    """A weak reference to the tensor whose gradient takes this edge."""
    target, index = edge
    return weakref.ref(target) if isinstance(target, Tensor) else target._outputs[index] or FREED
