"""A module whose calls are compiled."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from types import MethodType
from typing import Any

from rushlight._core import observers
from rushlight._core.errors import ArgumentError
from rushlight._jit.function import CompiledFunction

_PREFIX = "_orig_mod."


def is_module(value: Any) -> bool:
    return isinstance(value, tuple(observers.MODULE_CLASSES))


class CompiledModule:
    """Stands for the module, `isinstance` and the keys of the state dict included.

    Its own are `_orig_mod`, which is the module, and `forward`, which is what a call runs. Both can be assigned.
    """

    _orig_mod: Any
    _compiled: CompiledFunction
    forward: Callable[..., Any]

    def __init__(self, module: Any, fullgraph: bool, verify: int | None = None, dynamic: bool | None = None) -> None:
        is_wrapper = type(module) is CompiledModule
        original = module._orig_mod if is_wrapper else module
        has_own_forward = is_wrapper and not module._is_plain()
        compiled = CompiledFunction(module.forward if has_own_forward else original, fullgraph, verify, dynamic)
        vars(self).update(_orig_mod=original, _compiled=compiled, forward=compiled)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    @property
    def stats(self) -> Any:
        """The counts of calls and compiles, unless the module has an attribute of this name. See `forward.stats`."""
        return getattr(self._orig_mod, "stats", self._outermost().stats)

    def dynamo_ctx(self, function: Callable[..., Any]) -> CompiledFunction:
        """Compile another function with this module's options, as trainers do with its other methods."""
        return CompiledFunction(function, *self._compiled._options)

    def _is_plain(self) -> bool:
        """Whether a call does just what one of the module does."""
        return self._compiled._function is self._orig_mod and self.forward is self._compiled

    def _outermost(self) -> CompiledFunction:
        return self.forward if type(self.forward) is CompiledFunction else self._compiled

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """The keys may start with "_orig_mod.", as those of PyTorch's compiled modules do."""
        if isinstance(state_dict, Mapping) and any(str(key).startswith(_PREFIX) for key in state_dict):
            metadata = getattr(state_dict, "_metadata", {})
            state_dict = OrderedDict(state_dict)
            _strip_prefix(state_dict, "")
            vars(state_dict)["_metadata"] = {
                f"{path}.".removeprefix(_PREFIX)[:-1]: each for path, each in metadata.items()
            }
        return self._orig_mod.load_state_dict(state_dict, *args, **kwargs)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        _strip_prefix(state_dict, prefix)
        self._orig_mod._load_from_state_dict(state_dict, prefix, *args)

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
        if name == "forward":
            vars(self)[name] = value
        elif name != "_orig_mod":
            setattr(self._orig_mod, name, value)
        elif not is_module(value) or value is self:
            raise ArgumentError(f"_orig_mod must be another module, got {type(value).__name__}")
        elif value is not self._orig_mod:
            self._compiled._reset(value)  # and so does a `forward` that wraps it
            vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        if name == "forward":
            vars(self)[name] = self._compiled
        else:
            delattr(self._orig_mod, name)

    def __dir__(self) -> list[str]:
        return sorted({*dir(self._orig_mod), "stats", "_orig_mod"})

    def __repr__(self) -> str:
        return f"compile({self._orig_mod!r})"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return CompiledModule, (self._orig_mod, *self._compiled._options)

    def __bool__(self) -> bool:
        return bool(self._orig_mod)

    def __len__(self) -> int:
        return len(self._orig_mod)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._orig_mod)

    def __getitem__(self, key: Any) -> Any:
        return self._orig_mod[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._orig_mod[key] = value

    def __delitem__(self, key: Any) -> None:
        del self._orig_mod[key]

    def __contains__(self, key: Any) -> bool:
        return key in self._orig_mod


def _strip_prefix(state_dict: dict[str, Any], path: str) -> None:
    """A key that is there in both forms keeps the longer too, so that loading reports it."""
    for key in [key for key in state_dict if str(key).startswith(path + _PREFIX)]:
        if (plain := path + key.removeprefix(path + _PREFIX)) not in state_dict:
            state_dict[plain] = state_dict.pop(key)
