"""A stretch of the tape with only Rushlight's own nodes is replayed as one node, with a compiled backward pass."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

from rushlight._backends.cache import ExecutableCache, StillCompiling
from rushlight._backends.executable import Executable, Updates
from rushlight._core import effect_log
from rushlight._core.conjugation import Conjugated
from rushlight._core.device import CPU, Device
from rushlight._core.interpreters import thread, using
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.sizes import SizeScope, assume, estimate, guards_on
from rushlight._core.sparse import flatten_sparse, unflatten_sparse
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor
from rushlight._ir.graph import Graph
from rushlight._ir.limits import MOST_NODES
from rushlight._jit.backward import TapeTemplate
from rushlight._jit.dynamic.resizing import Resizer, holds_sizes_of, resizer
from rushlight._jit.dynamic.sizing import Sizing
from rushlight._jit.replay.outputs import new_storage, tensor_over
from rushlight._jit.replay.recomputation import Checkpoint, SecondRun
from rushlight._jit.replay.templates import NodeTemplate, edge_at, fill_slots
from rushlight._jit.signatures import is_observed, modes
from rushlight._ops.shape.copies import clone_as
from rushlight._tracing.tracer import Tracer
from rushlight.autograd._conditional import Conditional, Gradient, Presence, or_zeros, settled
from rushlight.autograd._engine import key_of
from rushlight.autograd._nodes import Edge, Gradients, GraphNode, Saved, attach, layout_at, without_history

CompileGraph = Callable[[Graph, Updates, Device, tuple[int, ...]], Executable]

_MOST_VARIANTS = 8  # plans for one kind of call, which differ in their guards on sizes


class _Tape(NamedTuple):
    """All of a segment that depends on sizes."""

    template: TapeTemplate
    held: list[Any]
    saved: list[Layout]
    results: list[Layout]
    checkpoints: dict[int, Checkpoint]


class Segment:
    """The nodes between some results and a boundary. `results` and `boundary` pair each edge with its register."""

    def __init__(
        self,
        nodes: dict[GraphNode, NodeTemplate],
        checkpoints: dict[int, Checkpoint],
        results: Sequence[tuple[Edge, int]],
        boundary: Sequence[tuple[Edge, int]],
        layouts: Mapping[int, Layout],
        compile_graph: CompileGraph,
        sizing: Sizing | None,
    ) -> None:
        ends, roots = [edge for edge, _ in boundary], {key_of(edge): edge for edge, _ in results}
        readers: list[NodeTemplate | Checkpoint] = [*nodes.values(), *checkpoints.values()]
        self.saved = list(dict.fromkeys(register for each in readers for register in each.registers))
        self.boundary = [register for _, register in boundary]
        self.results = [(register, list(roots).index(key_of(edge))) for edge, register in results]
        template = TapeTemplate.of(
            list(nodes), [each.flattened for each in nodes.values()], ends, list(roots.values()), ends
        )
        held = [slot for each in nodes.values() for slot in each.held]
        tape = _Tape(
            template, held, [layouts[each] for each in self.saved], list(map(layout_at, roots.values())), checkpoints
        )
        self._tape_at: Resizer = (lambda: tape) if sizing is None else sizing.resizer(tape)
        self._scope = None if sizing is None else sizing.scope
        self._step: _Attach | None = _Attach(self, tape.results, () if sizing is None else sizing.free)
        self._compile_graph = compile_graph
        self._plans: ExecutableCache[_BackwardPlan] = ExecutableCache()

    def step(self) -> _Attach:
        """That of a replay, which gives the results their node. It is handed over, as it has the trace's `Dim`s."""
        step, self._step = self._step, None
        assert step is not None
        return step

    def walk(
        self,
        sizes: Shape,
        saved: Sequence[Tensor],
        grads: Gradients,
        needs: Sequence[bool],
        versions: Sequence[int] | None = None,
        beyond: Sequence[Edge] | None = None,
    ) -> list[Gradient]:
        """Go backward op by op. `versions` are those of `saved`."""
        return self._walk(self._tape_at(*sizes), saved, grads, needs, versions, beyond)

    def _walk(
        self,
        tape: _Tape,
        saved: Sequence[Tensor],
        grads: Gradients,
        needs: Sequence[bool],
        versions: Sequence[int] | None = None,
        beyond: Sequence[Edge] | None = None,
    ) -> list[Gradient]:
        tensors: dict[Any, Any] = dict(zip(self.saved, map(without_history, saved), strict=True))
        saved_at = None if versions is None else dict(zip(self.saved, versions, strict=True))
        for start, checkpoint in tape.checkpoints.items():
            operands = [
                Saved.restored(tensors[at], None, saved_at[at] if saved_at else None) for at in checkpoint.registers
            ]
            tensors["checkpoint", start] = SecondRun(checkpoint, operands)
        held = [fill_slots(slot, tensors, (), saved_at) for slot in tape.held]
        return tape.template.backward(held, grads, needs, beyond)[0]

    def compiled(
        self, sizes: Shape, saved: Sequence[Tensor], grads: Gradients, needs: Sequence[bool]
    ) -> list[Gradient]:
        """The same in native code where that is possible, with a plan for each kind of call."""
        if not all(grad is None or (type(grad) is Tensor and grad._is_stored) for grad in grads):
            return self.walk(sizes, saved, grads, needs)
        if sizes:  # a plan for all sizes cannot know strides
            grads = [grad if grad is None else grad.contiguous() for grad in grads]
            kinds: list[Any] = [grad is None for grad in grads]
        else:
            kinds = [*[each._layout for each in saved], *[grad is None or grad._layout for grad in grads]]
        plan = None
        with contextlib.suppress(StillCompiling):
            plan = self._plan((*kinds, *needs, modes()), sizes, saved, grads, needs)
        if plan is None:
            return self.walk(sizes, saved, grads, needs)
        found = plan.run([*saved, *[grad for grad in grads if grad is not None]], sizes)
        # If a check has failed, going op by op raises the real error.
        return effect_log.repeat(self.walk, (sizes, saved, grads, needs), {}) if found is None else found

    def _plan(self, key: Hashable, sizes: Shape, *call: Any) -> _BackwardPlan | None:
        for variant in range(_MOST_VARIANTS):
            plan = self._plans.get_or_compile((key, variant), lambda: _BackwardPlan(self, sizes, *call))
            if plan.serves(*sizes):
                return plan
        return None


