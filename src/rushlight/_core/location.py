"""Finding the line of the user's program that is being run."""

from __future__ import annotations

import contextlib
import linecache
import os
import sys
import time
import warnings
from types import FrameType
from typing import NamedTuple, Self

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
IMPORTED_AT = time.time_ns()
NOT_THE_USERS = (PACKAGE_FOLDER, contextlib.__file__, "<rushlight")


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}  {linecache.getline(self.file, self.line).strip()}".rstrip()


class TracedLocation(Location):
    """The line of an op in a traced call."""

    module = 0
    """The id of the innermost module that was being called, if any."""

    @classmethod
    def of(cls, location: Location, module: int) -> Self:
        made = cls(*location)
        made.module = module
        return made


class GradientLocation(TracedLocation):
    """The line that an op of a backward pass differentiates."""


def user_frame() -> FrameType | None:
    """The innermost frame on this thread's stack that is not Rushlight's own."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(NOT_THE_USERS):
        frame = frame.f_back
    return frame


def user_location() -> Location | None:
    frame = user_frame()
    return frame and Location(frame.f_code.co_filename, frame.f_lineno)


def warn(message: str) -> None:
    """Give a UserWarning that points at the user's line, however deep in the library it arose."""
    frame, level = sys._getframe(0), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(NOT_THE_USERS):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
