"""A user's code as one opaque node of a graph."""

from __future__ import annotations

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from rushlight._core import effect_log, observers, pytree
from rushlight._core.calls import Call, Run
from rushlight._core.device import CPU, META
from rushlight._core.errors import CaptureError, OperatorError, UnsupportedError
from rushlight._core.generator import default_generator
from rushlight._core.interpreters import Arguments, plainly, thread, using
from rushlight._core.layout import Layout, layout
from rushlight._core.op import Function, KernelOp, Properties, tracer_for
from rushlight._core.schema import Schema
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor, adopt, layouts_of, map_tensors
from rushlight._ops.tensor.construction import from_numpy
from rushlight._tracing.tracer import Tracer
from rushlight.library import _signature
from rushlight.library._signature import Results, tensors_in, written_by


class Outcome(NamedTuple):
    """All that a call computes. Its tensors, in order, are the results of the node."""

    results: Results  # with None for one that is a written argument
    written: list[Any]  # the new values of the arguments that the op writes


class HostOp(KernelOp):
    """The pure form of a user's op: it writes no argument, and gives the new values of those it would as results.

    The user's code sees and makes only contiguous tensors, so it behaves alike however it is run.
    """

    def __init__(self, schema: Schema) -> None:
        # Nothing is known of the code, which may count, log or raise, so a graph runs it as often as Python would.
        properties = Properties(can_fail=True, has_effect=True, widens_halves=False)
        super().__init__(schema, None, self._run_in_graph, None, properties)
        self.infer = self._result_layouts
        self.name = _signature.qualified_name(schema)
        self.implementation: Function | None = None
        self._fake: Function | None = None
        self._predicted = functools.lru_cache(maxsize=256, typed=True)(self._predict)
        self._returned_arguments = _signature.returned_arguments(schema)

    def set_fake(self, fake: Function) -> None:
        self._fake = fake
        self._predicted.cache_clear()

    def outcome(self, args: Arguments) -> Outcome:
        """Run or record a call, from below the tape."""
        tensors = self.tensors(args)
        for one, other in itertools.combinations(written_by(self.schema, args), 2):
            if _overlap(one, other):
                raise OperatorError(f"{self.name} writes to two tensors that share elements; clone() one of them")
        observers.needs_plain_sizes(f"it calls {self.name}")
        tracer: Any = tracer_for(tensors)
        device = next((each.device for each in tensors if each.device is not CPU), CPU)
        is_meta = device is META
        if not (is_meta or device is CPU):
            raise UnsupportedError(f"{self.name} runs only on the CPU, got a tensor on {device}")
        if tracer is not None or is_meta:
            obstacle = self._obstacle()
            if obstacle is None:
                if not is_meta and not tracer.eager and thread.observer is not None and self.implementation is not None:
                    thread.observer.host_call(self.name, self.implementation, None)
                predicted, made = self._predicted(*map(layouts_of, args)), iter(self.execute(args, tensors))
                return pytree.tree_map(lambda leaf: leaf and next(made), predicted)
            if is_meta:
                raise UnsupportedError(f"{self.name} cannot run on meta tensors, since it {obstacle}")
            if not tracer.eager:
                raise CaptureError(f"{self.name} cannot be part of a graph, since it {obstacle}")
            observers.unreplayable(f"it calls {self.name}, which {obstacle}")
        return self._run_on_tensors(args)

    def _obstacle(self) -> str | None:
        """What keeps the op out of graphs."""
        if any(result.base_type != "Tensor" for result in self.schema.returns):
            return "returns a value that is not a tensor"
        if any(arg.base_type == "Generator" for arg in self.schema.args):
            return "takes a random generator"
        if self._fake is None and len(self._returned_arguments) < len(self.schema.returns):
            return "has no fake to give the shapes of its results (see library.register_fake)"
        return None

    def prepare(self, call: Call) -> Run:
        return self._evaluate

    def _evaluate(self, args: Arguments) -> tuple[Tensor, ...]:
        """Serves meta tensors, and a tracer that runs what it records."""
        if self.device_of(args) is META:
            return self.evaluate_on_device(args)
        draws = default_generator._state._version
        outcome = self._run_on_tensors(args)
        if default_generator._state._version != draws:
            # A graph holds the generator's state until it ends, so a draw from within would repeat its numbers.
            observers.unreplayable(f"it calls {self.name}, which draws random numbers")
        return self._as_predicted(outcome, args)

    def _run_on_tensors(self, args: Arguments) -> Outcome:
        return effect_log.call(self, lambda: self._run_implementation(args))

    def _run_implementation(self, args: Arguments) -> Outcome:
        if self.implementation is None:
            raise UnsupportedError(f"{self.name} has no implementation for the CPU; give it one with library.impl")
        source, observer = f"the implementation of {self.name}", thread.observer
        with plainly():
            given = tuple(
                map_tensors(_private_copy if arg.is_mutable else _read_only, value)
                for arg, value in zip(self.schema.args, args, strict=True)
            )
            promised = layouts_of(tuple(written_by(self.schema, given)))
            call = functools.partial(_signature.call, self.implementation, self.schema, given)
            try:
                returned = call() if observer is None else observer.host_call(self.name, self.implementation, call)
            except ValueError as error:
                if "read-only" in str(error):
                    error.add_note(f"{self.name} may write only to the arguments that it declares as mutated")
                raise
            results = self._own_results(returned, given, source)
            _check_unshared(results, given, source)
            if layouts_of(tuple(written_by(self.schema, given))) != promised:
                raise OperatorError(f"{source} changed the shape or strides of an argument")
            # Copies, since the user's code may keep these and write to them later.
            outcome = Outcome(results, written_by(self.schema, given))
            return pytree.tree_map(lambda leaf: map_tensors(_private_copy, leaf), outcome)

    def _run_in_graph(self, *args: Any) -> tuple[Array, ...]:
        """The arrays are a plan's temporary memory, and the user's code may keep what it is given."""
        with using(observer=None):  # which would take them for constants of the call that it is tracing
            tensors = map_tensors(lambda array: from_numpy(array.copy()), args, np.ndarray)
        return tuple(result._array for result in self._as_predicted(self._run_on_tensors(tensors), tensors))

    def _own_results(self, returned: Any, given: Arguments, source: str) -> Results:
        results = list(_signature.unpacked(self.schema, returned, source))
        for index, position in self._returned_arguments.items():
            if list(map(id, tensors_in(results[index]))) != list(map(id, tensors_in(given[position]))):
                raise OperatorError(f"{source} must return its argument '{self.schema.args[position].name}'")
            results[index] = None
        return tuple(results)

    def _result_layouts(self, *args: Any) -> tuple[Layout, ...]:
        return tuple(filter(None, pytree.flatten(self._predicted(*args))[0]))

    def _predict(self, *args: Any) -> Outcome:
        """The outcome with layouts for tensors, from the fake run on tensors that have no values."""
        tracer = Tracer(f"the fake of {self.name}")
        with plainly(), using(tracer=tracer):
            given = map_tensors(lambda each: tracer.argument(_contiguous(each)), args, Layout)
            results: Results = (None,) * len(self.schema.returns)
            if self._fake is not None:
                results = self._own_results(_signature.call(self._fake, self.schema, given), given, tracer.graph.name)
        tracer.closed = True
        return _layouts_in(Outcome(results, written_by(self.schema, given)))

    def _as_predicted(self, outcome: Outcome, args: Arguments) -> tuple[Tensor, ...]:
        found, predicted = _layouts_in(outcome), self._predicted(*map(layouts_of, args))
        if found.results != predicted.results:
            got, expected = (_signature.packed(each.results) for each in (found, predicted))
            raise OperatorError(f"the implementation of {self.name} returned {got}, and its fake {expected}")
        return tuple(tensors_in(outcome))


