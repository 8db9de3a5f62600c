"""Checking that a call's tensors relate to each other, and to captured memory, as those of the traced call did."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence

from rushlight._core.sizes import traced
from rushlight._core.tensor import Tensor
from rushlight._jit.problems import Unreplayable
from rushlight._jit.replay.tracer import CallTracer, MemoryRegion
from rushlight._jit.signatures import aliasing, gradient_inputs

Span = tuple[int, int, bool]
"""The addresses at which some memory starts and ends, and whether it is written."""
Extent = tuple[int, int, int, bool]
"""Of memory that moves with an input: its position, the bytes of an element and in all, and whether it is written."""


def extents_of(tracer: CallTracer) -> list[Extent]:
    moving = [region for region in tracer.regions if region.leader is not None]
    return [(each.leader or 0, each.layout.dtype.itemsize, each.nbytes, each.written) for each in moving]


def address_of(region: MemoryRegion) -> int:
    return region.storage.address + region.start * region.layout.dtype.itemsize


class Inputs:
    """A plan takes its parameters to be apart if one is written, and tensors made from NumPy can overlap unseen."""

    def __init__(self, tracer: CallTracer, reachable: Iterable[int]) -> None:
        """`reachable` has the ids of tensors that the function may use or test for, other than as inputs."""
        spans = {region: (address_of(region), address_of(region) + traced(region.nbytes)) for region in tracer.regions}
        if _clash((*span, region.written) for region, span in spans.items()):
            raise Unreplayable("it writes to memory that it also reaches through another tensor")
        fixed = [region for region in tracer.regions if region.leader is None]
        self._fixed_bounds = _bounds(spans[region] for region in fixed)
        self._written_bounds = _bounds(spans[region] for region in fixed if region.written)
        self._fixed_tensors = {key for key, each in tracer.externals.items() if each.source is each.tensor}
        self._fixed_tensors.update(reachable)
        self._shared = [(at, each) for at, each in enumerate(tracer.inputs) if id(each) in self._fixed_tensors]
        self._fixed_tensors.difference_update(map(id, tracer.inputs))
        moving = [region for region in tracer.regions if region.leader is not None]
        self.parameters = [region.parameter for region in moving]
        """The parameters that `bind` gives the addresses of."""
        self._writes_inputs = any(region.written for region in moving)
        self._aliasing = tracer.aliasing
        self.are_apart = tracer.aliasing is None
        self._leading = tracer.leading_inputs
        self._distinct = len(set(map(id, tracer.inputs)))
        self._grad_reads = tracer.grad_reads
        self._fresh_reads = list(tracer.fresh_reads.values())

    def bind(self, inputs: list[Tensor], extents: Sequence[Extent]) -> list[int] | None:
        """The addresses of the inputs, or None if they do not fit. The gradients that are inputs too are appended."""
        for owner, known, key, _ in self._grad_reads:
            grad = (inputs[owner] if isinstance(owner, int) else owner)._grad
            if key is None:
                if grad is not (inputs[known] if isinstance(known, int) else known):
                    return None
            elif grad is None or (found := gradient_inputs(grad))[1] != key:
                return None
            else:
                inputs += found[0]
        for owner, fresh in self._fresh_reads:
            if (inputs[owner] if isinstance(owner, int) else owner)._fresh is not fresh:
                return None
        for position, tensor in self._shared:
            if inputs[position] is not tensor:
                return None
        identities = set(map(id, inputs))
        if len(identities) != self._distinct or not identities.isdisjoint(self._fixed_tensors):
            return None
        # Inputs that were traced apart may overlap, as long as none of them is written.
        if self._aliasing is not None and aliasing(inputs[: self._leading]) != self._aliasing:
            return None
        return self._addresses(inputs, extents)

    def _addresses(self, inputs: Sequence[Tensor], extents: Sequence[Extent]) -> list[int] | None:
        addresses = []
        for leader, itemsize, nbytes, written in extents:
            tensor = inputs[leader]
            start = tensor._storage.address + tensor._offset * itemsize
            addresses.append(start)
            if nbytes:
                bounds = self._fixed_bounds if written else self._written_bounds
                position = bisect_right(bounds, start)
                if position & 1 or (position < len(bounds) and bounds[position] < start + nbytes):
                    return None
                if written and (array := tensor._array) is not None and not array.flags.writeable:
                    return None
        if self._writes_inputs:
            pairs = zip(addresses, extents, strict=True)
            if _clash([(start, start + nbytes, written) for start, (_, _, nbytes, written) in pairs]):
                return None
        return addresses


def _clash(spans: Iterable[Span]) -> bool:
    """Whether a written span overlaps another."""
    reach = written_reach = 0
    for start, end, written in sorted(spans):
        if start < end:
            if start < (reach if written else written_reach):
                return True
            reach = max(reach, end)
            if written:
                written_reach = end
    return False


def _bounds(spans: Iterable[tuple[int, int]]) -> list[int]:
    """Where the union of the spans starts, ends, starts again, and so on."""
    bounds: list[int] = []
    for start, end in sorted(spans):
        if bounds and start <= bounds[-1]:
            bounds[-1] = max(bounds[-1], end)
        elif start < end:
            bounds += start, end
    return bounds
