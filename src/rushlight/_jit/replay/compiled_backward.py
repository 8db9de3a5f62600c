"""A stretch of the tape with only Rushlight's own nodes is replayed as one node, with a compiled backward pass."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

from rushlight._backends.cache import ExecutableCache, StillCompiling
from rushlight._backends.executable import Executable, Updates
from rushlight._core import effect_log
from rushlight._core.conjugation import Conjugated
from rushlight._core.device import CPU, Device
from rushlight._core.interpreters import thread, using
from rushlight._core.layout import Layout
from rushlight._core.sparse import flatten_sparse, unflatten_sparse
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor
from rushlight._ir.graph import Graph
from rushlight._ir.limits import MOST_NODES
from rushlight._jit.backward import TapeTemplate
from rushlight._jit.replay.outputs import new_storage, tensor_over
from rushlight._jit.replay.templates import NodeTemplate, edge_at, fill_slots
from rushlight._jit.signatures import is_observed, modes
from rushlight._ops.shape.copies import clone_as
from rushlight._tracing.tracer import Tracer
from rushlight.autograd._conditional import Conditional, Gradient, Presence, or_zeros, settled
from rushlight.autograd._engine import key_of
from rushlight.autograd._nodes import Edge, Gradients, GraphNode, attach, layout_at, without_history

CompileGraph = Callable[[Graph, Updates, Device, tuple[int, ...]], Executable]


class Segment:
    """The nodes between some results and a boundary, and the step of a replay that gives those results their node.

    `results` and `boundary` pair each edge with the register of its tensor.
    """

    def __init__(
        self,
        nodes: dict[GraphNode, NodeTemplate],
        results: Sequence[tuple[Edge, int]],
        boundary: Sequence[tuple[Edge, int]],
        compile_graph: CompileGraph,
    ) -> None:
        ends, roots = [edge for edge, _ in boundary], {key_of(edge): edge for edge, _ in results}
        flattened = [each.flattened for each in nodes.values()]
        self._template = TapeTemplate.of(list(nodes), flattened, ends, list(roots.values()), ends)
        self._held = [slot for each in nodes.values() for slot in each.held]
        self._saved = list(dict.fromkeys(register for each in nodes.values() for register in each.registers))
        self._boundary = [register for _, register in boundary]
        self._layouts = list(map(layout_at, roots.values()))
        self._results = [(register, list(roots).index(key_of(edge))) for edge, register in results]
        self._compile_graph = compile_graph
        self._plans: ExecutableCache[_BackwardPlan] = ExecutableCache()

    def run(self, registers: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        edges = [edge_at(registers[register]) for register in self._boundary]
        node = CompiledFunctionBackward(self, edges, self._layouts, [registers[register] for register in self._saved])
        for register, output in self._results:
            attach(registers[register], node, output)

    def walk(
        self,
        saved: Sequence[Tensor],
        grads: Gradients,
        needs: Sequence[bool],
        versions: Sequence[int] | None = None,
        beyond: Sequence[Edge] | None = None,
    ) -> list[Gradient]:
        """Go backward op by op. `versions` are those of `saved`."""
        tensors = dict(zip(self._saved, map(without_history, saved), strict=True))
        saved_at = None if versions is None else dict(zip(self._saved, versions, strict=True))
        held = [fill_slots(slot, tensors, (), saved_at) for slot in self._held]
        return self._template.backward(held, grads, needs, beyond)[0]

    def compiled(self, saved: Sequence[Tensor], grads: Gradients, needs: Sequence[bool]) -> list[Gradient]:
        """The same in native code where that is possible, with a plan for each kind of call."""
        seeds = [grad for grad in grads if grad is not None]
        if not all(type(seed) is Tensor and seed._is_stored for seed in seeds):
            return self.walk(saved, grads, needs)
        key = *[each._layout for each in saved], *[grad is None or grad._layout for grad in grads], *needs, modes()
        plan = None
        with contextlib.suppress(StillCompiling):
            plan = self._plans.get_or_compile(key, lambda: _BackwardPlan(self, saved, grads, needs))
        if plan is None:
            return self.walk(saved, grads, needs)
        found = plan.run([*saved, *seeds])
        # If a check has failed, going op by op raises the real error.
        return effect_log.repeat(self.walk, (saved, grads, needs), {}) if found is None else found


class _BackwardPlan:
    """A segment's backward pass, traced on stand-ins for tensors of these layouts."""

    def __init__(self, segment: Segment, saved: Sequence[Tensor], grads: Gradients, needs: Sequence[bool]) -> None:
        self._executable: Executable | None = None
        tracer = Tracer("backward")
        stand_ins = [tracer.strided_argument(each._layout) for each in saved]
        seeds = [None if grad is None else tracer.strided_argument(grad._layout) for grad in grads]
        try:
            with using(tracer=tracer, deferral=None):
                found = segment.walk(stand_ins, seeds, needs)
                self._reached = [grad is not None for grad in found]
                self._presence = Presence.of(sent := list(compress(found, self._reached)))
                results = self._presence.packed(sent, list(compress(segment._template.boundary, self._reached)))
                results, self._forms = flatten_sparse(clone_as(each, each._layout.packed().strides) for each in results)
        except Exception:  # which the walk will meet for itself, if it is not one of capture
            return
        if len(tracer.graph.nodes) > MOST_NODES or any(each.cell.written for each in tracer.captures):
            return
        outputs = tracer.graph.outputs = [tracer.contents(tracer.cell_of(each)) for each in results]
        self._results = [
            (each._layout, value.type.on(each.device)) for each, value in zip(results, outputs, strict=True)
        ]
        self._captured = [each.whole for each in tracer.captures]
        buffers = [*saved, *(grad for grad in grads if grad is not None), *self._captured, *results]
        on_device = tuple(at for at, each in enumerate(buffers) if each.device is not CPU)
        device = buffers[on_device[0]].device if on_device else CPU
        self._executable = segment._compile_graph(tracer.graph, {}, device, on_device)

    def run(self, operands: Sequence[Tensor]) -> list[Gradient] | None:
        """None if the pass could not be traced, if it cannot read these tensors, or if a check fails."""
        if self._executable is None:
            return None
        buffers = []
        for each in (*operands, *self._captured):
            itemsize = each._layout.dtype.itemsize
            if type(each._storage) is Conjugated or (address := each._storage.address) % itemsize:
                return None
            buffers.append(address + each._offset * itemsize)
        results = [tensor_over(new_storage(output), like, 0) for like, output in self._results]
        if not self._executable.run(buffers + [each._storage.address for each in results]):
            return None
        take = iter(self._presence.unpacked(unflatten_sparse(iter(results), self._forms))).__next__
        return [take() if is_reached else None for is_reached in self._reached]


class CompiledFunctionBackward(GraphNode):
    """The backward pass of one replay."""

    __slots__ = ("_saved", "_segment", "_versions")

    def __init__(self, segment: Segment, edges: Sequence[Edge], layouts: Sequence[Layout], saved: list[Tensor]) -> None:
        super().__init__(edges, layouts)
        self._segment = segment
        self._saved: list[Tensor] | None = saved
        self._versions = [tensor._version for tensor in saved]

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        saved = self._saved
        if saved is None:
            raise self._released_error()
        # Only a walk tells whether a node that needs a modified tensor is among those that run.
        if thread.grad_enabled or is_observed() or [tensor._version for tensor in saved] != self._versions:
            beyond = self._edges if thread.grad_enabled else None
            found = self._segment.walk(saved, grads, needs, self._versions, beyond)
        else:
            found = self._segment.compiled(saved, grads, needs)
        return [or_zeros(settled(grad)) if type(grad) is Conditional else grad for grad in found]  # type: ignore[misc]

    def release(self) -> None:
        super().release()
        if self._saved:
            self._saved = None
