"""What scripts ask before they choose a device. Rushlight runs on the CPU, and answers as PyTorch does with no GPU."""

import contextlib as _contextlib
from collections.abc import Iterable as _Iterable
from typing import Any as _Any

from rushlight._core.tensor import Tensor as _Tensor
from rushlight._ops.tensor.tensor_types import TENSOR_TYPES as _TENSOR_TYPES
from rushlight.compat import _absent_devices as _absent
from rushlight.compat._absent_devices import needing_a_device as _needing_a_device

from . import amp as amp

device_count = _absent.device_count
empty_cache = _absent.empty_cache
is_available = _absent.is_available
is_bf16_supported = _absent.is_bf16_supported
is_initialized = _absent.is_initialized
manual_seed = manual_seed_all = _absent.manual_seed
memory_allocated = max_memory_allocated = memory_reserved = max_memory_reserved = _absent.memory_allocated
seed = seed_all = _absent.seed
default_generators = ()

current_device = _needing_a_device("cuda.current_device")
current_stream = _needing_a_device("cuda.current_stream")
get_device_capability = _needing_a_device("cuda.get_device_capability")
get_device_name = _needing_a_device("cuda.get_device_name")
get_device_properties = _needing_a_device("cuda.get_device_properties")
get_rng_state = _needing_a_device("cuda.get_rng_state")
initial_seed = _needing_a_device("cuda.initial_seed")
ipc_collect = _needing_a_device("cuda.ipc_collect")
is_current_stream_capturing = _needing_a_device("cuda.is_current_stream_capturing")
mem_get_info = _needing_a_device("cuda.mem_get_info")
reset_peak_memory_stats = _needing_a_device("cuda.reset_peak_memory_stats")
synchronize = _needing_a_device("cuda.synchronize")


class OutOfMemoryError(RuntimeError):
    """A GPU has no memory left. Scripts catch it, and nothing here raises it."""


def _class_needing_a_device(name: str) -> type:
    """A class, since scripts name these in annotations and `isinstance`."""
    members = {"__new__": _needing_a_device(f"cuda.{name}"), "__doc__": "None can be made without a GPU."}
    return type(name, (), {**members, "__module__": __name__})


Event, Stream = _class_needing_a_device("Event"), _class_needing_a_device("Stream")
globals().update({name: _class_needing_a_device(name) for name in _TENSOR_TYPES})


def set_device(device: _Any) -> None:
    """Choose the current GPU. Only a negative index, which means none, is accepted."""
    if not (isinstance(device, int) and device < 0):
        _needing_a_device("cuda.set_device")()


def device(device: _Any) -> _contextlib.AbstractContextManager[None]:
    """A context in which a GPU is the current one. Only a negative index, which means none, is accepted."""
    set_device(device)
    return _contextlib.nullcontext()


def stream(stream: None) -> _contextlib.AbstractContextManager[None]:
    """A context in which a stream is the current one. There is only None to give."""
    return _contextlib.nullcontext()


def is_tf32_supported() -> bool:
    """Whether a GPU computes in TensorFloat-32."""
    return False


def get_arch_list() -> list[str]:
    """The CUDA architectures that are built in."""
    return []


def memory_stats(device: object = None) -> dict[str, int]:
    """The counters of a GPU's allocator."""
    return {}


def get_rng_state_all() -> list[_Tensor]:
    """The state of each GPU's generator."""
    return []


def set_rng_state(new_state: _Tensor, device: object = "cuda") -> None:
    """Accept the state of a GPU's generator from a checkpoint. Nothing here draws from it."""


def set_rng_state_all(new_states: _Iterable[_Tensor]) -> None:
    """Accept the states of GPUs' generators from a checkpoint. Nothing here draws from them."""


__all__ = sorted(name for name in dir() if not name.startswith("_"))