def _contiguous(like: Layout) -> Layout:
    return layout(like.shape, like.dtype)


def _layouts_in(outcome: Outcome) -> Outcome:
    return pytree.tree_map(lambda leaf: None if leaf is None else _contiguous(leaf._layout), outcome)


def _private_copy(tensor: Tensor) -> Tensor:
    return adopt(tensor._elements("a user's op").copy(), _contiguous(tensor._layout))


def _read_only(tensor: Tensor) -> Tensor:
    """A write that the schema does not declare would be lost in a graph, so it fails everywhere."""
    array = np.asarray(tensor._array, order="C").view()
    array.flags.writeable = False
    return adopt(array, _contiguous(tensor._layout))


def _check_unshared(results: Results, given: Arguments, source: str) -> None:
    others = tensors_in(given)
    for result in tensors_in(results):
        if any(np.may_share_memory(result._array, other._array) for other in others):
            raise OperatorError(f"{source} returned a tensor that aliases an argument or another result; clone() it")
        others.append(result)


def _overlap(one: Tensor, other: Tensor) -> bool:
    """Exactly, so that two columns of a matrix are apart, and also for tensors that have no memory."""
    if one._array is not None and other._array is not None:
        return np.shares_memory(one._array, other._array)
    if one._storage is not other._storage:
        return False
    untouched = np.empty(max(each._offset + each._layout.span for each in (one, other)), np.uint8)
    first, second = (
        np.ndarray(each._layout.shape, np.uint8, untouched, each._offset, each._layout.strides) for each in (one, other)
    )
    return np.shares_memory(first, second)
