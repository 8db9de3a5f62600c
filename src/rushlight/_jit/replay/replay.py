"""Replaying a traced call: running its executable, and then repeating its effects and rebuilding its outputs."""

from __future__ import annotations

import collections
import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends.cache import ExecutableCache
from rushlight._backends.executable import Executable, Updates
from rushlight._backends.placement import Placement
from rushlight._backends.protocol import Evaluator
from rushlight._core import observers
from rushlight._core.device import CPU, Device
from rushlight._core.layout import Layout, Shape
from rushlight._core.locking import lock
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor
from rushlight._ir.graph import Graph
from rushlight._ir.passes import fingerprint, with_sizes
from rushlight._jit.dynamic.symbolic_call import SymbolicCall
from rushlight._jit.guards.snapshot import Place, Snapshot
from rushlight._jit.replay import writers
from rushlight._jit.replay.compiled_backward import CompileGraph
from rushlight._jit.replay.effects import Effects, GradientPool
from rushlight._jit.replay.history import history_steps
from rushlight._jit.replay.inputs import Extent, Inputs, address_of, extents_of
from rushlight._jit.replay.outputs import OutputStep, new_storage
from rushlight._jit.replay.sharing import Launch, SharedState
from rushlight._jit.replay.tracer import CallTracer, ScalarInput

OP_FAILED = object()
"""What a replay gives if an op would raise. It has then changed nothing."""
GUARD_FAILED = object()
"""What a replay gives if it is not the one for this call. It has then changed nothing.

A setting is no longer a number, another thread has set a `.grad`, or a check failed in a replay that `assumes`.
"""


_ADDRESS_BYTES = 8
_MOST_SIZES = 512


@dataclass(slots=True)
class Stats:
    """What a compiled function has done so far."""

    calls: int = 0
    native_calls: int = 0
    """The calls that were replayed, without running the function's Python."""
    compiles: int = 0
    fallback_ops: tuple[str, ...] = ()
    """The ops in its plans that run on the reference evaluator."""
    compile_seconds: float = 0.0
    """The time spent in traced calls and in compiling."""
    kernels: int = 0
    """The kernels in the latest plan."""


class Compiler:
    """Makes the executables of one function. Traces that differ only in their guards share one."""

    def __init__(self, stats: Stats, counts: bool = True) -> None:
        self._stats = stats
        self._counts = counts
        self._cache: ExecutableCache[Executable] = ExecutableCache()

    def compile(self, graph: Graph, updates: Updates, device: Device, on_device: tuple[int, ...]) -> Executable:
        started, stats = time.perf_counter(), self._stats

        def compile_and_count() -> Executable:
            executable = Placement(device).compile(graph, updates, on_device)
            with lock:
                stats.fallback_ops = tuple(dict.fromkeys(stats.fallback_ops + executable.fallback_ops))
                if self._counts:
                    stats.compiles += 1
                    stats.kernels = executable.kernel_count
            return executable

        key = fingerprint(graph), tuple(updates.items()), device, on_device
        executable = self._cache.get_or_compile(key, compile_and_count)
        stats.compile_seconds += time.perf_counter() - started
        return executable


class Sized(NamedTuple):
    """All of a replay that depends on sizes."""

    values: Shape  # of the symbols
    extents: list[Extent]
    new_outputs: list[tuple[int, Shape, Any, Layout | None]]  # the position, shape and dtype, or the layout off the CPU
    steps: list[OutputStep]


