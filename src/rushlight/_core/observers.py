"""How the library tells a compiled function what it depends on, besides the ops that it calls."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from contextlib import AbstractContextManager
from types import CodeType
from typing import Any, TypeVar

from rushlight._core.interpreters import thread, using

Choice = TypeVar("Choice")

structure_version = 0
"""Rises whenever an existing tensor is restructured. Guards on shapes, memory and hooks hold while it stands still."""
gradient_user: object = None
"""Stands for the replay that last used any tensor's `.grad` or `fresh_grad`. None if other code has since."""
_REMEMBERED = 64
_recent_owners = [0] * _REMEMBERED

# Higher layers register here what `compile` must know of them.
MODULE_CLASSES: list[type] = []
"""`compile` wraps their instances as modules, and not as functions."""
MODULE_CALLS: list[CodeType] = []
"""The methods that run a module, which is their `self`."""
OPTIMIZER_PACKAGES: list[str] = []
"""Their code applies common words such as "step" and "state" only to instances of their own classes."""
BASE_CLASS_MODULES: set[str] = set()
"""Their code reflects only on its own tables, which it names, and to pass on what other code assigns."""
STATELESS_FILES: set[str] = set()
"""Their code reads nothing that can change, so it needs no guards."""
ENGINE_CLASSES: set[type] = set()
"""Their instances report what a call depends on, as the engine does, so guards do not look inside them."""


def restructure(tensor: object) -> None:
    """Report that a tensor's shape, memory, hooks or need for a gradient is about to change."""
    global structure_version
    identity = id(tensor)  # first, so that no other thread can run between the next two lines
    _recent_owners[structure_version % _REMEMBERED] = identity
    structure_version += 1
    if thread.observer is not None:
        thread.observer.restructure(tensor)


def may_have_restructured(owners: Container[int], since: int) -> bool:
    """Whether anything with one of these ids may have been restructured since that `structure_version`."""
    if since < 0 or structure_version - since > _REMEMBERED:
        return True
    found = any(_recent_owners[version % _REMEMBERED] in owners for version in range(since, structure_version))
    return found or structure_version - since > _REMEMBERED


def unreplayable(reason: str) -> None:
    """Report an act that no graph can hold, as a clause: "it calls .item()"."""
    if thread.observer is not None:
        thread.observer.unreplayable(reason)


def needs_plain_sizes(reason: str) -> None:
    """Report an act that no `Dim` can follow, as a clause. The call is then traced again for each of its sizes."""
    if thread.observer is not None:
        thread.observer.needs_plain_sizes(reason)


def scalar(mapping: Mapping[str, Any], key: str, item: int | None = None) -> Any:
    """Read a number that may change between steps, such as a learning rate, so that a change costs no compile."""
    if thread.observer is not None:
        return thread.observer.scalar(mapping, key, item)
    return mapping[key] if item is None else mapping[key][item]


def choice(read: Callable[[], Choice]) -> Choice:
    """Read settings that decide which ops run, such as whether there is momentum, so that a change is noticed."""
    value = read()
    if thread.observer is not None:
        thread.observer.choice(read, value)
    return value


def size_reader() -> Callable[[Any, str], int] | None:
    """In an export, a function that takes a positive int64 tensor and a name for it, and gives its value as a size."""
    return getattr(thread.observer, "size_from", None)


def before_capture() -> AbstractContextManager[None]:
    """A context for making state lazily: what it does counts as done before the compiled function was called."""
    return using(tracer=None, observer=None, deferral=None)
