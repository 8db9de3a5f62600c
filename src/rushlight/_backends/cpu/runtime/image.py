"""A compiled program, and that as bytes for the disk cache."""

from __future__ import annotations

import dataclasses
import pickle
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rushlight._backends.cpu.codegen.target import Target
from rushlight._backends.cpu.runtime.linker import Linker
from rushlight._backends.cpu.runtime.loader import Library
from rushlight._backends.cpu.runtime.table import Table
from rushlight._backends.loops.program import HostNode, Kernel, Program, Task
from rushlight._core.storage import Array
from rushlight._ir.graph import Graph


class Image(NamedTuple):
    """All that the compiler makes of a graph."""

    program: Program
    names: Mapping[Hashable, str]  # of each routine's machine code, which stand in for the routines on disk
    libraries: Mapping[str, Library]  # by name
    constants: Mapping[int, Array]  # by slot
    host_nodes: Sequence[HostNode]  # by the index of their host call

    def table(self) -> Table:
        addresses = {routine: self.libraries[name].address(name) for routine, name in self.names.items()}
        return Table(self.program, addresses, self.libraries)


def to_bytes(image: Image, graph: Graph) -> bytes | None:
    """A host node is kept as its position in the planned graph. None if the planner made one that is not there."""
    positions = {node: position for position, node in enumerate(graph.all_nodes())} if image.host_nodes else {}
    if any(each.node not in positions for each in image.host_nodes):
        return None

    def with_names(kernel: Kernel) -> Kernel:
        tasks = tuple([Task(image.names[task.routine], task.operands, task.rows, task.sizes) for task in kernel.tasks])
        return dataclasses.replace(kernel, tasks=tasks)

    steps = tuple(with_names(step) if isinstance(step, Kernel) else step for step in image.program.steps)
    program, names = dataclasses.replace(image.program, steps=steps), {each: each for each in image.names.values()}
    constants = {slot: array.reshape(-1).view(np.uint8) for slot, array in image.constants.items()}
    sites = [(positions[node], inputs, outputs) for node, inputs, outputs in image.host_nodes]
    return pickle.dumps((program, names, constants, sites))


def from_bytes(data: bytes, graph: Callable[[], Graph], target: Target) -> Image | None:
    """The inverse of `to_bytes`, or None if a routine has left the cache. Only host nodes need the planned graph."""
    program, names, constants, sites = pickle.loads(data)  # trusted, as the machine code that it names must be
    linker = Linker(target)
    if not all(map(linker.finds, names)):
        return None
    nodes = list(graph().all_nodes()) if sites else []
    host_nodes = [HostNode(nodes[node], *places) for node, *places in sites]
    return Image(program, names, linker.load(names), constants, host_nodes)
