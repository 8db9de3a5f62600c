"""Checking, in a few microseconds, that Python's state is as a snapshot found it."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from rushlight._core import guards
from rushlight._core.interpreters import Arguments, thread
from rushlight._core.op import Op
from rushlight._core.tensor import Tensor
from rushlight._jit.places import Contents, Place, Snapshot, TensorState, tensor_state
from rushlight._jit.signatures import describe, is_same


class _Checks:
    """Places and collections, laid out so that a few calls into C compare them all."""

    def __init__(self, places: Sequence[Place], contents: Sequence[Contents]) -> None:
        self._readers = [place.read for place in places]
        self._values = [place.value for place in places]
        self._collections = [each.live for each in contents]
        self._lengths = [len(each.members) for each in contents]
        self._filled = [each.live for each in contents if each.members]
        self._members = [member for each in contents for member in each.members]

    def hold(self) -> bool:
        if self._collections and list(map(len, self._collections)) != self._lengths:
            return False
        if all(map(operator.is_, map(operator.call, self._readers), self._values)) and (
            not self._members or all(map(operator.is_, chain.from_iterable(self._filled), self._members))
        ):
            return True
        # A number may have been replaced by its equal. Remembering the new object makes the next check quick again.
        values, members = list(map(operator.call, self._readers)), list(chain.from_iterable(self._filled))
        if not (all(map(is_same, values, self._values)) and all(map(is_same, members, self._members))):
            return False
        self._values, self._members = values, members
        return True


class _Refusal:
    """An interpreter that runs no op."""

    def apply(self, op: Op, args: Arguments) -> Any:
        raise LookupError("a tensor was replaced")


def _compares_strictly(value: Any) -> bool:
    if type(value) is dict:
        return all(isinstance(each, Tensor) for each in value.values())
    return isinstance(value, Tensor) or type(value).__eq__ is object.__eq__


class _Tables:
    """Lists and dicts of tensors and modules, compared with copies by `==`, which is several times quicker still.

    `==` tries identity first, so it asks a tensor only if that was replaced. The op which that sets off is refused.
    """

    _REFUSING = (_Refusal(),)

    def __init__(self, contents: Sequence[Contents]) -> None:
        self._live = [each.holder for each in contents]
        self._copies = [
            dict(zip(each.names, each.members, strict=True)) if isinstance(each.holder, dict) else list(each.members)
            for each in contents
        ]

    @staticmethod
    def accept(contents: Contents) -> bool:
        if not contents.is_table or type(contents.holder) not in (list, dict, collections.defaultdict):
            return False
        return all(map(_compares_strictly, contents.members))

    def hold(self) -> bool:
        if not self._live:
            return True
        thread.transforms = self._REFUSING
        try:
            return self._live == self._copies
        finally:
            thread.transforms = ()


class Guard:
    """`tensors` are further ones to watch, with their states. Places whose keys are in `exempt` may change."""

    def __init__(
        self,
        snapshot: Snapshot,
        tensors: Iterable[tuple[Tensor, TensorState]],
        choices: Sequence[tuple[Callable[[], Any], Any]],
        exempt: Container[Hashable],
        exempt_holders: Container[int],
    ) -> None:
        places = list(snapshot.places)
        contents: list[Contents] = []
        tables: list[Contents] = []
        for each in snapshot.contents:
            if id(each.holder) in exempt_holders:
                places += each.places()
            else:
                (tables if _Tables.accept(each) else contents).append(each)
        self._tables = _Tables(tables)
        compared = {id(each.holder) for each in tables}
        contents = [each for each in contents if each.reported or id(each.keys_of) not in compared]
        places = [place for place in places if place.key not in exempt]
        self._unreported, self._reported = (
            _Checks(
                [each for each in places if each.reported is reported],
                [each for each in contents if each.reported is reported],
            )
            for reported in (False, True)
        )
        watched = snapshot.tensors | {id(tensor): (tensor, state) for tensor, state in tensors}
        self._tensors = [tensor for tensor, _ in watched.values()]
        self._tensor_states = [state for _, state in watched.values()]
        bases = [id(tensor._view.base) for tensor in self._tensors if tensor._view is not None]
        self._owners = {*snapshot.objects, *watched, *bases}
        probes = [*choices, *((probe.read, probe.value) for probe in snapshot.probes)]
        self._probes = [read for read, _ in probes]
        self._probe_values = [value for _, value in probes]
        self._hidden = [(place.read, description.key) for place, description in snapshot.hidden]
        self._kept_alive = [description.objects for _, description in snapshot.hidden]
        self._hidden_paths = [place.path for place, _ in snapshot.hidden]
        self._choices = choices
        self.watched = Snapshot(places, contents + tables, snapshot.probes, tensors=watched)
        self.version = -1
        """The `structure_version` at which the reported checks last held."""

    def other_changes(self) -> Iterator[str]:
        """What differs outside `watched`, in words."""
        for path, (read, key) in zip(self._hidden_paths, self._hidden, strict=True):
            if describe(read()).key != key:
                yield f"the shapes, dtypes or structure of {path} changed"
        if any(read() != value for read, value in self._choices):
            yield "a setting that decides which ops run changed, such as whether an optimizer has momentum"

    def check(self) -> list[Tensor] | None:
        """The hidden arguments, or None if anything differs."""
        hidden = []
        try:
            if not (self._unreported.hold() and self._tables.hold()):
                return None
            if (version := guards.structure_version) != self.version:
                if guards.may_have_restructured(self._owners, self.version) and not (
                    self._reported.hold() and list(map(tensor_state, self._tensors)) == self._tensor_states
                ):
                    return None
                self.version = version
            if self._probes and list(map(operator.call, self._probes)) != self._probe_values:
                return None
            for read, key in self._hidden:
                description = describe(read())
                if description.key != key:
                    return None
                hidden += description.tensors
        except Exception:  # something is gone or of another type; running eagerly shows whether that matters
            return None
        return hidden
