"""The compiled function: replay a call if an entry's guards hold, and otherwise trace it or just run it."""

from __future__ import annotations

import functools
import inspect
import threading
import time
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import MethodType
from typing import Any

from rushlight._core import guards
from rushlight._core.errors import CaptureError
from rushlight._core.location import Location, user_location
from rushlight._jit.code_watcher import CodeWatcher
from rushlight._jit.evidence import Evidence
from rushlight._jit.places import Snapshot, is_restocked
from rushlight._jit.problems import CompileWarning, Unreplayable
from rushlight._jit.pure import PureFunction, is_capturing
from rushlight._jit.recorder import Recorder
from rushlight._jit.replay import FAILED, Compiler, Replay, Stats
from rushlight._jit.signatures import Description, container_types, describe, modes
from rushlight._jit.study import Entry, Study, Unsettled

_MOST_SIGNATURES = 64
_MOST_ENTRIES = 8  # for each signature
_MOST_TRACES_IN_A_ROW = 10  # for each signature

# Tracing and compiling are loans that calls pay back. Nothing is traced while too much is owed.
_TRACE_COST, _COMPILE_COST, _MOST_DEBT = 400, 1200, 24_000
_NATIVE_CALL_PAYS, _EAGER_CALL_PAYS = 10, 1


@dataclass(eq=False)
class _Signature:
    """What is known of the calls whose arguments look alike."""

    objects: list[Any]  # whose ids are in the key
    entries: list[Entry] = field(default_factory=list)  # replaced, never changed, as other threads may be reading it
    evidence: list[Evidence] = field(default_factory=list)
    assigned: dict[Hashable, Any] = field(default_factory=dict)
    traces: int = 0  # since the last replay
    failures: int = 0  # traces in a row that were unreplayable
    contradictions: int = 0
    was_unsettled: bool = False
    rest: float = 0  # the calls to run eagerly before tracing again


