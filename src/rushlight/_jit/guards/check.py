"""Checking, in a few microseconds, that Python's state is as a snapshot found it."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from typing import Any

from rushlight._backends.cpu.pointer_comparison import ANY, Accessor, Identities
from rushlight._core import observers
from rushlight._core.locking import lock
from rushlight._core.tensor import Tensor
from rushlight._jit.dynamic.patterns import split
from rushlight._jit.guards.snapshot import Hidden, Row, Snapshot, TensorState, key_of, read, tensor_state
from rushlight._jit.signatures import describe, is_same

_WHOLE = (Accessor.DICT, Accessor.SEQUENCE)


class Guard:
    """`tensors` are further ones to watch, with their states. Places whose keys are in `exempt` may change.

    If there are `patterns`, the hidden arguments need only have those, at any sizes.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        tensors: Iterable[tuple[Tensor, TensorState]],
        choices: Sequence[tuple[Callable[[], Any], Any]],
        exempt: Container[Hashable],
        patterns: Sequence[Hashable] = (),
    ) -> None:
        self._patterns = patterns
        rows = (_without(row, exempt) for row in snapshot.rows)
        self._rows = [row for row in rows if row.names or row.access in _WHOLE]
        self._identities: Identities | None = None
        watched = snapshot.tensors | {id(tensor): (tensor, state) for tensor, state in tensors}
        self._tensors = [tensor for tensor, _ in watched.values()]
        self._tensor_states = [state for _, state in watched.values()]
        self._owners = {*watched, *(id(tensor._view.base) for tensor in self._tensors if tensor._view is not None)}
        self._version = -1  # the `structure_version` at which the tensors' states last held
        probes = [*choices, *((probe.read, probe.value) for probe in snapshot.probes)]
        self._probes = [read for read, _ in probes]
        self._probe_values = [value for _, value in probes]
        self._hidden = list(map(_without_tensors, snapshot.hidden))
        self.hidden_keys = [each.key for each in snapshot.hidden]
        self._choices = choices
        self.watched = Snapshot(self._rows, snapshot.probes, tensors=watched, objects=snapshot.objects)
        self.subjects = snapshot.subjects()

    def compile(self) -> None:
        """Compare rows in native code from now on, if the system allows any."""
        with contextlib.suppress(OSError):
            self._identities = self._identities or Identities(self._rows)

    def other_changes(self) -> Iterator[str]:
        """What differs outside `watched`, in words."""
        for position, hidden in enumerate(self._hidden):
            now = describe(hidden.read())
            if split(now, []) != self._patterns[position] if self._patterns else now.key != hidden.description.key:
                yield f"the shapes, dtypes or structure of {hidden.path} changed"
        if any(read() != value for read, value in self._choices):
            yield "a setting that decides which ops run changed, such as whether an optimizer has momentum"

    def check(self, sizes: list[int] | None = None) -> list[Tensor] | None:
        """The hidden arguments, or None if anything differs. Their sizes are added to the list, if those may vary."""
        tensors = []
        try:
            if (self._identities is None or self._identities.differ()) and not self._rows_are_equal():
                return None
            if (version := observers.structure_version) != self._version:
                if observers.may_have_restructured(self._owners, self._version) and (
                    list(map(tensor_state, self._tensors)) != self._tensor_states
                ):
                    return None
                self._version = version
            if self._probes and list(map(operator.call, self._probes)) != self._probe_values:
                return None
            for position, hidden in enumerate(self._hidden):
                description = describe(hidden.read())
                if sizes is not None:
                    if split(description, sizes) != self._patterns[position]:
                        return None
                elif description.key != hidden.description.key:
                    return None
                tensors += description.tensors
        except Exception:  # something is gone or of another type; running eagerly shows whether that matters
            return None
        return tensors

    def _rows_are_equal(self) -> bool:
        """A number may have been replaced by its equal. Remembering the new object makes the next check quick again."""
        with lock:
            return all(map(_refreshed, self._rows if self._identities is None else self._identities.differences()))


def _without(row: Row, exempt: Container[Hashable]) -> Row:
    """A copy in which exempt places are not compared."""
    pairs = [
        (name, ANY if key_of(row.holder, name) in exempt else value)
        for name, value in zip(row.names, row.values, strict=True)
    ]
    if row.access not in _WHOLE:
        pairs = [pair for pair in pairs if pair[1] is not ANY]
    return dataclasses.replace(row, names=[name for name, _ in pairs], values=[value for _, value in pairs])


def _without_tensors(hidden: Hidden) -> Hidden:
    if hidden.place is None:
        return hidden
    return Hidden(hidden.place._replace(value=None), None, hidden.description._replace(tensors=[]), hidden.path)


def _refreshed(row: Row) -> bool:
    """Whether the holder has equal names and values, which the row then takes."""
    names, values = read(row.access, row.holder, row.names)
    if not row.has_names(names):
        return False
    values = [ANY if old is ANY else new for old, new in zip(row.values, values, strict=True)]
    if not all(map(is_same, values, row.values)):
        return False
    row.names, row.values = names, values
    return True
