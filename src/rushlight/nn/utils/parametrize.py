"""Making a module's tensor a function of what is learned, such as a symmetric or a positive version of it."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, TypeVar

from rushlight._core import observers
from rushlight._core.interpreters import thread
from rushlight._core.tensor import Tensor
from rushlight.autograd import no_grad
from rushlight.nn.modules.container import ModuleDict, ModuleList
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

Layer = TypeVar("Layer", bound=Module)

# For each open `cached` block: whether it began outside any compiled function, and what it has computed.
_caches: list[tuple[bool, dict[ParametrizationList, Tensor]]] = []


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Within this block each parametrized tensor is computed once, however often it is read."""
    _caches.append((thread.observer is None, {}))
    try:
        yield
    finally:
        _caches.pop()


def _is_cached_from_outside() -> bool:
    return bool(_caches) and _caches[0][0]


class ParametrizationList(ModuleList):
    """The functions that give one tensor, in order, and what they start from: `original`, or `original0` and so on."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("a ParametrizationList needs at least one module")
        super().__init__(modules)
        self.unsafe = unsafe
        expected, start = original.detach(), self._inverse(original)
        self.is_tensor = isinstance(start, Tensor)
        self.ntensors = 1 if self.is_tensor else len(start)
        is_learned = isinstance(original, Parameter)
        register: Any = self.register_parameter if is_learned else self.register_buffer
        if self.is_tensor:
            original.data = start.detach()  # the same object, so that an optimizer keeps it
            register("original", original)
        else:
            for name, part in zip(self._names(), start, strict=True):
                register(name, Parameter(part, original.requires_grad) if is_learned else part)
        try:
            if not unsafe:
                _check_alike(self(), expected)
        except BaseException:
            original.data = expected
            raise

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{index}" for index in range(self.ntensors)]

    @no_grad()
    def _inverse(self, value: Any, required: bool = False) -> Any:
        """Unless it is `required`, a missing inverse is taken to be the identity."""
        for module in reversed(list(self)):
            if hasattr(module, "right_inverse"):
                with contextlib.suppress(*([] if required else [NotImplementedError])):
                    value = module.right_inverse(value)
            elif required:
                raise RuntimeError(f"a parametrized tensor cannot be set: {type(module).__name__} has no right_inverse")
        if not all(isinstance(part, Tensor) for part in (value if isinstance(value, Sequence) else [value])):
            raise ValueError(f"right_inverse must give a tensor or a sequence of them, got {type(value).__name__}")
        return value

    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that the functions give `value`."""
        start = self._inverse(value, required=True)
        parts = [start] if isinstance(start, Tensor) else start
        if len(parts) != self.ntensors:
            raise ValueError(f"right_inverse must give {self.ntensors} tensors, got {len(parts)}")
        for name, part in zip(self._names(), parts, strict=True):
            getattr(self, name).data = part.detach()

    def forward(self) -> Tensor:
        first, *others = self
        value = first(*(getattr(self, name) for name in self._names()))
        for module in others:
            value = module(value)
        return value


def _check_alike(got: Any, expected: Tensor) -> None:
    if not isinstance(got, Tensor):
        raise ValueError(f"a parametrization must give a tensor, got {type(got).__name__}")
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        raise ValueError(f"a parametrization changed {expected._layout} to {got._layout}; pass unsafe=True to allow it")


def _computed(name: str) -> property:
    def read(module: Module) -> Tensor:
        functions = module.parametrizations[name]
        if observers.choice(_is_cached_from_outside):
            observers.unreplayable("it runs inside parametrize.cached(); open that block inside the function")
        if not _caches:
            return functions()
        known = _caches[0][1]
        if functions not in known:
            known[functions] = functions()
        return known[functions]

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


def _refuse_pickling(module: Module) -> NoReturn:
    raise RuntimeError("a parametrized module cannot be pickled whole; save its state_dict()")


def _deep_copy(module: Module, memo: dict[int, Any]) -> Module:
    clone = memo[id(module)] = object.__new__(type(module))
    vars(clone).update(copy.deepcopy(Module.__getstate__(module), memo))
    return clone


def _update_class(module: Module, base: type) -> None:
    """Give the module a class with a property for each tensor. It is a new one, since copies share the old."""
    if not module.parametrizations:
        del module.parametrizations
        module.__class__ = base
        return
    members: dict[str, Any] = {name: _computed(name) for name in module.parametrizations}
    members |= {"__module__": base.__module__, "__getstate__": _refuse_pickling}
    members |= {} if hasattr(base, "__deepcopy__") else {"__deepcopy__": _deep_copy}
    module.__class__ = type(f"Parametrized{base.__name__}", (base,), members)


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor is, or without a name whether any is."""
    table = getattr(module, "parametrizations", None)
    return isinstance(table, ModuleDict) and (len(table) > 0 if tensor_name is None else tensor_name in table)


def type_before_parametrizations(module: Module) -> type:
    """The class that the module was made with."""
    return module.__class__.__bases__[0] if is_parametrized(module) else module.__class__  # also of a compiled one


def register_parametrization(
    module: Layer, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> Layer:
    """From now on, reading the parameter or buffer gives `parametrization` of it, and setting it calls `right_inverse`.

    The tensor itself moves to `module.parametrizations[tensor_name].original`. Unless `unsafe`, the function is tried
    once, and must keep the shape and dtype.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            current = getattr(module, tensor_name)
            _check_alike(parametrization(current), current)
        module.parametrizations[tensor_name].append(parametrization).unsafe |= unsafe
        return module
    original = (module._parameters | module._buffers).get(tensor_name)
    if original is None:
        raise ValueError(f"this {type(module).__name__} has no parameter or buffer '{tensor_name}'")
    functions, base = ParametrizationList([parametrization], original, unsafe), type_before_parametrizations(module)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = functions
    _update_class(module, base)
    return module


def remove_parametrizations(module: Layer, tensor_name: str, leave_parametrized: bool = True) -> Layer:
    """Make it a plain tensor again: with its current value, or unless `leave_parametrized` with the original's."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"this {type(module).__name__} has no parametrization of '{tensor_name}'")
    functions, base = module.parametrizations[tensor_name], type_before_parametrizations(module)
    if functions.is_tensor:
        tensor = functions.original
        if leave_parametrized:
            tensor.data = getattr(module, tensor_name).detach()
    elif leave_parametrized:
        tensor = getattr(module, tensor_name).detach()
        if isinstance(functions.original0, Parameter):
            tensor = Parameter(tensor, functions.original0.requires_grad)
    else:
        raise ValueError(f"'{tensor_name}' is made from several tensors, so it needs leave_parametrized=True")
    del module.parametrizations[tensor_name]
    _update_class(module, base)
    register: Any = module.register_parameter if isinstance(tensor, Parameter) else module.register_buffer
    register(tensor_name, tensor)
    return module