class CompiledFunction:
    """Does what the function does. Once it has seen a call twice, it does so in native code."""

    def __init__(self, function: Callable[..., Any], fullgraph: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self.stats = Stats()
        self._function = function
        self._fullgraph = fullgraph
        self._name: str = getattr(function, "__name__", None) or type(function).__name__
        self._compiler = Compiler(self.stats)
        self._study = Study(functools.partial(PureFunction, compiler=Compiler(self.stats, counts=False)))
        self._signatures: dict[Hashable, _Signature] = {}
        self._debt = 0
        self._native_calls_at_trace = 0
        self._warned: set[Location | None] = set()
        self._lock = threading.RLock()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        is_method = instance is not None and inspect.isfunction(self._function)
        return MethodType(self, instance) if is_method else self

    def __repr__(self) -> str:
        return f"<compiled {self._function!r}>"

    def __reduce__(self) -> Any:
        """A copy starts afresh. If the function's name now stands for this object, that name finds it."""
        function: Any = self._function
        if inspect.isfunction(function) and "<" not in function.__qualname__:
            first, *rest = function.__qualname__.split(".")
            if functools.reduce(getattr, rest, function.__globals__.get(first)) is self:
                return function.__qualname__
        return CompiledFunction, (function, self._fullgraph)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self.stats.calls += 1
        if is_capturing():
            return self._function(*args, **kwargs)
        description = describe((args, kwargs) if kwargs else args)
        for tensor in description.tensors:
            if tensor._array is None:  # it belongs to a graph that is being built
                return self._function(*args, **kwargs)
        key = description.key, not kwargs, modes()
        signature, expected = self._signatures.get(key), None
        for entry in signature.entries if signature else ():
            hidden = entry.guard.check()
            if hidden is None:
                continue
            inputs = description.tensors + hidden
            addresses = entry.replay.inputs.bind(inputs)
            if addresses is None:
                continue
            if not entry.is_confirmed or any(inputs[position] is not pin() for position, pin in entry.pins):
                expected = expected or entry
                continue
            assert signature is not None
            if entry.replay.plan is None and not self._compile(signature, entry.replay):
                break
            result = entry.replay.run(inputs, addresses)
            if result is FAILED:  # running it shows the error, from the line that causes it
                return self._function(*args, **kwargs)
            self._count_replay(signature, entry)
            return result
        return self._miss(key, description, expected, args, kwargs)

    def _count_replay(self, signature: _Signature, entry: Entry) -> None:
        self.stats.native_calls += 1
        if self._debt > 0:
            self._debt -= _NATIVE_CALL_PAYS
        signature.traces = signature.contradictions = 0
        if entry.keeps_guard and entry.guard.version + 1 == guards.structure_version:
            entry.guard.version += 1
        if signature.entries[0] is not entry:
            signature.entries = [entry, *(each for each in signature.entries if each is not entry)]

    def _compile(self, signature: _Signature, replay: Replay) -> bool:
        compiles = self.stats.compiles
        try:
            replay.compile(self._compiler)
        except MemoryError:
            raise
        except Exception as error:
            self._give_up(signature, Unreplayable(f"the compiler failed with {type(error).__name__}: {error}"))
            return False
        self._debt += _COMPILE_COST * (self.stats.compiles - compiles)
        return True

    def _miss(
        self, key: Hashable, description: Description, expected: Entry | None, args: tuple[Any, ...], kwargs: Any
    ) -> Any:
        signature = self._signatures.get(key)
        if signature is not None and signature.rest > 0:
            signature.rest -= 1
        elif self._debt > _MOST_DEBT:
            self._debt -= _EAGER_CALL_PAYS
            if self._fullgraph or not self._warned:
                self._report(self._endless_tracing(arguments_differ=signature is None))
        else:
            started = time.perf_counter()
            try:
                return self._trace(
                    signature or self._add_signature(key, description), description, expected, args, kwargs
                )
            finally:
                self.stats.compile_seconds += time.perf_counter() - started
        return self._function(*args, **kwargs)

    def _add_signature(self, key: Hashable, description: Description) -> _Signature:
        with self._lock:
            if len(self._signatures) >= _MOST_SIGNATURES:
                unproven = (key for key, each in self._signatures.items() if each.traces or not each.entries)
                del self._signatures[next(unproven, next(iter(self._signatures)))]
            return self._signatures.setdefault(key, _Signature(description.objects))

    def _trace(
        self, signature: _Signature, description: Description, expected: Entry | None, args: Any, kwargs: Any
    ) -> Any:
        tree = (args, kwargs) if kwargs else args
        roots = [(self._name, self._function), *self._named_arguments(description, args, kwargs)]
        roots += [(kind.__name__, kind) for kind in container_types(tree)]
        study, problem = self._study, None
        with self._lock:
            self._debt += _TRACE_COST
            is_steady = self.stats.native_calls > self._native_calls_at_trace
            self._native_calls_at_trace, known_code = self.stats.native_calls, len(study.vocabulary)
            try:
                snapshot = study.snapshot(roots, is_steady)
            except Unreplayable as found:
                problem = found
        if problem is not None:
            self._fail(signature, problem)
            return self._function(*args, **kwargs)

        inputs = description.tensors + [tensor for each in snapshot.hidden for tensor in each.description.tensors]
        recorder = Recorder(self._name, inputs, self._report if self._fullgraph else None)
        watcher, settings = CodeWatcher(recorder.unreplayable), modes()
        with recorder.watching():
            result = watcher.call(self._function, args, kwargs)
        if modes() != settings:
            recorder.unreplayable("it leaves the grad mode or the default dtype changed")
        if is_restocked(tree, description):
            recorder.unreplayable("it changes a container that is one of its arguments", self._location())

        with self._lock:
            study.vocabulary.learn(watcher.ran)
            signature.traces += 1
            try:
                if recorder.problem is not None:
                    raise recorder.problem
                is_complete = len(study.vocabulary) == known_code
                self._learn(signature, recorder, snapshot if is_complete else None, result, expected)
                if not is_complete:  # so that the next trace can tell which places vary
                    study.snapshot(roots, is_steady=False)
            except Unreplayable as found:
                problem = Unreplayable(found.reason, found.location)  # without the traceback, which holds tensors
        if problem is not None:
            self._fail(signature, problem)
        return result

    def _learn(
        self, signature: _Signature, recorder: Recorder, snapshot: Snapshot | None, result: Any, expected: Entry | None
    ) -> None:
        """`snapshot` is None if it was taken before all the code was known, and so may lack something."""
        evidence, entry = Evidence(recorder, describe(result)), None
        was_unsettled, signature.was_unsettled = signature.was_unsettled, False
        try:
            if snapshot is not None:
                entry = self._study.entry(recorder, snapshot, result, evidence, signature.assigned)
        except Unsettled:
            signature.was_unsettled = True
            if was_unsettled:
                raise
        signature.failures = 0
        others = [each for each in signature.entries if each is not expected or each.is_confirmed]
        if expected is not None and entry is not None and (difference := evidence.difference(expected.evidence)):
            # An argument that is also reached in another way explains one contradiction, and so does a cache.
            signature.evidence = []
            signature.contradictions += 1
            if signature.contradictions > 1:
                signature.entries, signature.rest = [], 0 if self._fullgraph else float("inf")
                raise difference
        elif entry is not None:
            others = [each for each in others if each is not expected]
        agreeing = [each for each in signature.evidence if evidence.difference(each) is None]
        for each in agreeing:
            evidence.confirm(each)
        signature.evidence = [evidence, *(each for each in signature.evidence if each not in agreeing)][:_MOST_ENTRIES]
        if entry is not None and snapshot is not None:
            entry.is_confirmed, entry.pins = bool(agreeing), evidence.pins(always=snapshot.tensors)
            others.sort(key=lambda each: each.replay.plan is None)
            signature.entries = [entry, *others][:_MOST_ENTRIES]
        if signature.traces >= _MOST_TRACES_IN_A_ROW:
            signature.failures = signature.traces - _MOST_TRACES_IN_A_ROW + 2
            raise self._endless_tracing(arguments_differ=False)

    def _endless_tracing(self, arguments_differ: bool) -> Unreplayable:
        change = self._study.latest_change
        if arguments_differ:
            cause = "its arguments keep changing in shape, layout, scalar value or identity"
        elif change is None:
            cause = "the tensors that it uses keep changing in layout, gradient or aliasing"
        else:
            location = self._study.vocabulary.line_naming(change.path)
            return Unreplayable(f"{change.path} keeps changing; keep it in a tensor and update that in place", location)
        return Unreplayable(f"{cause}, and compiling for each would cost more than it saves", user_location())

    def _fail(self, signature: _Signature, problem: Unreplayable) -> None:
        """The cause may pass, so tracing is tried again, but ever more rarely."""
        signature.failures += 1
        if signature.failures > 2 and not self._fullgraph:
            signature.rest = max(signature.rest, 4 ** min(signature.failures - 1, 8))
        self._report(problem)

    def _give_up(self, signature: _Signature, problem: Unreplayable) -> None:
        if not self._fullgraph:
            signature.entries, signature.rest = [], float("inf")
        self._report(problem)

    def _report(self, problem: Unreplayable) -> None:
        location = problem.location or self._location()
        if self._fullgraph:
            error = CaptureError(f"{self._name} cannot be compiled with fullgraph=True: {problem.reason}")
            error.location = location
            raise error from None
        if location not in self._warned:
            self._warned.add(location)
            message = f"{self._name} runs eagerly, because {problem.reason}" + (
                f"\n  at {location}" if location else ""
            )
            warnings.warn_explicit(message, CompileWarning, *(location or ("<unknown>", 0)))

    def _location(self) -> Location | None:
        """Where the function's own code starts."""
        for each in self._study.vocabulary.user_code[:1]:
            return Location(each.code.co_filename, each.code.co_firstlineno)
        return user_location()

    def _named_arguments(self, description: Description, args: Any, kwargs: Any) -> list[tuple[str, Any]]:
        code = getattr(self._function, "__code__", None)
        parameters = code.co_varnames[inspect.ismethod(self._function) : code.co_argcount] if code else ()
        names = {id(value): name for name, value in (*zip(parameters, args, strict=False), *kwargs.items())}
        return [(names.get(id(each), type(each).__name__), each) for each in description.objects]
