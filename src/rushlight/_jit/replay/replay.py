"""Doing again in native code what a recorded call did."""

from __future__ import annotations

import collections
import functools
import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from threading import get_ident
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._core import observers
from rushlight._core.locking import lock
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor
from rushlight._ir.graph import Graph
from rushlight._ir.passes import fingerprint
from rushlight._jit.guards.snapshot import Place, Snapshot
from rushlight._jit.replay import writers
from rushlight._jit.replay.effects import Effects, GradientPool
from rushlight._jit.replay.history import history_steps
from rushlight._jit.replay.inputs import Inputs, address_of
from rushlight._jit.replay.segments import Accelerator
from rushlight._jit.replay.sharing import SharedState
from rushlight._jit.replay.tracer import CallTracer, ScalarInput

if TYPE_CHECKING:
    from rushlight._backends.cpu.plan import Plan
    from rushlight._jit.replay.sharing import RunPlan

FAILED = object()
"""What a replay gives if an op would raise. It has then changed nothing."""
UNFIT = object()
"""What a replay gives if it is not the one for this call. It has then changed nothing.

A setting is no longer a number, another thread has set a `.grad`, or a check failed in a replay that `assumes`.
"""

_MOST_PLANS = 16
_SLOT_BYTES = 8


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
    """Makes the plans of one function. Traces that differ only in their guards share one."""

    def __init__(self, stats: Stats, counts: bool = True) -> None:
        self._stats = stats
        self._counts = counts
        self._plans: collections.OrderedDict[Hashable, Plan] = collections.OrderedDict()

    def plan(self, graph: Graph, updates: dict[int, int]) -> Plan:
        started, stats = time.perf_counter(), self._stats
        from rushlight._backends.cpu.plan import Plan  # which loads LLVM

        key = fingerprint(graph), tuple(updates.items())
        with lock:
            plan = self._plans.pop(key, None)
            if plan is None:
                plan = Plan(graph, updates)
                stats.fallback_ops = tuple(dict.fromkeys(stats.fallback_ops + plan.fallback_ops))
                if self._counts:
                    stats.compiles += 1
                    stats.kernels = plan.kernel_count
            self._plans[key] = plan
            if len(self._plans) > _MOST_PLANS:
                self._plans.popitem(last=False)
            stats.compile_seconds += time.perf_counter() - started
        return plan


