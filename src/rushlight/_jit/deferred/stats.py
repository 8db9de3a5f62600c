"""What deferred mode has done, and the report of it."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field

from rushlight._core.location import Location

_MOST_LINES = 10  # in a report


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

    def _report(self, seconds: float) -> str:
        """What `rushlight run --report` prints of a run that took this long."""
        native, compiling = self.native_seconds, self.compile_seconds
        summed = ", summed over threads" if native > seconds else ""
        lines = [
            f"Rushlight: {native / seconds:.0%} of the time in native code ({native:.1f} s of {seconds:.1f} s{summed})",
            f"  graphs compiled: {self.compiles}, in {compiling:.1f} s",
            f"  flushes: {self.flushes:,}, of which {self.native_flushes:,} ran natively",
        ]
        if self.fallback_ops:
            lines.append(f"  ops that compiled graphs leave to NumPy: {', '.join(self.fallback_ops)}")
        if self._lines:
            lines.append("  lines that forced a flush:")
            lines += [f"{count:12,}  {line or '(a library)'}" for line, count in self._lines.most_common(_MOST_LINES)]
        return "\n".join(lines)
