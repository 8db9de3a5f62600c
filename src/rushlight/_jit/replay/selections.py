"""`x[i]` for a tensor `i` with no dimensions is a view whose place a graph cannot know, so a copy stands in for it."""

from __future__ import annotations

import weakref
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from rushlight._core import pytree
from rushlight._core.interpreters import Selection, thread, using
from rushlight._core.layout import Layout
from rushlight._core.mutation import copy_into
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._ops.shape.slices import select
from rushlight.autograd._tape import base_of


class _Link(NamedTuple):
    source: Tensor
    selection: Selection
    copy: weakref.ref[Tensor]
    layout: Layout
    version_counter: list[int]

    def copy_over(self, storage: Storage) -> Tensor:
        """The copy, or a tensor like it if only aliases such as its `detach()` are left."""
        if (copy := self.copy()) is None:
            copy = make_tensor(storage, self.layout, 0, storage.window(self.layout, 0))
            copy._version_counter = self.version_counter
        return copy


def view_at(source: Tensor, order: Sequence[int], indices: Sequence[Tensor], tracked: bool) -> Tensor:
    """The view that eager mode gives, once the indices have values."""
    with using(grad_enabled=tracked):
        for dim, position in sorted(zip(order, map(int, indices), strict=False), reverse=True):
            source = select(source, dim, position)
    return source


class Selections:
    """Keeps each such copy and its source in step: a write to either is repeated in the other."""

    def __init__(self) -> None:
        self._links: weakref.WeakKeyDictionary[Storage, _Link] = weakref.WeakKeyDictionary()
        self._busy: set[Storage] = set()

    def add(self, copy: Tensor, source: Tensor, selection: Selection) -> None:
        self._links[copy._storage] = _Link(source, selection, weakref.ref(copy), copy._layout, copy._version_counter)

    def origin(self, tensor: Tensor) -> Tensor:
        """A tensor over the memory that this one would lie in eagerly."""
        while (link := self._links.get(tensor._storage)) is not None:
            tensor = link.source
        return tensor

    def link_to_outside(self, tensor: Tensor, computed: Container[Storage]) -> _Link | None:
        """The tensor's link, if it is itself such a copy, from memory that was not `computed` or from another one."""
        link = self._links.get(tensor._storage)
        if link is None or link.copy() is not tensor:
            return None
        if link.source._storage in self._links:
            return self.link_to_outside(link.source, computed) and link
        return None if link.source._storage in computed else link

    def as_views(self, tree: Any, computed: Container[Storage]) -> Any:
        """A finished call's result, with the real view for each copy that has a `link_to_outside`."""
        views: dict[int, Tensor] = {}
        replaced = pytree.tree_map(lambda leaf: self._as_view(leaf, computed, views), tree) if self._links else tree
        return replaced if views else tree

    def _as_view(self, leaf: Any, computed: Container[Storage], views: dict[int, Tensor]) -> Any:
        link = self.link_to_outside(leaf, computed) if isinstance(leaf, Tensor) else None
        if link is None:
            return leaf
        if id(leaf) not in views:
            source, selection = self._as_view(link.source, computed, views), link.selection
            views[id(leaf)] = view_at(source, selection.order, selection.indices, leaf.requires_grad)
        return views[id(leaf)]

    def pass_on(self, written: Tensor) -> bool:
        """Repeat a write, and tell whether it was to a copy."""
        for storage, link in list(self._links.items()):
            is_copy = written._storage is storage
            is_finished = getattr(storage.owner, "closed", False)  # it was made in the body of a loop
            if storage in self._busy or is_finished or not (is_copy or written._storage is link.source._storage):
                continue
            copy = link.copy_over(storage)
            shares_history = base_of(written) is base_of(copy if is_copy else link.source)
            self._busy.add(storage)
            try:
                with using(grad_enabled=thread.grad_enabled and shares_history):
                    if is_copy:
                        link.selection.write(link.source, copy)
                    else:
                        copy_into(copy, link.selection.read(link.source))
            finally:
                self._busy.remove(storage)
        return written._storage in self._links

    def clear(self) -> None:
        self._links.clear()
