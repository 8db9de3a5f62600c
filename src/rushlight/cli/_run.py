"""Running a program as `python` would, with `torch` resolved to Rushlight."""

from __future__ import annotations

import builtins
import collections
import contextlib
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType, TracebackType
from typing import Any

from rushlight.compat._aliases import install, install_for_children


class LaunchError(Exception):
    """There is no such program. The message is one line, and the status is the one that `python` exits with."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def run(target: str, arguments: Sequence[str], is_module: bool, eager: bool, reports: bool) -> None:
    """Make this process the program's. Whatever the program raises is passed on, for Python to end the process by."""
    if not sys.flags.safe_path:
        del sys.path[0]  # the launcher's folder
    install()
    install_for_children(eager)
    sys.argv[:] = [target, *arguments]
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    try:
        code = _module_code(target, main) if is_module else _script_code(target, main)
        report = _start_report() if reports else None
        with contextlib.nullcontext() if eager else _deferring(report):
            exec(code, vars(main))
    except (LaunchError, SystemExit):
        raise
    except BaseException as error:
        _report_without_launcher(error)
        raise


def _start_report() -> Any:
    from rushlight.cli._report import Report

    report = Report()
    report.print_at_exit()
    return report


@contextlib.contextmanager
def _deferring(report: Any) -> Iterator[None]:
    from rushlight._jit.deferred.process import defer_every_thread, stop_deferring

    stats = defer_every_thread()
    if report is not None:
        report.stats, stats._lines = stats, collections.Counter()
    try:
        yield
    finally:
        stop_deferring()


def _script_code(target: str, main: ModuleType) -> CodeType:
    path = os.path.join(os.getcwd(), target)
    if pkgutil.get_importer(path) is not None:  # a folder or a zip file
        sys.path.insert(0, path)
        spec = PathFinder.find_spec("__main__", [path])
        if spec is None:
            raise LaunchError(f"can't find '__main__' module in {path!r}", 1)
        return _code_of(spec, main)
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        raise LaunchError(f"can't open file {path!r}: {error.strerror}", 2) from None
    _search_first(os.path.dirname(os.path.realpath(path)))
    vars(main).update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
    return compile(source, path, "exec", dont_inherit=True)


def _module_code(name: str, main: ModuleType) -> CodeType:
    _search_first(os.getcwd())
    sys.argv[0] = "-m"  # while the packages above it are imported
    spec = _find_module(name)
    if spec.submodule_search_locations is not None:
        spec = _find_module(f"{name}.__main__")
    sys.argv[0] = spec.origin or name
    return _code_of(spec, main)


def _find_module(name: str) -> ModuleSpec:
    try:
        spec = importlib.util.find_spec(name) if all(name.split(".")) else None
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):  # a package above it failed on an import of its own
            raise
        spec = None
    if spec is None:
        raise LaunchError(f"No module named {name}", 1)
    return spec


def _code_of(spec: ModuleSpec, main: ModuleType) -> CodeType:
    loader: Any = spec.loader
    code: CodeType | None = loader.get_code(spec.name) if hasattr(loader, "get_code") else None
    if code is None:
        raise LaunchError(f"No code object available for {spec.name}", 1)
    vars(main).update(
        __spec__=spec, __file__=spec.origin, __cached__=spec.cached, __loader__=loader, __package__=spec.parent
    )
    return code


def _search_first(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path.insert(0, folder)


def _report_without_launcher(error: BaseException) -> None:
    """Have the traceback that Python is about to print start in the program."""
    start, report = error.__traceback__, sys.excepthook
    while start is not None and start.tb_frame.f_globals is globals():
        start = start.tb_next

    def report_from_start(kind: type[BaseException], raised: BaseException, whole: TracebackType | None) -> None:
        sys.excepthook = report
        shown = start if raised is error else whole
        report(kind, raised.with_traceback(shown), shown)

    sys.excepthook = report_from_start
