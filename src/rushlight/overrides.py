"""`__torch_function__`: modes, and letting a function of one's own be overridden as the library's are."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, Self

from rushlight._core import observers
from rushlight._core.call_hook import Function, Keywords, call_overrides, hook_users, is_overridden, overrides
from rushlight._core.interpreters import Arguments, Disabled, thread
from rushlight._core.registry import FUNCTIONS
from rushlight._core.tensor import Tensor
from rushlight._ops.tensor.subclasses import unconverted_getters
from rushlight._torch_names import alias_of

_NAMESPACES = ("", ".nn.functional", ".linalg", ".fft", ".special")


class TorchFunctionMode:
    """A context in which each call on this thread goes to `__torch_function__`, whatever its arguments are.

    The mode is off while that method runs, so calling `func` there goes on to the enclosing mode, or to the function.
    """

    def __torch_function__(
        self, func: Function, types: tuple[type, ...], args: Arguments = (), kwargs: Keywords | None = None
    ) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __torch_function__")

    def __enter__(self) -> Self:
        observers.unreplayable(f"it enters the mode {type(self).__name__}")
        hook_users.add("modes")
        thread.modes += (self,)
        return self

    def __exit__(self, *exception: object) -> None:
        thread.modes = thread.modes[:-1]


class BaseTorchFunctionMode(TorchFunctionMode):
    """A mode that changes nothing."""

    def __torch_function__(
        self, func: Function, types: tuple[type, ...], args: Arguments = (), kwargs: Keywords | None = None
    ) -> Any:
        return func(*args, **(kwargs or {}))


def has_torch_function(relevant_args: Iterable[Any], /) -> bool:
    """Whether a mode is on, or one of these has a `__torch_function__` to ask. Plain tensors and parameters do not."""
    return is_overridden((), {}) or (thread.disabled == Disabled.NONE and any(map(overrides, relevant_args)))


def has_torch_function_unary(relevant_arg: Any, /) -> bool:
    """`has_torch_function` of one value."""
    return has_torch_function((relevant_arg,))


def has_torch_function_variadic(*relevant_args: Any) -> bool:
    """`has_torch_function` of the arguments."""
    return has_torch_function(relevant_args)


def handle_torch_function(public_api: Function, relevant_args: Iterable[Any], /, *args: Any, **kwargs: Any) -> Any:
    """Hand a call of `public_api` to the innermost mode, or else to the `__torch_function__` of `relevant_args`."""
    return call_overrides(public_api, relevant_args, args, kwargs)


def wrap_torch_function(dispatcher: Callable[..., Iterable[Any]]) -> Callable[[Function], Function]:
    """A decorator that makes a function overridable. `dispatcher` takes its arguments, and gives those to ask."""

    def decorate(body: Function) -> Function:
        @functools.wraps(body)
        def function(*args: Any, **kwargs: Any) -> Any:
            relevant = tuple(dispatcher(*args, **kwargs))
            if has_torch_function(relevant):
                return call_overrides(function, relevant, args, kwargs)
            return body(*args, **kwargs)

        return function

    return decorate


def is_tensor_like(inp: object) -> bool:
    """Whether it is a tensor, or of a class with `__torch_function__`."""
    return hasattr(type(inp), "__torch_function__")


def get_default_nowrap_functions() -> set[Function]:
    """The getters whose results `Tensor.__torch_function__` leaves in their own class."""
    return set(unconverted_getters())


def get_overridable_functions() -> dict[Any, list[Function]]:
    """The ops and methods that handlers are given, by the module or class that has them."""
    ops = {function for by_name in FUNCTIONS.values() for function in by_name.values()}
    found: dict[Any, list[Function]] = {Tensor: list(_member_names())}
    for module in _modules():
        found[module] = [each for each in vars(module).values() if inspect.isfunction(each) and each in ops]
    return found


def is_tensor_method_or_property(func: Function) -> bool:
    """Whether a handler's `func` is a method of Tensor, or the getter of a property."""
    return func in _member_names()


def resolve_name(f: Function) -> str | None:
    """The name that a handler's `func` has in PyTorch, such as "torch.Tensor.add", or None if it has none."""
    return _function_names().get(f) or _member_names().get(f)


def _modules() -> list[ModuleType]:
    return [importlib.import_module(f"rushlight{namespace}") for namespace in _NAMESPACES]


@functools.cache
def _member_names() -> dict[Function, str]:
    names: dict[Function, str] = {}
    for name, member in inspect.getmembers_static(Tensor):
        if isinstance(member, property):
            names[member.__get__] = f"torch.Tensor.{name}.__get__"
        elif inspect.isfunction(member):
            names[member] = f"torch.Tensor.{name}"
    return names


@functools.cache
def _function_names() -> dict[Function, str]:
    return {
        function: f"{alias_of(module.__name__)}.{name}"
        for module in reversed(_modules())
        for name, function in vars(module).items()
        if inspect.isfunction(function) and function not in _member_names()
    }
