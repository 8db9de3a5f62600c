"""The base of all layers and models."""

from __future__ import annotations

import builtins
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, Self

from rushlight._core import dtypes, observers
from rushlight._core.device import META, MemoryFormat
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight._ops.tensor.creation import empty_like
from rushlight.autograd import no_grad
from rushlight.autograd._requests import reset_grad
from rushlight.nn._hooks import (  # noqa: F401  (PyTorch has the global hooks here)
    CALL_TABLES,
    Hookable,
    register_module_forward_hook,
    register_module_forward_pre_hook,
    register_module_full_backward_hook,
    register_module_full_backward_pre_hook,
)
from rushlight.nn._state import EXTRA_STATE as _EXTRA_STATE_KEY_SUFFIX  # noqa: F401
from rushlight.nn._state import STATE_TABLES, Stateful, _IncompatibleKeys, _WrappedHook
from rushlight.nn.parameter import Buffer, Parameter

__all__ = ["Module"]

_IncompatibleKeys.__module__ = _WrappedHook.__module__ = __name__  # where PyTorch's pickles have them

_TABLES = ("_parameters", "_buffers", "_modules")
_NOTHING: Mapping[str, Any] = MappingProxyType({})


def _blank_state() -> dict[str, Any]:
    """The attributes of PyTorch's `Module`, so that either library can use the other's pickles."""
    state: dict[str, Any] = {"training": True, "_non_persistent_buffers_set": set(), "_is_full_backward_hook": None}
    return state | {table: {} for table in _TABLES} | {table: OrderedDict() for table in CALL_TABLES + STATE_TABLES}


