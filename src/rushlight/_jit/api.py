"""`rushlight.compile` and `rushlight.explain`."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from types import MethodType
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypedDict, TypeVar, Unpack, overload

from rushlight._core.errors import ArgumentError, ValueRangeError
from rushlight._jit.function import CompiledFunction
from rushlight._jit.module_wrapper import CompiledModule, is_module
from rushlight._jit.replay.replay import Stats
from rushlight._jit.report import Report

_P = ParamSpec("_P")
_Rest = ParamSpec("_Rest")
_R = TypeVar("_R")
_Result = TypeVar("_Result", covariant=True)


class _Module(Protocol):
    def named_modules(self) -> Any: ...


_M = TypeVar("_M", bound=_Module)


class Compiled(Protocol[_P, _Result]):
    """What a type checker knows of a compiled function."""

    stats: Stats
    __name__: str

    @property
    def __wrapped__(self) -> Callable[_P, _Result]: ...

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _Result: ...

    @overload
    def __get__(self, instance: None, owner: type | None = None, /) -> Self: ...
    @overload
    def __get__(
        self: Compiled[Concatenate[Any, _Rest], _R], instance: object, owner: type | None = None, /
    ) -> Compiled[_Rest, _R]: ...


class _Decorator(Protocol):
    @overload
    def __call__(self, model: _M) -> _M: ...
    @overload
    def __call__(self, model: Callable[_P, _R]) -> Compiled[_P, _R]: ...


class _Options(TypedDict, total=False):
    fullgraph: bool
    dynamic: bool | None
    backend: str
    mode: str | None
    options: Mapping[str, Any] | None
    disable: bool
    verify: int | None


@overload
def compile(model: _M, **settings: Unpack[_Options]) -> _M: ...
@overload
def compile(model: Callable[_P, _R], **settings: Unpack[_Options]) -> Compiled[_P, _R]: ...
@overload
def compile(model: None = None, **settings: Unpack[_Options]) -> _Decorator: ...
def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str = "inductor",
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
    disable: bool = False,
    verify: int | None = None,
) -> Any:
    """A function or module that does what `model` does, and from its third or fourth call does it in native code.

    Forward, backward and an optimizer's step can all be inside, and no state has to be declared. A call that cannot be
    replayed, such as one that branches on `.item()`, runs deferred and warns once; with `fullgraph` it raises. The
    result's `stats` tell what happened. Without `model`, this gives a decorator.

    With `verify=N`, every Nth call is traced instead of replayed, and raises `CaptureError` if it does anything else
    than the replay would have.

    A size that changes between calls is made dynamic, so that one plan serves all its values. With `dynamic=True` all
    sizes are from the start, and with `dynamic=False` none ever is.

    `backend`, `mode` and `options` tune PyTorch's compiler, and are ignored. With `disable`, `model` is given back as
    it is.
    """
    if not isinstance(backend, str):
        raise ArgumentError(f"compile has no custom backends, got {backend!r}")
    if dynamic is not None and type(dynamic) is not bool:
        raise ArgumentError(f"dynamic must be True, False or None, got {dynamic!r}")
    if verify is not None and type(verify) is not int:
        raise ArgumentError(f"verify must be a number of calls or None, got {verify!r}")
    if verify is not None and verify < 1:
        raise ValueRangeError(f"verify must be at least 1, got {verify}")
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, dynamic=dynamic, disable=disable, verify=verify)
    if not callable(model):
        raise ArgumentError(f"compile expects a function or a module, got {type(model).__name__}")
    if disable:
        return model
    if type(model) is CompiledFunction:
        return CompiledFunction(model._function, fullgraph, verify, dynamic)
    return (CompiledModule if is_module(model) else CompiledFunction)(model, fullgraph, verify, dynamic)


def explain(compiled: Any, /, *args: Any, trace: str | os.PathLike[str] | None = None, **kwargs: Any) -> Report:
    """A report on a compiled function or module: where its time goes, what fell back, and why it compiled or did not.

    Alone, it times the plan that has taken the most time, on copies of its state and dummy arguments, and changes
    nothing. Given example arguments, it first calls `compiled` with them until a call runs in native code, at most six
    times, and then times that plan on copies of them. Those calls are real: a training step updates its parameters.

    With `trace`, it also writes a Chrome trace to that path, as `save_trace` on the report does.
    """
    function = compiled._outermost() if type(compiled) is CompiledModule else compiled
    if type(function) is MethodType and type(function.__func__) is CompiledFunction:
        args = (compiled.__self__, *args) if args or kwargs else ()
        function = compiled.__func__
    if explained := getattr(type(function), "_explained", None):  # a compiled graph's
        function = explained(function, bool(args or kwargs))
    if type(function) is not CompiledFunction:
        raise ArgumentError(f"explain expects a result of compile, got {type(compiled).__name__}")
    from rushlight._jit.explanation import report_on  # which loads LLVM

    report = report_on(function, args, kwargs)
    if trace is not None:
        report.save_trace(trace)
    return report
