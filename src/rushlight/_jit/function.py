"""The compiled function: replay a call if an entry's guards hold, and otherwise trace it or run it deferred."""

from __future__ import annotations

import contextlib
import functools
import inspect
import time
import warnings
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from types import MethodType
from typing import Any

import numpy as np

from rushlight._backends.cache import SECONDS_PER_COMPILE, StillCompiling, Throttle
from rushlight._core import effect_log
from rushlight._core.errors import CaptureError
from rushlight._core.interpreters import using
from rushlight._core.layout import Shape
from rushlight._core.location import Location, user_location
from rushlight._core.locking import lock
from rushlight._core.shown_sizes import shown
from rushlight._core.storage import flush_all, unflushed
from rushlight._ir import limits
from rushlight._jit.deferred.mode import call_deferred
from rushlight._jit.dynamic.exact_types import exact_type_use
from rushlight._jit.dynamic.families import Family, declared_sizes
from rushlight._jit.dynamic.patterns import count_ints, split_arguments
from rushlight._jit.dynamic.symbolic_call import SymbolicCall
from rushlight._jit.guards.snapshot import Snapshot, has_other_contents
from rushlight._jit.guards.watcher import Watcher
from rushlight._jit.problems import CompileWarning, NeedsPlainSizes, Unreplayable
from rushlight._jit.records import learn_given
from rushlight._jit.replay.cache import Backoff, Cache, SignatureCache, sweep
from rushlight._jit.replay.entries import CacheEntry, EntryBuilder, TracedCall, mismatch
from rushlight._jit.replay.numpy_inputs import with_fed_arrays
from rushlight._jit.replay.passed import Passed
from rushlight._jit.replay.recompiles import Compile, RecompileLog, of_changed_state
from rushlight._jit.replay.replay import GUARD_FAILED, OP_FAILED, Compiler, Stats
from rushlight._jit.replay.tracer import CallTracer
from rushlight._jit.signatures import Description, container_identities, containers, describe, is_observed, modes

_MOST_SIGNATURES = 64
_MOST_FAMILIES = 256
_MOST_INSTANCES = 2  # of a class among the arguments, before it is taken for a record
_MOST_ARRAY_SETS = 3

# For the throttle, in seconds: what a trace is taken to cost, what each kind of call pays off, and the burst allowed.
_TRACE_SECONDS = SECONDS_PER_COMPILE / 3
_REPLAY_CREDIT, _DEFERRED_CREDIT = SECONDS_PER_COMPILE / 120, SECONDS_PER_COMPILE / 1200
_MOST_DEBT = 20 * SECONDS_PER_COMPILE
_ARRAYS_DIFFER = "its arguments keep changing, as each NumPy array is a new constant; pass from_numpy(array)"
_TOO_EXPENSIVE = "and compiling for each would cost more than it saves"


