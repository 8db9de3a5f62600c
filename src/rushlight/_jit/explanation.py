"""The report that `explain` gives: figures to read, text to print, and a trace to save."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends.cpu.profile import Piece, Profile, profile
from rushlight._backends.executable import array_at
from rushlight._backends.loops.formulas import fixed
from rushlight._core.location import GradientLocation
from rushlight._core.storage import Array
from rushlight._ir import primitives
from rushlight._ir.graph import Node, Value
from rushlight._ir.passes import with_sizes
from rushlight._jit.dynamic.patterns import split_arguments
from rushlight._jit.dynamic.sizing import SizeGuard
from rushlight._jit.function import CompiledFunction
from rushlight._jit.replay.entries import CacheEntry
from rushlight._jit.replay.recompiles import Compile
from rushlight._jit.replay.replay import Replay
from rushlight._jit.signatures import describe

_MOST_LINES = 3
_SHOWN = 20


class KernelProfile(NamedTuple):
    """All the runs, in one call, of the kernels that are alike in kind, ops, shapes and source lines."""

    kind: str
    ops: tuple[str, ...]
    shapes: str
    lines: tuple[str, ...]
    runs: int
    seconds: float | None
    share: float | None
    gflops: float | None


class Event(NamedTuple):
    kernel: KernelProfile
    thread: int
    start: float
    seconds: float


@dataclass(frozen=True, repr=False)
class Report:
    """How a compiled function runs. It prints its slowest kernels; `text(None)` has them all."""

    name: str
    calls: int
    native_calls: int
    compiles: Sequence[Compile]
    eager_reasons: Sequence[str]
    fallback_ops: Sequence[str] = ()
    kernels: Sequence[KernelProfile] = ()
    """Of the plan that ran last, the slowest first."""
    seconds: float | None = None
    """One run of that plan, without the Python around it."""
    arena_bytes: int = 0
    scratch_bytes: int = 0
    notes: Sequence[str] = ()
    guards: Sequence[SizeGuard] = ()
    """What that plan needs of its sizes, if any is dynamic."""
    _events: Sequence[Event] = ()

    def __repr__(self) -> str:
        return self.text()

    def text(self, kernels: int | None = _SHOWN) -> str:
        """The report, with at most this many kernels."""
        return "\n".join(_printable(line.rstrip()) for line in self._lines(kernels))

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write one run, thread by thread, as JSON for Perfetto or chrome://tracing."""
        events = [
            {
                "name": " ".join(kernel.ops),
                "cat": kernel.kind,
                "ph": "X",
                "pid": 0,
                "tid": thread,
                "ts": start * 1e6,
                "dur": seconds * 1e6,
                "args": {"shapes": kernel.shapes, "source": kernel.lines},
            }
            for kernel, thread, start, seconds in self._events
        ]
        title = {"name": "process_name", "ph": "M", "pid": 0, "args": {"name": self.name}}
        with open(path, "w", encoding="ascii") as file:
            json.dump({"traceEvents": [title, *events], "displayTimeUnit": "ns"}, file)

    def _lines(self, most: int | None) -> Iterator[str]:
        yield f"{self.name}: {self.native_calls} of {self.calls} calls ran in native code"
        yield from (f"Compiled in call {call}, because {cause}" for call, cause in self.compiles)
        yield from (f"Was not replayed, because {reason}" for reason in self.eager_reasons)
        yield from self.notes
        if self.guards:
            yield "Serves all sizes with"
            yield from (f"  {condition}  (at {line})" if line else f"  {condition}" for condition, line in self.guards)
        if not self.kernels:
            return
        yield f"Fell back to NumPy or Python: {', '.join(self.fallback_ops) or 'nothing'}"
        yield f"Memory: an arena of {_size(self.arena_bytes)}, and {_size(self.scratch_bytes)} of scratch a thread"
        if self.seconds is not None:
            yield f"Time: {self.seconds * 1e6:,.1f} us"
        yield ""
        yield f"{'us':>10} {'share':>6} {'GFLOP/s':>7} {'runs':>5}  kernel"
        shown = self.kernels[:most]
        for each in shown:
            figures = _figures(each.seconds, each.share, each.gflops, each.runs)
            yield f"{figures}  {each.kind}: {' '.join(each.ops)}  {each.shapes}"
            yield from (f"{'':35}{line}" for line in each.lines[:_MOST_LINES])
            if len(each.lines) > _MOST_LINES:
                yield f"{'':35}and {len(each.lines) - _MOST_LINES} more"
        if rest := self.kernels[len(shown) :]:
            seconds, share = sum(each.seconds or 0 for each in rest), sum(each.share or 0 for each in rest)
            yield f"{_figures(seconds, share, None, sum(each.runs for each in rest))}  {len(rest)} more"


