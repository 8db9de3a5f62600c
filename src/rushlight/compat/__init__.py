"""Running code that was written for PyTorch."""

from rushlight.compat._aliases import install

__all__ = ["install"]
