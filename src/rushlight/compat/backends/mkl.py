"""Intel's MKL, which Rushlight does not call."""

from rushlight.compat._absent_devices import is_available

__all__ = ["is_available"]
