"""Devices, and moving buffers to and from them."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._backends.registry import devices_of, query_device, ranked
from rushlight._core.device import Device
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor, holding
from rushlight.graph._values import as_array


class Platform:
    """The devices of the registered evaluators. Buffers are tensors."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def __repr__(self) -> str:
        return f"Platform(devices={[str(each) for each in self.devices()]})"

    def devices(self) -> list[Device]:
        """Every device that some evaluator runs on."""
        return devices_of(ranked(None))

    def to_device(self, value: Any, device: str | Device | None = None) -> Tensor:
        """A copy of an array, a tensor or numbers on a device, by default the graph's."""
        target = query_device(self._device if device is None else device)
        return holding(np.array(as_array(value), order="C")).to(target)

    def to_host(self, buffer: Tensor) -> Array:
        """A copy of a device's buffer as a NumPy array."""
        return np.array(as_array(buffer), order="C")
