"""A compiled program, and that as bytes: the length of a JSON header, the header, and the blobs that it names."""

from __future__ import annotations

import dataclasses
import json
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends.cpu.codegen.target import Target
from rushlight._backends.cpu.runtime.loader import Library
from rushlight._backends.loops.program import Address, HostNode, HostOperand, Program, ProgramStep, Routine, Task
from rushlight._core.storage import Array
from rushlight._ir.graph import Graph

_LENGTH_BYTES = 8


class Symbol(NamedTuple):
    """Where a routine's machine code is. It stands in for the routine in a program that was read from bytes."""

    unit: int
    name: str
    rows: int
    cost: float


class Image(NamedTuple):
    """All that the compiler makes of a graph. It holds no address."""

    program: Program
    symbols: Mapping[Routine, Symbol]
    objects: Sequence[bytes]  # by unit
    constants: Mapping[int, Array]  # by slot
    host_nodes: Sequence[HostNode]  # by the index of their host call

    def load(self, target: Target) -> tuple[dict[Routine, int], list[Library]]:
        """The address of each routine, and the libraries that own that memory."""
        libraries = [Library(code, target) for code in self.objects]
        addresses = {routine: libraries[each.unit].address(each.name) for routine, each in self.symbols.items()}
        return addresses, libraries


_RECORDS = {kind.__name__: kind for kind in (Program, *typing.get_args(ProgramStep), Address, HostOperand, Symbol)}


def to_bytes(image: Image, graph: Graph) -> bytes | None:
    """A host node is kept as its position in the planned graph. None if the planner made one that is not there."""
    positions = {node: position for position, node in enumerate(graph.all_nodes())} if image.host_nodes else {}
    if any(each.node not in positions for each in image.host_nodes):
        return None
    numbers = {routine: number for number, routine in enumerate(image.symbols)}
    blobs: list[bytes] = []

    def plain(value: Any) -> Any:
        kind = type(value)
        if kind is bytes:
            blobs.append(value)
            return {"bytes": len(value)}
        if kind is Task:
            return {"Task": [numbers[value.routine], *value.operands]}
        if _RECORDS.get(kind.__name__) is kind:
            return {kind.__name__: list(map(plain, _fields(value)))}
        if isinstance(value, (tuple, list)):
            return {"tuple": list(map(plain, value))}
        return value

    constants = [(slot, array.tobytes()) for slot, array in image.constants.items()]
    sites = [(positions[node], inputs, outputs) for node, inputs, outputs in image.host_nodes]
    parts = list(image.symbols.values()), image.program, image.objects, constants, sites
    header = json.dumps(plain(parts), separators=(",", ":"), default=np.generic.item).encode()
    return b"".join([len(header).to_bytes(_LENGTH_BYTES, "little"), header, *blobs])


def from_bytes(data: bytes, graph: Callable[[], Graph]) -> Image:
    """The inverse of `to_bytes`. The planned graph is asked for only if there are host nodes."""
    position = header_end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
    symbols: list[Symbol] = []

    def revived(record: dict[str, Any]) -> Any:
        nonlocal position
        ((name, fields),) = record.items()
        if name == "bytes":
            position += fields
            return data[position - fields : position]
        if name == "Task":
            return Task(symbols[fields[0]], tuple([Address(*operand) for operand in fields[1:]]))
        if name == "Symbol":
            symbols.append(Symbol(*fields))
        return tuple(fields) if name == "tuple" else _RECORDS[name](*fields)

    _, program, objects, constants, sites = json.loads(data[_LENGTH_BYTES:header_end], object_hook=revived)
    nodes = list(graph().all_nodes()) if sites else []
    return Image(
        program,
        {symbol: symbol for symbol in symbols},
        objects,
        {slot: np.frombuffer(contents, np.uint8) for slot, contents in constants},
        [HostNode(nodes[node], inputs, outputs) for node, inputs, outputs in sites],
    )


def _fields(record: Any) -> Iterable[Any]:
    return record if isinstance(record, tuple) else [getattr(record, each.name) for each in dataclasses.fields(record)]