class Replay:
    """It takes over the recorder's graph, and keeps none of the tensors that the call made.

    The graph's outputs are the pooled gradients, then the memory of other new tensors, then what is written in place.
    `live_scalars` are read on each call; the others keep their traced values.
    """

    def __init__(
        self,
        tracer: CallTracer,
        result: Any,
        assignments: Sequence[tuple[Place, Any]],
        live_scalars: Sequence[ScalarInput],
        snapshot: Snapshot,
        accelerate: Accelerator,
    ) -> None:
        effects = self._effects = Effects(tracer, result, assignments, snapshot)
        builder = effects.builder
        history = history_steps(builder, snapshot, accelerate)
        self._steps = [step.run for step in (*builder.steps, *history, *builder.last_steps)]
        self._registers = builder.size
        if tracer.problem is not None:
            raise tracer.problem
        self.inputs = Inputs(tracer, snapshot.tensors)
        self.assumes = bool(tracer.assumptions)
        """Whether its plan checks which gradients exist. Native code does not tell such a check from an op's."""
        self._shared = SharedState(tracer)

        pooled = [tracer.contents(tracer.cells[grad._storage]) for grad in effects.pooled]
        self._pooled_types = [(grad._layout, value.type) for grad, value in zip(effects.pooled, pooled, strict=True)]
        self._replaces_grads_first = tracer.replaces_grads_first
        # A gradient that is an input may live on in a result.
        self._takes_gradients = any(read.key is not None for read in tracer.grad_reads)
        self._new_types = [value.type for value in builder.outputs]
        graph = self._graph = tracer.graph
        graph.outputs = pooled + builder.outputs
        self._updates = {}
        for region in tracer.regions:
            if region.written and region.cell is not None:
                self._updates[len(graph.outputs)] = region.parameter
                graph.outputs.append(tracer.contents(region.cell))
        self._fixed = [
            (each.parameter, address_of(each), each.storage) for each in tracer.regions if each.leader is None
        ]
        live = set(map(id, live_scalars))
        self._slots = [*live_scalars, *(slot for slot in tracer.scalar_inputs if id(slot) not in live)]
        self._live_scalars = [(position, *slot[:3]) for position, slot in enumerate(live_scalars)]
        self.plan: Plan | None = None
        self._idle: list[_Workspace] = []
        effects.forget_trace()

    def compile(self, compiler: Compiler) -> None:
        self.plan = compiler.plan(self._graph, self._updates)

    def free_workspaces(self) -> None:
        """The next run makes another."""
        self._idle.clear()

    def run(self, inputs: Sequence[Tensor], addresses: Sequence[int], arguments: Any = None) -> Any:
        """The function's result, `FAILED` or `UNFIT`. The first two are as `self.inputs.bind` left and gave them."""
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = _Workspace(self)
        shared, plan, writer = self._shared, workspace.plan, workspace.writer
        try:
            if shared.has_effects:
                replay = functools.partial(self._run_in, workspace, inputs, addresses, arguments)
                return shared.run_on_loans(replay, plan, inputs, UNFIT)
            if writer is not None:
                writer.thread = get_ident()
                if shared.written_inputs:
                    writer.storages = shared.written.union([inputs[at]._storage for at in shared.written_inputs])
                writers.queue.append(writer)
                if len(writers.queue) > 1:
                    writers.wait(writer)
            if not shared.needs_lock:
                return self._run_in(workspace, inputs, addresses, arguments, plan.run)
            with lock:
                if not shared.is_ready(inputs):
                    return UNFIT
                return self._run_in(workspace, inputs, addresses, arguments, plan.run)
        finally:
            if writer in writers.queue:
                writers.queue.remove(writer)
                writer.storages = shared.written
                if writers.queue:
                    writers.wake()
            self._idle.append(workspace)

    def _run_in(
        self, workspace: _Workspace, inputs: Sequence[Tensor], addresses: Sequence[int], arguments: Any, run: RunPlan
    ) -> Any:
        slots, numbers = workspace.frame.slots, workspace.numbers
        for position, slot in workspace.input_slots:
            slots[slot] = addresses[position]
        try:
            for position, mapping, key, item in self._live_scalars:
                number = mapping[key] if item is None else mapping[key][item]
                if type(number) is not float and not isinstance(number, (int, float, np.number)):
                    return UNFIT
                numbers[position] = number
        except (LookupError, TypeError):
            return UNFIT
        storages = []
        for slot, shape, dtype in workspace.new_slots:
            storages.append(storage := Storage(np.empty(shape, dtype)))
            slots[slot] = storage.locate()
        effects = self._effects
        if not (self._run_with_gradients(workspace, run) if effects.uses_gradients else run(workspace.frame)):
            return UNFIT if self.assumes else FAILED
        if effects.come_before:
            effects.before_results(inputs)
        made: list[Any] = [None] * self._registers
        for step in self._steps:
            step(made, inputs, storages)
        if effects.come_after:
            effects.after_results(inputs, made, arguments)
        return effects.result.build(made)

    def _run_with_gradients(self, workspace: _Workspace, run: RunPlan) -> bool:
        """While nothing else uses any gradient between steps, most of what a step does to them is still done."""
        is_undisturbed = observers.gradient_user is workspace.token
        observers.gradient_user = None if self._takes_gradients else workspace.token
        effects, gradients, succeeded = self._effects, workspace.pool.take(is_undisturbed), False
        if gradients is not None:
            workspace.pooled_slots[:] = gradients.addresses
        try:
            if run(workspace.frame):
                if gradients is not None:
                    effects.give_pooled(gradients.tensors)
                if not is_undisturbed:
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
        assert replay.plan is not None
        plan = self.plan = replay.plan
        frame = self.frame = plan.frame()
        for parameter, address, _ in replay._fixed:
            frame.slots[plan.parameter_slot(parameter)] = address
        numbers = np.array([slot.value for slot in replay._slots], np.float64)
        for position, slot in enumerate(replay._slots):
            frame.slots[plan.parameter_slot(slot.parameter)] = numbers.ctypes.data + position * numbers.itemsize
        self.numbers: Any = numbers.data
        self.input_slots = list(enumerate(map(plan.parameter_slot, replay.inputs.parameters)))
        first_new_slot = plan.output_slot(len(replay._pooled_types))
        new_types = enumerate(replay._new_types, first_new_slot)
        self.new_slots = [(slot, each.shape, each.dtype._numpy) for slot, each in new_types]
        self.pool = GradientPool(replay._pooled_types, replay._replaces_grads_first)
        shared = replay._shared
        self.writer = writers.Writer(shared.written) if shared.written or shared.written_inputs else None
        self.token = object()  # as `observers.gradient_user`, where the workspace would keep its memory alive
        bounds = plan.output_slot(0) * _SLOT_BYTES, first_new_slot * _SLOT_BYTES
        self.pooled_slots = memoryview(frame.slots).cast("B")[slice(*bounds)]
