"""The compiled function: replay a call if an entry's guards hold, and otherwise trace it or run it deferred."""

from __future__ import annotations

import functools
import inspect
import time
import warnings
from collections.abc import Callable, Hashable
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends.cache import SECONDS_PER_COMPILE, StillCompiling, Throttle
from rushlight._core import effect_log
from rushlight._core.errors import CaptureError
from rushlight._core.interpreters import using
from rushlight._core.location import Location, user_location
from rushlight._core.locking import lock
from rushlight._core.storage import flush_all, unflushed
from rushlight._core.tensor import Tensor
from rushlight._ir import limits
from rushlight._jit.deferred.mode import call_deferred
from rushlight._jit.guards.snapshot import Snapshot, has_other_contents
from rushlight._jit.guards.watcher import Watcher
from rushlight._jit.problems import CompileWarning, Unreplayable
from rushlight._jit.replay.cache import Backoff, Cache, SignatureCache, sweep
from rushlight._jit.replay.entries import CacheEntry, EntryBuilder, TracedCall, mismatch
from rushlight._jit.replay.numpy_inputs import with_fed_arrays
from rushlight._jit.replay.recompiles import Compile, RecompileLog, of_changed_state
from rushlight._jit.replay.replay import GUARD_FAILED, OP_FAILED, Compiler, Stats
from rushlight._jit.replay.tracer import CallTracer
from rushlight._jit.signatures import Description, containers, describe, is_observed, modes

_MOST_SIGNATURES = 64
_MOST_ARRAY_SETS = 3

# For the throttle, in seconds: what a trace is taken to cost, what each kind of call pays off, and the burst allowed.
_TRACE_SECONDS = SECONDS_PER_COMPILE / 3
_REPLAY_CREDIT, _DEFERRED_CREDIT = SECONDS_PER_COMPILE / 120, SECONDS_PER_COMPILE / 1200
_MOST_DEBT = 20 * SECONDS_PER_COMPILE
_ARRAYS_DIFFER = "its arguments keep changing, as each NumPy array is a new constant; pass from_numpy(array)"
_TOO_EXPENSIVE = "and compiling for each would cost more than it saves"


