"""A recording without its sizes is a program. Recordings that differ only in their sizes share its executables."""

from __future__ import annotations

import collections
import itertools
import struct
from collections.abc import Sequence

from rushlight._backends.cache import Throttle, compile_seconds
from rushlight._core.layout import Layout, Shape
from rushlight._core.lazy import lazy
from rushlight._jit.deferred.batch import Overlaps
from rushlight._jit.deferred.steps import Bundle, Kind, Step

Operands = Sequence[tuple[int, ...]]
"""Those of each slot's step; see `Batch`."""

_SAMPLES = 12
_MOST_ADVANCED = 7 / 8
_serials = itertools.count()


class Program:
    """The kinds of its steps and their operands, with what its runs so far have had in common."""

    def __init__(self, kinds: Sequence[Kind], operands: Operands) -> None:
        self.kinds, self.operands = kinds, operands
        self.runs = 0
        self.compile_seconds = compile_seconds(sum([kind.size for kind in kinds]))
        self.throttle = Throttle(limit=0)  # so that each compile is paid for in advance, by interpreting
        self.throttle.charge(self.compile_seconds)
        self.outputs: set[int] = set()
        self.varying: set[int] = set()  # positions among the numbers
        self.samples: collections.deque[Shape] = collections.deque(maxlen=_SAMPLES)  # sizes that no executable served
        self.earlier_samples: collections.deque[Shape] = collections.deque(maxlen=_SAMPLES)  # that one was made for
        self.is_compilable = self.takes_sizes = True
        self._bits: Sequence[int] | None = None  # of the first run's numbers

    def observe(self, recording: Recording, numbers: Sequence[float], wanted: Sequence[int]) -> None:
        """Note a run that no executable served."""
        self.throttle.credit(recording.cost)
        self.outputs.update(wanted)
        if recording.sizes not in self.samples:
            self.samples.append(recording.sizes)
        bits = struct.unpack(f"{len(numbers)}Q", struct.pack(f"{len(numbers)}d", *numbers))
        if self._bits is None:
            self._bits = bits
        elif bits != self._bits:
            self.varying.update([at for at, each in enumerate(bits) if each != self._bits[at]])

    def samples_ending_with(self, sizes: Shape) -> list[Shape]:
        others = dict.fromkeys([*self.earlier_samples, *self.samples] if self.takes_sizes else ())
        return [*[each for each in others if each != sizes], sizes]

    def note_compile(self, others: int) -> None:
        """Each further executable for other sizes must be earned twice over, since it may serve as few as the last."""
        self.throttle.credit(self.throttle.debt)
        self.throttle.charge(self.compile_seconds * 2 ** max(others - 1, 0))
        self.earlier_samples += [max(self.samples, key=sum), *list(self.samples)[-3:]]

    def is_worth_compiling(self, savings: float) -> bool:
        """It must have paid for a compile itself, or for a part of it if other ops have saved up the rest."""
        debt = self.throttle.debt
        is_paid = self.throttle.is_open or (debt <= savings and debt <= self.compile_seconds * _MOST_ADVANCED)
        return is_paid and self.is_compilable and self.runs > 2

    @property
    def scheduled(self) -> list[int]:
        """The positions of an optimizer's numbers, which are bound to change with its schedule."""
        flags = (type(kind.op) is Bundle and kind.written for kind in self.kinds for _ in kind.numbers_at)
        return [position for position, flag in enumerate(flags) if flag]

    @property
    def unread(self) -> set[int]:
        """The slots of the results that no step reads."""
        kinds, operands = self.kinds, self.operands
        read = {
            root_of(kinds, operands, each)
            for kind, own in zip(kinds, operands, strict=True)
            if kind.size
            for each in own
        }
        return {slot for slot, kind in enumerate(kinds) if not kind.is_view and slot not in read}

    @lazy  # a child could inherit the lock of a `cached_property` from a thread that was flushing
    def freed(self) -> list[list[int]]:
        """For each step, the slots that no later one uses."""
        last_use, owner = list(range(len(self.kinds))), 0
        for slot, (kind, operands) in enumerate(zip(self.kinds, self.operands, strict=True)):
            if kind.op is None:
                last_use[slot] = owner
                continue
            owner = slot
            for operand in operands:
                if operand >= 0:
                    last_use[operand] = slot
        freed: list[list[int]] = [[] for _ in last_use]
        for slot, user in enumerate(last_use):
            freed[user].append(slot)
        return freed


def root_of(kinds: Sequence[Kind], operands: Operands, operand: int) -> int:
    """The result or the input whose memory an operand is in."""
    while operand >= 0 and kinds[operand].is_view:
        operand = operands[operand][0]
    return operand


class Recording:
    """A program at some sizes: those of its inputs' layouts, of the distances in its overlaps, and of its steps."""

    __slots__ = ("cost", "layouts", "overlaps", "program", "serial", "sizes", "steps")

    def __init__(
        self, program: Program, steps: Sequence[Step], layouts: Sequence[Layout], overlaps: Overlaps, sizes: Shape
    ) -> None:
        self.program, self.steps, self.layouts, self.overlaps, self.sizes = program, steps, layouts, overlaps, sizes
        self.cost: float = sum([step.cost for step in steps])
        self.serial = next(_serials)

    def layout_at(self, slot: int) -> Layout | None:
        """That of a result, or None if the slot's step gives none."""
        step = self.steps[slot]
        owner = self.program.operands[slot][0] if step.kind.op is None else slot
        results = self.steps[owner].results
        return results[slot - owner] if results else None
