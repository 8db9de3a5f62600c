"""Pickling and deep-copying tensors. Those that shared a storage before still do afterwards."""

from __future__ import annotations

import copy
from typing import Any

from rushlight._core.dtypes import DType
from rushlight._core.errors import AutogradError
from rushlight._core.layout import Shape, layout
from rushlight._core.methods import method
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, make_tensor


def rebuild_tensor(
    cls: type[Tensor], storage: Storage, dtype: DType, shape: Shape, strides: Shape, offset: int, requires_grad: bool
) -> Tensor:
    """Pickles name this function, so its module, name and parameters must stay as they are."""
    window = layout(shape, dtype, strides, storage.device)
    tensor: Tensor = make_tensor(storage, window, offset, storage.window(window, offset), cls)
    tensor._requires_grad = requires_grad
    return tensor


def _fields(x: Tensor, through: str) -> tuple[Any, ...]:
    for part in getattr(x._storage, "parts", (x,)):  # a sparse tensor has several
        part._check_stored(through)
    return type(x), x._storage, x.dtype, x._layout.shape, x._layout.strides, x._offset, x.requires_grad


@method
def __reduce_ex__(self: Tensor, protocol: int) -> tuple[Any, ...]:
    return rebuild_tensor, _fields(self, "pickle"), vars(self) or None


@method
def __setstate__(self: Tensor, state: Any) -> None:
    """Take pickled attributes. Before 0.4, PyTorch pickled (data, grad, hooks, requires_grad, volatile)."""
    if isinstance(state, tuple) and len(state) == 5:
        self.requires_grad_(False).data = state[0]
        self.requires_grad_(bool(state[3]))
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    vars(self).update(attributes or {})
    for name, value in slots.items():
        setattr(self, name, value)


@method
def __deepcopy__(self: Tensor, memo: dict[int, Any]) -> Tensor:
    if not self.is_leaf:
        raise AutogradError("only a tensor with no history can be deep-copied; use detach() or clone()")
    cls, storage, *others = _fields(self, "deepcopy()")
    duplicate = memo[id(self)] = rebuild_tensor(cls, copy.deepcopy(storage, memo), *others)
    duplicate._grad = copy.deepcopy(self.grad, memo)
    vars(duplicate).update(copy.deepcopy(vars(self), memo))
    return duplicate
