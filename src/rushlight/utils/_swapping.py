"""Exchanging what two tensor objects are."""

from __future__ import annotations

from rushlight._core import observers
from rushlight._core.errors import ArgumentError, TransformError
from rushlight._core.storage import flush_all
from rushlight._core.tensor import Tensor

_STATE = [name for name in Tensor.__slots__ if name != "__weakref__"]


def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Exchange the data, class, attributes, gradient, history and hooks of two tensors, for all who hold them."""
    for each in t1, t2:
        if not isinstance(each, Tensor):
            raise ArgumentError(f"swap_tensors expects two tensors, got {type(each).__name__}")
        if each._is_wrapper:
            raise TransformError("swap_tensors cannot take a tensor that is inside a transform")
    observers.unreplayable("it swaps two tensors")
    flush_all()
    try:
        first, t1.__class__ = type(t1), type(t2)
    except TypeError:
        raise RuntimeError(f"a {type(t1).__name__} and a {type(t2).__name__} have different slots") from None
    t2.__class__ = first
    observers.restructure(t1)
    observers.restructure(t2)
    observers.gradient_user = None
    for name in _STATE:
        one, other = getattr(t1, name), getattr(t2, name)
        object.__setattr__(t1, name, other)
        object.__setattr__(t2, name, one)