@dataclass(slots=True)
class _CacheMiss:
    """A call that no entry could replay. `expected` is one whose guards held, but which is not yet confirmed."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    description: Description
    expected: CacheEntry | None = None
    has_begun: bool = False  # whether a replay has run, and may have had effects
    family: Family | None = None
    is_general: bool = False  # whether its signature leaves out sizes
    sizes: Shape = ()  # of the arguments

    @property
    def tree(self) -> Any:
        return (self.args, self.kwargs) if self.kwargs else self.args


class CompiledFunction:
    """Runs a function. Once two traces of a call agree, it replays them in native code."""

    def __init__(
        self, function: Callable[..., Any], fullgraph: bool, verify: int | None = None, dynamic: bool | None = None
    ) -> None:
        self.stats = Stats()
        self._fullgraph = fullgraph
        self._verify = verify
        self._dynamic = dynamic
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
        self._exact_type_use: Unreplayable | None = None

    @property
    def _options(self) -> tuple[bool, int | None, bool | None]:
        return self._fullgraph, self._verify, self._dynamic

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
        return CompiledFunction, (function, *self._options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self.stats.calls += 1
        if is_observed():
            return self._function(*args, **kwargs)
        if unflushed:
            flush_all()
        structure, tensor_keys, tensors, objects = description = describe((args, kwargs) if kwargs else args)
        if objects and np.ndarray in map(type, args):
            args = with_fed_arrays(self._function, args)
            structure, tensor_keys, tensors, objects = description = describe((args, kwargs) if kwargs else args)
        for tensor in tensors:
            if tensor._array is None and (tensor.is_meta or not tensor._is_stored):  # as in a graph being built
                return self._function(*args, **kwargs)
        settings = modes()
        key: Hashable = structure, tensor_keys, not kwargs, settings
        call = None
        if (cached := self._cache.signatures.get(key)) is not None:
            result = self._replay(cached, args, kwargs, description, None)
            if type(result) is not _CacheMiss:
                return result
            call = result
        call = call or _CacheMiss(args, kwargs, description)
        if self._dynamic is not False:
            pattern, sizes = split_arguments(description, kwargs)
            call.sizes = sizes
            family = call.family = self._cache.families.get(pattern := (pattern, settings)) or self._add_family(pattern)
            if self._exact_type_use is not None:
                family.give_up(self._exact_type_use)
            elif not family.is_general:
                family.note(sizes, declared_sizes(tensors, bool(self._dynamic)))
            # Sizes that have a plan of their own keep to it, since that is the fastest.
            if family.is_general and not (cached and any(each.replay.executable for each in cached.entries)):
                key, call.expected, call.is_general = (pattern, family.fixed and family.key_of(sizes)), None, True
                if (cached := self._cache.signatures.get(key)) is not None:
                    result = self._replay(cached, args, kwargs, description, sizes)
                    if type(result) is not _CacheMiss:
                        return result
                    call.expected, call.has_begun = result.expected, call.has_begun or result.has_begun
        if objects and not call.has_begun and self._has_new_records(objects):
            self.stats.calls -= 1
            return self(*args, **kwargs)
        return effect_log.repeat(self._miss, (key, call), {}) if call.has_begun else self._miss(key, call)

    def _replay(
        self,
        cached: SignatureCache,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        description: Description,
        sizes: Shape | None,
    ) -> Any:
        """The call's result, or else a `_CacheMiss`. `sizes` are the arguments', if the signature leaves them out."""
        arguments, expected, has_begun = (args, kwargs) if kwargs else args, None, False
        for entry in cached.entries:
            replay = entry.replay
            if (sized := replay.fixed) is not None:
                if (hidden := entry.guard.check()) is None or (sizes is not None and sizes != entry.sizes):
                    continue
            else:
                found = [*(entry.sizes if sizes is None else sizes)]
                if (hidden := entry.guard.check(found)) is None or (sized := replay.at(tuple(found))) is None:
                    continue
            if entry.identities is not None and not entry.has_identities_of(arguments):
                continue
            inputs = description.tensors + hidden
            if (addresses := replay.inputs.bind(inputs, sized.extents)) is None:
                continue
            if not entry.is_trusted_with(inputs):
                expected = expected or entry
                continue
            if self._verify and not self.stats.calls % self._verify:
                return self._verified(cached, _CacheMiss(args, kwargs, description, entry), entry)
            if replay.needs_compiling:
                if not self._compile(cached, entry):
                    break
                if replay.needs_compiling:  # another thread is at it
                    return self._call_eagerly(args, kwargs, has_begun)
                if replay.fixed is None and replay.at(tuple(found)) is None:  # compiling has added a guard
                    continue
            result = replay.run(sized, inputs, addresses, arguments)
            if result is OP_FAILED:  # running it shows the error, from the line that causes it
                return self._call_eagerly(args, kwargs, has_begun=True)
            if result is not GUARD_FAILED:
                self._count_replay(cached, entry)
                return result
            has_begun = has_begun or replay.assumes
        return _CacheMiss(args, kwargs, description, expected, has_begun)

    def _has_new_records(self, objects: list[Any]) -> bool:
        """An argument that is one instance after another of its class may be only data, such as a cache or a batch."""
        has_learned = False
        for each in objects:
            seen = self._cache.instances.setdefault(id(type(each)), set())
            if len(seen) < _MOST_INSTANCES:
                seen.add(id(each))
            elif id(each) not in seen:
                has_learned |= learn_given(each)
        return has_learned

    def _add_family(self, pattern: Hashable) -> Family:
        with lock:
            families = self._cache.families
            if len(families) >= _MOST_FAMILIES:
                del families[next((key for key, each in families.items() if not each.is_general), next(iter(families)))]
            return families.setdefault(pattern, Family())

    def _call_eagerly(self, args: tuple[Any, ...], kwargs: dict[str, Any], has_begun: bool) -> Any:
        with using(deferral=None):
            return effect_log.repeat(self._function, args, kwargs) if has_begun else self._function(*args, **kwargs)

    def _count_replay(self, cached: SignatureCache, entry: CacheEntry) -> None:
        self.stats.native_calls += 1
        self._cache.latest = entry
        entry.runs += 1
        if self._throttle.debt:
            self._throttle.credit(_REPLAY_CREDIT)
        cached.traces = cached.mismatches = 0
        if (entries := cached.entries) and entries[0] is not entry and len(entries) > 1:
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
            is_new = call.is_general and all(entry.sizes != call.sizes for entry in cached.entries)
            other = self._recompiles.of_new_signature(call.args, call.kwargs) if is_new else None
            cached.cause = of_changed_state([entry.guard for entry in cached.entries], other)
        with lock:
            is_steady = self.stats.native_calls > self._native_calls_at_trace
            self._native_calls_at_trace = self.stats.native_calls
            snapshot = self._attempt(cached, lambda: entry_builder.snapshot(cached.executed, roots, is_steady))
            if has_changed or cached.subjects != self._subjects:
                self._subjects = cached.subjects
                sweep([self._cache])
        if snapshot is None:
            return call_deferred(self._function, call.args, call.kwargs)

        symbolic = self._symbolic_call(call, snapshot)
        on_problem = self._report if self._fullgraph else None
        with self._recording(call, snapshot, symbolic, on_problem) as (trace, returned), lock:
            self._throttle.charge(_TRACE_SECONDS)
            self._attempt(cached, lambda: self._learn(cached, call, trace, snapshot))
        return returned[0]

    def _symbolic_call(self, call: _CacheMiss, snapshot: Snapshot) -> SymbolicCall | None:
        """None if the call is to be traced with plain sizes. One that is to confirm an entry follows that."""
        if self._dynamic is False:
            return None
        sizes = split_arguments(call.description, call.kwargs)[1]
        hidden: list[int] = []
        ints: list[int] = []
        patterns = []
        for each in snapshot.hidden:
            ints += range(len(hidden), len(hidden) + count_ints(each.value))
            patterns.append(each.split(hidden))
        symbols = None
        if call.family is not None:
            with lock:
                symbols = call.family.symbols_for(sizes, tuple(patterns), tuple(hidden), ints, call.is_general)
        if call.expected is not None and call.expected.guard.hidden_keys == [each.key for each in snapshot.hidden]:
            sizing = call.expected.replay.sizing
            symbols = None if sizing is None else sizing.symbols
        elif symbols is not None or (call.expected is not None and call.expected.replay.sizing is not None):
            call.expected = None  # whose trace had other symbols
        return None if symbols is None else SymbolicCall(symbols, (*sizes, *hidden), patterns)

    @contextlib.contextmanager
    def _recording(
        self,
        call: _CacheMiss,
        snapshot: Snapshot,
        symbolic: SymbolicCall | None,
        on_problem: Any,
        taken_apart: bool = False,
    ) -> Iterator[tuple[TracedCall, list[Any]]]:
        """Run the call. Afterwards the list has what the caller is to get, and no `Dim` is left."""
        scope = None if symbolic is None else symbolic.scope
        with contextlib.nullcontext() if symbolic is None else symbolic.lending(snapshot):
            if symbolic is not None:
                values, count = symbolic.give_sizes(self._recompiles.named(call.args, call.kwargs)), len(call.args)
                symbolic.give_hidden_sizes(snapshot)
                args, kwargs = values[:count], dict(zip(call.kwargs, values[count:], strict=True))
                call = _CacheMiss(args, kwargs, describe((args, kwargs) if kwargs else args))
            hidden = [tensor for each in snapshot.hidden for tensor in each.description.tensors]
            tracer = CallTracer(self._name, call.description.tensors + hidden, on_problem, taken_apart, scope)
            watcher, settings, arguments = Watcher(tracer.unreplayable), modes(), call.tree
            snapshot.add_passed(arguments)
            passed, identities = Passed(arguments), container_identities(arguments, snapshot.objects)
            with tracer.watching(), contextlib.nullcontext() if scope is None else shown(scope):
                result = watcher.call(self._function, call.args, call.kwargs)
            executed = self._cache.entry_builder.executed = watcher.executed()
            self._exact_type_use = self._exact_type_use or exact_type_use(executed)
            if modes() != settings:
                tracer.unreplayable("it leaves the grad mode or the default dtype changed", self._location())
            refills = passed.refills()
            if refills is None or (not passed.has_records and has_other_contents(arguments, call.description)):
                tracer.unreplayable("it changes a container that is one of its arguments", self._location())
            returned = [tracer.selections.as_views(result, tracer.cells)]
            yield TracedCall(result, tracer, watcher, executed, symbolic, refills or [], identities), returned
            if symbolic is not None:
                returned[0] = symbolic.plain(returned[0])

    def _verified(self, cached: SignatureCache, call: _CacheMiss, entry: CacheEntry) -> Any:
        """Run the call eagerly. If the entry would have done something else, forget all entries and raise."""
        with lock:
            before = self._cache.entry_builder.current_state(
                cached.executed, self._roots(call), entry.guard.hidden_keys
            )
        symbolic = self._symbolic_call(call, before)
        with self._recording(call, before, symbolic, None, entry.replay.inputs.are_apart) as (trace, returned), lock:
            problem = mismatch(entry, trace, before)
        if problem is None:
            return returned[0]
        self._cache.signatures = {}
        error = CaptureError(f"{self._name} no longer does what its replays do: {problem.reason}")
        error.location = problem.location or self._location()
        raise error

    def _learn(self, cached: SignatureCache, call: _CacheMiss, trace: TracedCall, snapshot: Snapshot) -> None:
        entry_builder, family = self._cache.entry_builder, call.family
        if family is not None:
            family.seems_replayable = trace.tracer.problem is None and trace.watcher.obstacle is None
        try:
            is_complete = cached.learn(entry_builder, trace, snapshot, call.expected, call.sizes)
        except NeedsPlainSizes as obstacle:
            obstacle.__traceback__ = None
            if family is not None:
                family.give_up(obstacle)
            return
        if trace.symbolic is not None and family is not None:
            family.learn(trace.symbolic.scope, trace.symbolic.sizes)
        if not is_complete:  # this tells the next trace which places vary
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
        if call.family is not None and (obstacle := call.family.obstacle) is not None:
            return Unreplayable(f"{obstacle.reason}, its sizes keep changing, {_TOO_EXPENSIVE}", obstacle.location)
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
