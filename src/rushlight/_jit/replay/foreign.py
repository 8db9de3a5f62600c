"""A user's op runs in the middle of a replay, when what the step has written is not yet in its tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._jit.guards.strays import Strays
from rushlight._jit.guards.walk import take_snapshot
from rushlight._jit.guards.watcher import Watcher


def run_foreign(code: Callable[..., Any], call: Callable[[], Any]) -> tuple[Any, list[Tensor], list[Array]]:
    """The result of a call that runs `code`, and the tensors and arrays that it can reach other than as arguments."""
    watcher = Watcher(lambda reason, location: None)
    result = watcher.call(call, (), {})
    reached = take_snapshot(watcher.executed(), [("the op", code)], (), Strays()).objects.values()
    return result, list(_of_type(Tensor, reached)), list(_of_type(np.ndarray, reached))


def _of_type(kind: type, values: Any) -> Iterator[Any]:
    return (each for each in values if issubclass(type(each), kind))