class _CacheMiss(NamedTuple):
    """A call that no entry could replay. `expected` is one whose guards held, but which is not yet confirmed."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    description: Description
    expected: CacheEntry | None

    @property
    def tree(self) -> Any:
        return (self.args, self.kwargs) if self.kwargs else self.args


class CompiledFunction:
    """Runs a function. Once two traces of a call agree, it replays them in native code."""

    def __init__(self, function: Callable[..., Any], fullgraph: bool, verify: int | None = None) -> None:
        self.stats = Stats()
        self._fullgraph = fullgraph
        self._verify = verify
        self._reset(function)

    def _reset(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._name: str = getattr(function, "__name__", None) or type(function).__name__
        self._compiler = Compiler(self.stats)
        self._cache = Cache(EntryBuilder(Compiler(self.stats, counts=False).compile))
        self._array_sets: set[tuple[int, ...]] = set()  # the ids of the arrays among a call's arguments
        self._subjects: list[int] = []  # of the latest trace
        self._throttle = Throttle(_MOST_DEBT)
        self._backoff = Backoff()  # for code that fails under one signature after another, as with a step's index
        self._latest_failure = 0  # the id of that signature's cache
        self._native_calls_at_trace = 0
        self._warned: dict[Location | None, str] = {}  # with the reason
        self._recompiles = RecompileLog(function)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        is_method = instance is not None and inspect.isfunction(self._function)
        return MethodType(self, instance) if is_method else self

    def __repr__(self) -> str:
        return f"<compiled {self._function!r}>"

    def __reduce__(self) -> Any:
        """A copy has an empty cache. If the function's name now stands for this object, that name finds it."""
        function = self._function
        if inspect.isfunction(function):
            first, *rest = function.__qualname__.split(".")
            named = function.__globals__.get(first)
            for name in rest:
                named = getattr(named, name, None)
            if named is self:
                return function.__qualname__
        return CompiledFunction, (function, self._fullgraph, self._verify)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self.stats.calls += 1
        if is_observed():
            return self._function(*args, **kwargs)
        if unflushed:
            flush_all()
        arguments = (args, kwargs) if kwargs else args
        structure, tensor_keys, tensors, objects = description = describe(arguments)
        if objects and np.ndarray in map(type, args):
            args = with_fed_arrays(self._function, args)
            arguments = (args, kwargs) if kwargs else args
            structure, tensor_keys, tensors, objects = description = describe(arguments)
        for tensor in tensors:
            if tensor._array is None and (tensor.is_meta or not tensor._is_stored):  # as in a graph being built
                return self._function(*args, **kwargs)
        key = structure, tensor_keys, not kwargs, modes()
        cached, expected, has_begun = self._cache.signatures.get(key), None, False
        if cached is not None:
            for entry in cached.entries:
                if (hidden := entry.guard.check()) is None:
                    continue
                if entry.identities is not None and not entry.has_identities_of(arguments):
                    continue
                inputs, replay = tensors + hidden, entry.replay
                if (addresses := replay.inputs.bind(inputs)) is None:
                    continue
                if not entry.is_trusted_with(inputs):
                    expected = expected or entry
                    continue
                if self._verify and not self.stats.calls % self._verify:
                    return self._verified(cached, _CacheMiss(args, kwargs, description, entry), entry, hidden)
                if replay.needs_compiling:
                    if not self._compile(cached, entry):
                        break
                    if replay.needs_compiling:  # another thread is at it
                        return self._call_eagerly(args, kwargs, has_begun)
                result = replay.run(inputs, addresses, arguments)
                if result is OP_FAILED:  # running it shows the error, from the line that causes it
                    return self._call_eagerly(args, kwargs, has_begun=True)
                if result is not GUARD_FAILED:
                    self._count_replay(cached, entry)
                    return result
                has_begun = has_begun or replay.assumes
        call = _CacheMiss(args, kwargs, description, expected)
        return effect_log.repeat(self._miss, (key, call), {}) if has_begun else self._miss(key, call)

    def _call_eagerly(self, args: tuple[Any, ...], kwargs: dict[str, Any], has_begun: bool) -> Any:
        with using(deferral=None):
            return effect_log.repeat(self._function, args, kwargs) if has_begun else self._function(*args, **kwargs)

    def _count_replay(self, cached: SignatureCache, entry: CacheEntry) -> None:
        self.stats.native_calls += 1
        self._cache.latest = entry
        if self._throttle.debt:
            self._throttle.credit(_REPLAY_CREDIT)
        cached.traces = cached.mismatches = 0
        if len(entries := cached.entries) > 1 and entries[0] is not entry:
            cached.entries = [entry, *(each for each in entries if each is not entry)]
        for warn in entry.warnings:
            warn()

    def _compile(self, cached: SignatureCache, entry: CacheEntry) -> bool:
        compiles = self.stats.compiles
        try:
            entry.replay.compile(self._compiler)
            entry.guard.compile()
        except StillCompiling:
            return True
        except MemoryError:
            raise
        except Exception as error:
            cached.give_up()
            cached.problem = Unreplayable(f"the compiler failed with {type(error).__name__}: {error}")
            self._report(cached.problem, error)
            return False
        if self.stats.compiles > compiles:
            self._throttle.charge(SECONDS_PER_COMPILE)
            self._recompiles.compiles.append(Compile(self.stats.calls, cached.cause))
            for others in list(self._cache.signatures.values()):  # so that only the plans still in use hold memory
                for other in others.entries:
                    other.replay.free_workspaces()
        return True

    def _miss(self, key: Hashable, call: _CacheMiss) -> Any:
        cached = self._cache.signatures.get(key)
        if cached is not None and cached.backoff.skips_call():
            if self._fullgraph and cached.problem is not None:
                self._report(cached.problem)
        elif not (cached and cached.entries) and self._backoff.skips_call():
            pass  # it runs deferred, and the failure has been reported
        elif cached is None and self._has_too_many_arrays(call):
            self._report(Unreplayable(_ARRAYS_DIFFER))
        elif not self._throttle.is_open:
            self._throttle.credit(_DEFERRED_CREDIT)
            if self._fullgraph or not self._warned:
                self._report(
                    self._state_keeps_changing() if cached is not None else self._arguments_keep_changing(call)
                )
        else:
            started = time.perf_counter()
            try:
                return self._trace(cached or self._add_signature(key, call), call)
            finally:
                self.stats.compile_seconds += time.perf_counter() - started
        return call_deferred(self._function, call.args, call.kwargs)

    def _has_too_many_arrays(self, call: _CacheMiss) -> bool:
        """The elements of an array that is not a `FedArray` are constants of the graph, so each needs a compile."""
        arrays = tuple([id(each) for each in call.description.objects if isinstance(each, np.ndarray)])
        if arrays and len(self._array_sets) < _MOST_ARRAY_SETS:
            self._array_sets.add(arrays)
        return bool(arrays) and arrays not in self._array_sets

    def _add_signature(self, key: Hashable, call: _CacheMiss) -> SignatureCache:
        with lock:
            signatures = self._cache.signatures
            if len(signatures) >= _MOST_SIGNATURES:
                unreplayed = (key for key, cached in signatures.items() if cached.traces or not cached.entries)
                del signatures[next(unreplayed, next(iter(signatures)))]
            cause = self._recompiles.of_new_signature(call.args, call.kwargs)
            new = SignatureCache(call.description.objects, cause, self._cache.entry_builder.executed)
            return signatures.setdefault(key, new)

    def _trace(self, cached: SignatureCache, call: _CacheMiss) -> Any:
        roots, entry_builder = self._roots(call), self._cache.entry_builder
        has_changed = not cached.traces and call.expected is None and bool(cached.entries)
        if has_changed:
            cached.cause = of_changed_state([entry.guard for entry in cached.entries])
        with lock:
            is_steady = self.stats.native_calls > self._native_calls_at_trace
            self._native_calls_at_trace = self.stats.native_calls
            snapshot = self._attempt(cached, lambda: entry_builder.snapshot(cached.executed, roots, is_steady))
            if has_changed or cached.subjects != self._subjects:
                self._subjects = cached.subjects
                sweep([self._cache])
        if snapshot is None:
            return call_deferred(self._function, call.args, call.kwargs)

        hidden = [tensor for each in snapshot.hidden for tensor in each.description.tensors]
        tracer = CallTracer(self._name, call.description.tensors + hidden, self._report if self._fullgraph else None)
        trace = self._record(call, tracer)
        snapshot.add_passed(trace.arguments)
        returned = tracer.selections.as_views(trace.result, tracer.cells)
        with lock:
            self._throttle.charge(_TRACE_SECONDS)
            self._attempt(cached, lambda: self._learn(cached, call, trace, snapshot))
        return returned

    def _record(self, call: _CacheMiss, tracer: CallTracer) -> TracedCall:
        watcher, settings, arguments = Watcher(tracer.unreplayable), modes(), call.tree
        with tracer.watching():
            result = watcher.call(self._function, call.args, call.kwargs)
        executed = self._cache.entry_builder.executed = watcher.executed()
        if modes() != settings:
            tracer.unreplayable("it leaves the grad mode or the default dtype changed", self._location())
        if has_other_contents(arguments, call.description):
            tracer.unreplayable("it changes a container that is one of its arguments", self._location())
        return TracedCall(arguments, result, tracer, watcher, executed)

    def _verified(self, cached: SignatureCache, call: _CacheMiss, entry: CacheEntry, hidden: list[Tensor]) -> Any:
        """Run the call eagerly. If the entry would have done something else, forget all entries and raise."""
        with lock:
            before = self._cache.entry_builder.current_state(cached.executed, self._roots(call))
        tracer = CallTracer(self._name, call.description.tensors + hidden, None, entry.replay.inputs.are_apart)
        trace = self._record(call, tracer)
        with lock:
            problem = mismatch(entry, trace, before)
            if problem is None:
                return tracer.selections.as_views(trace.result, tracer.cells)
            self._cache.signatures = {}
        error = CaptureError(f"{self._name} no longer does what its replays do: {problem.reason}")
        error.location = problem.location or self._location()
        raise error

    def _learn(self, cached: SignatureCache, call: _CacheMiss, trace: TracedCall, snapshot: Snapshot) -> None:
        entry_builder = self._cache.entry_builder
        if not cached.learn(entry_builder, trace, snapshot, call.expected):
            # This tells the next trace which places vary.
            entry_builder.snapshot(cached.executed, self._roots(call), is_steady=False)
        if cached.keeps_retracing:
            raise self._state_keeps_changing()
        if cached.entries:
            self._backoff.failures = 0

    def _attempt(self, cached: SignatureCache, action: Callable[[], Any]) -> Any:
        """The action's result, or None after reporting why the call cannot be replayed."""
        cause = None
        try:
            return action()
        except Unreplayable as found:
            found.__traceback__ = None  # which holds the call's tensors, in a cycle
            cached.problem = found
        except Exception as error:  # an odd object among the state must not break a call that works eagerly
            cached.problem, cause = (
                Unreplayable(f"building its guards failed with {type(error).__name__}: {error}"),
                error,
            )
        if not self._fullgraph:
            cached.backoff.fail(is_costly=cached.problem.reason == limits.too_large())
            if self._latest_failure != id(cached):
                self._latest_failure = id(cached)
                self._backoff.fail()
        self._report(cached.problem, cause)
        return None

    def _state_keeps_changing(self) -> Unreplayable:
        path = self._cache.entry_builder.latest_change
        if path is None:
            return Unreplayable(f"its tensors keep changing in layout, gradient or aliasing, {_TOO_EXPENSIVE}")
        reason = f"{path} keeps changing; keep it in a tensor and update that in place"
        return Unreplayable(reason, self._cache.entry_builder.executed.line_naming(path))

    def _arguments_keep_changing(self, call: _CacheMiss) -> Unreplayable:
        latest = self._recompiles.of_new_signature(call.args, call.kwargs)
        return Unreplayable(f"its arguments keep changing ({latest}), {_TOO_EXPENSIVE}")

    def _report(self, problem: Unreplayable, cause: Exception | None = None) -> None:
        location = problem.location or self._location()
        if self._fullgraph:
            error = CaptureError(f"{self._name} cannot be compiled with fullgraph=True: {problem.reason}")
            error.location = location
            raise error from cause
        if location not in self._warned:
            self._warned[location] = problem.reason
            suffix = f"\n  at {location}" if location else ""
            message = f"{self._name} is not replayed and runs deferred, because {problem.reason}{suffix}"
            warnings.warn_explicit(message, CompileWarning, *(location or ("<unknown>", 0)))

    def _location(self) -> Location | None:
        """Where the function's own code starts, or else where it was called."""
        for each in self._cache.entry_builder.executed.user_code[:1]:
            return Location(each.code.co_filename, each.code.co_firstlineno)
        return user_location()

    def _roots(self, call: _CacheMiss) -> list[tuple[str, Any]]:
        """The objects that the walk over Python's state starts from, with the names that the user knows them by."""
        function, code = self._function, getattr(self._function, "__code__", None)
        parameters = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
        names = {id(value): name for name, value in (*zip(parameters, call.args, strict=False), *call.kwargs.items())}
        return [
            (self._name, function) if inspect.isfunction(function) else ("self", function),
            *((names.get(id(each), type(each).__name__), each) for each in call.description.objects),
            *((type(each).__name__, type(each)) for each, _ in containers(call.tree)),
            *((type(each).__name__, type(each)) for each in call.description.tensors),
        ]
