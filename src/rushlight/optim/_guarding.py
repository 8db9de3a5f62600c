"""What a compiled step is told about an optimizer, whose groups and state are plain lists and dicts that users edit."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any

from rushlight._core import guards
from rushlight._core.interpreters import thread
from rushlight._core.tensor import Tensor

if TYPE_CHECKING:
    from rushlight.optim.optimizer import Optimizer


def setting(group: dict[str, Any], key: str, item: int | None = None) -> Any:
    """A numeric hyperparameter: a number, or under capture a float64 tensor that follows later changes to it."""

    def read() -> Any:
        return group[key] if item is None else group[key][item]

    value = read()
    if not isinstance(value, Tensor):
        return guards.scalar(group, key, item)
    if thread.tracer is None:
        return value.item()
    guards.choice(lambda: read() is value)  # the tensor itself is an input, since the step may write to it
    return value.reshape(()).double()


def guard_parameters(optimizer: Optimizer) -> None:
    """Allow replay only while the optimizer has the same groups of the same parameters."""
    _guard_identities(lambda: chain(optimizer.param_groups, *[group["params"] for group in optimizer.param_groups]))


def guard_state(optimizer: Optimizer) -> None:
    """Allow replay only while the optimizer's state holds the same objects."""
    _guard_identities(lambda: chain(optimizer.state, *[kept.values() for kept in _states(optimizer)]))


def _states(optimizer: Optimizer) -> list[dict[str, Any]]:
    return [kept for kept in optimizer.state.values() if isinstance(kept, dict)]


def _guard_identities(objects: Callable[[], Iterable[object]]) -> None:
    if thread.observer is not None:
        seen = list(objects())
        guards.choice(lambda: len(now := list(objects())) == len(seen) and all(map(operator.is_, now, seen)))


def guarded_by_value(step: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a user's own `step`. It reads its settings as plain numbers, which become constants of the graph."""

    @functools.wraps(step)
    def guarded(optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        if thread.observer is None:
            return step(optimizer, *args, **kwargs)
        guard_parameters(optimizer)
        guard_state(optimizer)
        guards.choice(lambda: [_comparable(list(group.values())) for group in optimizer.param_groups])
        holders = [vars(optimizer), optimizer.state, *optimizer.param_groups, *_states(optimizer)]
        before = [(holder, key, _comparable(value)) for holder in holders for key, value in holder.items()]
        loss = step(optimizer, *args, **kwargs)
        for holder, key, value in before:
            if _comparable(holder.get(key)) != value:
                guards.unreplayable(f"{type(optimizer).__name__}.step assigns to {key!r}, rather than writing in place")
        return loss

    return guarded


def _comparable(value: Any) -> Any:
    """Numbers and strings compare by value, and all else by identity: `==` stops at an id that differs."""
    if isinstance(value, (list, tuple)):
        return [_comparable(each) for each in value]
    return value if isinstance(value, (int, float, str)) else (id(value), value)
