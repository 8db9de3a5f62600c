"""The class by which libraries tell a compiled module."""

from rushlight._jit.modules import CompiledModule as OptimizedModule

__all__ = ["OptimizedModule"]
