"""`FloatTensor` and its kin: the older way to name a dtype, make a tensor of it, or test for it."""

from __future__ import annotations

import builtins
from typing import Any

from rushlight._core import dtypes
from rushlight._core.device import CPU, STRIDED
from rushlight._core.dtypes import DType
from rushlight._core.errors import ArgumentError, ValueRangeError
from rushlight._core.methods import method
from rushlight._core.tensor import Tensor
from rushlight._ops.shape.copies import SHORT_NAMES
from rushlight._ops.tensor.construction import construct
from rushlight._ops.tensor.dtype_rules import set_default_dtype
from rushlight._ops.tensor.sparse_methods import sparse_ops


class TensorType(builtins.type):
    """Calling one makes a plain `Tensor`, and any tensor of its dtype counts as an instance."""

    dtype: DType
    device, layout, is_cuda = CPU, STRIDED, False

    def __call__(cls, *arguments: Any, device: Any = None) -> Tensor:
        if cls.layout is not STRIDED:
            return sparse_ops().construction.legacy_coo(arguments, cls.dtype, device)
        return construct(arguments, cls.dtype, device)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and (instance.dtype, instance.device, instance.layout) == (
            cls.dtype,
            CPU,
            cls.layout,
        )


def _type_name(dtype: DType) -> str:
    if dtype.is_complex:
        return f"Complex{_type_name(dtype.to_real())}"
    short = next((name for name, each in SHORT_NAMES.items() if each is dtype), dtype._name)
    return f"{short.capitalize().replace('Bfloat', 'BFloat').replace('Uint', 'UInt')}Tensor"


TENSOR_TYPES = {
    _type_name(dtype): TensorType(_type_name(dtype), (), {"dtype": dtype, "__module__": "rushlight"})
    for dtype in SHORT_NAMES.values()
    if not dtype.is_complex
}


def set_default_tensor_type(t: builtins.type | str, /) -> None:
    """`set_default_dtype`, given a tensor type or its name."""
    named = TENSOR_TYPES.get(t.removeprefix("torch.")) if isinstance(t, str) else t
    if not isinstance(named, TensorType):
        raise ArgumentError(f"expected a CPU tensor type, such as FloatTensor, got {t!r}")
    set_default_dtype(named.dtype)


@method
def type(self: Tensor, dtype: DType | builtins.type | str | None = None, non_blocking: bool = False) -> Any:
    """The tensor in another dtype, given also as a tensor type or its name. With no argument, the name of its type."""
    if dtype is None:
        place = "" if self.device is CPU else f"{self.device.type}."
        return f"torch.{place}{'sparse.' * self.is_sparse}{_type_name(self.dtype)}"
    if dtype is Tensor or dtype == "torch.Tensor":
        return self.to(CPU, dtypes.get_default_dtype())
    if isinstance(dtype, str):
        named = TENSOR_TYPES.get(dtype.removeprefix("torch."))
        if named is None:
            raise ValueRangeError(f"expected the name of a CPU tensor type, such as 'torch.FloatTensor', got {dtype!r}")
        dtype = named
    target: Any = (CPU, dtype.dtype) if isinstance(dtype, TensorType) else (dtype,)
    return self.to(*target)
