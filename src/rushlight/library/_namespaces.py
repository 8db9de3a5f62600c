"""`rushlight.ops`, where `ops.<namespace>.<name>.<overload>` finds whatever is defined at the time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from rushlight._torch_names import PLACEHOLDER_FINDERS
from rushlight.library._user_op import DEFINED, OpOverload, call_first


@dataclass(frozen=True, repr=False)
class OpOverloadPacket:
    """All the overloads of an op. A call takes the first that fits, and the one with no name is `.default`."""

    _namespace: str
    _name: str

    @property
    def __name__(self) -> str:
        return self._name

    def _defined(self) -> dict[str, OpOverload]:
        if (self._namespace, self._name) not in DEFINED:
            raise AttributeError(f"no op named {self._namespace}::{self._name} is defined", name=self._name)
        return DEFINED[self._namespace, self._name]

    def overloads(self) -> list[str]:
        """The names of the overloads."""
        return [name or "default" for name in self._defined()]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call_first(self, list(self._defined().values()), args, kwargs)

    def __getattr__(self, name: str) -> OpOverload:
        _refuse_special(name)
        if name not in self.overloads():
            raise AttributeError(f"{self} has no overload '{name}', only {', '.join(self.overloads())}", name=name)
        return self._defined()["" if name == "default" else name]

    def __dir__(self) -> list[str]:
        return self.overloads()

    def __str__(self) -> str:
        return f"{self._namespace}.{self._name}"

    def __repr__(self) -> str:
        return f"<OpOverloadPacket {self}>"


@dataclass(frozen=True)
class Namespace:
    """The ops of one namespace."""

    _namespace: str

    def __getattr__(self, name: str) -> OpOverloadPacket:
        _refuse_special(name)
        packet = OpOverloadPacket(self._namespace, name)
        packet._defined()
        return packet

    def __dir__(self) -> list[str]:
        return [name for namespace, name in DEFINED if namespace == self._namespace]


class Namespaces:
    """The ops that were defined through `rushlight.library`."""

    def __getattr__(self, name: str) -> Any:
        _refuse_special(name)
        placeholders = (find("rushlight.ops", name) for find in PLACEHOLDER_FINDERS)
        return next(filter(None, placeholders), None) or Namespace(name)

    def __dir__(self) -> list[str]:
        return list({namespace for namespace, _ in DEFINED})


def _refuse_special(name: str) -> None:
    """Copying and pickling look these up on an object that has no fields yet."""
    if name.startswith("__") and name.endswith("__"):
        raise AttributeError(name)


ops = Namespaces()
