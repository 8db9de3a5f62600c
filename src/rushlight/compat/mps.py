"""What scripts ask about Apple's GPUs, which Rushlight does not use."""

from rushlight.compat._absent_devices import device_count, is_available, manual_seed, needing_a_device, seed

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed", "seed", "synchronize"]

empty_cache = needing_a_device("mps.empty_cache")
synchronize = needing_a_device("mps.synchronize")
