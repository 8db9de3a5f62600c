"""The versions of the GPU libraries that are built in, which are none."""

__all__ = ["cuda", "debug", "hip", "rocm", "xpu"]

cuda = hip = rocm = xpu = None
debug = False
