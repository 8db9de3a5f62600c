"""Subclasses of Tensor: how one is made, and how it keeps its class through ops."""

from __future__ import annotations

import functools
import inspect
import sys
import threading
from collections.abc import Callable
from typing import Any

from rushlight._core.call_hook import (
    PLAIN_TYPES,
    Function,
    Keywords,
    call_hook,
    hook_users,
    no_override,
)
from rushlight._core.declare import view
from rushlight._core.errors import ArgumentError, UnsupportedError
from rushlight._core.interpreters import Arguments, thread
from rushlight._core.layout import Layout, Size
from rushlight._core.location import user_frame
from rushlight._core.methods import QUERIES, Methods, unhooked_method, wrapped
from rushlight._core.op import Window
from rushlight._core.tensor import Tensor
from rushlight._ops.shape.views import detach

PLAIN_TYPES.update([Tensor, Methods])


@view("_alias(Tensor(a) self) -> Tensor(a)")
def alias(x: Layout) -> Window:
    return x.shape, x.strides, 0


alias.vjp("self")(lambda grad: grad)


def with_class(fresh: Tensor, cls: type[Tensor]) -> Tensor:
    """A tensor that nothing else refers to yet, as one of that class."""
    if not (isinstance(cls, type) and issubclass(cls, Tensor)):
        raise ArgumentError(f"expected Tensor or a subclass of it, got {cls!r}")
    if hasattr(cls, "__torch_dispatch__"):
        raise _no_dispatch(cls)
    try:
        fresh._set_class(cls._subclass or cls)
    except TypeError:  # the class has slots of its own
        return _remade(fresh, cls)
    return fresh


def _remade(fresh: Tensor, cls: type[Tensor]) -> Tensor:
    if fresh._is_wrapper:
        raise UnsupportedError(f"a transform cannot follow a {cls.__name__}, since that class has __slots__")
    made = object.__new__(cls)
    for name in set(Tensor.__slots__) - {"__weakref__"}:
        object.__setattr__(made, name, getattr(fresh, name))
    if thread.observer is not None:
        thread.observer.aliased(made, fresh)
    return made


def _no_dispatch(cls: type[Tensor]) -> UnsupportedError:
    return UnsupportedError(f"{cls.__name__} needs __torch_dispatch__, which Rushlight lacks; use __torch_function__")


@unhooked_method
def as_subclass(self: Tensor, cls: type[Tensor]) -> Tensor:
    """An alias of another class, which keeps the history."""
    return with_class(alias.apply((self,)), cls)


def _make_subclass(cls: type[Tensor], data: Tensor, require_grad: bool = False) -> Tensor:
    """A leaf of that class in the memory of `data`. Subclasses that are written for PyTorch call it in `__new__`."""
    if not isinstance(data, Tensor):
        raise ArgumentError(f"_make_subclass takes a tensor, got {type(data).__name__}")
    leaf = detach.apply((data,))
    return with_class(no_override(Tensor.requires_grad_, (), (leaf, require_grad)), cls)


def _make_wrapper_subclass(cls: type[Tensor], *args: Any, **kwargs: Any) -> Tensor:
    """Raise an error, since a tensor with no memory of its own is of use only with `__torch_dispatch__`."""
    raise _no_dispatch(cls)


def __torch_function__(
    cls: type[Tensor], func: Function, types: Any, args: Arguments = (), kwargs: Keywords | None = None
) -> Any:
    """Call the function as for plain tensors, and give each tensor that it returns this class."""
    if not all(issubclass(cls, each) for each in types):
        return NotImplemented
    result = (_call_once if thread.disabled else no_override)(func, types, args, kwargs)
    return result if func in unconverted_getters() else _converted(result, cls)


_running: set[tuple[int, int]] = set()


def _call_once(func: Function, types: Any, args: Arguments, kwargs: Keywords | None) -> Any:
    """Another library's function, such as PyTorch's, asks again although handlers are off, and would for ever."""
    call = threading.get_ident(), id(func)
    if call in _running:
        name = getattr(func, "__name__", func)
        raise ArgumentError(f"{name} is another library's function, and cannot take a Rushlight tensor")
    _running.add(call)
    try:
        return no_override(func, types, args, kwargs)
    finally:
        _running.discard(call)


@functools.cache
def unconverted_getters() -> list[Function]:
    """Those that give a tensor that exists already, which must keep its identity."""
    return [inspect.getattr_static(Tensor, name).__get__ for name in ("_base", "grad")]


def _converted(result: Any, cls: type[Tensor]) -> Any:
    if isinstance(result, Tensor):
        return result if isinstance(result, cls) else as_subclass(result, cls)
    if not isinstance(result, (tuple, list)) or type(result) is Size:
        return result
    return getattr(result, "_make", type(result))([_converted(each, cls) for each in result])


def _asking(body: Function, shown: Callable[[], Function]) -> Function:
    @functools.wraps(body)
    def ask(*args: Any, **kwargs: Any) -> Any:
        if sys._getframe(1) is not user_frame():  # the library must see the tensor as it is
            return body(*args, **kwargs)
        return call_hook(shown(), body, args, kwargs)

    return ask


@functools.cache
def _asking_queries() -> dict[str, Any]:
    """Tensor's queries, such as `shape` and `size`, in a form that goes through the hook."""
    own = [name for name in vars(Tensor) if not name.startswith("_")]
    members = {name: inspect.getattr_static(Tensor, name) for name in (*own, "__len__", *QUERIES)}
    return {
        name: wrapped(member, _asking, name)
        for name, member in members.items()
        if isinstance(member, property) or inspect.isfunction(member)
    }


def __init_subclass__(cls: type[Tensor], **options: Any) -> None:
    super(Methods, cls).__init_subclass__(**options)
    if cls._is_wrapper and cls._subclass is None:
        PLAIN_TYPES.add(cls)
    elif cls.__torch_function__ is not no_override:  # type: ignore[attr-defined]
        hook_users.add("subclasses")
        for name, asking in _asking_queries().items():
            members = (vars(each).get(name, asking) for each in cls.__mro__)
            own = next(member for member in members if member is not asking)
            setattr(cls, name, asking if own is inspect.getattr_static(Tensor, name) else own)


unhooked_method(staticmethod(_make_subclass))
unhooked_method(staticmethod(_make_wrapper_subclass))
unhooked_method(classmethod(__torch_function__))
unhooked_method(classmethod(__init_subclass__))
