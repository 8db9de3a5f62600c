"""Turning the tape on and off, for the current thread."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from typing import Any

from rushlight._core.interpreters import thread


def is_grad_enabled() -> bool:
    """Whether this thread records gradients."""
    return thread.grad_enabled


class _GradMode:
    """A context manager, and a decorator with or without parentheses."""

    _enabled: bool

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls()(args[0]) if args and callable(args[0]) else object.__new__(cls)

    def __init__(self) -> None:
        self._previous: list[bool] = []

    def __enter__(self) -> None:
        self._previous.append(thread.grad_enabled)
        thread.grad_enabled = self._enabled

    def __exit__(self, *_: object) -> None:
        thread.grad_enabled = self._previous.pop()

    def _scope(self) -> AbstractContextManager[None]:
        """A new context for each call of a decorated function, since several threads may be in it at once."""
        return enable_grad() if self._enabled else no_grad()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self._scope():
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            """The mode holds while the generator runs, and not while its consumer does."""
            generator = function(*args, **kwargs)
            resume, message = generator.send, None
            while True:
                try:
                    with self._scope():
                        item = resume(message)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, message = generator.send, (yield item)
                except BaseException as error:
                    resume, message = generator.throw, error

        return functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call)


class no_grad(_GradMode):
    """Record no gradients within."""

    _enabled = False


class enable_grad(_GradMode):
    """Record gradients within, even inside `no_grad`."""

    _enabled = True


class set_grad_enabled(_GradMode):
    """Set the mode at once. As a context manager or a decorator, it lasts only that long."""

    def __init__(self, mode: bool) -> None:
        self._enabled = bool(mode)
        self._previous = [thread.grad_enabled]
        thread.grad_enabled = self._enabled

    def __enter__(self) -> None:
        if not self._previous:
            super().__enter__()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if self._previous:
            self.__exit__()
        return super().__call__(function)


class _Inference(threading.local):
    enabled = False


_inference = _Inference()


def is_inference_mode_enabled() -> bool:
    """Whether this thread is within `inference_mode`."""
    return _inference.enabled


class inference_mode(_GradMode):
    """`no_grad`, or with `mode=False` `enable_grad`. The tensors made within are ordinary ones."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__()
        self._enabled = not mode
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        super().__enter__()
        self._outer.append(_inference.enabled)
        _inference.enabled = not self._enabled

    def __exit__(self, *_: object) -> None:
        _inference.enabled = self._outer.pop()
        super().__exit__()

    def _scope(self) -> AbstractContextManager[None]:
        return inference_mode(not self._enabled)
