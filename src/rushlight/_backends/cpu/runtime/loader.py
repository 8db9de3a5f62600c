"""Machine code in executable memory."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence

import llvmlite.binding as llvm

from rushlight._backends.compiling import compiling
from rushlight._backends.cpu.codegen.target import Target
from rushlight._core.location import warn

_has_warned = False
_unused_engines: list[llvm.ExecutionEngine] = []
_linking = threading.RLock()  # LLVM has one table for the addresses of functions outside an engine


@compiling()
def can_run_code() -> bool:
    """Whether the system lets memory become executable, which it may forbid at any time. The first refusal warns."""
    global _has_warned
    try:
        llvm.check_jit_execution()
    except OSError:
        if not _has_warned:
            _has_warned = True
            warn(
                "this process may not make memory executable (as under SELinux or systemd's MemoryDenyWriteExecute), "
                "so Rushlight runs everything on its reference evaluator, which is slower"
            )
        return False
    return True


class Library:
    """Loaded object files, or a module of LLVM IR. Its functions can be called for as long as this object lives.

    `called` has the library of each function that they need from another. The addresses of `names` are found at once,
    so that asking for them never waits for a thread that is in LLVM.
    """

    @compiling()
    def __init__(
        self,
        code: str | Sequence[bytes],
        target: Target,
        names: Iterable[str] = (),
        called: Mapping[str, Library] | None = None,
    ) -> None:
        llvm.check_jit_execution()  # LLVM itself would load the code, and calling it would crash
        self._called = called or {}
        engine = self._engine = _empty_engine(target)
        # Freeing an engine waits for LLVM too, so it is left to the next thread that loads code.
        weakref.finalize(self, _unused_engines.append, engine).atexit = False
        for each in [target.emit_object(code)] if isinstance(code, str) else code:
            engine.add_object_file(llvm.ObjectFileRef.from_data(each))
        with _linking:
            for name, library in self._called.items():
                llvm.add_symbol(name, library.address(name))
            engine.finalize_object()
            while _unused_engines:
                _unused_engines.pop().close()
        self._addresses = {name: int(engine.get_function_address(name)) for name in names}

    def address(self, name: str) -> int:
        return self._addresses.get(name) or int(self._engine.get_function_address(name))


def _empty_engine(target: Target) -> llvm.ExecutionEngine:
    """LLVM asks for a first module, and compiling even an empty one would take longer than all the loading."""
    module = llvm.parse_assembly("")
    engine = llvm.create_mcjit_compiler(module, target.target_machine())
    engine.remove_module(module)
    module.close()
    return engine
