"""A question about subclasses of Tensor that wrap other tensors."""

from rushlight._core.tensor import Tensor

__all__ = ["is_traceable_wrapper_subclass"]


def is_traceable_wrapper_subclass(t: object) -> bool:
    """Whether it is a tensor whose class says how to take it apart into the tensors that it holds."""
    return isinstance(t, Tensor) and hasattr(t, "__tensor_flatten__") and hasattr(t, "__tensor_unflatten__")
