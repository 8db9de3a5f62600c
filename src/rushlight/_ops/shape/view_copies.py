"""What derives from each view: a copy of it, and a copy of the whole tensor with new values in it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core.declare import composite
from rushlight._core.device import MemoryFormat
from rushlight._core.errors import ShapeError
from rushlight._core.tensor import Tensor
from rushlight._ops.shape import cat_split, slices, views
from rushlight._ops.shape.strided import WINDOW, as_strided

Viewer = Callable[..., Any]


def _packed(x: Tensor) -> Tensor:
    return x.clone(memory_format=MemoryFormat.contiguous_format)


def _declare_copy(name: str, take_view: Viewer, arguments: str = "", returns: str = "Tensor") -> None:
    def copy(*args: Any) -> Any:
        viewed = take_view(*args)
        return _packed(viewed) if isinstance(viewed, Tensor) else tuple(map(_packed, viewed))

    base, dot, overload = name.partition(".")
    doc = f"A contiguous copy of what the view `{base}` shows."
    schema = f"{base}_copy{dot}{overload}(Tensor self{arguments and ', '}{arguments}) -> {returns}"
    composite(schema, doc=doc, variants="function, method" if base == "narrow" else "function")(copy)


def _declare_scatter(name: str, take_view: Viewer, arguments: str) -> None:
    def scatter(x: Tensor, source: Tensor, *args: Any) -> Tensor:
        result = x.clone()
        part = take_view(result, *args)
        if part.shape != source.shape:
            raise ShapeError(f"expected values of shape {part._layout.shape}, got {source._layout.shape}")
        part.copy_(source)
        return result

    doc = f"A copy with `src` in the part that the view `{name}` shows."
    composite(f"{name}_scatter(Tensor self, Tensor src, {arguments}) -> Tensor", doc=doc)(scatter)


_PARTS: dict[str, tuple[Viewer, str]] = {
    "select": (slices.select, "int dim, SymInt index"),
    "slice": (views.between, "int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1"),
    "diagonal": (slices.diagonal, "int offset=0, int dim1=0, int dim2=1"),
}
for _name, (_take_view, _arguments) in _PARTS.items():
    _declare_copy(_name, _take_view, _arguments)
    _declare_scatter(_name, _take_view, _arguments)

_declare_copy("alias", lambda x: x)
_declare_copy("as_strided", as_strided, WINDOW)
_declare_copy("detach", views.detach)
_declare_copy("expand", views.expand, "SymInt[] size")
_declare_copy("narrow", slices.narrow, "int dim, SymInt start, SymInt length")
_declare_copy("permute", views.permute, "int[] dims")
_declare_copy("squeeze", views.squeeze, "int[1]? dim=None")
_declare_copy("t", views.t)
_declare_copy("transpose", views.transpose, "int dim0, int dim1")
_declare_copy("unfold", slices.unfold, "int dimension, int size, int step")
_declare_copy("unsqueeze", views.unsqueeze, "int dim")
_declare_copy("view", views.reshape, "SymInt[] size")
_declare_copy("view.dtype", lambda x, dtype: x.view(dtype), "ScalarType dtype")
_declare_copy("split", cat_split.split, "SymInt split_size, int dim=0", "Tensor[]")
_declare_copy("split_with_sizes", cat_split.split_with_sizes, "SymInt[] split_sizes, int dim=0", "Tensor[]")
_declare_copy("unbind", cat_split.unbind, "int dim=0", "Tensor[]")
