"""A compiled graph, as a function of tensors."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any

from rushlight._backends.placement import Placement
from rushlight._core import observers
from rushlight._core.call_hook import unhooked
from rushlight._core.errors import ArgumentError, TransformError
from rushlight._core.interpreters import is_capturing, thread, using
from rushlight._core.locking import lock
from rushlight._core.op import beside
from rushlight._core.tensor import Tensor, holding
from rushlight._jit.function import CompiledFunction
from rushlight.autograd._transforms.batching import Batching
from rushlight.graph import _saving
from rushlight.graph._closing import Closed, closed
from rushlight.graph._computations import Computation, as_fetch, needed_calls
from rushlight.graph._history import History, edges_of
from rushlight.graph._programs import unguarded
from rushlight.graph._recording import GraphRecorder
from rushlight.graph._sources import Argument, Outside, Variable
from rushlight.graph._store import HasStore, VariableStore
from rushlight.graph._values import fitted_array, fitted_tensor, is_node


class CompiledGraph:
    """What `Graph.compile` gives. It runs what its results need, and every check and print in the graph.

    It is a function of tensors like any other: it can be pickled, compiled, transformed, exported and called on nodes.
    """

    def __init__(
        self,
        owner: HasStore,
        recorder: GraphRecorder,
        arguments: Sequence[Argument],
        outputs: list[Any],
        traced: list[Any],
        placement: Placement,
    ) -> None:
        self._declare(recorder.graph.name, [each.name for each in arguments], len(outputs), owner)
        self._parameters = [each.value for each in arguments]
        fetched = [as_fetch(recorder, each) for each in outputs + traced]
        self._values = tuple(map(recorder.value_of, fetched))
        nodes = [node for call in needed_calls(recorder, self._values, all_checks=True) for node in call]
        computation = Computation(recorder, nodes, self._values, (), placement)
        fed = {each.value: each.node for each in arguments}
        self._history: History | None = History(recorder, computation, fetched, fed)  # which unpickling does not give

    def _declare(self, name: str, names: Sequence[str], output_count: int, owner: HasStore) -> None:
        self.__name__, self._names, self._output_count, self._owner = name, names, output_count, owner
        with suppress(ValueError):  # for a name that Python does not allow
            kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
            self.__signature__ = inspect.Signature([inspect.Parameter(each, kind) for each in names])

    @property
    def store(self) -> VariableStore:
        """Where its variables live: the graph's store, or after unpickling a copy of that."""
        observers.unreplayable("it uses a graph's store")
        return self._owner.store

    def __repr__(self) -> str:
        return f"<compiled graph {self.__name__!r}({', '.join(self._names)})>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_compiled_graph, (_saving.described(self._closed, self._output_count, self._owner.store),)

    def __call__(self, /, *args: Any, **kwargs: Any) -> tuple[list[Tensor], list[Tensor]]:
        """The outputs and the traced values, from an array, a tensor or numbers for each argument.

        Their gradients reach the tensors among those, and the tensors that the graph reads.
        """
        return unguarded(self._call, args, kwargs)

    def _call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Tensor], list[Tensor]]:
        given = args if len(args) == len(self._names) and not kwargs else self._in_order(args, kwargs)
        if self._history is None or is_capturing() or any(map(is_node, given)):
            with unhooked(), beside([each for each in given if isinstance(each, Tensor)]):
                results = self._as_program(given)
        else:
            results = self._on_arrays(self._history, given)
        return results[: self._output_count], results[self._output_count :]

    def _in_order(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        takes = f"{self.__name__!r} takes {len(self._names)} arguments ({', '.join(map(repr, self._names))})"
        for name in kwargs:
            if name not in self._names[len(args) :]:
                raise ArgumentError(f"{takes}, got {name!r}{' twice' * (name in self._names)}")
        if (count := len(args) + len(kwargs)) != len(self._names):
            missing = [repr(name) for name in self._names[len(args) :] if name not in kwargs]
            raise ArgumentError(f"{takes}, got {count}{' and lacks ' * bool(missing)}{', '.join(missing)}")
        return [*args, *(kwargs[name] for name in self._names[len(args) :])]

    def _on_arrays(self, history: History, given: Sequence[Any]) -> list[Tensor]:
        feeds = {
            value: fitted_array(each, value.type, f"the argument {name!r}")
            for name, value, each in zip(self._names, self._parameters, given, strict=True)
        }
        store, records = self._owner.store, thread.grad_enabled
        edges = edges_of(dict(zip(feeds, given, strict=True))) if records else {}
        is_final = not (records and history.links(edges))
        with history.computation.running(feeds, store, is_final) as run, using(grad_enabled=records):
            return history.results(run, edges, store) if records else list(map(holding, run.outputs))

    @functools.cached_property
    def _closed(self) -> Closed:
        assert self._history is not None
        return closed(self._history, self._parameters, self._names)

    def _as_program(self, given: Sequence[Any]) -> list[Tensor]:
        (program, sources, assigned), owner = self._closed, self._owner
        if assigned and any(isinstance(level, Batching) for level in thread.transforms):
            raise TransformError(
                f"the graph {self.__name__!r} draws random numbers or assigns to a variable, so it cannot run inside "
                "vmap; make those values its arguments and results"
            )
        arguments = [
            fitted_tensor(each, value.dtype, f"the argument {name!r}")
            for name, value, each in zip(self._names, program.graph.parameters, given, strict=False)
        ]
        store, has_variables = owner.store, any(isinstance(each, Variable) for each in sources)
        if has_variables:
            observers.choice(lambda: owner.store._holders_key)
        draws = any(isinstance(each, Outside) for each in assigned)
        with store._lock if has_variables else nullcontext(), lock if draws else nullcontext():
            # A backward pass needs the arguments and the state as they are now.
            operands = [each.clone() if thread.grad_enabled else each for each in arguments]
            operands += [each if isinstance(each, Tensor) else each.holder(store).clone() for each in sources]
            results = program(operands)
            with using(grad_enabled=False):
                for state, new in zip(assigned, results[len(results) - len(assigned) :], strict=True):
                    state.holder(store).copy_(new)
        return results[: len(program.reach)]

    def _explained(self, has_examples: bool) -> CompiledFunction:
        """What `explain` reports on."""
        if self._names and not has_examples:
            raise ArgumentError(f"explain needs example arguments for the graph {self.__name__!r}")
        function = CompiledFunction(self, fullgraph=False)
        for _ in range(0 if has_examples else 4):
            function()
        return function


observers.ENGINE_CLASSES.add(CompiledGraph)


def _load_compiled_graph(description: dict[str, Any]) -> CompiledGraph:
    """Pickles name this function as `rushlight.graph` has it, so its name and parameter must stay as they are."""
    compiled = CompiledGraph.__new__(CompiledGraph)
    compiled._closed, output_count, store = _saving.restored(description)
    program, compiled._history = compiled._closed.program, None
    compiled._declare(program.graph.name, program.names, output_count, HasStore(store))
    return compiled


_load_compiled_graph.__module__ = "rushlight.graph"
