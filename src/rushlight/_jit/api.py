"""`rushlight.compile`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from rushlight._core.errors import ArgumentError
from rushlight._jit.function import CompiledFunction
from rushlight._jit.modules import CompiledModule, is_module


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str = "inductor",
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """A function or module that does what `model` does, and from its third or fourth call does it in native code.

    Forward, backward and an optimizer's step can all be inside, and no state has to be declared. A call that cannot be
    replayed, such as one that branches on `.item()`, runs eagerly and warns once; with `fullgraph` it raises. The
    result's `stats` tell what happened. Without `model`, this gives a decorator.

    `dynamic`, `backend`, `mode` and `options` tune PyTorch's compiler, and are ignored. With `disable`, `model` is
    given back as it is.
    """
    if not isinstance(backend, str):
        raise ArgumentError(f"compile has no custom backends, got {backend!r}")
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, disable=disable)
    if not callable(model):
        raise ArgumentError(f"compile expects a function or a module, got {type(model).__name__}")
    if disable:
        return model
    if type(model) is CompiledFunction:
        model = model._function
    elif type(model) is CompiledModule:
        model = model._orig_mod
    return (CompiledModule if is_module(model) else CompiledFunction)(model, fullgraph)
