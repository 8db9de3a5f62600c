"""The class on which later layers hang Tensor's methods."""

from __future__ import annotations

from typing import Any, TypeVar

_Member = TypeVar("_Member")


class Methods:
    __slots__ = ()


def method(member: _Member) -> _Member:
    """Add a function or a property to Tensor, under its own name."""
    function: Any = member.fget if isinstance(member, property) else member
    setattr(Methods, function.__name__, member)
    return member
