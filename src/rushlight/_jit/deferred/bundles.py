"""Finding the bundle for a function that has been called in the same way before."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Hashable
from typing import Any

from rushlight._core.interpreters import Arguments, plainly, using
from rushlight._core.tensor import Tensor
from rushlight._ir.passes import live_nodes
from rushlight._jit.deferred.signals import HeldSignals
from rushlight._jit.deferred.steps import Bundle
from rushlight._tracing.tracer import Tracer

_REAL = (float, int, bool)
_EXACT = 2.0**53
_MOST_BUNDLES = 128
_MOST_SEEN = 4096


def is_variable(number: Any) -> bool:
    """Whether a float64 input can stand for this value, and `==` tells when it changes."""
    if type(number) not in _REAL:
        return False
    return -_EXACT < number < _EXACT if number else math.copysign(1, number) > 0


class Missing(enum.Enum):
    """Why there is no bundle."""

    NEW = enum.auto()
    UNFIT = enum.auto()  # for a graph


class Bundles:
    """A bundle is made when its key comes for the second time, since trying the function costs more than running it."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Bundle | Missing] = {}
        self._seen: set[int] = set()

    def find(
        self, key: Hashable, make: Callable[[], Callable[..., Any]], args: Arguments, written: int, size: int
    ) -> Bundle | Missing:
        try:
            return self._known[key]
        except KeyError:
            pass
        except TypeError:  # an argument of type Any
            return Missing.UNFIT
        if hash(key) not in self._seen:
            if len(self._seen) >= _MOST_SEEN:
                self._seen.clear()
            self._seen.add(hash(key))
            return Missing.NEW
        if len(self._known) >= _MOST_BUNDLES:
            del self._known[next(iter(self._known))]
        with HeldSignals():
            bundle = self._known[key] = _tried(make(), args, written, size)
        return bundle


def _tried(function: Callable[..., Any], args: Arguments, written: int, size: int) -> Bundle | Missing:
    """Running on stand-ins shows that the function reads and checks no values, and gives its results' layouts."""
    tracer = Tracer("bundle")
    if any(isinstance(arg, Tensor) and arg.dtype.is_complex for arg in args):
        return Missing.UNFIT
    try:
        with plainly(), using(tracer=tracer):
            results = (
                function(*[tracer.strided_argument(arg._layout) if isinstance(arg, Tensor) else arg for arg in args])
                or ()
            )
    except Exception:  # which the caller will meet for itself, if it is not one of capture
        return Missing.UNFIT
    checks, _ = live_nodes(tracer.graph.nodes, (), range(len(tracer.graph.nodes)))
    if checks or tracer.captures or any(each.dtype.is_complex for each in results):
        return Missing.UNFIT
    return Bundle(function, tuple(each._layout for each in results), written, size)