def _figures(seconds: float | None, share: float | None, gflops: float | None, runs: int) -> str:
    time = f"{seconds * 1e6:10,.1f} {share or 0:6.1%}" if seconds else ""
    return f"{time:17} {f'{gflops:.1f}' if gflops else '':>7} {runs:5}"


def _size(nbytes: int) -> str:
    return f"{nbytes / 2**20:,.1f} MiB" if nbytes >= 2**20 else f"{nbytes / 2**10:.1f} KiB"


def _printable(line: str) -> str:
    """Names and source lines are the user's text, which must not steer a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


_MOST_CALLS = 6
# Dummy arguments may keep a loop going for ever.
_MOST_SECONDS_WITH_DUMMIES, _MOST_SECONDS = 10, 3600
_COMPUTE_NOTHING = primitives.window, primitives.full, primitives.constant

_NOT_COMPILED = "No call has run in native code. That starts with the third or fourth call with the same signature."
_DUMMY_ARGUMENTS = "The times are for dummy arguments of the same shapes."
_LATEST_SIZES = "The kernels and times are those of a plan for the sizes of the latest call alone."
_NOT_TIMED = "It was not timed, because a check failed or a loop did not end. Pass explain() arguments that work."
_NOT_NATIVE = "It was not timed, because it does not run on the native evaluator."
_SKIPPED = "Users' ops may have effects, so they were skipped, and gave zeros."


class _Label(NamedTuple):
    kind: str
    ops: tuple[str, ...]
    shapes: str
    lines: tuple[str, ...]


def report_on(function: CompiledFunction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Report:
    stats, is_replayed = function.stats, False
    for _ in range(_MOST_CALLS if args or kwargs else 0):
        native_calls = stats.native_calls
        function(*args, **kwargs)
        if is_replayed := stats.native_calls > native_calls:
            break
    reasons = [f"{reason}  (at {at})" if at else reason for at, reason in function._warned.items()]
    report = Report(function._name, stats.calls, stats.native_calls, list(function._recompiles.compiles), reasons)
    entry = function._cache.latest
    if entry is None or ((args or kwargs) and not is_replayed):
        return dataclasses.replace(report, notes=[] if reasons else [_NOT_COMPILED])

    replay = entry.replay
    assert replay.latest is not None
    sizes = dict(zip(replay._graph.sizes, replay.latest.values, strict=True))
    parameters = with_sizes(replay._graph, sizes).parameters
    given = _arguments(entry, parameters, args, kwargs) if is_replayed else {}
    has_dummies = len(given) < len(replay.inputs.parameters)
    inputs = _inputs(replay, parameters, given)
    assert replay.executable is not None
    guards = () if replay.sizing is None else replay.sizing.guards()
    report = dataclasses.replace(report, fallback_ops=replay.executable.fallback_ops, guards=guards)
    found = profile(
        replay.executable, inputs, _MOST_SECONDS_WITH_DUMMIES if has_dummies else _MOST_SECONDS, replay.latest.values
    )
    if found is None:
        return dataclasses.replace(report, notes=[_NOT_NATIVE])
    labels = list(map(_label, found.pieces))
    kernels, timing = _kernels(found, labels), found.timing
    notes = [_NOT_TIMED] if timing is None else [_DUMMY_ARGUMENTS] * has_dummies + [_LATEST_SIZES] * bool(sizes)
    return dataclasses.replace(
        report,
        kernels=sorted(kernels.values(), key=lambda each: -(each.seconds or 0)),
        seconds=None if timing is None else timing.seconds,
        arena_bytes=fixed(found.program.arena_bytes),
        scratch_bytes=fixed(found.program.scratch_bytes),
        notes=notes + [_SKIPPED] * any(each.kind == "skipped" for each in labels),
        _events=[Event(kernels[labels[span.piece]], *span[1:]) for span in (timing.spans if timing else ())],
    )


def _arguments(
    entry: CacheEntry, parameters: Sequence[Value], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[int, Array]:
    """Copies, by parameter. There are none if the call has changed what the entry depends on."""
    replay, description = entry.replay, describe((args, kwargs) if kwargs else args)
    sizes = None if replay.fixed else [*split_arguments(description, kwargs)[1]]
    if (hidden := entry.guard.check(sizes)) is None or (sized := replay.latest) is None:
        return {}
    if sizes is not None and ((now := replay.at(tuple(sizes))) is None or now.values != sized.values):
        return {}
    tensors = description.tensors + hidden
    places = zip(replay.inputs.parameters, replay.inputs.bind(tensors, sized.extents) or (), strict=False)
    return {
        parameter: _read(parameters[parameter], address)
        for parameter, address in places
        if parameter not in replay._on_device
    }


def _inputs(replay: Replay, parameters: Sequence[Value], given: Mapping[int, Array]) -> list[Array]:
    known = {
        parameter: _read(parameters[parameter], address)
        for parameter, address, storage in replay._fixed
        if storage.array is not None
    }
    known |= {parameter: np.array(value, np.float64) for parameter, value in replay._scalars.items()} | dict(given)
    return [known[index] if index in known else _dummy(value) for index, value in enumerate(parameters)]


def _read(value: Value, address: int) -> Array:
    return array_at(address, value.type).copy()


def _dummy(value: Value) -> Array:
    """Zero is always a valid index, and numbers between zero and one are in most functions' domains."""
    if value.dtype.is_floating_point:
        return np.random.default_rng(0).uniform(0.1, 0.9, value.shape).astype(value.dtype._numpy)
    return np.zeros(value.shape, value.dtype._numpy)


