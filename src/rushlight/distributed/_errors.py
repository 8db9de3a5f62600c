"""What goes wrong between processes."""

from rushlight._core.errors import RushlightError


class DistError(RushlightError, RuntimeError):
    """Processes cannot work together."""


class DistBackendError(DistError):
    """The ranks of a group made different calls, or one of them never made its call."""
