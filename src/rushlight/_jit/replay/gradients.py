"""Memory for the gradients that a replay leaves in `.grad`, which is too costly to allocate on every step."""

from __future__ import annotations

import array
import sys
from collections.abc import Sequence

from rushlight._core import observers
from rushlight._core.layout import Layout
from rushlight._jit.replay.results import new_storage, tensor_over


class Gradients:
    """One tensor for each gradient. `types` has the layout of each, with the type of the output that fills it."""

    def __init__(self, types: Sequence[tuple[Layout, Layout]]) -> None:
        self.tensors = [tensor_over(new_storage(output), layout, 0) for layout, output in types]
        self.addresses = array.array("Q", [tensor._storage.address for tensor in self.tensors]).tobytes()
        self._version = observers.structure_version
        self._identities = set(map(id, self.tensors))
        # Every alias, a NumPy array or a DLPack capsule included, refers to one of these.
        parts = ((each, each._array, each._storage.array) for each in self.tensors)
        self._parts = list({id(part): part for some in parts for part in some}.values())
        self._references = sum(map(sys.getrefcount, self._parts))

    def is_unused(self) -> bool:
        """Whether the tensors are as they were made, and nothing else refers to them."""
        if (version := observers.structure_version) != self._version:
            if observers.may_have_restructured(self._identities, self._version):
                return False
            self._version = version
        return sum(map(sys.getrefcount, self._parts)) == self._references


class GradientPool:
    """The last step's gradients must be whole until the next has succeeded, so two sets take turns.

    One set is enough while nothing else looks at them, if a step `replaces_first`: it would drop them before it failed.
    """

    def __init__(self, types: Sequence[tuple[Layout, Layout]], replaces_first: bool) -> None:
        self._types = types
        self._replaces_first = replaces_first
        self._older: Gradients | None = None
        self._newer: Gradients | None = None
        self._was_undisturbed = False

    def take(self, is_undisturbed: bool) -> Gradients | None:
        """The set to fill, or None for the last one again.

        `is_undisturbed` tells that the last step succeeded, and that nothing has used any `.grad` since it began.
        """
        if is_undisturbed and self._replaces_first:
            return None
        is_older_unseen, self._was_undisturbed = is_undisturbed and self._was_undisturbed, is_undisturbed
        if self._older is not None and (is_older_unseen or self._older.is_unused()):
            self._older, self._newer = self._newer, self._older
        elif self._newer is None or not self._newer.is_unused():
            self._older, self._newer = self._newer, Gradients(self._types)
        return self._newer
