"""What `rushlight run --report` prints."""

from __future__ import annotations

from rushlight._jit.deferred.runner import DeferredStats

_MOST_LINES = 10


def report(stats: DeferredStats, seconds: float) -> str:
    """A summary of a run that took this long."""
    native, compiling = stats.native_seconds, stats.compile_seconds
    lines = [
        f"Rushlight: {native / seconds:.0%} of the time in native code ({native:.1f} s of {seconds:.1f} s)",
        f"  graphs compiled: {stats.compiles}, in {compiling:.1f} s",
        f"  flushes: {stats.flushes:,}, of which {stats.native_flushes:,} ran natively",
    ]
    if stats.fallback_ops:
        lines.append(f"  ops that compiled graphs leave to NumPy: {', '.join(stats.fallback_ops)}")
    if stats._lines:
        lines.append("  lines that forced a flush:")
        lines += [f"{count:12,}  {line or '(a library)'}" for line, count in stats._lines.most_common(_MOST_LINES)]
    return "\n".join(lines)
