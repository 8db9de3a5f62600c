"""Keeping an act that others can see, such as a message, from happening twice when a failed plan is run again."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from rushlight._core.errors import CaptureError, RushlightError

_MOST_CALLS = 4096  # whose results are kept, so that a long loop's memory stays bounded


class _Entry(NamedTuple):
    act: Hashable
    outcome: Any  # its result or its error
    inner: list[_Entry] | None = None  # the acts within a call of the user's code, which unlike them can be made again


class _Log(threading.local):
    def __init__(self) -> None:
        self.done: list[_Entry] | None = None  # by the plan that is running
        self.ahead: collections.deque[_Entry] = collections.deque()  # by a plan that failed, and not yet reached again
        self.keeps_calls = False


_log = _Log()


def once(act: Hashable, perform: Callable[[], Any]) -> Any:
    """The result of `perform()`, or what it gave in the plan whose failure is being repeated."""
    if _log.ahead and _log.ahead[0].inner is not None:
        forget_calls()
    if _log.ahead:
        entry = _log.ahead.popleft()
        if entry.act != act:
            raise _parted(entry)
    else:
        try:
            entry = _Entry(act, perform())
        except RushlightError as error:
            entry = _Entry(act, error)
    if _log.done is not None:
        _log.done.append(entry)
    if isinstance(entry.outcome, RushlightError):
        raise entry.outcome
    return entry.outcome


def call(act: Hashable, perform: Callable[[], Any]) -> Any:
    """`once` for the user's code, which runs again if the repeat has gone another way. Any error of it fails a plan."""
    done = _log.done if _log.keeps_calls else None
    if done is not None and len(done) >= _MOST_CALLS:
        done = None
    if _log.ahead and _log.ahead[0].act == act:
        entry = _log.ahead.popleft()
    else:
        forget_calls()
        if done is None:
            return perform()
        inner = _log.done = []
        try:
            _log.keeps_calls = False
            entry = _Entry(act, perform(), inner)
        except Exception as error:
            entry = _Entry(act, error, inner)
        finally:
            _log.done, _log.keeps_calls = done, True
    if done is not None:
        done.append(entry)
    if isinstance(entry.outcome, Exception):
        raise entry.outcome if done is None else RushlightError("a user's op raised an error")
    return entry.outcome


@contextmanager
def keeping_calls() -> Iterator[None]:
    """A context for a plan whose failure is followed by `repeat`."""
    outer, _log.keeps_calls = _log.keeps_calls, True
    try:
        yield
    finally:
        _log.keeps_calls = outer


def forget_calls() -> None:
    """Let the repeat run the user's code again."""
    if _log.ahead:
        _log.ahead = collections.deque(_without_calls(_log.ahead))


def _without_calls(entries: Iterable[_Entry]) -> Iterator[_Entry]:
    for entry in entries:
        yield from [entry] if entry.inner is None else _without_calls(entry.inner)


def attempt(run: Callable[[], bool]) -> bool:
    """Run a plan. If that gives False, the caller must do the same ops in another way."""
    done: list[_Entry] = []
    outer, _log.done = _log.done, done
    try:
        succeeded = run()
    finally:
        _log.done = outer
    if not succeeded:
        _log.ahead.extendleft(reversed(done))
    return succeeded


def repeat(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call the function whose plan has failed, which must get as far as the plan did."""
    try:
        return function(*args, **kwargs)
    finally:
        forget_calls()
        if _log.ahead:
            raise _parted(_log.ahead[0])


def _parted(entry: _Entry) -> CaptureError:
    _log.ahead.clear()
    return CaptureError(f"a compiled call failed after {entry.act}, and running it eagerly did not come to the same")
