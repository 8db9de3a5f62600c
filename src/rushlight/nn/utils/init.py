"""Making a module whose parameters are about to be overwritten."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from rushlight._core.generator import get_rng_state, set_rng_state

__all__ = ["skip_init"]

Made = TypeVar("Made")


def skip_init(module_cls: Callable[..., Made], *args: Any, **kwargs: Any) -> Made:
    """`module_cls(*args, **kwargs)`, leaving the random stream where it was. Rely on none of the parameters' values."""
    state = get_rng_state()
    try:
        return module_cls(*args, **kwargs)
    finally:
        set_rng_state(state)
