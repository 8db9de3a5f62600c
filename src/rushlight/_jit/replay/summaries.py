"""Comparing traces, which catches what a function depends on that no guard can see."""

from __future__ import annotations

import collections
import gc
import weakref
from collections.abc import Container, Hashable, Iterable, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

from rushlight._core.location import Location
from rushlight._core.sparse import SparseStorage
from rushlight._core.storage import DeviceStorage, Storage
from rushlight._core.tensor import Tensor
from rushlight._ir.passes import fingerprint
from rushlight._jit.dynamic.resizing import spelled
from rushlight._jit.problems import Unreplayable
from rushlight._jit.records import flatten
from rushlight._jit.replay.tracer import CallTracer
from rushlight._jit.signatures import describe


class TraceSummary:
    """What one traced call computed, and from which tensors. It keeps none of them alive."""

    def __init__(self, tracer: CallTracer, returned: Any) -> None:
        leaves, spec = flatten(returned)
        result = describe(list(map(_by_parts, leaves)))
        cells = list(map(tracer.cell_of, result.tensors))
        graph = tracer.graph
        graph.outputs = [cell.value for cell in cells]
        graph.outputs += [region.cell.value for region in tracer.regions if region.cell and region.written]
        self._graph: Any = fingerprint(graph)
        starts = [
            tensor._offset * tensor.dtype.itemsize - cell.start * cell.layout.dtype.itemsize
            for tensor, cell in zip(result.tensors, cells, strict=True)
        ]
        self._result = (spec, result.structure), [tensor._layout for tensor in result.tensors], starts
        if tracer.scope is not None:
            self._graph, self._result = spelled((self._graph, self._result))  # type: ignore[misc]
        self.assumptions = tracer.assumptions
        self._locations = [node.location for node in graph.nodes]
        externals = tracer.externals.values()
        self._tensors = [weakref.ref(each.tensor) for each in externals]
        self._positions = [each.source if isinstance(each.source, int) else None for each in externals]
        self._uses = [each.location for each in externals]
        self.constants: collections.Counter[Hashable] = collections.Counter()
        """The plain values that the call assigned."""
        self.pinned = set(range(len(self._tensors)))
        """The tensors that have been the same object in every trace that agreed with this one."""

    def difference(self, earlier: TraceSummary) -> Unreplayable | None:
        if self._graph != earlier._graph:
            pairs = zip(self._locations, self._graph[1], earlier._graph[1], strict=False)
            location = next((at for at, node, other in pairs if node != other), None)
            location = location or next(iter(self._locations[len(earlier._locations) :]), None)
            return Unreplayable(_differs("its ops or their constants differ"), location)
        if self._result != earlier._result or self.constants != earlier.constants:
            return Unreplayable(_differs("the values that it returns or stores differ"))
        if len(self._tensors) != len(earlier._tensors):
            return Unreplayable(_differs("the tensors that it uses differ"))
        for index, position in enumerate(self._positions):
            if position is None:
                is_same = self._is_same_tensor(earlier, index)
            else:
                is_same = earlier._positions[index] in (None, position)
            if not is_same:
                return Unreplayable(_differs("a tensor that it uses differs"), self._uses[index])
        return None

    def confirm(self, earlier: TraceSummary) -> None:
        """Learn from a trace that agrees with this one.

        A function that is given `w`, and also reaches it in a way that guards miss, records the same graph as one that
        uses only its argument. Only a trace with another argument tells them apart.
        """
        self.pinned &= {index for index in earlier.pinned if self._is_same_tensor(earlier, index)}

    def pins(self) -> list[tuple[int, weakref.ref[Tensor]]]:
        """The inputs that a replay needs to be these very objects."""
        return [
            (position, tensor)
            for index, (position, tensor) in enumerate(zip(self._positions, self._tensors, strict=True))
            if position is not None and index in self.pinned
        ]

    def _is_same_tensor(self, earlier: TraceSummary, index: int) -> bool:
        return self._tensors[index]() is earlier._tensors[index]()


def _by_parts(leaf: Any) -> Any:
    """A sparse result is new on each call, so it counts by what it is made of."""
    storage = leaf._storage if isinstance(leaf, Tensor) else None
    return (storage.form, storage.parts) if type(storage) is SparseStorage else leaf


def _differs(what: str) -> str:
    return f"{what} from call to call, for a reason that no guard can see"


def find_escape(tracer: CallTracer, kept: Sequence[Any], known: Container[int]) -> Unreplayable | None:
    """Whether a tensor that the call computed is alive other than through `kept`. `known` has older objects' ids."""
    explained = _storages_under(kept, tracer, known)
    for generation in (None, 1, 2):  # garbage cycles explain most survivors, but collecting is slow
        if generation is not None:
            gc.collect(generation)
        if explained.issuperset(map(id, tracer.cells)):
            return None
    nodes = (cell.value.node for storage, cell in tracer.cells.items() if id(storage) not in explained)
    location: Location | None = next((node.location for node in nodes if node is not None), None)
    return Unreplayable("it leaves a tensor that it computed in a place that a replay cannot assign to", location)


def _storages_under(roots: Iterable[Any], tracer: CallTracer, known: Container[int]) -> set[int]:
    found, seen, pending = set(), set(), list(roots)
    while pending:
        value = pending.pop()
        kind = type(value)
        if id(value) in seen or id(value) in tracer.externals or id(value) in known:
            continue
        seen.add(id(value))
        if kind is Storage or kind is DeviceStorage:
            found.add(id(value))
        elif kind is FunctionType:
            pending += value.__closure__ or ()
        elif not issubclass(kind, (type, ModuleType, CodeType)):
            pending += gc.get_referents(value)
    return found
