"""Python's `multiprocessing`, and `spawn`.

A tensor that goes to another process through a queue, a pipe or a pool shares its memory with the sender's, here and
in Python's own module. A queue moves it there on another thread, so call `share_memory_()` first if it is still being
written. The main process, and the sender of a tensor that had that call, must run until it has been received.
"""

import multiprocessing as _standard

from rushlight.multiprocessing._spawn import (
    ProcessContext,
    ProcessExitedException,
    ProcessRaisedException,
    spawn,
    start_processes,
)

__all__ = [
    "ProcessContext",
    "ProcessExitedException",
    "ProcessRaisedException",
    "get_all_sharing_strategies",
    "get_sharing_strategy",
    "set_sharing_strategy",
    "spawn",
    "start_processes",
]
__all__ += _standard.__all__
globals().update({name: getattr(_standard, name) for name in _standard.__all__})

_strategy = "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    """The ways in which PyTorch can name shared memory."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """What `set_sharing_strategy` was last given."""
    return _strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """Choose how PyTorch names shared memory. It changes nothing here."""
    global _strategy
    if new_strategy not in get_all_sharing_strategies():
        raise ValueError(f"expected 'file_descriptor' or 'file_system', got {new_strategy!r}")
    _strategy = new_strategy
