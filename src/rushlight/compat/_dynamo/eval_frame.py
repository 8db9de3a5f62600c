"""The class by which libraries tell a compiled module."""

from rushlight._jit.module_wrapper import CompiledModule as OptimizedModule

__all__ = ["OptimizedModule"]
