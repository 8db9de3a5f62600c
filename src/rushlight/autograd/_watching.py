"""What watches the tape at work: anomaly detection, and hooks on saved tensors."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rushlight._core.location import Location, user_location


class Anomalies:
    """One setting for all threads."""

    def __init__(self) -> None:
        self.enabled = False
        self.checks_nan = True
        self.origins: weakref.WeakKeyDictionary[Any, Location | None] = weakref.WeakKeyDictionary()  # by node

    def note_origin(self, node: Any) -> None:
        self.origins[node] = user_location()


class Routes:
    """Whether each loop or branch in a checkpoint was captured. Every run of it must save the same tensors."""

    def __init__(self, first_run: Routes | None = None) -> None:
        self.captured: list[bool] = []
        self.required: list[bool] = first_run.captured[::-1] if first_run else []  # the next is last


class _Watch(threading.local):
    packer: Callable[[Any], Any] | None = None  # gives what a `Saved` holds in place of a tensor
    routes: Routes | None = None  # of the checkpoint that is running
    has_targets = False  # whether the backward pass that is running was given its inputs
    rereads_outside = False  # whether ordinary tensors count as they will be when a graph runs, whatever was saved
    last_calls: dict[Callable[[], None], None] | None = None  # of the outermost `backward` or `grad`, in order


anomalies = Anomalies()
watch = _Watch()


@contextmanager
def rereading_outside() -> Iterator[None]:
    """A context for differentiating a graph that reads ordinary tensors anew on each run."""
    outer, watch.rereads_outside = watch.rereads_outside, True
    try:
        yield
    finally:
        watch.rereads_outside = outer


@contextmanager
def taking(routes: Routes | None) -> Iterator[None]:
    """A context for one run of a checkpoint. With None, for a part of it whose saved tensors the tape just keeps."""
    outer = watch.routes, watch.packer
    watch.routes, watch.packer = routes, watch.packer if routes else None
    try:
        yield
    finally:
        watch.routes, watch.packer = outer


def is_watched() -> bool:
    """Whether each node must really be made and run, which a replay does not do."""
    return anomalies.enabled or watch.packer is not None
