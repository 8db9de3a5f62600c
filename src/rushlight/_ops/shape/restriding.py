"""The in-place forms of views, which change a tensor's shape and strides and leave its elements alone."""

from __future__ import annotations

from typing import Any

from rushlight._core import observers
from rushlight._core.declare import composite
from rushlight._core.errors import AutogradError, UnsupportedError
from rushlight._core.interpreters import thread
from rushlight._core.op import Op
from rushlight._core.tensor import Tensor
from rushlight._ops.shape.strided import WINDOW, as_strided
from rushlight._ops.shape.views import squeeze, swapaxes, t, transpose, unsqueeze


def _declare(op: Op, arguments: str, *aliases: str) -> None:
    def become_view(x: Tensor, *attributes: Any) -> Tensor:
        if thread.transforms:
            raise UnsupportedError(f"a transform cannot follow a change of shape in place; use {op.name}()")
        view = op.apply((x, *attributes))
        base = x if x._view is None else x._view.base
        if view._node is not None and (x._node is None or (base._requires_grad and base._node is None)):
            raise AutogradError("a leaf that requires grad, or its view, is being reshaped in place; use no_grad()")
        observers.restructure(x)
        x._point_at(view)
        x._version_counter[0] += 1
        if base is not x:
            x._view = view._view
        if view._node is not None:
            x._node, x._output_index = view._node, view._output_index
        return x

    become_view.__doc__ = f"In-place form of `{op.name}`."
    composite(f"{op.name}_(Tensor(a!) self{arguments}) -> Tensor(a!)", variants="method", aliases=aliases)(become_view)


_declare(squeeze, ", int[1]? dim=None")
_declare(unsqueeze, ", int dim")
_declare(t, "")
_declare(transpose, ", int dim0, int dim1", "swapdims_")
_declare(swapaxes, ", int axis0, int axis1")
_declare(as_strided, f", {WINDOW}")
