"""Checks and inputs for tests of code that uses tensors."""

from rushlight.testing._closeness import assert_close
from rushlight.testing._inputs import make_tensor

__all__ = ["assert_close", "make_tensor"]
