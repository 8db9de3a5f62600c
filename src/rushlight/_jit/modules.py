"""A module whose calls are compiled."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from types import MethodType
from typing import Any

from rushlight._jit.function import CompiledFunction
from rushlight._jit.replay import Stats


def is_module(value: Any) -> bool:
    return hasattr(value.__class__, "_call_impl")


class CompiledModule:
    """Stands for the module in every way, `isinstance` and the keys of the state dict included."""

    _orig_mod: Any
    _compiled: CompiledFunction

    def __init__(self, module: Any, fullgraph: bool, verify: int | None = None) -> None:
        vars(self).update(_orig_mod=module, _compiled=CompiledFunction(module, fullgraph, verify))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)

    forward = __call__

    @property
    def stats(self) -> Stats:
        return self._compiled.stats

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._orig_mod.__class__

    def __getattr__(self, name: str) -> Any:
        module = object.__getattribute__(self, "_orig_mod")
        if name.startswith("__"):
            raise AttributeError(name)
        value = getattr(module, name)
        if type(value) is not MethodType or value.__self__ is not module:
            return value

        @functools.wraps(value)
        def call(*args: Any, **kwargs: Any) -> Any:
            result = value(*args, **kwargs)
            return self if result is module else result  # so that `model = model.eval()` stays compiled

        return call

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._orig_mod, name)

    def __dir__(self) -> list[str]:
        return sorted({*dir(self._orig_mod), "stats"})

    def __repr__(self) -> str:
        return f"compile({self._orig_mod!r})"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return CompiledModule, (self._orig_mod, self._compiled._fullgraph, self._compiled._verify)

    def __bool__(self) -> bool:
        return bool(self._orig_mod)

    def __len__(self) -> int:
        return len(self._orig_mod)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._orig_mod)

    def __getitem__(self, key: Any) -> Any:
        return self._orig_mod[key]
