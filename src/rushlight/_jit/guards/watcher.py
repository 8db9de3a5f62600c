"""Finding which Python code a call runs, and which C functions that code calls.

It uses the profiling hook, which debuggers and coverage tools leave free.
"""

from __future__ import annotations

import abc
import contextlib
import functools
import gc
import importlib.machinery
import os
import random
import sys
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from types import CodeType, FrameType
from typing import Any

from rushlight._core.location import PACKAGE_FOLDER, Location
from rushlight._jit.guards import c_allowlist
from rushlight._jit.guards.executed import Executed, ExecutedCode
from rushlight._jit.guards.origins import Origin, is_user_program, origin_of_frame
from rushlight._jit.problems import Unreplayable
from rushlight._tracing.control_flow import is_tracing_body

_WARNINGS = warnings.catch_warnings.__enter__.__code__.co_filename
_ABC = abc.ABCMeta.__instancecheck__.__code__.co_filename
_FIND_SPEC = importlib.machinery.PathFinder.find_spec.__code__
# What runs under these is not watched. An import happens once, a replay runs foreign kernels itself, and the outcomes
# of warnings and of abstract classes' checks are noted instead.
_FOREIGN_KERNELS = (("library", "_host_op.py"), ("vision", "_codecs.py"))
_UNWATCHED = (
    *("<frozen importlib._bootstrap", _WARNINGS, _ABC),
    *(os.path.join(PACKAGE_FOLDER, *parts) for parts in _FOREIGN_KERNELS),
)
_LOCK_WRAPPERS = (threading.__file__, os.path.join("multiprocessing", "synchronize.py"))
_TAKES_A_LOCK = "it uses a lock, which a replay would not hold; take it around the call"


