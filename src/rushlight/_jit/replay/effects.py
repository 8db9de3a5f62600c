"""Repeating what the traced call did to tensors and places outside it, other than writing elements."""

from __future__ import annotations

import array
import collections
import sys
from collections.abc import Sequence
from typing import Any

from rushlight._core import observers, version_counters
from rushlight._core.conjugation import origin
from rushlight._core.layout import Layout
from rushlight._core.tensor import Tensor
from rushlight._jit.dynamic.resizing import is_symbolic
from rushlight._jit.guards.snapshot import Place, Snapshot, tensor_state
from rushlight._jit.problems import Unreplayable
from rushlight._jit.records import flatten
from rushlight._jit.replay.outputs import Forest, OutputBuilder, new_storage, tensor_over
from rushlight._jit.replay.passed import Refill
from rushlight._jit.replay.tracer import CallTracer, External, Source, nodes_of, resolved
from rushlight.autograd._nodes import without_history


def has_moved(external: External) -> bool:
    """Whether the tensor was pointed at other memory, as by assigning to `.data`."""
    tensor = external.tensor
    return tensor._storage is not external.region.storage or tensor._offset != external.state.offset


class Effects:
    """`builder` makes `result` and the tensors that the effects store, except for the gradients in `pooled`.

    An assignment with no place is a `Refill`.
    """

    def __init__(
        self, tracer: CallTracer, result: Any, assignments: Sequence[tuple[Place | None, Any]], snapshot: Snapshot
    ) -> None:
        externals = list(tracer.externals.values())
        for external in externals:
            _check_repeatable(external, tracer)
        for leaf in flatten([value for _, value in assignments])[0]:
            if isinstance(leaf, Tensor) and tracer.selections.link_to_outside(leaf, tracer.cells):
                raise Unreplayable("it stores x[i] for a tensor i, a view whose place depends on values; clone() it")
        moves = [(each, _memory_of(each.tensor, tracer)) for each in externals if has_moved(each)]
        stored = result, [value for _, value in assignments], [memory for _, memory in moves]
        wanted = [leaf for leaf in flatten(stored)[0] if isinstance(leaf, Tensor)]
        grads: list[tuple[Source, Any]] = [(each.source, each.tensor._grad) for each in tracer.grad_writes.values()]
        users = collections.Counter(
            origin(each._storage) for each in (*wanted, *(grad for _, grad in grads)) if each is not None
        )
        pooled = [
            (owner, grad) for owner, grad in grads if _can_pool(owner, grad, tracer) and users[grad._storage] == 1
        ]
        pooled_grads = {id(grad) for _, grad in pooled}
        others = [(owner, grad) for owner, grad in grads if id(grad) not in pooled_grads]
        self.pooled: list[Tensor] = [grad for _, grad in pooled]
        wanted += [grad for _, grad in others if grad is not None]
        writes = any(each.region.written and not each.tensor._is_random_state for each in externals)
        self.builder: OutputBuilder = OutputBuilder(tracer, wanted, bool(writes or assignments or moves))
        self._forest = Forest([result, *(value for _, value in assignments)], self.builder, snapshot)
        self.result, *assigned = self._forest.trees
        self._pooled_owners: list[Any] = [owner for owner, _ in pooled]
        self._dropped_grads = [owner for owner, grad in others if grad is None and isinstance(owner, Tensor)]
        others = [(owner, grad) for owner, grad in others if grad is not None or isinstance(owner, int)]
        self._grads = [(owner, None if grad is None else self.builder.register_of(grad)) for owner, grad in others]
        self._assignments = [
            (Refill.run if place is None else place.write, tree)
            for (place, _), tree in zip(assignments, assigned, strict=True)
        ]
        self._moves = [(each.source, self.builder.register_of(memory)) for each, memory in moves]

        bumped = [each for each in externals if each.tensor._version != each.version and each.region.written]
        counters = (each.tensor._version_counter for each in bumped if each.source is each.tensor)
        self._fixed_counters = list({id(counter): counter for counter in counters}.values())
        self._bumped_inputs = [each.source for each in bumped if isinstance(each.source, int)]
        self._flags = [(each.source, not each.requires_grad) for each in externals if _changed_requires_grad(each)]
        fresh = [(each.source, each.tensor._fresh) for each in tracer.fresh_writes.values()]
        self._fixed_fresh = [(owner, flag) for owner, flag in fresh if isinstance(owner, Tensor)]
        self._input_fresh = [(owner, flag) for owner, flag in fresh if isinstance(owner, int)]
        self.uses_gradients = bool(grads or fresh or tracer.grad_reads)
        self.has_early_effects = bool(self._fixed_counters or self._bumped_inputs or self._flags)
        self.has_late_effects = bool(
            self._grads or self._input_fresh or assignments or moves or self._forest.has_shared
        )

    def forget_trace(self) -> None:
        """Let go of the traced call's tensors."""
        del self.builder, self.pooled

    def before_results(self, inputs: Sequence[Tensor]) -> None:
        """Results' nodes note versions and edges, so those come first."""
        if self._fixed_counters:
            version_counters.bump_later(self._fixed_counters)
        for position in self._bumped_inputs:
            inputs[position]._version_counter[0] += 1
        for owner, flag in self._flags:
            resolved(owner, inputs).requires_grad_(flag)

    def give_pooled(self, pooled: Sequence[Tensor | None] | None) -> None:
        for tensor, grad in zip(self._pooled_owners, pooled or [None] * len(self._pooled_owners), strict=True):
            tensor._grad = grad

    def mark_gradients(self) -> None:
        """What stays done until other code uses a gradient."""
        for tensor in self._dropped_grads:
            tensor._grad = None
        for tensor, flag in self._fixed_fresh:
            tensor._fresh = flag

    def after_results(self, inputs: Sequence[Tensor], registers: list[Any], arguments: Any) -> None:
        if self._forest.has_shared:
            self._forest.add_shared(registers, arguments)
        for owner, register in self._grads:
            resolved(owner, inputs)._grad = None if register is None else registers[register]
        for position, flag in self._input_fresh:
            inputs[position]._fresh = flag
        for write, tree in self._assignments:
            write(tree.build(registers))
        for owner, register in self._moves:
            resolved(owner, inputs).data = registers[register]


