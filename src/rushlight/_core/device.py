"""Devices, and the other symbols that say where and how a tensor is stored."""

from __future__ import annotations

import enum
import re
import threading
from typing import Any

from rushlight._core.errors import DeviceError, UnsupportedError

_NAME = re.compile(r"([a-z]+)(?::(\d+))?")


class Device:
    """A place for tensors, such as `device("cpu")`. Any may be named, whether or not it is available."""

    __slots__ = ("_name", "index", "type")
    type: str
    index: int | None

    def __init__(self, type: str | int | Device, index: int | None = None) -> None:
        text = f"cuda:{type}" if isinstance(type, int) else str(type)
        match = _NAME.fullmatch(text if index is None else f"{text}:{index}")
        if match is None:
            raise DeviceError(f"expected a device such as 'cpu' or 'cpu:0', got {text!r}")
        self.type = match[1]
        self.index = None if match[2] is None else int(match[2])
        self._name = self.type if self.index is None else f"{self.type}:{self.index}"

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self._name == other._name

    def __hash__(self) -> int:
        return hash(self._name)

    def __enter__(self) -> Device:
        """Make it this thread's default device for a while."""
        defaults.devices += (available_device(self),)
        return self

    def __exit__(self, *exception: object) -> None:
        defaults.devices = defaults.devices[:-1]

    def __reduce__(self) -> tuple[object, ...]:
        return Device, (str(self),)


CPU, META = Device("cpu"), Device("meta")


class Runtime:
    """The memory and the kernels of a device other than the CPU. Only it knows what an address means.

    This class itself is meta's, which has neither, so all that is left of an op there is its shape rule.
    """

    def allocate(self, nbytes: int) -> int:
        return 0

    def free(self, address: int) -> None: ...

    def copy_to_device(self, address: int, array: Any) -> None: ...

    def copy_to_host(self, array: Any, address: int) -> None:
        raise no_values("copying")

    def run(self, op: Any, args: tuple[Any, ...], results: tuple[Any, ...]) -> None:
        """Fill the tensors `results`, or if the op mutates, its first argument."""


def no_values(through: str) -> UnsupportedError:
    return UnsupportedError(f"{through} needs values, and a meta tensor has none; to_empty() gives a module memory")


class _Runtimes(dict[Device, Runtime]):
    def __missing__(self, device: Device) -> Runtime:
        raise DeviceError(f"the device '{device}' is no longer available, since its evaluator was unregistered")


RUNTIMES = _Runtimes({META: Runtime()})
"""Back ends add theirs when they are registered. The keys, with `CPU`, are the objects that layouts hold."""


def is_same_device(one: Device, other: Device) -> bool:
    return (one.type, one.index or 0) == (other.type, other.index or 0)


def available_device(name: str | int | Device) -> Device:
    """The one object for the device of that name, which must be able to hold tensors."""
    if name is CPU or name is META:
        return name
    if (name._name if type(name) is Device else name) == "cpu":
        return CPU
    wanted, devices = Device(name), (CPU, *RUNTIMES)
    for device in devices:
        if is_same_device(device, wanted) or wanted.type == device.type in ("cpu", "meta"):
            return device
    raise DeviceError(f"the device '{wanted}' is not available; tensors live on {', '.join(map(str, devices))}")


class _Defaults(threading.local):
    devices: tuple[Device, ...] = (CPU,)  # that of `set_default_device`, then one for each `with device:`


defaults = _Defaults()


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
    """PyTorch's `layout`. No tensor here has either of the last two, which store blocks."""

    strided = enum.auto()
    sparse_coo = enum.auto()
    sparse_csr = enum.auto()
    sparse_csc = enum.auto()
    sparse_bsr = enum.auto()
    sparse_bsc = enum.auto()


STRIDED = StorageLayout.strided  # an enum is slow to look into
