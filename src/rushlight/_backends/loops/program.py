"""The planner's product: a table of steps for the driver to walk.

All computing is done by routines. A routine becomes one function,

    i32 routine(ptr operands, i64 begin, i64 end)

where `operands` is an array of pointers and [begin, end) is a range of the routine's rows. Rows can run in any order
and on any thread, and how they are split never changes a bit of the result. A nonzero return is a failed check.
The pointer before the first operand is to the routine's sizes, which are int64.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from rushlight._backends.loops.formulas import Formula, Number
from rushlight._ir.graph import Node

ALIGNMENT = 64

PAUSE_INTERVAL = 10_000_000
"""After this many nanoseconds by the steps' own estimates, the next jump gives Python a chance to handle Ctrl-C."""

SCRATCH = 0
"""The slot of memory that is private to the thread running a block."""
ARENA = 1
"""The slot of the memory that holds every intermediate."""
FIRST_EXTERNAL = 2
"""The caller supplies the address of this slot and of each later one."""


class Routine(Protocol):
    """A hashable description of a function, in which any size may be a `Dim`. It may also have:

    - `work`, the size to which its cost is proportional, if that is not `rows`;
    - `parameterized()`, to choose which sizes are arguments, if not the `Dim`s (see `size_slots`);
    - `workspace`, the bytes of the thread's own memory that it takes as a last operand;
    - `flops`, the count of its multiplications and additions, for `explain` to show.
    """

    @property
    def rows(self) -> int:
        """The extent of the axis that may be split among threads."""

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one thread takes for all rows, at the estimates of the sizes."""


class Address(NamedTuple):
    """`offset` bytes past the start of a slot.

    A buffer in scratch memory holds only the units of the running block, so its address moves back by `unit_bytes`
    for each unit before the block's first. Routines then index it as if it were whole.
    """

    slot: int
    offset: Number = 0
    unit_bytes: Number = 0


class HostOperand(NamedTuple):
    """Where a value is: in `nbytes` bytes from `address`, at an offset and with strides in elements."""

    address: Address
    nbytes: Number
    shape: tuple[Number, ...]
    strides: tuple[Number, ...]
    offset: Number


class HostNode(NamedTuple):
    node: Node
    inputs: Sequence[HostOperand]
    outputs: Sequence[HostOperand]


class Task(NamedTuple):
    routine: Hashable  # without its sizes
    operands: tuple[Address, ...]
    rows: Number = 1
    sizes: tuple[Number, ...] = ()


@dataclass(frozen=True)
class Kernel:
    """Tasks that run block by block, with no barrier between them.

    The work is `units` equal parts. Block b of `blocks` takes the units from `units * b // blocks` up to the next
    block's first, and runs every task in order on the rows from `rows * first_unit // units` up to the next block's
    first. Blocks are independent, and threads share them.
    """

    tasks: tuple[Task, ...]
    units: Number = 1
    blocks: Number = 1
    cost: Number = 0  # nanoseconds, roughly


@dataclass(frozen=True)
class Jump:
    """Continue at step `target`, always or only if the byte at `unless` is zero."""

    target: int
    unless: Address | None = None


@dataclass(frozen=True)
class Push:
    """Copy bytes to the top of the growable stack."""

    source: Address
    size: Number


@dataclass(frozen=True)
class Pop:
    """Move bytes off the top of the growable stack."""

    target: Address
    size: Number


@dataclass(frozen=True)
class HostCall:
    """Run the Python callback with this index, then continue."""

    index: int


ProgramStep = Kernel | Jump | Push | Pop | HostCall


@dataclass(frozen=True)
class Program:
    """A run gives it a value for each of its `symbols` sizes, from which the `formulas` compute all that varies.

    `rollbacks` has pairs of steps, in order. A run that fails once it has begun the first of a pair has changed the
    caller's memory. The steps from the second to the end, which other runs jump over, undo all of its changes.
    """

    steps: tuple[ProgramStep, ...]
    slots: int
    arena_bytes: Number
    scratch_bytes: Number
    symbols: int = 0
    formulas: tuple[Formula, ...] = ()
    rollbacks: tuple[tuple[int, int], ...] = ()
    names: tuple[str, ...] = ()  # of its tasks and host calls, for the profiler

    @property
    def tasks(self) -> list[Task]:
        return [task for step in self.steps if isinstance(step, Kernel) for task in step.tasks]
