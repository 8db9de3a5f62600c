"""Timing a compiled function's plan for `explain`, and naming its kernels by the user's lines and modules."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends.cpu.profile import Piece, Profile, profile
from rushlight._backends.executable import array_at
from rushlight._core.layout import Shape
from rushlight._core.location import GradientLocation
from rushlight._core.storage import Array
from rushlight._ir.graph import Value
from rushlight._ir.passes import with_sizes
from rushlight._jit.dynamic.patterns import split_arguments
from rushlight._jit.function import CompiledFunction
from rushlight._jit.module_paths import ModulePaths
from rushlight._jit.replay.entries import CacheEntry
from rushlight._jit.replay.replay import Replay
from rushlight._jit.report import Event, KernelProfile, Report
from rushlight._jit.signatures import describe

_MOST_CALLS = 6
# Dummy arguments may keep a loop going for ever.
_MOST_SECONDS_WITH_DUMMIES, _MOST_SECONDS = 10, 3600
# A count of elements says little about speed, so the plans that come within this factor of the most work are timed.
_DOUBT, _MOST_TIMED = 16, 3
_MOST_SIZES = 8  # of a dynamic plan, whose work is counted
_WORK_OF_AN_OP = 100

_NOT_COMPILED = "No call has run in native code. That starts with the third or fourth call with the same signature."
_DUMMY_ARGUMENTS = "The times are for dummy arguments of the same shapes."
_OWN_SIZES = "The kernels and times are those of a plan for one call's sizes alone."
_ONE_OF_SEVERAL = "Of {} plans, this one has taken the most time, in {} calls."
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
    latest = function._cache.latest
    if latest is None or ((args or kwargs) and not is_replayed):
        return dataclasses.replace(report, notes=[] if reasons else [_NOT_COMPILED])

    entries = [entry for cached in list(function._cache.signatures.values()) for entry in cached.entries]
    entries = [entry for entry in dict.fromkeys([latest, *entries]) if entry.runs]
    paths = ModulePaths([entry.guard for entry in entries])
    if is_replayed:
        assert latest.replay.latest is not None
        return _on_plan(report, latest, latest.replay.latest.values, paths, (args, kwargs))
    uses = _uses(entries)
    likely = [use for use in uses[:_MOST_TIMED] if use.work * _DOUBT >= uses[0].work]
    timed = [(use, _on_plan(report, use.entry, use.values, paths)) for use in likely]
    use, report = max(timed, key=lambda pair: (pair[1].seconds or 0) * pair[0].runs)
    notes = [_ONE_OF_SEVERAL.format(len(uses), use.calls)] * (len(uses) > 1)
    return dataclasses.replace(report, notes=[*notes, *report.notes])


class _Use(NamedTuple):
    """The calls of one plan. They have done as much work as so many `runs` at these `values` of its sizes."""

    entry: CacheEntry
    values: Shape
    calls: int
    runs: float
    work: float


def _uses(entries: Sequence[CacheEntry]) -> list[_Use]:
    """Those with the most work first. Replays read no clock, so their time is worked out from their number."""
    by_plan: dict[int, list[CacheEntry]] = {}
    for entry in entries:
        by_plan.setdefault(id(entry.replay.executable), []).append(entry)
    uses = []
    for sharing in by_plan.values():
        replay, calls = sharing[0].replay, sum(entry.runs for entry in sharing)
        assert replay.latest is not None
        counts = replay.size_counts or {replay.latest.values: 1}
        ranked = sorted(counts, key=lambda values: (counts[values], values), reverse=True)
        sampled = ranked[:: -(-len(ranked) // _MOST_SIZES)]
        work = {values: _work(replay, values) for values in sampled}
        mean = float(np.average(list(work.values()), weights=[counts[values] for values in sampled]))
        values = max(sampled, key=lambda values: counts[values] * work[values])
        uses.append(_Use(sharing[0], values, calls, calls * mean / work[values], calls * mean))
    return sorted(uses, key=lambda use: -use.work)


def _work(replay: Replay, values: Shape) -> int:
    graph = with_sizes(replay._graph, dict(zip(replay._graph.sizes, values, strict=True)))
    elements = [sum(value.type.numel for value in node.results) for node in graph.all_nodes()]
    return sum(elements) + _WORK_OF_AN_OP * (1 + len(elements))


def _on_plan(
    report: Report,
    entry: CacheEntry,
    values: Shape,
    paths: ModulePaths,
    call: tuple[tuple[Any, ...], dict[str, Any]] | None = None,
) -> Report:
    """The report with the figures of an entry's plan at these sizes, on a call's arguments or else on dummies."""
    replay = entry.replay
    parameters = with_sizes(replay._graph, dict(zip(replay._graph.sizes, values, strict=True))).parameters
    given = {} if call is None else _arguments(entry, parameters, *call)
    has_dummies = len(given) < len(replay.inputs.parameters)
    inputs = _inputs(replay, parameters, given)
    assert replay.executable is not None
    guards = () if replay.sizing is None else replay.sizing.guards()
    report = dataclasses.replace(report, fallback_ops=replay.executable.fallback_ops, guards=guards)
    found = profile(replay.executable, inputs, _MOST_SECONDS_WITH_DUMMIES if has_dummies else _MOST_SECONDS, values)
    if found is None:
        return dataclasses.replace(report, notes=[_NOT_NATIVE])
    labels, modules = list(map(_label, found.pieces)), [paths.of(piece.located) for piece in found.pieces]
    kernels, timing = _kernels(found, labels, modules), found.timing
    notes = [_NOT_TIMED] if timing is None else [_DUMMY_ARGUMENTS] * has_dummies + [_OWN_SIZES] * bool(values)
    spans = timing.spans if timing else ()
    return dataclasses.replace(
        report,
        kernels=sorted(kernels.values(), key=lambda each: -(each.seconds or 0)),
        seconds=None if timing is None else timing.seconds,
        arena_bytes=found.arena_bytes,
        scratch_bytes=found.scratch_bytes,
        notes=notes + [_SKIPPED] * any(each.kind == "skipped" for each in labels),
        modules=paths.totals([each.located for each in found.pieces], timing.piece_seconds.tolist()) if timing else (),
        _events=[Event(kernels[labels[span.piece]], modules[span.piece], *span[1:]) for span in spans],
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
    places = dict.fromkeys((node.location, type(node.location)) for node in piece.located)
    lines = tuple(f"{'gradient of ' * (kind is GradientLocation)}{location}" for location, kind in places)
    return _Label(piece.kind, piece.ops, _shapes(piece), lines)


def _shapes(piece: Piece) -> str:
    """Those of the results, after those of a product's operands or of an operand that is reduced or reshaped."""
    results = dict.fromkeys(value.type for node in piece.results for value in node.results)
    if piece.flops:
        operands = [value for node in piece.nodes[:1] for value in node.operands]
    else:
        shapes = {each.shape for each in results}
        operands = [value for node in piece.results for value in node.operands if value.shape not in shapes][:1]
    before, after = ", ".join(str(value.type) for value in operands), ", ".join(map(str, results))
    return f"{before} -> {after}" if before and after else before or after


def _kernels(found: Profile, labels: Sequence[_Label], paths: Sequence[tuple[str, ...]]) -> dict[_Label, KernelProfile]:
    members: dict[_Label, list[int]] = {}
    for piece, label in enumerate(labels):
        members.setdefault(label, []).append(piece)
    kernels, timing = {}, found.timing
    total = 0.0 if timing is None else float(timing.piece_seconds.sum())
    for label, pieces in members.items():
        modules = tuple(dict.fromkeys(path for piece in pieces for path in paths[piece]))
        if timing is None:
            kernels[label] = KernelProfile(*label, len(pieces), None, None, None, modules)
            continue
        seconds, runs = float(timing.piece_seconds[pieces].sum()), int(timing.piece_runs[pieces].sum())
        flops = sum(found.pieces[piece].flops * int(timing.piece_runs[piece]) for piece in pieces)
        gflops = flops / seconds / 1e9 if flops and seconds else None
        kernels[label] = KernelProfile(*label, runs, seconds, seconds / total if total else 0.0, gflops, modules)
    return kernels
