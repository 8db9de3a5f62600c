"""Machine code in executable memory."""

from __future__ import annotations

import llvmlite.binding as llvm

from rushlight._backends.cpu.codegen.target import Target
from rushlight._core.location import warn

_has_warned = False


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
    """A loaded module of LLVM IR, or its object code. Its functions can be called for as long as this object lives."""

    def __init__(self, source: str | bytes, target: Target) -> None:
        llvm.check_jit_execution()  # LLVM itself would load the code, and calling it would crash
        code = source if isinstance(source, bytes) else target.emit_object(source)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))
