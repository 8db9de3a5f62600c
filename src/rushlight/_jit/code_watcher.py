"""Finding which Python code a call runs, and whether it deals with the world outside.

It uses the profiling hook, which debuggers and coverage tools leave free.
"""

from __future__ import annotations

import contextlib
import gc
import io
import os
import random
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

from rushlight._core.location import PACKAGE_FOLDER, Location
from rushlight._jit.authors import PLUMBING, Author, author_of, is_the_users_own
from rushlight._jit.mentions import Mentions, mentions_of

# What these call is not the traced function's doing: an import runs once, and a replay runs these kernels itself.
_FOREIGN_KERNELS = (("library", "_host_op.py"), ("vision", "_codecs.py"))
_UNWATCHED = ("<frozen importlib", *(os.path.join(PACKAGE_FOLDER, *parts) for parts in _FOREIGN_KERNELS))

_IMPURE_MODULES = frozenset(["time", "posix", "nt", "_socket", "select", "_posixsubprocess"])
_IMPURE_NAMES = frozenset(
    [
        *("print", "input", "open", "breakpoint", "dump", "load"),
        *("start_new_thread", "start_joinable_thread", "now", "utcnow", "today"),
    ]
)
IMPURE_TYPES = (io.IOBase, random.Random)
_PURE_NAMES = frozenset(["fspath", "_path_normpath", "cpu_count"])
_LISTING = frozenset(["items", "values", "copy"])
_LOCKS = frozenset(["lock", "RLock", "SemLock"])
_LOCK_WRAPPERS = (threading.__file__, os.path.join("multiprocessing", "synchronize.py"))


class Ran(NamedTuple):
    """A piece of code that ran."""

    code: CodeType
    globals: dict[str, Any]
    author: Author

    @property
    def mentions(self) -> Mentions:
        return mentions_of(self.code, self.code.co_filename)


class CodeWatcher:
    """Collects the code that runs on this thread, and tells `report` of each impure call made for the user."""

    def __init__(self, report: Callable[[str, Location], None]) -> None:
        self.ran: list[Ran] = []
        self.listed_dicts: set[int] = set()  # the ids of those whose values were taken without their keys
        self._report = report
        self._settled: dict[int, CodeType] = {}  # by id, since hashing code is slow
        self._unguarded: set[int] = set()  # the code that does not report its own effects
        self._outermost: FrameType | None = None

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._outermost = sys._getframe()
        with _without_collection(), _profiling(self._listener()):
            try:
                return function(*args, **kwargs)
            finally:
                self._outermost = None

    def _listener(self) -> Callable[[FrameType, str, Any], None]:
        settled, unguarded = self._settled, self._unguarded

        def listen(frame: FrameType, event: str, callee: Any) -> None:
            if event == "call":
                if id(frame.f_code) not in settled:
                    self._enter(frame)
            elif event == "c_call" and id(frame.f_code) in unguarded:
                if type(owner := getattr(callee, "__self__", None)) is dict and callee.__name__ in _LISTING:
                    self.listed_dicts.add(id(owner))
                reason = _impure_reason(callee) if is_impure(callee) else _locking_reason(callee, frame)
                if reason is not None and (caller := self._responsible_frame(frame)) is not None:
                    self._report(reason, self._own_line(caller))

        return listen

    def _enter(self, frame: FrameType) -> None:
        code = frame.f_code
        author = author_of(code.co_filename)
        if str(frame.f_globals.get("__name__")).startswith("namedtuple_"):  # a constructor, which depends on nothing
            author = Author.ENGINE
        if author in (Author.USER, Author.STANDARD):
            if self._responsible_frame(frame) is None:
                return
            self._unguarded.add(id(code))
        self._settled[id(code)] = code
        if author is not Author.ENGINE:
            self.ran.append(Ran(code, frame.f_globals, author))

    def _own_line(self, start: FrameType) -> Location:
        """The line that led to this frame, from outside installed packages if any did."""
        frame: FrameType | None = start
        while frame is not None and frame is not self._outermost:
            file = frame.f_code.co_filename
            if is_the_users_own(file):
                return Location(file, frame.f_lineno)
            frame = frame.f_back
        return Location(start.f_code.co_filename, start.f_lineno)

    def _responsible_frame(self, start: FrameType) -> FrameType | None:
        """The user's frame that this one works for. None if it works for Rushlight, or for an import."""
        frame: FrameType | None = start
        found = None
        while frame is not None and frame is not self._outermost:
            file = frame.f_code.co_filename
            if file.startswith(_UNWATCHED):
                return None
            if found is None and file not in PLUMBING:
                author = author_of(file)
                if author is Author.USER:
                    found = frame
                elif author is not Author.STANDARD:
                    return None
            frame = frame.f_back
        return found


def unwatched(function: Callable[..., Any], *args: Any) -> Any:
    """Call engine code that runs none of the user's, at full speed: under the hook, Python is several times slower."""
    if sys.version_info >= (3, 12):  # where setting the hook instruments all running code again, which is dearer still
        return function(*args)
    listener = sys.getprofile()
    sys.setprofile(None)
    try:
        return function(*args)
    finally:
        _restore_profiler(listener)


def is_impure(callee: Any) -> bool:
    name, owner = getattr(callee, "__name__", ""), getattr(callee, "__self__", None)
    if isinstance(owner, ModuleType):
        return name in _IMPURE_NAMES or (owner.__name__ in _IMPURE_MODULES and name not in _PURE_NAMES)
    if isinstance(owner, type):
        return name in _IMPURE_NAMES
    return issubclass(type(owner), IMPURE_TYPES) or type(owner).__module__ in ("socket", "_queue")


def _impure_reason(callee: Any) -> str:
    if isinstance(callee.__self__, random.Random):
        return "it draws from Python's random module; use Rushlight's random ops"
    return f"it calls {callee.__qualname__}(), which a replay would not do"


def _locking_reason(callee: Any, frame: FrameType) -> str | None:
    """A library's lock protects only the library's Python, which a replay does not run."""
    if type(getattr(callee, "__self__", None)).__name__ not in _LOCKS:
        return None
    while frame.f_code.co_filename.endswith(_LOCK_WRAPPERS) and frame.f_back is not None:
        frame = frame.f_back
    if not is_the_users_own(frame.f_code.co_filename):
        return None
    return "it uses a lock, which a replay would not hold; take it around the call"


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """The finalizers and callbacks that the garbage collector runs would pass for the function's own code."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _profiling(listener: Callable[[FrameType, str, Any], None]) -> Iterator[None]:
    """A profiler that is already running misses the traced call, and goes on afterwards."""
    previous: Any = sys.getprofile()
    sys.setprofile(listener)
    try:
        yield
    finally:
        _restore_profiler(previous)


def _restore_profiler(previous: Any) -> None:
    if previous is None or callable(previous):
        sys.setprofile(previous)
    elif hasattr(previous, "enable"):  # cProfile's, which is in C
        previous.enable()
    else:
        sys.setprofile(None)
