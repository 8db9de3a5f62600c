"""The handle that registering a hook on a tensor, a module or an optimizer returns."""

from rushlight._core.hook_tables import RemovableHandle

__all__ = ["RemovableHandle"]
