"""Transforms of functions, which nest and compose with each other, with the tape and with `compile`."""

from rushlight.func._jvp import jvp
from rushlight.func._vmap import vmap

__all__ = ["jvp", "vmap"]
