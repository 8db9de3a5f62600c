"""Settings that scripts choose, and that Rushlight meets whatever their values."""

from __future__ import annotations

import operator
from typing import Any

from rushlight._core.errors import DomainError
from rushlight._core.location import warn
from rushlight._core.threads import get_num_threads

_chosen: dict[str, Any] = {"precision": "highest", "deterministic": False, "warn_only": False, "interop_threads": None}


def set_float32_matmul_precision(precision: str) -> None:
    """Say how precise float32 products must at least be. They always have full precision."""
    if precision in ("highest", "high", "medium"):
        _chosen["precision"] = precision
    else:
        warn(f"ignoring the precision {precision!r}, which is not one of 'highest', 'high' and 'medium'")


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was last given."""
    return _chosen["precision"]


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Ask that ops give the same result for the same input on every run. They always do."""
    _chosen.update(deterministic=bool(mode), warn_only=bool(warn_only))


def are_deterministic_algorithms_enabled() -> bool:
    """The mode that `use_deterministic_algorithms` was last given."""
    return _chosen["deterministic"]


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` that `use_deterministic_algorithms` was last given."""
    return _chosen["warn_only"]


def get_deterministic_debug_mode() -> int:
    """The same two settings as a number: 0 for off, 1 for `warn_only` and 2 for on."""
    return _chosen["deterministic"] * (2 - _chosen["warn_only"])


def set_num_interop_threads(count: int, /) -> None:
    """Limit the threads that run separate ops at once. Ops always run one after another."""
    if operator.index(count) <= 0:
        raise DomainError(f"set_num_interop_threads expects a positive integer, got {count}")
    _chosen["interop_threads"] = operator.index(count)


def get_num_interop_threads() -> int:
    """What `set_num_interop_threads` was last given, or else `get_num_threads()`."""
    return _chosen["interop_threads"] or get_num_threads()


def set_flush_denormal(mode: bool, /) -> bool:
    """Ask that subnormal numbers be flushed to zero, and learn whether that is supported. It is not."""
    return False


def clear_autocast_cache() -> None:
    """Autocast casts a weight at each use and keeps no copy, so its cache is always clear."""
