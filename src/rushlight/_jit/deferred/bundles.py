"""Finding the bundle for a function that has been called in the same way before, at any sizes."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

from rushlight._core.device import CPU
from rushlight._core.interpreters import Arguments, plainly, using
from rushlight._core.interruptions import tracing_unasked
from rushlight._core.layout import Layout
from rushlight._core.tensor import Tensor
from rushlight._ir.passes import live_nodes
from rushlight._jit.deferred.patterns import split
from rushlight._jit.deferred.steps import Bundle, Kind, Step, bundle_kind, bundle_step
from rushlight._tracing.tracer import Tracer

_T = TypeVar("_T")

_OPS_PER_WRITE = 4  # in an optimizer's update
_MOST_WORDS = 1 << 20  # in a table
_MOST_SEEN = 4096


class Table(dict[Hashable, _T], Generic[_T]):
    """A cache that empties itself when its entries have grown too large together."""

    words = 0

    def put(self, key: Hashable, value: _T, words: int) -> _T:
        self.words += words + 64
        if self.words > _MOST_WORDS:
            self.clear()
            self.words = words
        self[key] = value
        return value


class Missing(enum.Enum):
    """Why there is no bundle."""

    NEW = enum.auto()
    UNFIT = enum.auto()  # for a graph


class Bundles:
    """A bundle is made when its key comes for the second time, since trying the function costs more than running it."""

    def __init__(self) -> None:
        self.steps: Table[Any] = Table()  # by keys that hold sizes
        self._kinds: Table[Any] = Table()
        self._seen: set[int] = set()

    def find(self, key: Hashable, words: int, make: Callable[[], _T | None]) -> _T | Missing:
        """What `make` gave for this key, which holds no size that varies."""
        if (known := self._kinds.get(key)) is not None:
            return known
        if hash(key) not in self._seen:
            if len(self._seen) >= _MOST_SEEN:
                self._seen.clear()
            self._seen.add(hash(key))
            return Missing.NEW
        with tracing_unasked():
            return self._kinds.put(key, make() or Missing.UNFIT, words)


known = Bundles()


def tried(function: Callable[..., Any], layouts: Sequence[Layout], numbers: Sequence[Any]) -> tuple[Tensor, ...] | None:
    """Running on stand-ins shows that the function reads and checks no values, and gives stand-ins for its results."""
    tracer = Tracer("bundle")
    if any(each.dtype.is_complex or each.device is not CPU for each in layouts):
        return None
    try:
        with plainly(), using(tracer=tracer):
            results = function(*map(tracer.strided_argument, layouts), *numbers) or ()
    except Exception:  # which the caller will meet for itself, if it is not one of capture
        return None
    checks, _ = live_nodes(tracer.graph.nodes, (), range(len(tracer.graph.nodes)))
    is_unfit = any(each.dtype.is_complex or each._storage.owner is not tracer for each in results)
    return None if checks or tracer.captures or is_unfit else results


def step_of_function(key: Hashable, make: Callable[[], Callable[..., Any]], args: Arguments, written: int) -> Any:
    """The step for `Deferral.bundle`, or None."""
    count = len(args)
    while count and not isinstance(args[count - 1], Tensor):
        count -= 1
    layouts, numbers = tuple(map(operator.attrgetter("_layout"), args[:count])), args[count:]
    step: Step | None = known.steps.get((key, layouts))
    if step is not None:
        return step

    def attempt() -> tuple[Kind, tuple[Layout, ...]] | None:
        function = make()
        results = tried(function, layouts, numbers)
        kind = bundle_kind(Bundle(lambda _: function, _OPS_PER_WRITE * written), len(layouts), len(numbers), written)
        return None if results is None else (kind, tuple(each._layout for each in results))

    found = known.find((key, layouts[:written], split(layouts[written:], [])), len(args), attempt)
    if isinstance(found, Missing):
        return None
    return known.steps.put((key, layouts), bundle_step(found[0], (), layouts, found[1]), len(args))
