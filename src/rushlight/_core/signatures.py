"""What `inspect.signature` says of a function that is made from a schema."""

from __future__ import annotations

from inspect import Parameter, Signature
from typing import Any

from rushlight._core.binding import Binder


class LazySignature(Signature):
    """Works out its parameters when it is first looked at, since doing so for every op would slow the import."""

    __slots__ = ("_binder",)
    _binder: Binder

    @classmethod
    def of(cls, binder: Binder) -> LazySignature:
        signature = object.__new__(cls)
        signature._binder = binder
        return signature

    def __getattr__(self, name: str) -> Any:
        if name in Signature.__slots__:
            bound = Signature.from_callable(self._binder.bind).parameters.values()
            self.__init__([_public(each) for each in bound])  # type: ignore[misc]
        return object.__getattribute__(self, name)


def _public(parameter: Parameter) -> Parameter:
    return parameter.replace(name="input") if parameter.name == "self" else parameter
