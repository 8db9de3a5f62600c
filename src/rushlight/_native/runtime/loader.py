"""Machine code in executable memory."""

from __future__ import annotations

import llvmlite.binding as llvm

from rushlight._native.codegen.target import Target


class Library:
    """A loaded module of LLVM IR, or its object code. Its functions can be called for as long as this object lives."""

    def __init__(self, source: str | bytes, target: Target, optimize: bool = False) -> None:
        code = source if isinstance(source, bytes) else target.emit_object(source, optimize)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))
