"""cuDNN's switches. They are kept, and change nothing on the CPU."""

from contextlib import AbstractContextManager
from types import SimpleNamespace

from rushlight.compat._absent_devices import is_available

from ._switches import switched

__all__ = [
    "allow_tf32",
    "benchmark",
    "benchmark_limit",
    "conv",
    "deterministic",
    "enabled",
    "flags",
    "fp32_precision",
    "is_available",
    "rnn",
    "version",
]

enabled = allow_tf32 = True
benchmark = deterministic = False
benchmark_limit = None
fp32_precision = "none"
conv, rnn = SimpleNamespace(fp32_precision="tf32"), SimpleNamespace(fp32_precision="tf32")


def version() -> None:
    """cuDNN's version, or None if it is not there."""


def flags(
    enabled: bool = False,
    benchmark: bool = False,
    benchmark_limit: int = 10,
    deterministic: bool = False,
    allow_tf32: bool = True,
    fp32_precision: str = "none",
) -> AbstractContextManager[None]:
    """A context in which the switches have these values."""
    return switched(globals(), **locals())
