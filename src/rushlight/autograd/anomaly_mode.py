"""Finding the forward call behind a failure or a NaN in a backward pass."""

from __future__ import annotations

from contextlib import ContextDecorator

from rushlight._core import observers
from rushlight._core.location import warn
from rushlight._core.storage import flush_all
from rushlight.autograd._watching import anomalies

__all__ = ["detect_anomaly", "set_detect_anomaly"]


def is_anomaly_enabled() -> bool:
    """Whether anomaly detection is on."""
    return anomalies.enabled


def is_anomaly_check_nan_enabled() -> bool:
    """Whether anomaly detection, when it is on, looks for NaN."""
    return observers.choice(lambda: anomalies.checks_nan)


def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
    """Turn anomaly detection on or off, for all threads."""
    if enabled:
        observers.unreplayable("it turns anomaly detection on")
    if enabled and not anomalies.enabled:
        flush_all()  # a pending backward pass was called with it off
    anomalies.enabled, anomalies.checks_nan = bool(enabled), bool(check_nan)


class detect_anomaly(ContextDecorator):
    """Within, an error in a backward pass names the forward call's line. With `check_nan`, a NaN gradient is one."""

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan
        self._previous: list[tuple[bool, bool]] = []
        warn("Anomaly Detection has been enabled. It is slow, so use it only to find a fault.")

    def __enter__(self) -> None:
        self._previous.append((anomalies.enabled, anomalies.checks_nan))
        set_anomaly_enabled(True, self.check_nan)

    def __exit__(self, *_: object) -> None:
        set_anomaly_enabled(*self._previous.pop())


class set_detect_anomaly:
    """Turn `detect_anomaly` on or off at once. As a context manager, it lasts only that long."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._previous = anomalies.enabled, anomalies.checks_nan
        set_anomaly_enabled(mode, check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        set_anomaly_enabled(*self._previous)
