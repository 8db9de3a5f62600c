"""The public questions about dtypes, and the default dtype and device."""

from __future__ import annotations

from rushlight._core import dtypes, promotion
from rushlight._core.calls import forget_calls
from rushlight._core.declare import composite
from rushlight._core.device import CPU, Device, available_device, defaults
from rushlight._core.dtypes import DType
from rushlight._core.errors import ArgumentError
from rushlight._core.op import KernelOp
from rushlight._core.registry import OPS
from rushlight._core.storage import flush_all
from rushlight._ops.operands import Operand, dtype_of


@composite("promote_types(ScalarType type1, ScalarType type2) -> ScalarType")
def promote_types(type1: DType, type2: DType) -> DType:
    """The smallest dtype that is of no lower category and no smaller than either."""
    return promotion.promote_types(type1, type2)


@composite("can_cast(ScalarType from_, ScalarType to) -> bool")
def can_cast(source: DType, target: DType) -> bool:
    """Whether a result may be written to a tensor of another dtype: never to a lower category."""
    return promotion.can_cast(source, target)


@composite("result_type(Tensor tensor, Tensor other) -> ScalarType", numbers=True)
def result_type(x: Operand, y: Operand) -> DType:
    """The dtype that arithmetic on two tensors or numbers gives."""
    return dtype_of(x, y)


def set_default_dtype(dtype: DType, /) -> None:
    """Set the floating-point dtype that Python floats become, and that factories give unless told otherwise."""
    if not isinstance(dtype, DType) or not dtype.is_floating_point or dtype in dtypes.FLOAT8S:
        raise ArgumentError(f"the default dtype must be a floating-point one of 16 bits or more, got {dtype}")
    flush_all()
    dtypes.set_default(dtype)
    forget_calls()
    for op in OPS.values():
        if isinstance(op, KernelOp):  # a remembered shape rule may have used the old default
            for cache in filter(lambda member: hasattr(member, "cache_clear"), vars(op).values()):
                cache.cache_clear()


def set_default_device(device: str | int | Device | None) -> None:
    """Choose where this thread's factories put tensors when they are given no device. None is the CPU."""
    defaults.devices = (CPU if device is None else available_device(device), *defaults.devices[1:])


def get_default_device() -> Device:
    """Where factories put tensors when they are given no device."""
    return defaults.devices[-1]
