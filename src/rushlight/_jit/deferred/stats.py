"""What deferred mode has done."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field

from rushlight._core.location import Location


@dataclass(slots=True)
class DeferredStats:
    """What deferred mode has done so far."""

    flushes: int = 0
    """How often pending ops were run."""
    native_flushes: int = 0
    """How often that was one call of native code."""
    compiles: int = 0
    fallback_ops: tuple[str, ...] = ()
    """The ops in its plans that run on the reference evaluator."""
    native_seconds: float = 0.0
    compile_seconds: float = 0.0
    _lines: collections.Counter[Location | None] | None = field(default=None, repr=False)  # that needed values