def _label(piece: Piece) -> _Label:
    nodes = [node for node in piece.nodes if node.op not in _COMPUTE_NOTHING]
    ops = tuple(dict.fromkeys(node.op.name.lstrip("_") for node in nodes)) or ("copy",)
    places = dict.fromkeys((node.location, type(node.location)) for node in nodes or piece.results if node.location)
    lines = tuple(f"{'gradient of ' * (kind is GradientLocation)}{location}" for location, kind in places)
    return _Label(piece.kind, ops, _shapes(piece, nodes), lines)


def _shapes(piece: Piece, nodes: Sequence[Node]) -> str:
    """Those of the results, after those of a product's operands or of an operand that is reduced or reshaped."""
    results = dict.fromkeys(value.type for node in piece.results for value in node.results)
    if piece.flops:
        operands = [value for node in nodes[:1] for value in node.operands]
    else:
        shapes = {each.shape for each in results}
        operands = [value for node in piece.results for value in node.operands if value.shape not in shapes][:1]
    before, after = ", ".join(str(value.type) for value in operands), ", ".join(map(str, results))
    return f"{before} -> {after}" if before and after else before or after


def _kernels(found: Profile, labels: Sequence[_Label]) -> dict[_Label, KernelProfile]:
    members: dict[_Label, list[int]] = {}
    for piece, label in enumerate(labels):
        members.setdefault(label, []).append(piece)
    if (timing := found.timing) is None:
        return {label: KernelProfile(*label, len(pieces), None, None, None) for label, pieces in members.items()}
    kernels, total = {}, float(timing.piece_seconds.sum())
    for label, pieces in members.items():
        seconds, runs = float(timing.piece_seconds[pieces].sum()), int(timing.piece_runs[pieces].sum())
        flops = sum(found.pieces[piece].flops * int(timing.piece_runs[piece]) for piece in pieces)
        gflops = flops / seconds / 1e9 if flops and seconds else None
        kernels[label] = KernelProfile(*label, runs, seconds, seconds / total if total else 0.0, gflops)
    return kernels
