"""Making again, at other sizes, the things that a trace has left with `Dim`s in them."""

from __future__ import annotations

import dataclasses
import gc
from collections.abc import Callable, Container, Hashable, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

from rushlight._core.layout import Layout, dense_strides, layout
from rushlight._core.op import Op
from rushlight._core.size_floats import SizeFloat
from rushlight._core.sizes import SYMBOLIC, Dim, SizeScope, identical, maximum, minimum, substituted, symbols_in
from rushlight._ir.graph import Graph

Resizer = Callable[..., Any]
"""Takes a size for each symbol, which may be a `Dim` of any scope. It holds no `Dim` itself."""


def resizer(template: Any, scope: SizeScope, sizes: Mapping[Dim, int]) -> Resizer:
    """For a tree of tuples, lists, dicts and dataclasses with slots. `sizes` gives the template's symbols in `scope`.

    The parts that depend on no size are shared by all that it makes.
    """
    namespace: dict[str, Any] = {"minimum": minimum, "maximum": maximum, "layout": layout, "new": tuple.__new__}
    names: dict[int, str] = {}  # by the ids of sizes and layouts, which are each computed once
    lines, constants = [], []

    def constant(value: Any) -> str:
        namespace[name := f"c{len(namespace)}"] = value
        constants.append(value)
        return name

    def listed(items: Any) -> str | None:
        sources = [(source(each), each) for each in items]
        is_varying = any(text for text, _ in sources)
        return "".join(f"{text or constant(each)}, " for text, each in sources) if is_varying else None

    def source(item: Any) -> str | None:
        kind = type(item)
        if kind is Dim or kind is Layout:
            if id(item) not in names and (text := size_source(item) if kind is Dim else layout_source(item)):
                lines.append(f"{names.setdefault(id(item), f'v{len(names)}')} = {text}")
            return names.get(id(item))
        if kind is SizeFloat:
            return f"{constant(item.operation)}({listed(item.operands)})"
        if kind is dict:
            return (items := listed(item.items())) and f"dict([{items}])"
        if kind is list or kind is slice:
            items = listed(item if kind is list else (item.start, item.stop, item.step))
            return items and (f"[{items}]" if kind is list else f"slice({items})")
        if issubclass(kind, tuple):
            return (items := listed(item)) and (f"({items})" if kind is tuple else f"new({constant(kind)}, ({items}))")
        if kind.__module__.startswith("rushlight._jit.replay") and dataclasses.is_dataclass(kind):
            items = listed([getattr(item, field.name) for field in dataclasses.fields(kind)])
            return items and f"{constant(kind)}({items})"
        return None

    def size_source(size: Dim) -> str:
        found = substituted(size, sizes)
        return found.spelled({}) if type(found) is Dim else str(found)

    def layout_source(of: Layout) -> str | None:
        strides = None if identical(of.strides, dense_strides(of.shape)) else of.strides
        return (items := listed((of.shape, of.dtype, strides, of.device))) and f"layout({items})"

    result = source(template) or constant(template)
    parameters = ", ".join(symbol.spelled({}) for symbol in scope.symbols)
    code = "\n    ".join([f"def resized({parameters}):", *lines, f"return {result}"])
    exec(compile(code, "<rushlight resizer>", "exec"), namespace)
    resized = namespace.pop("resized")
    resized.constants = constants  # where `holds_sizes_of` finds them
    return resized


def is_symbolic(value: Any) -> bool:
    """Whether it is a size, a tuple or a layout that depends on symbols."""
    return bool(symbols_in((value.shape, value.strides) if type(value) is Layout else value))


def spelled(value: Any) -> Hashable:
    """A key that is equal for two traces' tuples if they depend on their symbols in the same way."""
    kind = type(value)
    if kind is Dim:
        return Dim, value.spelled({})
    if kind is SizeFloat:
        return value.operation, spelled(value.operands)
    if kind is Layout and is_symbolic(value):
        return spelled(value.shape), spelled(value.strides), value.dtype
    return tuple(map(spelled, value)) if isinstance(value, (tuple, list)) else value


def holds_sizes_of(scope: SizeScope, root: Any, known: Container[int]) -> bool:
    """Whether an object leads to a `Dim` of the scope, other than through the objects with the `known` ids."""
    seen, pending = set(), [root]
    while pending:
        value = pending.pop()
        kind = type(value)
        if kind in SYMBOLIC:
            if value.scope is scope:
                return True
        elif id(value) not in seen and id(value) not in known:
            seen.add(id(value))
            if kind is Layout:
                pending += *value.shape, *value.strides
            elif kind is FunctionType:
                pending += *(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__, vars(value)
            elif not issubclass(kind, (type, ModuleType, CodeType, Op, Graph, SizeScope)):
                pending += gc.get_referents(value)
    return False