class _Attach(NamedTuple):
    segment: Segment
    layouts: list[Layout]
    sizes: Shape  # the values of the symbols

    def run(self, registers: list[Any], inputs: Sequence[Tensor], storages: Sequence[Storage]) -> None:
        segment = self.segment
        edges = [edge_at(registers[register]) for register in segment.boundary]
        saved = [registers[register] for register in segment.saved]
        node = CompiledFunctionBackward(segment, self.sizes, edges, self.layouts, saved)
        for register, output in segment.results:
            attach(registers[register], node, output)


class _BackwardPlan:
    """A segment's backward pass, traced on stand-ins for tensors of these layouts, or of any if there are `sizes`."""

    def __init__(
        self, segment: Segment, sizes: Shape, saved: Sequence[Tensor], grads: Gradients, needs: Sequence[bool]
    ) -> None:
        self._executable: Executable | None = None
        self.serves: Callable[..., bool] = lambda *sizes: True
        scope = SizeScope()
        if segment._scope is not None:
            for symbol, size in zip(segment._scope.symbols, sizes, strict=True):
                scope.symbol(size, symbol.lower, symbol.upper, estimate(symbol))
            assume(scope.symbols, guards_on(segment._scope.symbols))
        scope.is_shown = True  # so that floats stay symbolic, as they were in the forward pass
        tape: _Tape = segment._tape_at(*scope.symbols)
        scope.is_shown = False
        given = [grad if grad is None else grad._layout for grad in grads]
        if sizes:
            given = [
                own and layout(result.shape, result.dtype) for own, result in zip(given, tape.results, strict=True)
            ]
        tracer = Tracer("backward")
        stand_ins = list(map(tracer.strided_argument, tape.saved if sizes else [each._layout for each in saved]))
        seeds = [None if each is None else tracer.strided_argument(each) for each in given]
        try:
            with using(tracer=tracer, deferral=None):
                found = segment._walk(tape, stand_ins, seeds, needs)
                self._reached = [grad is not None for grad in found]
                self._presence = Presence.of(sent := list(compress(found, self._reached)))
                results = self._presence.packed(sent, list(compress(tape.template.boundary, self._reached)))
                results, self._forms = flatten_sparse(clone_as(each, each._layout.packed().strides) for each in results)
        except Exception:  # which the walk will meet for itself, if it is not one of capture
            return
        if len(tracer.graph.nodes) > MOST_NODES or any(each.cell.written for each in tracer.captures):
            return
        if holds_sizes_of(scope, (self._presence, self._forms), ()):
            return
        outputs = tracer.graph.outputs = [tracer.contents(tracer.cell_of(each)) for each in results]
        types = [(each._layout, value.type.on(each.device)) for each, value in zip(results, outputs, strict=True)]
        self._results_at = resizer(types, scope, {})
        self._captured = [each.whole for each in tracer.captures]
        buffers = [*saved, *(grad for grad in grads if grad is not None), *self._captured, *results]
        on_device = tuple(at for at, each in enumerate(buffers) if each.device is not CPU)
        device = buffers[on_device[0]].device if on_device else CPU
        tracer.graph.sizes = tuple(scope.symbols)
        self._executable = segment._compile_graph(tracer.graph, {}, device, on_device)
        self.serves = scope.checker()

    def run(self, operands: Sequence[Tensor], sizes: Shape) -> list[Gradient] | None:
        """None if the pass could not be traced, if it cannot read these tensors, or if a check fails."""
        if self._executable is None:
            return None
        buffers = []
        for each in (*operands, *self._captured):
            if type(each._storage) is Conjugated:
                return None
            buffers.append(each._storage.address + each._offset * each._layout.dtype.itemsize)
        results = [tensor_over(new_storage(output), like, 0) for like, output in self._results_at(*sizes)]
        buffers += [each._storage.address for each in results]
        if not (self._executable._launch(buffers, sizes) if sizes else self._executable.run(buffers)):
            return None
        take = iter(self._presence.unpacked(unflatten_sparse(iter(results), self._forms))).__next__
        return [take() if is_reached else None for is_reached in self._reached]


