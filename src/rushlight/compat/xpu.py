"""What scripts ask about Intel's GPUs, which Rushlight does not use."""

from rushlight.compat._absent_devices import (
    device_count,
    empty_cache,
    is_available,
    is_bf16_supported,
    is_initialized,
    manual_seed,
    needing_a_device,
)

__all__ = [
    "device_count",
    "empty_cache",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "synchronize",
]

manual_seed_all = manual_seed
synchronize = needing_a_device("xpu.synchronize")
