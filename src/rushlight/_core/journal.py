"""Keeping an act that others can see, such as a message, from happening twice when a failed plan is run again."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from rushlight._core.errors import CaptureError, RushlightError


class _Entry(NamedTuple):
    act: Hashable
    outcome: Any  # its result or its error


class _Journal(threading.local):
    def __init__(self) -> None:
        self.done: list[_Entry] | None = None  # by the plan that is running
        self.ahead: collections.deque[_Entry] = collections.deque()  # by a plan that failed, and not yet reached again


_journal = _Journal()


def once(act: Hashable, perform: Callable[[], Any]) -> Any:
    """The result of `perform()`, or what it gave in the plan whose failure is being repeated."""
    if _journal.ahead:
        entry = _journal.ahead.popleft()
        if entry.act != act:
            raise _parted(entry)
    else:
        try:
            entry = _Entry(act, perform())
        except RushlightError as error:
            entry = _Entry(act, error)
    if _journal.done is not None:
        _journal.done.append(entry)
    if isinstance(entry.outcome, RushlightError):
        raise entry.outcome
    return entry.outcome


def attempt(run: Callable[[], bool]) -> bool:
    """Run a plan. If that gives False, the caller must do the same ops in another way."""
    done: list[_Entry] = []
    outer, _journal.done = _journal.done, done
    try:
        succeeded = run()
    finally:
        _journal.done = outer
    if not succeeded:
        _journal.ahead.extendleft(reversed(done))
    return succeeded


def repeat(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call the function whose plan has failed, which must get as far as the plan did."""
    try:
        return function(*args, **kwargs)
    finally:
        if _journal.ahead:
            raise _parted(_journal.ahead[0])


def _parted(entry: _Entry) -> CaptureError:
    _journal.ahead.clear()
    return CaptureError(f"a compiled call failed after {entry.act}, and running it eagerly did not come to the same")
