"""Compiling Rushlight's own functions of tensors, such as a backward pass. One trace is proof enough for those."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from rushlight._core.interpreters import is_capturing, thread
from rushlight._jit.guards.snapshot import Snapshot
from rushlight._jit.problems import Unreplayable
from rushlight._jit.replay.replay import FAILED, UNFIT, Compiler, Replay
from rushlight._jit.replay.tracer import CallTracer
from rushlight._jit.signatures import describe, modes
from rushlight.autograd._watching import is_watched

_MOST_REPLAYS = 16


def is_observed() -> bool:
    """Whether ops on this thread are recorded, transformed, watched or overridden, so they must really be called."""
    return is_capturing() or is_watched() or bool(thread.modes)


class CompiledBackward:
    """A function that depends on nothing but its arguments, and changes nothing."""

    def __init__(self, function: Callable[..., Any], compiler: Compiler) -> None:
        self._function = function
        self._compiler = compiler
        self._replays: dict[Hashable, list[Replay | None]] = {}
        self._traces = 0

    def __call__(self, *args: Any) -> Any:
        if is_observed():  # first, as a transform's tensors cannot be described
            return self._function(*args)
        description = describe(args)
        if any(tensor._array is None for tensor in description.tensors):
            return self._function(*args)
        key = description.key, modes()
        for replay in self._replays.get(key, ()):
            if replay is None:
                return self._function(*args)
            inputs = description.tensors.copy()
            if (addresses := replay.inputs.bind(inputs)) is not None:
                if replay.needs_compiling:
                    replay.compile(self._compiler)
                if (result := replay.run(inputs, addresses)) is not UNFIT:
                    return self._function(*args) if result is FAILED else result
        if self._traces >= _MOST_REPLAYS:
            return self._function(*args)
        self._traces += 1
        tracer = CallTracer("backward", description.tensors, None)
        with tracer.watching():
            result = self._function(*args)
        replay = self._replay_of(tracer, result)
        self._replays.setdefault(key, []).append(replay)
        if (
            replay is None
            or replay.assumes
            or any(node.anywhere(lambda op: op.has_effect) for node in tracer.graph.nodes)
        ):
            return result
        return self(*args)  # so that the first call rounds as later ones do

    def _replay_of(self, tracer: CallTracer, result: Any) -> Replay | None:
        if tracer.problem is not None or any(region.leader is None for region in tracer.regions):
            return None
        try:
            return Replay(tracer, result, (), (), Snapshot(), lambda function: function)
        except Unreplayable:
            return None
