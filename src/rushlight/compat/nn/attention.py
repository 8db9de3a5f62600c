"""Choosing among PyTorch's attention kernels. There is one here, which takes whatever any of them does."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from contextlib import contextmanager

from rushlight._core.errors import ConsistencyError


class SDPBackend(enum.Enum):
    """PyTorch's kernels for `scaled_dot_product_attention`."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextmanager
def sdpa_kernel(backends: list[SDPBackend] | SDPBackend, set_priority: bool = False) -> Iterator[None]:
    """A context that names the kernels to use. It changes nothing."""
    if not all(isinstance(each, SDPBackend) for each in (backends if isinstance(backends, list) else [backends])):
        raise ConsistencyError(f"backends must be an SDPBackend or a list of them, got {backends!r}")
    yield
