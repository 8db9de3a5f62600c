"""What libraries ask about Meta's accelerators before they start a profiler."""

from rushlight.compat._absent_devices import device_count, is_available

__all__ = ["device_count", "is_available"]
