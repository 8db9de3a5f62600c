"""Why a call cannot be replayed."""

from __future__ import annotations

from rushlight._core.location import Location


class CompileWarning(UserWarning):
    """A compiled function was not replayed, so its answer is right but slower."""


class Unreplayable(Exception):
    """`reason` is a clause, such as "it calls print()". It never reaches the user as an exception."""

    def __init__(self, reason: str, location: Location | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.location = location


class NeedsPlainSizes(Unreplayable):
    """The call can be replayed only at the sizes that it is traced with, and this trace had `Dim`s."""