class Replay:
    """It takes over the tracer's graph, and keeps none of the tensors that the call made.

    The graph's outputs are the pooled gradients, then the memory of other new tensors, then what is written in place.
    `live_scalars` are read on each call; the others keep their traced values.
    """

    def __init__(
        self,
        tracer: CallTracer,
        result: Any,
        assignments: Sequence[tuple[Place | None, Any]],
        live_scalars: Sequence[ScalarInput],
        snapshot: Snapshot,
        compile_graph: CompileGraph,
        symbolic: SymbolicCall | None,
    ) -> None:
        sizing = self.sizing = None if symbolic is None else symbolic.sizing()
        effects = self._effects = Effects(tracer, result, assignments, snapshot)
        builder = effects.builder
        history = history_steps(builder, snapshot, compile_graph, sizing)
        self._registers = builder.size
        if tracer.problem is not None:
            raise tracer.problem
        self.inputs = Inputs(tracer, snapshot.tensors)
        self.assumes = bool(tracer.assumptions)
        """Whether its plan checks which gradients exist. Native code does not tell such a check from an op's."""
        self._shared = SharedState(tracer)

        pooled = [tracer.contents(tracer.cells[grad._storage]) for grad in effects.pooled]
        self._pooled_types = [
            (grad._layout, value.type.on(grad.device)) for grad, value in zip(effects.pooled, pooled, strict=True)
        ]
        self._replaces_grads_first = tracer.replaces_grads_first
        # A gradient that is an input may live on in a result.
        self._takes_gradients = any(read.key is not None for read in tracer.grad_reads)
        graph = self._graph = tracer.graph
        graph.outputs = pooled + builder.outputs
        self._updates = {}
        for region in tracer.regions:
            if region.written and region.cell is not None:
                self._updates[len(graph.outputs)] = region.parameter
                graph.outputs.append(tracer.contents(region.cell))
        made = enumerate([each for _, each in self._pooled_types] + builder.output_types, len(graph.parameters))
        buffers = [*((each.parameter, each.layout) for each in tracer.regions), *made]
        self._device, self._on_device = tracer.device, tuple(at for at, each in buffers if each.device is not CPU)
        self._fixed = [
            (each.parameter, address_of(each), each.storage) for each in tracer.regions if each.leader is None
        ]
        live = set(map(id, live_scalars))
        scalars = *live_scalars, *(each for each in tracer.scalar_inputs if id(each) not in live)
        self._scalars = {each.parameter: each.value for each in scalars}
        self._live_scalars = [(position, *slot[:3]) for position, slot in enumerate(live_scalars)]
        self.executable: Executable | None = None
        self._revision: int | None = None  # of the evaluators, when it was compiled
        self._idle: list[_Workspace] = []
        new_outputs = [
            (at, each.shape, each.dtype._numpy, None if each.device is CPU else each)
            for at, each in enumerate(builder.output_types, len(pooled))
        ]
        steps = [*builder.steps, *history, *builder.last_steps]
        sized = Sized(() if sizing is None else sizing.free, extents_of(tracer), new_outputs, steps)
        self.fixed = self.latest = sized if sizing is None else None
        self._sized: dict[Shape, Sized | None] = {}
        self.size_counts: dict[Shape, int] = collections.defaultdict(int)  # of recent runs, by the symbols' values
        effects.forget_trace()
        if sizing is not None:
            self._resized = sizing.resizer(sized)
            self._graph = with_sizes(graph, sizing.moved)
            self._graph.sizes = tuple(sizing.scope.symbols)
            self._pooled_types = [(own, type.as_traced) for own, type in self._pooled_types]
            sizing.forget_trace()

    def at(self, sizes: Shape) -> Sized | None:
        """For a call of these sizes, or None if they fail a guard."""
        known = self._sized
        if sizes not in known:
            assert self.sizing is not None
            if len(known) >= _MOST_SIZES:
                known = self._sized = {}
                self.size_counts.clear()
            values = self.sizing.values_for(sizes)
            known[sizes] = None if values is None else self._resized(*values)
        return known[sizes]

    @property
    def needs_compiling(self) -> bool:
        return self._revision != Evaluator._revision

    def compile(self, compiler: Compiler) -> None:
        revision = Evaluator._revision
        self.executable = compiler.compile(self._graph, self._updates, self._device, self._on_device)
        if self.sizing is not None:
            self.sizing.update()
            self._sized = {}
        self._idle, self._revision = [], revision  # a workspace that is in use goes back to the old list

    def free_workspaces(self) -> None:
        """The next run makes another."""
        self._idle.clear()

    def run(self, sized: Sized, inputs: Sequence[Tensor], addresses: Sequence[int], arguments: Any = None) -> Any:
        """The function's result, `OP_FAILED` or `GUARD_FAILED`. `inputs` and `addresses` come from `Inputs.bind`."""
        idle = self._idle
        try:
            workspace = idle.pop()
        except IndexError:
            workspace = _Workspace(self)
        shared, binding, writer = self._shared, workspace.binding, workspace.writer
        try:
            if shared.has_effects:
                replay = functools.partial(self._run_in, workspace, sized, inputs, addresses, arguments)
                return shared.run_on_loans(replay, binding, inputs, GUARD_FAILED)
            if writer is not None:
                writer.thread = get_ident()
                if shared.written_inputs:
                    writer.storages = shared.written.union([inputs[at]._storage for at in shared.written_inputs])
                writers.queue.append(writer)
                if len(writers.queue) > 1:
                    writers.wait(writer)
            if not shared.needs_lock:
                return self._run_in(workspace, sized, inputs, addresses, arguments, binding.run)
            with lock:
                if not shared.is_ready(inputs):
                    return GUARD_FAILED
                return self._run_in(workspace, sized, inputs, addresses, arguments, binding.run)
        finally:
            if writer in writers.queue:
                writers.queue.remove(writer)
                writer.storages = shared.written
                if writers.queue:
                    writers.wake()
            idle.append(workspace)

    def _run_in(
        self,
        workspace: _Workspace,
        sized: Sized,
        inputs: Sequence[Tensor],
        addresses: Sequence[int],
        arguments: Any,
        run: Launch,
    ) -> Any:
        binding, numbers = workspace.binding, workspace.numbers
        for position, parameter in workspace.moving:
            binding.inputs[parameter] = addresses[position]
        try:
            for position, mapping, key, item in self._live_scalars:
                number = mapping[key] if item is None else mapping[key][item]
                if type(number) is not float and not isinstance(number, (int, float, np.number)):
                    return GUARD_FAILED
                numbers[position] = number
        except (LookupError, TypeError):
            return GUARD_FAILED
        if sized is not self.fixed:
            binding.sizes[:], self.latest = sized.values, sized
            self.size_counts[sized.values] += 1
        storages = []
        for output, shape, dtype, like in sized.new_outputs:
            storages.append(storage := Storage(np.empty(shape, dtype)) if like is None else new_storage(like))
            binding.outputs[output] = storage.locate()
        effects = self._effects
        if not (self._run_with_gradients(workspace, run) if effects.uses_gradients else run()):
            return GUARD_FAILED if self.assumes else OP_FAILED
        if effects.has_early_effects:
            effects.before_results(inputs)
        registers: list[Any] = [None] * self._registers
        for step in sized.steps:
            step.run(registers, inputs, storages)
        if effects.has_late_effects:
            effects.after_results(inputs, registers, arguments)
        return effects.result.build(registers)

    def _run_with_gradients(self, workspace: _Workspace, run: Launch) -> bool:
        """While nothing else uses any gradient between steps, most of what a step does to them is still done."""
        is_untouched = observers.gradient_user is workspace.token
        observers.gradient_user = None if self._takes_gradients else workspace.token
        effects, gradients, succeeded = self._effects, workspace.pool.take(is_untouched), False
        if gradients is not None:
            workspace.pooled_outputs[:] = gradients.addresses
        try:
            if run():
                if gradients is not None:
                    effects.give_pooled(gradients.tensors)
                if not is_untouched:
                    effects.mark_gradients()
                succeeded = True
        finally:
            if not succeeded:
                workspace.token = object()
                if gradients is None:  # they are half overwritten, and the function would have dropped them by now
                    effects.give_pooled(None)
        return succeeded


class _Workspace:
    """The memory of one caller at a time, with the addresses that never change filled in."""

    def __init__(self, replay: Replay) -> None:
        assert replay.executable is not None
        binding = self.binding = replay.executable.bind()
        for parameter, address, _ in replay._fixed:
            binding.inputs[parameter] = address
        self.numbers = binding.bind_scalars(replay._scalars)
        self.moving = list(enumerate(replay.inputs.parameters))
        pooled = len(replay._pooled_types)
        self.pooled_outputs = memoryview(binding.outputs).cast("B")[: pooled * _ADDRESS_BYTES]
        self.pool = GradientPool(replay._pooled_types, replay._replaces_grads_first)
        shared = replay._shared
        self.writer = writers.Writer(shared.written) if shared.written or shared.written_inputs else None
        self.token = object()  # as `observers.gradient_user`, where the workspace would keep its memory alive
