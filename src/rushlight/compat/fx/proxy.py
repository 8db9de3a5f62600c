"""What a traced function is given in place of its arguments."""

from __future__ import annotations

import dis
import functools
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from rushlight._core.call_hook import Keywords

from .node import Node, map_aggregate


class TraceError(ValueError):
    """A traced function needed a value, which a proxy does not have."""


def first_proxy(arguments: Any) -> Proxy | None:
    leaves: list[Any] = []
    map_aggregate(arguments, leaves.append)
    return next((each for each in leaves if isinstance(each, Proxy)), None)


class Proxy:
    """The result of a node. Whatever is done with it adds a node to its tracer's graph."""

    def __init__(self, node: Node, tracer: Any) -> None:
        self.node, self.tracer = node, tracer

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Keywords | None = None) -> Proxy:
        proxy = first_proxy((args, kwargs))
        assert proxy is not None
        owner, _, name = getattr(func, "__qualname__", "").rpartition(".")
        kind, target = ("call_method", name) if owner == "Tensor" else ("call_function", func)
        return proxy.tracer.create_proxy(kind, target, args, kwargs or {})

    def __getattr__(self, name: str) -> Attribute:
        if name.startswith("__") or name in ("node", "tracer"):
            raise AttributeError(name)
        return Attribute(self, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Proxy:
        return self.tracer.create_proxy("call_method", "__call__", (self, *args), kwargs)

    def __iter__(self) -> Iterator[Proxy]:
        """Only an assignment such as `a, b = x.shape` tells how many items there are."""
        frame = sys._getframe(1)
        opcode, count = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
        if dis.opname[opcode] != "UNPACK_SEQUENCE":
            self._refuse("iterate over")
        return (self[index] for index in range(count))  # type: ignore[index]

    def _refuse(self, action: str) -> NoReturn:
        raise TraceError(
            f"symbolic tracing cannot {action} {self}, which has no value; move this into an fx.wrap function"
        )

    def __bool__(self) -> bool:
        self._refuse("branch on")

    def __len__(self) -> int:
        self._refuse("take the length of")

    def __repr__(self) -> str:
        return f"Proxy({self.node.name})"


class Attribute(Proxy):
    """It gets a node only if it is used as a value, since a call of it is one node for the method."""

    def __init__(self, root: Proxy, attr: str) -> None:
        self.root, self.attr, self.tracer = root, attr, root.tracer

    @functools.cached_property
    def node(self) -> Node:  # type: ignore[override]
        return self.tracer.create_proxy("call_function", getattr, (self.root, self.attr), {}).node

    def __call__(self, *args: Any, **kwargs: Any) -> Proxy:
        return self.tracer.create_proxy("call_method", self.attr, (self.root, *args), kwargs)


def _recording(function: Callable[..., Any], step: int) -> Callable[..., Proxy]:
    return lambda *operands: operands[0].tracer.create_proxy("call_function", function, operands[::step], {})


_REFLECTED = (
    "add",
    "sub",
    "mul",
    "matmul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
)
for _name in (*_REFLECTED, "eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert", "getitem"):
    setattr(Proxy, f"__{_name}__", _recording(getattr(operator, f"__{_name}__"), 1))
for _name in _REFLECTED:
    setattr(Proxy, f"__r{_name}__", _recording(getattr(operator, f"__{_name}__"), -1))