class CompiledFunctionBackward(GraphNode):
    """The backward pass of one replay."""

    __slots__ = ("_saved", "_saved_layouts", "_segment", "_sizes", "_versions")

    def __init__(
        self, segment: Segment, sizes: Shape, edges: Sequence[Edge], layouts: Sequence[Layout], saved: list[Tensor]
    ) -> None:
        super().__init__(edges, layouts)
        self._segment, self._sizes = segment, sizes
        self._saved_layouts = [tensor._layout for tensor in saved] if sizes else None
        self._saved: list[Tensor] | None = saved
        self._versions = [tensor._version for tensor in saved]

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        saved = self._saved
        if saved is None:
            raise self._released_error()
        # Only a walk tells whether a node that needs a modified tensor is among those that run.
        is_modified = [tensor._version for tensor in saved] != self._versions
        is_reshaped = self._sizes and [tensor._layout for tensor in saved] != self._saved_layouts
        if thread.grad_enabled or is_observed() or is_modified or is_reshaped:
            beyond = self._edges if thread.grad_enabled else None
            found = self._segment.walk(self._sizes, saved, grads, needs, self._versions, beyond)
        else:
            found = self._segment.compiled(self._sizes, saved, grads, needs)
        return [or_zeros(settled(grad)) if type(grad) is Conditional else grad for grad in found]  # type: ignore[misc]

    def release(self) -> None:
        super().release()
        if self._saved:
            self._saved = None
