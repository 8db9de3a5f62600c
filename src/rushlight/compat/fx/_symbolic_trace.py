"""Running a module on proxies. Libraries write their own `Tracer.trace` from the parts here, by these names."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import math
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from types import FunctionType, ModuleType  # noqa: F401
from typing import Any, TypeVar

from rushlight._core.errors import ArgumentError, ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.nn import Module, Parameter, Sequential

from .graph import Graph
from .graph_module import GraphModule
from .node import Node, map_aggregate
from .proxy import Proxy, TraceError, first_proxy

Function = Callable[..., Any]
_Named = TypeVar("_Named", bound=Function | str)

_orig_module_call, _orig_module_getattr = Module.__call__, Module.__getattr__
_WRAPPED: list[tuple[dict[str, Any], str]] = []  # the globals of a module, and a name in it


def compatibility(is_backward_compatible: bool) -> Callable[[Function], Function]:
    """A decorator by which PyTorch marks what it promises to keep. It changes nothing."""
    return lambda function: function


def wrap(fn_or_name: _Named) -> _Named:
    """Make calls of a global or built-in function, from the calling module, one node each. It can be a decorator."""
    _WRAPPED.append((sys._getframe(1).f_globals, fn_or_name if isinstance(fn_or_name, str) else fn_or_name.__name__))
    return fn_or_name


class _Patcher(contextlib.ExitStack):
    """Replaces functions until its block ends."""

    def patch(self, namespace: dict[str, Any], name: str) -> None:
        """Have a function record a call that has a proxy among its arguments."""
        function = namespace[name] if name in namespace else vars(sys.modules["builtins"])[name]

        @functools.wraps(function)
        def recording(*args: Any, **kwargs: Any) -> Any:
            if (proxy := first_proxy((args, kwargs))) is None:
                return function(*args, **kwargs)
            return proxy.tracer.create_proxy("call_function", function, args, kwargs)

        self.callback(*((namespace.__setitem__, name, function) if name in namespace else (namespace.pop, name)))
        namespace[name] = recording

    def patch_method(self, cls: type, name: str, new_fn: Function, deduplicate: bool = True) -> None:
        self.callback(*((setattr, cls, name, vars(cls)[name]) if name in vars(cls) else (delattr, cls, name)))
        setattr(cls, name, new_fn)


def _patch_wrapped_functions(patcher: _Patcher) -> None:
    for namespace, name in {(id(namespace), name): (namespace, name) for namespace, name in _WRAPPED}.values():
        patcher.patch(namespace, name)


def _autowrap_check(patcher: _Patcher, frame_dict: dict[str, Any], function_ids: Collection[int]) -> None:
    for name in [name for name, value in frame_dict.items() if id(value) in function_ids]:
        patcher.patch(frame_dict, name)


def _check_concrete(name: str, given: Any, traced: Any) -> None:
    if given is not traced and (isinstance(given, Tensor) or given != traced):
        raise ValueRangeError(f"this module was traced for {name}={traced!r}, got {given!r}")


class Tracer:
    """Makes a graph. A subclass can say, by `is_leaf_module`, which modules stay whole."""

    root: Module
    graph: Graph
    submodule_paths: dict[Module, str]
    tensor_attrs: dict[Tensor, str]

    def __init__(
        self, autowrap_modules: Iterable[ModuleType] = (math,), autowrap_functions: Iterable[Function] = ()
    ) -> None:
        self._autowrap_search = list(autowrap_modules)
        members = (each for module in self._autowrap_search for name, each in vars(module).items() if name[0] != "_")
        self._autowrap_function_ids = set(map(id, [*filter(callable, members), *autowrap_functions]))

    def is_leaf_module(self, m: Module, module_qualified_name: str) -> bool:
        """Whether a call of the module is one node. It is for the built-in layers, other than `Sequential`."""
        return type(m).__module__.startswith("rushlight.nn.") and not isinstance(m, Sequential)

    def path_of_module(self, mod: Module) -> str:
        """Its dotted name under the root."""
        if mod not in self.submodule_paths:
            raise NameError(f"this {type(mod).__name__} is not a submodule of the module that is traced")
        return self.submodule_paths[mod]

    def create_node(
        self, kind: str, target: Any, args: Any, kwargs: Any, name: str | None = None, type_expr: Any = None
    ) -> Node:
        """Add a node to the graph."""
        return self.graph.create_node(kind, target, args, kwargs, name, type_expr)

    def create_proxy(
        self, kind: str, target: Any, args: Any, kwargs: Any, name: str | None = None, type_expr: Any = None
    ) -> Proxy:
        """Add a node, whose arguments may hold proxies and tensors."""
        node = self.create_node(kind, target, self.create_arg(args), self.create_arg(kwargs), name, type_expr)
        return Proxy(node, self)

    def create_arg(self, a: Any) -> Any:
        """A value as a node holds it: with nodes for its proxies, tensors and modules."""
        return map_aggregate(a, self._as_argument)

    def _as_argument(self, value: Any) -> Any:
        if isinstance(value, Tensor | Module):
            path = self.path_of_module(value) if isinstance(value, Module) else self._path_of_tensor(value)
            return self.create_node("get_attr", path, (), {})
        if not callable(value) and first_proxy(getattr(value, "__dict__", None)) is not None:
            raise TraceError(
                f"a graph cannot hold traced values inside a {type(value).__name__}; use a tuple or a dict"
            )
        return value.node if isinstance(value, Proxy) else value

    def _path_of_tensor(self, tensor: Tensor) -> str:
        """One that the root does not hold becomes an attribute of it."""
        held = itertools.chain(self.root.named_parameters(), self.root.named_buffers())
        path = next((path for path, each in held if each is tensor), None) or self.tensor_attrs.get(tensor)
        if path is None:
            names = (f"_tensor_constant{count}" for count in itertools.count())
            path = self.tensor_attrs[tensor] = next(name for name in names if not hasattr(self.root, name))
            setattr(self.root, path, tensor)
        return path

    def call_module(self, m: Module, forward: Function, args: Any, kwargs: Any) -> Any:
        """Record the call of a leaf, or go inside by calling `forward`."""
        path = self.path_of_module(m)
        return (
            self.create_proxy("call_module", path, args, kwargs)
            if self.is_leaf_module(m, path)
            else forward(*args, **kwargs)
        )

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: dict[str, Proxy]) -> Any:
        """What the traced code gets for a module's attribute: a proxy for a parameter, since its values will change."""
        if not isinstance(attr_val, Parameter):
            return attr_val
        if (path := self._path_of_tensor(attr_val)) not in parameter_proxy_cache:
            parameter_proxy_cache[path] = self.create_proxy("get_attr", path, (), {})
        return parameter_proxy_cache[path]

    def create_args_for_root(
        self, root_fn: Function, is_module: bool, concrete_args: Mapping[str, Any] | None = None
    ) -> tuple[Function, list[Any]]:
        """A function and the arguments that trace it. `*args` and `**kwargs` are empty, and the graph has neither."""
        args: list[Any] = [self.root] if is_module else []
        keywords, concrete = {}, concrete_args or {}
        for each in list(inspect.signature(root_fn).parameters.values())[is_module:]:
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                continue
            default = () if each.default is each.empty else (each.default,)
            annotation = None if each.annotation is each.empty else each.annotation
            value = Proxy(self.create_node("placeholder", each.name, default, {}, type_expr=annotation), self)
            if each.name in concrete:
                self.create_proxy("call_function", _check_concrete, (each.name, value, concrete[each.name]), {})
                value = concrete[each.name]
            if each.kind is each.KEYWORD_ONLY:
                keywords[each.name] = value
            else:
                args.append(value)
        return functools.wraps(root_fn)(functools.partial(root_fn, **keywords)), args

    def trace(self, root: Module | Function, concrete_args: Mapping[str, Any] | None = None) -> Graph:
        """The graph of a module or a function. Meanwhile `Module` is changed for all threads."""
        if not callable(root):
            raise ArgumentError(f"expected a module or a function, got {type(root).__name__}")
        self.root, self.graph = root if isinstance(root, Module) else Module(), Graph()
        self.submodule_paths = {module: path for path, module in self.root.named_modules()}
        self.tensor_attrs = {
            value: f"{path}.{name}".lstrip(".")
            for module, path in self.submodule_paths.items()
            for name, value in vars(module).items()
            if isinstance(value, Tensor)
        }
        entry = root.forward if isinstance(root, Module) else root
        function, args = self.create_args_for_root(entry, False, concrete_args)
        parameters: dict[str, Proxy] = {}

        def wrap_globals_of(function: Function) -> None:
            _autowrap_check(patcher, getattr(function, "__globals__", {}), self._autowrap_function_ids)

        def call(module: Module, /, *args: Any, **kwargs: Any) -> Any:
            wrap_globals_of(module.forward)
            return self.call_module(module, functools.partial(_orig_module_call, module), args, kwargs)

        def read(module: Module, name: str) -> Any:
            return self.getattr(name, _orig_module_getattr(module, name), parameters)

        with _Patcher() as patcher:
            patcher.patch_method(Module, "__call__", call)
            patcher.patch_method(Module, "__getattr__", read)
            _patch_wrapped_functions(patcher)
            wrap_globals_of(entry)
            for searched in self._autowrap_search:
                _autowrap_check(patcher, vars(searched), self._autowrap_function_ids)
            self.create_node("output", "output", (self.create_arg(function(*args)),), {})
        return self.graph


def symbolic_trace(root: Module | Function, concrete_args: Mapping[str, Any] | None = None) -> GraphModule:
    """A module that does what `root` does, and has its graph. `concrete_args` fixes arguments that it branches on."""
    tracer = Tracer()
    graph = tracer.trace(root, concrete_args)
    return GraphModule(tracer.root, graph, getattr(root, "__name__", type(root).__name__))
