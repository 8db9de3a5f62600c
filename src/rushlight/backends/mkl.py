"""Intel's MKL, which Rushlight does not call."""

from rushlight._core.absent_devices import is_available

__all__ = ["is_available"]
