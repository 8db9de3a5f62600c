"""Putting a function around a method for a while. Once it is gone the method is as it was, and costs no more."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

Around = Callable[..., Any]
"""Takes the method, its instance and the arguments, and gives what the method does."""


class _Probe:
    """A data descriptor, so that it comes before what an instance has under the same name, in its dict or a slot."""

    def __init__(self, name: str, original: Any, around: Around) -> None:
        self._name, self._original, self._around = name, original, around
        self._is_slot = hasattr(original, "__set__")

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self._original
        own = None if self._is_slot else getattr(instance, "__dict__", {}).get(self._name)
        return functools.partial(self._around, own or self._original.__get__(instance, owner), instance)

    def __set__(self, instance: Any, value: Any) -> None:
        if self._is_slot:
            self._original.__set__(instance, value)
        else:
            vars(instance)[self._name] = value


def probe(owner: Any, name: str, around: Around, until: ExitStack) -> None:
    """The owner is a class, or else a module, whose function is given None for an instance."""
    original = vars(owner)[name]
    until.callback(setattr, owner, name, original)
    is_class = isinstance(owner, type)
    setattr(owner, name, _Probe(name, original, around) if is_class else functools.partial(around, original, None))