class Watcher:
    """Watches one call on this thread. `report` hears at once when it deals with the world outside."""

    def __init__(self, report: Callable[[str, Location], None]) -> None:
        self.obstacle: Unreplayable | None = None
        """The first thing that guards cannot vouch for. Code that sets up a cache often has some."""
        self.choices: dict[Hashable, tuple[Callable[[], Any], Any]] = {}
        """As `observers.choice` gives them."""
        self.warnings: list[Callable[[], None]] = []
        """Each issues again one that was shown."""
        self.lists_attributes = False
        """Whether the user's code called `vars`."""
        self._report = report
        self._ran: dict[Hashable, ExecutedCode] = {}
        self._classified: dict[int, CodeType] = {}  # by id, since hashing code is slow
        self._watched: dict[int, ExecutedCode] = {}
        self._searches: dict[str, Location] = {}  # by the name of the Python module
        self._filters = _filters()
        self._outermost: FrameType | None = None

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._outermost = sys._getframe()
        try:
            with without_collection(), _profiling(self._listener()):
                result = function(*args, **kwargs)
        finally:
            self._outermost = None
        if _filters() != self._filters:
            self.obstacle = self.obstacle or Unreplayable("it leaves the filters of warnings changed")
        for name in self._searches.keys() - sys.modules.keys():
            reason = f"it searches for the Python module {name} on every call; import it outside the function"
            self.obstacle = self.obstacle or Unreplayable(reason, self._searches[name])
        return result

    def executed(self) -> Executed:
        return Executed(self._ran.values())

    def _listener(self) -> Callable[[FrameType, str, Any], None]:
        classified, watched, warn = self._classified, self._watched, warnings.warn

        def listen(frame: FrameType, event: str, callee: Any) -> None:
            if event == "call":
                if id(frame.f_code) not in classified:
                    self._enter(frame)
            elif event == "c_call":
                if callee is warn:
                    self.choices["filters"] = _filters, self._filters
                elif id(frame.f_code) in watched:
                    self._call_c(frame, callee)

        return listen

    def _enter(self, frame: FrameType) -> None:
        code, origin = frame.f_code, origin_of_frame(frame)
        if origin is Origin.ENGINE:
            self._classified[id(code)] = code
        elif code.co_filename == _WARNINGS:
            self._note_warning(frame)
        elif code.co_filename == _ABC:
            self._note_class_check(frame)
        elif code is _FIND_SPEC:
            self._note_search(frame)
        elif code is importlib.import_module.__code__:
            if self._caller_origin(frame) is Origin.USER:
                self._refuse("it imports a module by a computed name", frame)
        elif (caller := self._caller_origin(frame)) is not None:
            ran = self._watched[id(code)] = ExecutedCode(code, frame.f_globals, origin)
            if origin is Origin.LAYERS or caller is Origin.USER:  # Rushlight depends on no state of standard code
                self._classified[id(code)] = code
                self._ran[ran.key] = ran

    def _call_c(self, frame: FrameType, callee: Any) -> None:
        ran = self._watched[id(frame.f_code)]
        is_library = ran.origin is not Origin.USER or ran.code.co_name == "__hash__"
        is_library = is_library or (callee is id and not is_user_program(ran.code.co_filename))
        if c_allowlist.reflects(callee):
            self.lists_attributes |= callee is vars and ran.origin is Origin.USER
            if frame.f_lasti not in ran.mentions.named_calls and self._caller_origin(frame) is not None:
                ran = ran._replace(reflected=True)
                self._ran[ran.key] = ran
        elif (
            c_allowlist.is_pure(callee)
            or (is_library and callee in c_allowlist.LIBRARY_ONLY)
            or self._caller_origin(frame) is None
        ):
            return
        elif type(callee.__self__) in c_allowlist.LOCKS or type(callee.__self__).__name__ == "SemLock":
            if _is_user_lock(frame):
                self._report(_TAKES_A_LOCK, self._line(frame))
        elif isinstance(callee.__self__, random.Random):
            self._report("it draws from Python's random module; use Rushlight's random ops", self._line(frame))
        elif c_allowlist.reaches_outside(callee):
            self._report(f"it calls {callee.__qualname__}(), which a replay would not do", self._line(frame))
        elif ran.origin is Origin.USER and is_tracing_body():  # which runs once, not on each iteration
            self._report(f"it calls {callee.__qualname__}() within a control-flow op", self._line(frame))
        else:
            self._refuse(f"it calls {callee.__qualname__}(), whose result and effects no guard can check", frame)

    def _note_class_check(self, frame: FrameType) -> None:
        """`isinstance` with an abstract class gives another answer once a class is registered with that."""
        name = frame.f_code.co_name
        if name in ("__instancecheck__", "__subclasscheck__") and self._caller_origin(frame.f_back) is not None:
            base, checked = _arguments(frame)
            kind = type(checked) if name == "__instancecheck__" else checked
            try:
                if isinstance(kind, type) and not issubclass(kind, base):
                    self.choices[id(kind), id(base)] = functools.partial(issubclass, kind, base), False
            except TypeError:  # a protocol with data members answers only for instances
                self.choices["registrations"] = abc.get_cache_token, abc.get_cache_token()

    def _note_search(self, frame: FrameType) -> None:
        """An import that fails searches the disk again on each call, and may succeed later."""
        importer = next((each for each in self._frames(frame) if not _is_unwatched(each)), None)
        if importer is not None and self._caller_origin(importer) is Origin.USER:
            self._searches[_arguments(frame)[1]] = self._line(importer)

    def _note_warning(self, frame: FrameType) -> None:
        """C code calls into the module `warnings` only to show one."""
        (shown, *_), callers = (*_arguments(frame), None), list(self._frames(frame.f_back))
        is_message = type(shown) is warnings.WarningMessage and frame.f_code.co_name != "__init__"
        if not is_message or any(map(_is_unwatched, callers)):
            return
        if _filters() != self._filters:
            self._refuse("it shows a warning under filters of its own", frame)
        blamed = (each.f_globals for each in callers if each.f_code.co_filename == shown.filename)
        module = next(blamed, {})
        where = shown.filename, shown.lineno, str(module.get("__name__")), module.get("__warningregistry__")
        self.warnings.append(functools.partial(warnings.warn_explicit, shown.message, shown.category, *where))
        self.choices["filters"] = _filters, self._filters

    def _refuse(self, reason: str, frame: FrameType) -> None:
        self.obstacle = self.obstacle or Unreplayable(reason, self._line(frame))

    def _frames(self, frame: FrameType | None) -> Iterator[FrameType]:
        while frame is not None and frame is not self._outermost:
            yield frame
            frame = frame.f_back

    def _line(self, start: FrameType) -> Location:
        """The line that led to this frame, from outside installed packages if any did."""
        frame = next((each for each in self._frames(start) if is_user_program(each.f_code.co_filename)), start)
        return Location(frame.f_code.co_filename, frame.f_lineno)

    def _caller_origin(self, start: FrameType | None) -> Origin | None:
        """Whose code this frame is or, if it is standard code, works for. None if that is not watched."""
        found = None
        for frame in self._frames(start):
            if _is_unwatched(frame):
                return None
            if found is None and (origin := origin_of_frame(frame)) is not Origin.STANDARD:
                if origin is Origin.ENGINE:
                    return None
                found = origin
        return found or Origin.USER


def unwatched(function: Callable[..., Any], *args: Any) -> Any:
    """Call engine code that runs none of the user's. Without the hook it is several times faster."""
    if sys.version_info >= (3, 12):  # where setting the hook instruments all running code again, which costs still more
        return function(*args)
    listener = sys.getprofile()
    sys.setprofile(None)
    try:
        return function(*args)
    finally:
        _restore_profiler(listener)


def _filters() -> list[Any]:
    return list(warnings.filters)


def _arguments(frame: FrameType) -> list[Any]:
    return [frame.f_locals[name] for name in frame.f_code.co_varnames[: frame.f_code.co_argcount]]


def _is_unwatched(frame: FrameType) -> bool:
    return frame.f_code is unwatched.__code__ or frame.f_code.co_filename.startswith(_UNWATCHED)


def _is_user_lock(frame: FrameType) -> bool:
    """A library's lock protects only the library's Python, which a replay does not run."""
    while frame.f_code.co_filename.endswith(_LOCK_WRAPPERS) and frame.f_back is not None:
        frame = frame.f_back
    return is_user_program(frame.f_code.co_filename)


@contextlib.contextmanager
def without_collection() -> Iterator[None]:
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
