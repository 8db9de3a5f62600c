"""The hook that a call of a public function passes before its arguments are bound.

The call goes to the innermost mode, or else to the `__torch_function__` of an argument, or else through autocast to
the function's body. A handler calls the function again to go on, with its own mode off the stack or with subclasses
disabled. So the body is reached only once nothing is left to ask, and the ops of a composite are seen by none.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

from rushlight._core.device import Device
from rushlight._core.dtypes import DType
from rushlight._core.errors import ArgumentError
from rushlight._core.interpreters import NO_HOOK, Arguments, AutocastPolicy, Disabled, thread, using
from rushlight._core.layout import Size

Function = Callable[..., Any]
Keywords = dict[str, Any]
_F = TypeVar("_F", bound=Function)

hook_users: set[str] = set()
"""Which of "autocast", "modes" and "subclasses" the process has had. Until it has one, a call tests only this."""
PLAIN_TYPES: set[type] = {type(None), type(...), bool, int, float, str, slice, DType, Device, Size}
"""Of arguments that override nothing. Tensor and the library's own subclasses of it are added."""
_LISTS = (tuple, list)


def no_override(func: Function, types: Any, args: Arguments = (), kwargs: Keywords | None = None) -> Any:
    """The `__torch_function__` of a subclass that ops treat as a plain tensor."""
    previous = thread.disabled
    thread.disabled = previous or Disabled.SUBCLASSES  # `using` would cost more than a small op
    try:
        return func(*args, **(kwargs or {}))
    finally:
        thread.disabled = previous


def overrides(value: object) -> bool:
    """Whether the value has a `__torch_function__` for calls to go to."""
    kind = type(value)
    return kind not in PLAIN_TYPES and getattr(kind, "__torch_function__", no_override) is not no_override


def class_of(value: object) -> type:
    """The class as its author knows it, since inside a transform it is mixed with that of the transform's tensors."""
    return getattr(type(value), "_subclass", None) or type(value)


def has_own_handler(value: object) -> bool:
    """Whether its `__torch_function__` is the user's code. The one that Tensor gives only keeps the class."""
    owners = (each for each in class_of(value).__mro__ if "__torch_function__" in vars(each))
    return overrides(value) and next(owners) not in PLAIN_TYPES


def overriding(values: Iterable[Any]) -> list[Any]:
    """The first value of each class that overrides, from left to right, but with a subclass before its parent."""
    found: list[Any] = []
    for value in values:
        if overrides(value) and (kind := class_of(value)) not in (kinds := list(map(class_of, found))):
            found.insert(next((at for at, each in enumerate(kinds) if issubclass(kind, each)), len(found)), value)
    return found


def operands(args: Arguments, kwargs: Keywords) -> list[Any]:
    """The arguments, with the items of each list in its place."""
    found: list[Any] = []
    for arg in (*args, *kwargs.values()):
        found += arg if isinstance(arg, (tuple, list)) else (arg,)
    return found


def is_overridden(args: Arguments, kwargs: Keywords) -> bool:
    """Whether a mode or an argument would be asked about such a call."""
    disabled = thread.disabled
    if thread.modes and disabled != Disabled.ALL:
        return True
    return not disabled and any(map(overrides, operands(args, kwargs)))


def is_intercepted() -> bool:
    """Whether a call must take `call_hook` whatever its arguments."""
    return thread.autocast is not None or thread.modes != ()


def is_hooked(args: Arguments, kwargs: Keywords) -> bool:
    """Whether a call must take `call_hook`. One that fails without it takes it too, in case of a tensor-like object."""
    if thread.autocast is not None or thread.modes:
        return True
    if "subclasses" in hook_users:
        for arg in (*args, *kwargs.values()) if kwargs else args:
            if type(arg) not in PLAIN_TYPES and not (type(arg) in _LISTS and PLAIN_TYPES.issuperset(map(type, arg))):
                return is_overridden(args, kwargs)
    return False


def call_hook(
    func: Function, body: Function, args: Arguments, kwargs: Keywords, policy: AutocastPolicy | None = None
) -> Any:
    """Call the public `func`, whose work `body` does. Only an op has an autocast `policy`."""
    if is_overridden(args, kwargs):
        return call_overrides(func, operands(args, kwargs), args, kwargs)
    autocast = thread.autocast
    return body(*args, **kwargs) if autocast is None or policy is None else autocast.call(policy, body, args, kwargs)


def call_overrides(func: Function, relevant: Iterable[Any], args: Arguments, kwargs: Keywords) -> Any:
    """The first answer that the innermost mode or one of the `relevant` arguments gives."""
    modes = () if thread.disabled == Disabled.ALL else thread.modes
    found = [] if thread.disabled else overriding(relevant)
    types = tuple(map(class_of, found))
    if thread.observer is not None:
        for owner in (*modes, *filter(has_own_handler, found)):
            thread.observer.unreplayable(f"it goes through the __torch_function__ of {type(owner).__name__}")
    if modes:
        with using(modes=modes[:-1]):
            if (result := modes[-1].__torch_function__(func, types, args, kwargs)) is not NotImplemented:
                return result
    for value in found:
        if (result := value.__torch_function__(func, types, args, kwargs)) is not NotImplemented:
            return result
    name, names = getattr(func, "__name__", func), ", ".join(kind.__name__ for kind in (*map(type, modes[-1:]), *types))
    raise ArgumentError(f"no implementation found for '{name}': __torch_function__ gave NotImplemented for [{names}]")


def overridable(body: _F, shown: Callable[[], Function] | None = None) -> _F:
    """A function with no schema, behind the hook. Handlers are given the result, or else what `shown` returns."""

    @functools.wraps(body)
    def function(*args: Any, **kwargs: Any) -> Any:
        if not (hook_users and is_hooked(args, kwargs)):
            try:
                return body(*args, **kwargs) if kwargs else body(*args)
            except Exception:
                if not is_overridden(args, kwargs):
                    raise
        return call_hook(function if shown is None else shown(), body, args, kwargs)

    return cast(_F, function)


def seen_by_modes(body: _F) -> _F:
    """A function that modes may override, but that takes a subclass as mere data."""

    @functools.wraps(body)
    def function(*args: Any, **kwargs: Any) -> Any:
        if not hook_users:
            return body(*args, **kwargs)
        if is_overridden((), {}):
            return call_overrides(function, (), args, kwargs)
        return no_override(body, (), args, kwargs)

    return cast(_F, function)


def unhooked() -> AbstractContextManager[None]:
    """A context for ops that the library calls outside any public function, as a derivative does."""
    return using(**NO_HOOK)


def hook_settings() -> dict[str, Any]:
    """The fields of this thread that the hook reads, for `using` to put back when a call is repeated later."""
    return {name: getattr(thread, name) for name in NO_HOOK}