def _changed_requires_grad(external: External) -> bool:
    return external.tensor.requires_grad != external.requires_grad


def _check_repeatable(external: External, tracer: CallTracer) -> None:
    tensor, location = external.tensor, tracer.restructured_at.get(id(external.tensor))
    if any(now is not before for now, before in zip(nodes_of(tensor), external.nodes, strict=True)):
        raise Unreplayable("it changes the history of a tensor that existed before the call", location)
    if tensor._layout is not external.state.layout:
        raise Unreplayable("it changes the shape, strides or dtype of a tensor that existed before the call", location)
    if tensor_state(tensor).settings != external.state.settings:
        raise Unreplayable("it changes the hooks or grad_req of a tensor that existed before the call", location)


def _memory_of(tensor: Tensor, tracer: CallTracer) -> Tensor:
    if tensor._storage not in tracer.cells:
        location = tracer.restructured_at.get(id(tensor))
        raise Unreplayable("it points a tensor at the memory of another that existed before the call", location)
    memory = without_history(tensor)
    memory._version_counter = [0]
    return memory


def _can_pool(owner: Source, grad: Any, tracer: CallTracer) -> bool:
    if isinstance(owner, int) or type(grad) is not Tensor or grad._storage not in tracer.cells:
        return False
    is_plain = grad._view is None and grad._grad is None and not (grad._requires_grad or grad.__dict__)
    is_plain = is_plain and (tracer.scope is None or not is_symbolic(grad._layout))
    return is_plain and grad._offset == 0 and grad._storage not in tracer.borrowed_storages


class GradientSet:
    """One tensor for each gradient. `types` has the layout of each, with the type of the output that fills it."""

    def __init__(self, types: Sequence[tuple[Layout, Layout]]) -> None:
        self.tensors = [tensor_over(new_storage(output), layout, 0) for layout, output in types]
        self.addresses = array.array("Q", [tensor._storage.address for tensor in self.tensors]).tobytes()
        self._version = observers.structure_version
        self._identities = set(map(id, self.tensors))
        # Every alias, a NumPy array or a DLPack capsule included, refers to one of these.
        parts = (
            (each, each._array, each._storage.array) if each.is_cpu else (each, each._storage) for each in self.tensors
        )
        self._parts = list({id(part): part for some in parts for part in some}.values())
        self._references = sum(map(sys.getrefcount, self._parts))

    def is_unused(self) -> bool:
        """Whether the tensors are as they were made, and nothing else refers to them."""
        if (version := observers.structure_version) != self._version:
            if observers.may_have_restructured(self._identities, self._version):
                return False
            self._version = version
        return sum(map(sys.getrefcount, self._parts)) == self._references


class GradientPool:
    """The last step's gradients must be whole until the next has succeeded, so two sets alternate.

    One set is enough while nothing else looks at them, if a step `replaces_first`: it would drop them before it failed.
    """

    def __init__(self, types: Sequence[tuple[Layout, Layout]], replaces_first: bool) -> None:
        self._types = types
        self._replaces_first = replaces_first
        self._older: GradientSet | None = None
        self._newer: GradientSet | None = None
        self._was_untouched = False

    def take(self, is_untouched: bool) -> GradientSet | None:
        """The set to fill, or None for the last one again.

        `is_untouched` tells that the last step succeeded, and that nothing has used any `.grad` since it began.
        """
        if is_untouched and self._replaces_first:
            return None
        is_older_unseen, self._was_untouched = is_untouched and self._was_untouched, is_untouched
        if self._older is not None and (is_older_unseen or self._older.is_unused()):
            self._older, self._newer = self._newer, self._older
        elif self._newer is None or not self._newer.is_unused():
            self._older, self._newer = self._newer, GradientSet(self._types)
        return self._newer