class Module(Hookable, Stateful):
    """A function with state. Subclass it, assign parameters and other modules in `__init__`, and define `forward`."""

    call_super_init = False
    """Whether `__init__` goes on to the next class in the method resolution order."""
    training: bool

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__} takes no arguments, got {len(args) + len(kwargs)}")
        vars(self).update(_blank_state())
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def _forward_undefined(self, *args: Any, **kwargs: Any) -> Any:
        """What a call computes. Call the module itself rather than this, so that hooks run."""
        raise NotImplementedError(f"{type(self).__name__} defines no forward method")

    forward: Callable[..., Any] = _forward_undefined

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled_call_impl"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle lacks some tables, and has one for the hooks that take keywords."""
        vars(self).update(_blank_state() | state)
        for id in vars(self).pop("_hooks_with_kwargs", ()):
            table = "_forward_hooks" if id in self._forward_hooks else "_forward_pre_hooks"
            vars(self)[f"{table}_with_kwargs"][id] = True

    def __getattr__(self, name: str) -> Any:
        state = self.__dict__
        for table in _TABLES:
            if name in (entries := state.get(table, _NOTHING)):
                return entries[name]
        advice = "" if "_parameters" in state else "; call super().__init__() first"
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'{advice}", name=name, obj=self)

    def __setattr__(self, name: str, value: Any) -> None:
        table = self._table_of(name)
        if table is None and not isinstance(value, (Tensor, Module)):
            super().__setattr__(name, value)
        elif isinstance(value, Parameter) or table == "_parameters":
            if table != "_parameters" and (table or name in self.__dict__):
                Module.__delattr__(self, name)
            self.register_parameter(name, value)  # which libraries replace, to build a model without memory
        elif isinstance(value, Module) or table == "_modules":
            self._enter("_modules", name, value, Module, displace=True)
        elif isinstance(value, Buffer):
            self._enter("_buffers", name, value, Tensor, displace=True)
            self.register_buffer(name, self._buffers[name], vars(value)["persistent"])
        elif table == "_buffers":
            self._enter("_buffers", name, value, Tensor, displace=True)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if table := self._table_of(name):
            del self.__dict__[table][name]
            self._non_persistent_buffers_set.discard(name)
        else:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        names = {name for name in super().__dir__() if type(getattr(type(self), name, None)) is not _Registered}
        names.update(vars(self), self._parameters, self._buffers, self._modules)
        return sorted(name for name in names if not name[0].isdigit())

    def _table_of(self, name: str) -> str | None:
        state = self.__dict__
        for table in _TABLES:
            if name in state.get(table, _NOTHING):
                return table
        return None

    def _enter(self, table: str, name: str, value: Any, kind: builtins.type, displace: bool = False) -> None:
        """Put a parameter, buffer or child in its table. With `displace` it may take another attribute's name."""
        entries = getattr(self, table)
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a name must not be empty or contain a dot, got {name!r}")
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"'{name}' must be a {kind.__name__} or None, got {type(value).__name__}")
        if name not in entries:
            if displace and (name in self.__dict__ or self._table_of(name)):
                Module.__delattr__(self, name)
            if not (displace and kind is Module) and hasattr(self, name):
                raise KeyError(f"{type(self).__name__} already has an attribute '{name}'")
        entries[name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves the name, and is left out of `parameters()` and the state dict."""
        self._enter("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is state but is not learned. Only a `persistent` one is in the state dict."""
        self._enter("_buffers", name, tensor, Tensor)
        if bool(persistent) == (name in self._non_persistent_buffers_set):
            self._non_persistent_buffers_set.symmetric_difference_update([name])

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child."""
        self._enter("_modules", name, module, Module)

    register_module = add_module

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Each direct child once, with its name."""
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, parents first, with their dotted paths. Those in `memo` are skipped."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, f"{prefix}.{name}" if prefix else name, remove_duplicate)

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, module in self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]:
            for name, member in get_members_fn(module):
                if member is not None and not (remove_duplicate and id(member) in seen):
                    seen.add(id(member))
                    yield f"{path}.{name}" if path else name, member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter with its dotted path. A tied one comes once, under its first."""
        return self._named_members(lambda module: module._parameters.items(), prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Each buffer with its dotted path."""
        return self._named_members(lambda module: module._buffers.items(), prefix, recurse, remove_duplicate)

    def children(self) -> Iterator[Module]:
        """Each direct child once."""
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator[Module]:
        """This module and all below it, each once."""
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path."""
        return self._find(target, "_modules") if target else self

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put a module at a dotted path whose parent exists. With `strict` it must replace one."""
        if not target or not isinstance(module, Module):
            raise ValueError(f"expected a path and a Module, got {target!r} and {type(module).__name__}")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        return self._find(target, "_parameters")

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        return self._find(target, "_buffers")

    def _find(self, target: str, table: str) -> Any:
        path, _, name = target.rpartition(".")
        found = getattr(self.get_submodule(path), table).get(name)
        if found is None:
            raise AttributeError(f"{type(self).__name__} has no '{target}' among its {table[1:]}")
        return found

    def train(self, mode: bool = True) -> Self:
        """Put this module and all below it in training mode, which dropout and batch norm heed."""
        if not isinstance(mode, bool):
            raise ValueError(f"the training mode must be a bool, got {type(mode).__name__}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Call `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze all parameters."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients of all parameters, or fill them with zeros. A "write" buffer is always filled."""
        for parameter in self.parameters():
            reset_grad(parameter, set_to_none)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Move the parameters and buffers, and convert the floating-point ones. The arguments are `Tensor.to`'s."""
        memory_format = kwargs.pop("memory_format", None)
        # Trying it on one number reports a bad argument before anything changes.
        tried = full((), 0, dtypes.float32).to(*args, **kwargs)
        dtype, first = tried.dtype, args[0] if args else kwargs.get("device", kwargs.get("other"))
        device = None if first is None or isinstance(first, (dtypes.DType, type)) else tried.device
        if not (dtype.is_floating_point or dtype.is_complex):
            raise TypeError(f"a module can be converted only to a floating-point or complex dtype, got {dtype}")

        def convert(tensor: Tensor) -> Tensor:
            if memory_format is not None and tensor.ndim == (
                5 if memory_format is MemoryFormat.channels_last_3d else 4
            ):
                tensor = tensor.to(memory_format=memory_format)
            return tensor.to(*args, **kwargs) if tensor.dtype._is_inexact else tensor.to(device)

        return self._apply(convert)

    def type(self, dst_type: Any) -> Self:
        """Convert all parameters and buffers, integer ones too, as `Tensor.type` does."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def to_empty(self, *, device: Any, recurse: bool = True) -> Self:
        """Give the parameters and buffers new memory, whose contents are undefined."""
        return self._apply(lambda tensor: empty_like(tensor, device=device), recurse)

    def share_memory(self) -> Self:
        """Call `share_memory_` on all parameters and buffers."""
        return self._apply(lambda tensor: tensor.share_memory_())

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Parameters stay the same objects, for optimizers and tied weights, unless they go to or from meta."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        with no_grad():
            for name, parameter in self.named_parameters(recurse=False, remove_duplicate=False):
                data, grad = fn(parameter), parameter.grad
                if (data.device is META) == (parameter.device is META):
                    parameter.data = data
                else:
                    parameter = self._parameters[name] = Parameter(data, parameter.requires_grad)
                if grad is not None:
                    parameter.grad = fn(grad)
        for name, buffer in self._buffers.items():
            if buffer is not None:
                setattr(self, name, fn(buffer))
        return self

    def cpu(self) -> Self:
        """The same as `to("cpu")`."""
        return self.to("cpu")

    def cuda(self, device: Any = None) -> Self:
        """The same as `to("cuda")`, which needs a back end for that device."""
        return self.to("cuda" if device is None else device)

    def half(self) -> Self:
        """The same as `to(float16)`."""
        return self.to(dtypes.float16)

    def bfloat16(self) -> Self:
        """The same as `to(bfloat16)`."""
        return self.to(dtypes.bfloat16)

    def float(self) -> Self:
        """The same as `to(float32)`."""
        return self.to(dtypes.float32)

    def double(self) -> Self:
        """The same as `to(float64)`."""
        return self.to(dtypes.float64)

    def extra_repr(self) -> str:
        """The settings to show between the parentheses of the module's repr."""
        return ""

    def _get_name(self) -> str:
        return type(self).__name__

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        lines = [*self.extra_repr().splitlines(), *self._child_lines()]
        if len(lines) <= 1 and not self._modules:
            return f"{self._get_name()}({''.join(lines)})"
        body = "\n".join(lines).replace("\n", "\n  ")
        return f"{self._get_name()}(\n  {body}\n)"


_plain_getattr = Module.__getattr__


class _Registered:
    """Reads what a layer has registered ahead of `__getattr__`, which Python reaches only by raising an error.

    It gives way to an attribute of the instance, and to any other `__getattr__` than `Module`'s own.
    """

    def __init__(self, is_buffer: bool, is_module: bool) -> None:
        self._is_buffer, self._is_module = is_buffer, is_module

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, module: Module | None, owner: Any = None) -> Any:
        if module is None:
            return self
        try:
            if type(module).__getattr__ is _plain_getattr:  # the tables are named here, where `compile` will look
                table = "_buffers" if self._is_buffer else "_modules" if self._is_module else "_parameters"
                return module.__dict__[table][self._name]
        except KeyError:
            pass
        raise AttributeError(self._name)  # which sends Python on to `__getattr__`


def registered(*, buffer: bool = False, module: bool = False) -> Any:
    """Declare in a layer's class a parameter, a buffer or a module that its `forward` reads."""
    return _Registered(buffer, module)


def settings(module: Module, *names: str) -> str:
    """Attributes as `name=value`, for `extra_repr`."""
    return ", ".join(f"{name}={getattr(module, name)!r}" for name in names)


observers.MODULE_CLASSES.append(Module)
observers.MODULE_CALLS += Module.__call__.__code__, Module._call_impl.__code__
observers.BASE_CLASS_MODULES.update([__name__, Hookable.__module__])
