"""The spans of time of all threads, from ops down to native kernels.

It flushes nothing and is not an interpreter, so the same recordings and plans run with it as without it.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter_ns
from types import FrameType
from typing import Any, NamedTuple

from rushlight._backends.executable import Binding
from rushlight._core import labels
from rushlight._core.call_hook import unhooked
from rushlight._core.interpreters import Arguments, thread
from rushlight._core.labels import Category
from rushlight._core.location import NOT_THE_USERS
from rushlight._core.locking import lock
from rushlight._core.op import Op
from rushlight._core.tensor import Tensor
from rushlight._jit.deferred.recording import Recorder
from rushlight._jit.deferred.runner import Runner
from rushlight._jit.deferred.steps import Step
from rushlight._jit.function import CompiledFunction
from rushlight._jit.profiling.memory import Ledger
from rushlight._jit.profiling.probes import probe
from rushlight._jit.replay.replay import Replay
from rushlight.autograd import _backward
from rushlight.autograd._engine import Pass
from rushlight.autograd._op_node import OpNode

Function = Callable[..., Any]
_OPAQUE = Category.COMPILING, Category.NATIVE  # the ops inside are the compiler's own, or are shown as kernels


class Options(NamedTuple):
    shapes: bool = False
    memory: bool = False
    stacks: bool = False
    multiply_adds: Mapping[Any, Function] = {}  # by op, a function of its result and its arguments


@dataclass(slots=True)
class Span:
    """Its times are in nanoseconds."""

    name: str
    category: Category
    thread: int
    start: int
    end: int = 0
    shapes: Sequence[Any] = ()
    stack: Sequence[str] = ()  # innermost first
    flops: int = 0
    kernels: Sequence[str] = ()  # the names of the pieces of a native run
    timing: Any = None  # and their `Timing`


class _Thread(threading.local):
    def __init__(self) -> None:
        self.id = threading.get_native_id()
        self.open = [Span("", Category.RUNTIME, self.id, 0)]


class Timeline:
    """It records from `start` to `stop`. Each `_around` method is a probe."""

    def __init__(self, options: Options) -> None:
        self.spans: list[Span] = []
        self.ledger = Ledger()
        self._options, self._thread = options, _Thread()
        self._labels: dict[int, list[Span]] = {}  # that are open, by the id of their key
        self._timers: dict[Any, list[Any]] = {}  # those that no thread is using, by plan
        self._undo = contextlib.ExitStack()

    def start(self) -> None:
        with lock:
            if labels.listener is not None:
                raise RuntimeError("another profiler is already recording; stop it first")
            labels.listener = self
        probes: list[tuple[Any, str, Function]] = [
            *((kind, "apply", self._around_op) for kind in _with_subclasses(Op) if "apply" in vars(kind)),
            (_backward, "propagate", self._around(lambda _: "autograd::backward")),
            (Pass, "run", self._around_node),
            (OpNode, "_backward", self._around(OpNode.name, gives_results=True)),
            (Recorder, "record", self._around_record),
            (Runner, "run", self._around_flush),
            (Step, "evaluate", self._around_step),
            (CompiledFunction, "__call__", self._around(lambda each: f"rushlight::call#{each._name}")),
            (CompiledFunction, "_trace", self._around(lambda each: f"rushlight::trace#{each._name}")),
            (Replay, "run", self._around(lambda _: "rushlight::replay", gives_results=True)),
            (Binding, "run", lambda run, binding: self._around_plan(run, binding, "run")),
            (Binding, "launch", lambda launch, binding: self._around_plan(launch, binding, "launch")),
        ]
        for owner, name, around in probes:
            probe(owner, name, around, self._undo)

    def stop(self) -> None:
        if labels.listener is self:
            self._undo.close()
            labels.listener, now = None, perf_counter_ns()
            self.ledger.close()
            self.spans = [*self.spans, *(span for spans in list(self._labels.values()) for span in spans)]
            for span in self.spans:
                span.end = span.end or now
            self._labels, self._timers = {}, {}

    def begin(self, key: object, name: str) -> None:
        if not self._is_hidden():
            self._labels.setdefault(id(key), []).append(self._new(name, Category.LABEL))

    def end(self, key: object) -> None:
        spans = () if self._is_hidden() else self._labels.get(id(key), ())
        if span := next((each for each in reversed(spans) if each.thread == self._thread.id), spans and spans[-1]):
            self._labels[id(key)] = [each for each in spans if each is not span]
            span.end = perf_counter_ns()
            self.spans.append(span)

    @contextlib.contextmanager
    def span(self, name: str, category: Category) -> Iterator[None]:
        if self._is_hidden():
            yield
            return
        span = self._enter(name, category)
        try:
            yield
        finally:
            self._leave(span)

    def _is_hidden(self) -> bool:
        return labels.listener is not self or self._thread.open[-1].category in _OPAQUE

    def _is_in_op(self) -> bool:
        return self._thread.open[-1].category in (Category.OP, Category.KERNEL)

    def _new(self, name: str, category: Category, args: Arguments = ()) -> Span:
        shapes = list(map(_shape, args)) if self._options.shapes else ()
        stack = list(_user_frames()) if self._options.stacks else ()
        return Span(name, category, self._thread.id, perf_counter_ns(), 0, shapes, stack)

    def _enter(self, name: str, category: Category, args: Arguments = ()) -> Span:
        self._thread.open.append(span := self._new(name, category, args))
        return span

    def _leave(self, span: Span) -> None:
        span.end = perf_counter_ns()
        self._thread.open.pop()
        if span.name and labels.listener is self:
            self.spans.append(span)

    def _note(self, results: Any, operands: Any) -> Any:
        if self._options.memory:
            self.ledger.note(results, operands)
        return results

    def _around(self, name_of: Callable[[Any], str], gives_results: bool = False) -> Function:
        def around(method: Function, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
            with self.span(name_of(instance), Category.RUNTIME):
                result = method(*args, **kwargs)
                return self._note(result, args) if gives_results else result

        return around

    def _around_op(self, apply: Function, op: Op, args: Arguments) -> Any:
        """A private op is part of the op that calls it."""
        if self._is_hidden():
            return apply(args)
        if op.name.startswith("_") and self._is_in_op():
            return self._counted(op, args, apply(args), self._thread.open[-1])
        span = self._enter(_name_of(op, "aten"), Category.OP, args)
        try:
            result = self._counted(op, args, apply(args), span)
            first = result[0] if isinstance(result, tuple) and result else result
            if isinstance(first, Tensor) and first._storage.pending is not None:
                span.category = Category.RECORDING
            elif isinstance(first, Tensor) and first._storage.owner is not None and thread.tracer is not None:
                span.name = ""  # it has only put a node in a graph
            return result
        finally:
            self._leave(span)

    def _counted(self, op: Op, args: Arguments, result: Any, span: Span) -> Any:
        if (count := self._options.multiply_adds.get(op)) is not None and thread.tracer is None:
            with unhooked():
                span.flops += 2 * count(result, *args)
        return self._note(result, args)

    def _around_node(self, run: Function, state: Pass, node: Any) -> None:
        with self.span(f"autograd::engine::evaluate_function: {node.name()}", Category.RUNTIME):
            run(node)

    def _around_record(self, record: Function, recorder: Recorder, step: Step, *args: Any) -> Any:
        """An op has a span already, and a stretch of a backward pass or an optimizer's update has none."""
        if step.call is not None:
            return record(step, *args)
        with self.span("rushlight::record", Category.RECORDING):
            return self._note(record(step, *args), args)

    def _around_flush(self, run: Function, runner: Runner, *args: Any) -> None:
        with self.span("rushlight::flush", Category.RUNTIME):
            run(*args)
            self.ledger.note_flush()

    def _around_step(self, evaluate: Function, step: Step, args: Arguments) -> Any:
        if step.call is None or step.kind.is_view or self._is_in_op() or self._is_hidden():
            return evaluate(args)
        span = self._enter(_name_of(step.kind.op, "numpy"), Category.KERNEL, args)
        try:
            return self._note(evaluate(args), args)
        finally:
            self._leave(span)

    def _around_plan(self, run: Callable[[], bool], binding: Binding, method: str) -> bool:
        """A plan runs the same routines with a reading of the clock between them. That of one op needs none."""
        if self._is_hidden():
            return run()
        plan = binding.executable()
        if plan is None or plan._timer is None:
            with self.span("rushlight::evaluator", Category.RUNTIME):
                return run()
        if self._is_in_op():
            with self.span("rushlight::native", Category.NATIVE):
                return run()
        span, idle = self._enter("rushlight::profiler", Category.NATIVE), self._timers.setdefault(plan, [])
        try:
            try:
                timer = idle.pop()
            except IndexError:
                timer = plan._timer()
            succeeded: bool = getattr(timer.like(binding), method)()
            if (timing := timer.take()) is not None:
                start, end = timing.start, timing.start + round(timing.seconds * 1e9)
                native = Span("rushlight::native", Category.NATIVE, span.thread, start, end, stack=span.stack)
                native.kernels, native.timing = timer.names, timing
                self.spans.append(native)
            idle.append(timer)
            return succeeded
        finally:
            span.category = Category.RUNTIME
            self._leave(span)


def _with_subclasses(kind: type) -> set[type]:
    return {kind}.union(*map(_with_subclasses, kind.__subclasses__()))


def _name_of(op: Op, built_in: str) -> str:
    return f"{op.schema.namespace or built_in}::{op.name.lstrip('_')}"


def _shape(arg: Any) -> list[Any]:
    if isinstance(arg, Tensor):
        return list(arg._layout.as_traced.shape)
    return [_shape(each) for each in arg if isinstance(each, Tensor)] if type(arg) is tuple else []


def _user_frames() -> Iterator[str]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if not frame.f_code.co_filename.startswith(NOT_THE_USERS):
            yield f"{frame.f_code.co_filename}({frame.f_lineno}): {frame.f_code.co_name}"
        frame = frame.f_back


if hasattr(os, "register_at_fork"):  # nothing would ever read a worker's spans
    os.register_at_fork(after_in_child=labels.stop_profiling)
