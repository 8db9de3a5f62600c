"""oneDNN, which Rushlight does not call. Its switches are kept, and change nothing."""

from rushlight.compat._absent_devices import is_available

__all__ = ["deterministic", "enabled", "is_available"]

enabled, deterministic = True, False
