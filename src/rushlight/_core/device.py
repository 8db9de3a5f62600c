"""Devices, and the other symbols that say where and how a tensor is stored."""

from __future__ import annotations

import enum
import re

from rushlight._core.errors import DeviceError


class Device:
    """A place for tensors, such as `device("cpu")`. Any may be named, but tensors live only on the CPU."""

    __slots__ = ("index", "type")
    type: str
    index: int | None

    def __init__(self, type: str | int | Device, index: int | None = None) -> None:
        text = f"cuda:{type}" if isinstance(type, int) else str(type)
        match = re.fullmatch(r"([a-z]+)(?::(\d+))?", text if index is None else f"{text}:{index}")
        if match is None:
            raise DeviceError(f"expected a device such as 'cpu' or 'cpu:0', got {text!r}")
        self.type = match[1]
        self.index = None if match[2] is None else int(match[2])

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __enter__(self) -> Device:
        """Make it the place for new tensors, which only the CPU can be."""
        available_device(self)
        return self

    def __exit__(self, *exception: object) -> None:
        """The place for new tensors has not changed."""

    def __reduce__(self) -> tuple[object, ...]:
        return Device, (str(self),)


CPU = Device("cpu")


def available_device(name: str | int | Device) -> Device:
    """The device of that name, which must be one that can hold tensors."""
    if name is not CPU and Device(name).type != "cpu":
        raise DeviceError(f"tensors live only on the CPU, got device '{Device(name)}'{_advice(Device(name))}")
    return CPU


def _advice(device: Device) -> str:
    if device.type == "meta":
        return "; build the model on the CPU, since to_empty and load_state_dict(assign=True) work there too"
    return ""


class _Symbol(enum.Enum):
    def __repr__(self) -> str:
        return f"torch.{self.name}"

    __str__ = __repr__


class MemoryFormat(_Symbol):
    """The order of a new tensor's axes in memory."""

    contiguous_format = enum.auto()
    preserve_format = enum.auto()
    channels_last = enum.auto()
    channels_last_3d = enum.auto()


class StorageLayout(_Symbol):
    """PyTorch's `layout`. Every tensor here is strided."""

    strided = enum.auto()
