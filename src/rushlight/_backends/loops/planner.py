"""The whole way from a graph of primitives to a program."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from rushlight._backends.loops import program
from rushlight._backends.loops.expressions import Access, Buffer, dense
from rushlight._backends.loops.formulas import Formulas
from rushlight._backends.loops.grouping import Group, Grouped, group
from rushlight._backends.loops.lowering import lower
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.routines import divide_up
from rushlight._backends.loops.memory import plan_memory
from rushlight._backends.loops.program import (
    ALIGNMENT,
    FIRST_EXTERNAL,
    PAUSE_INTERVAL,
    SCRATCH,
    Address,
    HostNode,
    HostOperand,
    Program,
)
from rushlight._backends.loops.size_slots import parameterized
from rushlight._backends.loops.stages import Call, Fallback, Goto, Item, Label, Stack
from rushlight._backends.loops.tight_loops import tighten_loops
from rushlight._backends.loops.undo import with_rollback
from rushlight._core.sizes import Dim, only_proofs
from rushlight._core.storage import Array
from rushlight._ir.graph import Graph, Value


class Planned(NamedTuple):
    program: Program
    host_nodes: list[HostNode]  # by the index of their host call
    constants: dict[int, Array]  # by slot
    calls: list[Call]  # of each task


@only_proofs()
def plan_program(
    graph: Graph,
    updates: Mapping[int, int],
    machine: Machine,
    threads: int,
    prepare: Callable[[Sequence[Item], Machine], Sequence[Item]] = lambda items, machine: items,
) -> Planned:
    """Parameters have the first external slots and outputs the next; one in `updates` uses that parameter's."""
    slots = itertools.count(FIRST_EXTERNAL)
    parameters = [Buffer(value.dtype, value.type.numel, next(slots)) for value in graph.parameters]
    outputs = [Buffer(value.dtype, value.type.numel, next(slots)) for value in graph.outputs]
    for output, parameter in updates.items():
        outputs[output] = parameters[parameter]
    protected, machine = set(parameters), dataclasses.replace(machine, threads=threads)
    items = prepare(lower(graph, machine, parameters, outputs, protected), machine)
    return plan_items(items, slots, machine, threads, protected, graph.sizes)


def plan_items(
    items: Sequence[Item],
    slots: Iterator[int],
    machine: Machine,
    threads: int,
    protected: set[Buffer],
    symbols: Sequence[Dim] = (),
) -> Planned:
    """`slots` gives those that no buffer has yet."""
    constants = {}
    for buffer in (buffer.root for item in items for buffer in item.reads):
        if buffer.contents is not None and buffer.slot is None:
            buffer.slot = next(slots)
            constants[buffer.slot] = buffer.contents

    formulas = Formulas(symbols)
    items, rollbacks = with_rollback(items)
    protected = protected - {buffer.root for savepoint in rollbacks for buffer in savepoint.restore.writes}
    grouped = tighten_loops(group(items, machine, threads, protected, formulas), threads, formulas)
    grouped = list(_with_pauses(grouped, protected))
    memory = plan_memory(grouped, formulas)

    def address(buffer: Buffer, offset: int = 0) -> Address:
        root = buffer.root
        slot, start, unit_bytes = memory.addresses[root] if root.slot is None else Address(root.slot)
        return Address(slot, formulas.add(start, offset * buffer.dtype.itemsize), unit_bytes)

    def task(call: Call) -> program.Task:
        code, sizes = parameterized(call.routine)
        operands = tuple([address(each.buffer, each.offset) for each in call.operands])
        operands += (Address(SCRATCH, memory.scratch_bytes),) if call.workspace else ()
        return program.Task(code, operands, formulas.of(call.routine.rows), tuple(map(formulas.of, sizes)))

    def on_host(value: Value, access: Access) -> HostOperand:
        shape, strides = tuple(map(formulas.of, value.shape)), tuple(map(formulas.of, access.strides))
        nbytes, offset = formulas.of(access.buffer.nbytes), formulas.of(access.offset)
        return HostOperand(address(access.buffer), nbytes, shape, strides, offset)

    positions = itertools.accumulate((not isinstance(step, Label) for step in grouped), initial=0)
    labels = {step: position for step, position in zip(grouped, positions, strict=False) if isinstance(step, Label)}
    steps: list[program.ProgramStep] = []
    host_nodes: list[HostNode] = []
    for step in grouped:
        match step:
            case Group():
                tasks = tuple(map(task, step.calls))
                steps.append(program.Kernel(tasks, formulas.of(step.units), step.blocks, step.cost))
            case Fallback(node=node):
                inputs = list(map(on_host, node.operands, step.inputs))
                results = zip(node.results, step.writes, strict=True)
                outputs = [on_host(value, dense(buffer, value.shape)) for value, buffer in results]
                steps.append(program.HostCall(len(host_nodes)))
                host_nodes.append(HostNode(node, inputs, outputs))
            case Goto():
                steps.append(program.Jump(labels[step.label], address(step.unless) if step.unless else None))
            case Stack():
                kind = program.Pop if step.pops else program.Push
                steps.append(kind(address(step.buffer), formulas.of(step.buffer.nbytes)))
    calls = [call for step in grouped if isinstance(step, Group) for call in step.calls]
    workspaces = {formulas.of(divide_up(call.workspace, ALIGNMENT) * ALIGNMENT): None for call in calls}
    workspace = functools.reduce(formulas.maximum, workspaces) if workspaces else 0
    scratch_bytes = formulas.add(memory.scratch_bytes, workspace)
    undo = tuple([(labels[savepoint], labels[entry]) for savepoint, entry in rollbacks.items()])
    whole = Program(tuple(steps), next(slots), memory.arena_bytes, scratch_bytes, len(symbols), formulas.in_order, undo)
    return Planned(whole, host_nodes, constants, calls)


def _with_pauses(steps: Sequence[Grouped], protected: Collection[Buffer]) -> Iterator[Grouped]:
    """Add a jump to the next step now and then, for Ctrl-C, until the first write to the caller's memory."""
    elapsed = 0.0
    for position, step in enumerate(steps):
        if elapsed > PAUSE_INTERVAL:
            label, elapsed = Label(), 0.0
            yield from (Goto(label), label)
        if isinstance(step, Group):
            if any(buffer.root in protected for call in step.calls for buffer in call.writes):
                yield from steps[position:]
                return
            elapsed += step.greatest_cost
        yield step
