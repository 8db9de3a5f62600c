"""The reason for each recompile: how the call differed from those that could be replayed."""

from __future__ import annotations

import collections
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rushlight._core import pytree
from rushlight._core.tensor import Tensor
from rushlight._jit.guards.check import Guard
from rushlight._jit.guards.snapshot import Change, Snapshot, tensor_state
from rushlight._jit.records import flatten
from rushlight._jit.signatures import exact, modes
from rushlight._ops.tensor.construction import FedArray

_MOST_KEPT = 64
_MOST_NAMED = 3
_LONGEST_VALUE = 60
_MODES = "the grad mode", "inference mode", "the default dtype", "the default device", "autocast", "disabled overrides"
_TENSOR_STATE = "memory", "memory", "shape, strides or dtype", "requires_grad or history", "hooks"

Summary = dict[str, str]
"""What a signature depends on, as text by name."""


class Compile(NamedTuple):
    """A plan that was made in the call with this number, counted from one."""

    call: int
    cause: str


class RecompileLog:
    """The latest compiles of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.compiles: collections.deque[Compile] = collections.deque(maxlen=_MOST_KEPT)
        self._function = function
        self._summaries: collections.deque[Summary] = collections.deque(maxlen=_MOST_KEPT)

    def of_new_signature(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        """How the call differs from the most similar one before it."""
        summary = dict(zip(_MODES, map(str, modes()), strict=True))  # type: ignore[call-overload]
        for name, value in self.named(args, kwargs):
            leaves, spec = flatten(value)
            summary.update(_summarised(f"argument {name}", spec, iter(leaves)))
        differences = min((_differences(summary, each) for each in reversed(self._summaries)), key=len, default=None)
        self._summaries.append(summary)
        if differences is None:
            return "it had not been compiled yet"
        return _listed(differences) or "its arguments were passed in another way, or differ in history or hooks"

    def named(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[tuple[str, Any]]:
        return [*zip(self._parameter_names(len(args)), args, strict=True), *kwargs.items()]

    def _parameter_names(self, count: int) -> list[str]:
        function = self._function
        if not (inspect.isfunction(function) or inspect.ismethod(function)):
            function = getattr(type(function), "forward", function)
        code = getattr(function, "__code__", None)
        is_bound = function is not self._function or inspect.ismethod(function)
        names = list(code.co_varnames[is_bound : code.co_argcount]) if code else []
        return names[:count] + [str(position) for position in range(len(names), count)]


def of_changed_state(guards: Sequence[Guard], otherwise: str | None) -> str:
    """Why a call with the right signature could not be replayed behind the first of these guards."""
    try:
        guard = guards[0]
        watched = guard.watched
        found = [*map(_described_change, watched.changes()), *_tensor_changes(watched), *guard.other_changes()]
    except Exception as error:  # which the guard, too, takes for a change
        return f"reading the state that it depends on raised {type(error).__name__}"
    return (
        _listed(list(dict.fromkeys(found)))
        or otherwise
        or "its tensors differ in their gradients, or in the memory they share"
    )


def _summarised(name: str, spec: pytree.Spec, leaves: Iterator[Any]) -> Iterator[tuple[str, str]]:
    if spec is None:
        value = next(leaves)
        is_by_value = isinstance(value, (Tensor, FedArray)) or exact(value)
        yield name, _described(value) + ("" if is_by_value else f" at {id(value):#x}")
        return
    kind, keys, children = spec
    yield name, f"a {kind.__name__} of {len(children)}"
    for key, child in zip((type(keys) is tuple and keys) or range(len(children)), children, strict=True):
        yield from _summarised(f"{name}[{_described(key)}]", child, leaves)


def _described(value: Any) -> str:
    """It calls none of the user's code."""
    if type(value) is FedArray:
        return f"an array of {value.source._layout}"
    if isinstance(value, Tensor):
        strides = "" if value._layout.contiguous else f" with strides {value._layout.strides}"
        return f"{value._layout}{strides}{' requiring grad' * value._requires_grad}"
    if exact(value) is None:
        return f"a {type(value).__name__}"
    try:
        text = repr(value)
    except ValueError:  # Python refuses to print a huge integer
        return f"a {type(value).__name__}"
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _differences(new: Summary, old: Summary) -> list[str]:
    pairs = ((name, new.get(name, "absent"), old.get(name, "absent")) for name in new | old)
    return [f"{name} was {now}, not {before}" for name, now, before in pairs if now != before]


def _described_change(change: Change) -> str:
    if change.place is None:
        return f"{change.path} changed"
    now, before = _described(change.value), _described(change.place.value)
    return f"{change.path} was replaced" if now == before else f"{change.path} was {now}, not {before}"


def _tensor_changes(watched: Snapshot) -> Iterator[str]:
    places = [place for row in watched.rows for place in row.places()]
    paths = {id(place.value): place.path for place in reversed(places)}
    for key, (tensor, state) in watched.tensors.items():
        for what, now, before in zip(_TENSOR_STATE, tensor_state(tensor), state, strict=True):
            if now != before:
                yield f"the {what} of {paths.get(key) or f'a tensor {state.layout}'} changed"


def _listed(clauses: Sequence[str]) -> str:
    more = len(clauses) - _MOST_NAMED
    return "; ".join(clauses[:_MOST_NAMED]) + (f"; and {more} more" if more > 0 else "")
