"""The base of all layers and models.

A compiled function trusts a module for as long as no restructuring is reported, so every method that changes one
calls `guards.restructure` first.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from rushlight._core import dtypes, guards
from rushlight._core.errors import UnsupportedError
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight.autograd import no_grad
from rushlight.autograd._requests import reset_grad
from rushlight.nn._hooks import Hook, RemovableHandle, add_hook, call_with_hooks
from rushlight.nn._state import EXTRA_STATE, IncompatibleKeys, load_own, load_tree, saved_tensors
from rushlight.nn.parameter import Parameter

_TABLES = ("_parameters", "_buffers", "_modules")


class Module:
    """A function with state. Subclass it, assign parameters and other modules in `__init__`, and define `forward`."""

    # The collections whose changes are reported. Compiled functions know a module by this attribute.
    _reported_tables = (*_TABLES, "_forward_pre_hooks", "_forward_hooks", "_hooks_with_kwargs")

    training: bool
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]
    _forward_pre_hooks: dict[int, Hook]
    _forward_hooks: dict[int, Hook]
    _hooks_with_kwargs: dict[int, bool]

    def __init__(self) -> None:
        if "_parameters" in vars(self):
            guards.restructure(self, "__init__")
        tables = (*_TABLES, "_forward_pre_hooks", "_forward_hooks", "_hooks_with_kwargs")
        vars(self).update({table: {} for table in tables}, training=True, _non_persistent_buffers_set=set())

    def _forward_undefined(self, *args: Any, **kwargs: Any) -> Any:
        """What a call computes. Call the module itself rather than this, so that hooks run."""
        raise NotImplementedError(f"{type(self).__name__} defines no forward method")

    forward: Callable[..., Any] = _forward_undefined

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._forward_pre_hooks or self._forward_hooks:
            return call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        state = self.__dict__
        for table in _TABLES:
            if table in state and name in state[table]:
                return state[table][name]
        advice = "" if "_parameters" in state else "; call super().__init__() first"
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'{advice}", name=name, obj=self)

    def __setattr__(self, name: str, value: Any) -> None:
        table = self._table_of(name)
        if isinstance(value, Parameter) or table == "_parameters":
            self._enter("_parameters", name, value, Parameter, displace=True)
        elif isinstance(value, Module) or table == "_modules":
            self._enter("_modules", name, value, Module, displace=True)
        elif table == "_buffers":
            self._enter("_buffers", name, value, Tensor, displace=True)
        else:
            if name not in self.__dict__ or self.__dict__[name] is not value:
                guards.restructure(self, name)
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        guards.restructure(self, name)
        if table := self._table_of(name):
            del self.__dict__[table][name]
            self._non_persistent_buffers_set.discard(name)
        else:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        names = [*super().__dir__(), *self._parameters, *self._buffers, *self._modules]
        return sorted(name for name in names if not name[0].isdigit())

    def _table_of(self, name: str) -> str | None:
        return next((table for table in _TABLES if name in self.__dict__.get(table, ())), None)

    def _enter(self, table: str, name: str, value: Any, kind: type, displace: bool = False) -> None:
        """Put a parameter, buffer or child in its table. With `displace` it may take another attribute's name."""
        entries = getattr(self, table)
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a name must not be empty or contain a dot, got {name!r}")
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"'{name}' must be a {kind.__name__} or None, got {type(value).__name__}")
        if name in entries and entries[name] is value:
            return  # the assignment that ends `self.total += x`
        if name not in entries:
            if displace and (name in self.__dict__ or self._table_of(name)):
                Module.__delattr__(self, name)
            if not (displace and kind is Module) and hasattr(self, name):
                raise KeyError(f"{type(self).__name__} already has an attribute '{name}'")
        guards.restructure(self, name)
        entries[name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves the name, and is left out of `parameters()` and the state dict."""
        self._enter("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is state but is not learned. Only a `persistent` one is in the state dict."""
        self._enter("_buffers", name, tensor, Tensor)
        if bool(persistent) == (name in self._non_persistent_buffers_set):
            guards.restructure(self, name)
            self._non_persistent_buffers_set.symmetric_difference_update([name])

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child."""
        self._enter("_modules", name, module, Module)

    register_module = add_module

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. A result other than None replaces the arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and replaces both with a pair.
        """
        return add_hook(self, "_forward_pre_hooks", hook, prepend, with_kwargs)

    def register_forward_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. A result other than None replaces the output.

        With `with_kwargs` it is `hook(module, args, kwargs, output)`.
        """
        if always_call:
            raise UnsupportedError("always_call=True is not supported: hooks do not run after forward has raised")
        return add_hook(self, "_forward_hooks", hook, prepend, with_kwargs)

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
                yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

    def _named_tensors(self, table: str, prefix: str, recurse: bool, unique: bool) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, module in self.named_modules(None, prefix, unique) if recurse else [(prefix, self)]:
            for name, tensor in getattr(module, table).items():
                if tensor is not None and not (unique and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield _joined(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter with its dotted path. A tied one comes once, under its first."""
        return self._named_tensors("_parameters", prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Each buffer with its dotted path."""
        return self._named_tensors("_buffers", prefix, recurse, remove_duplicate)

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

    def state_dict(self, *, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> dict[str, Any]:
        """All parameters and persistent buffers by dotted path. They share memory with the module's own."""
        state = OrderedDict() if destination is None else destination
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy values in, or with `assign` take the tensors themselves. With `strict` the keys must match exactly."""
        return load_tree(self, state_dict, strict, assign)

    # Models written for PyTorch override these two, so they have its names and signatures.
    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name, tensor in saved_tensors(self):
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if hasattr(self, "get_extra_state"):
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        keys = IncompatibleKeys(missing_keys, unexpected_keys) if strict else IncompatibleKeys([], [])
        load_own(self, state_dict, prefix, local_metadata.get("assign_to_params_buffers", False), keys, error_msgs)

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
        """Convert the floating-point parameters and buffers in place. The arguments are those of `Tensor.to`."""
        memory_format = kwargs.pop("memory_format", None)
        # Trying it on one number reports a bad argument before anything changes.
        dtype = full((), 0, dtypes.float32).to(*args, **kwargs).dtype
        if not dtype.is_floating_point:
            raise TypeError(f"a module can be converted only to a floating-point dtype, got {dtype}")

        def convert(tensor: Tensor) -> Tensor:
            if memory_format is not None and tensor.ndim == 4:
                tensor = tensor.to(memory_format=memory_format)
            return tensor.to(*args, **kwargs) if tensor.dtype.is_floating_point else tensor

        return self._apply(convert)

    def _apply(self, convert: Callable[[Tensor], Tensor]) -> Self:
        """Parameters stay the same objects, so that optimizers and tied weights still refer to them."""
        for child in self.children():
            child._apply(convert)
        with no_grad():
            for parameter in self.parameters(recurse=False):
                parameter.data = convert(parameter)
                if parameter.grad is not None:
                    parameter.grad = convert(parameter.grad)
        for name, buffer in self._buffers.items():
            if buffer is not None:
                setattr(self, name, convert(buffer))
        return self

    def cpu(self) -> Self:
        """The module itself, since tensors live only on the CPU."""
        return self

    def cuda(self, device: Any = None) -> Self:
        """Raises, since tensors live only on the CPU."""
        return self.to("cuda")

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

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        lines = [*self.extra_repr().splitlines(), *self._child_lines()]
        if len(lines) <= 1 and not self._modules:
            return f"{type(self).__name__}({''.join(lines)})"
        body = "\n".join(lines).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def settings(module: Module, *names: str) -> str:
    """Attributes as `name=value`, for `extra_repr`."""
    return ", ".join(f"{name}={getattr(module, name)!r}" for name in names)
