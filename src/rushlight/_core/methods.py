"""The class to which higher layers add Tensor's methods."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from rushlight._core.call_hook import Function, overridable

_Member = TypeVar("_Member")

QUERIES: list[str] = []
"""The names of the members that were added by `query`."""


class Methods:
    __slots__ = ()


def method(member: _Member) -> _Member:
    """Add a function or a property to Tensor, under its own name and behind the call hook."""
    hooked = wrapped(member, overridable, _name_of(member))
    if not isinstance(hooked, property):
        hooked.__module__, hooked.__qualname__ = "rushlight", f"Tensor.{hooked.__name__}"  # where a pickle will look
    setattr(Methods, _name_of(member), hooked)
    return member


def query(member: _Member) -> _Member:
    """Add one that is read too often for a plain tensor to pay for the hook. Only subclasses may override it."""
    QUERIES.append(_name_of(member))
    return unhooked_method(member)


def unhooked_method(member: _Member) -> _Member:
    """Add one as it is, with no call hook before it."""
    setattr(Methods, _name_of(member), member)
    return member


def wrapped(member: Any, wrap: Callable[[Function, Callable[[], Function]], Function], name: str) -> Any:
    """The member with each of its functions wrapped. `wrap` also gets a way to find what stands for it on Tensor."""

    def public() -> Any:
        return getattr(Methods.__subclasses__()[0], name)

    def accessor(body: Function | None, slot: str) -> Function | None:
        return body and wrap(body, lambda: getattr(public(), slot))

    if not isinstance(member, property):
        return wrap(member, public)
    accessors = map(accessor, (member.fget, member.fset, member.fdel), ("__get__", "__set__", "__delete__"))
    return property(*accessors)  # type: ignore[arg-type]


def _name_of(member: Any) -> str:
    return (member.fget if isinstance(member, property) else member).__name__
