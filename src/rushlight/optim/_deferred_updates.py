"""Handing the update of a whole group to deferred mode as one step."""

from __future__ import annotations

import collections
import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from rushlight._core.call_hook import has_own_handler, hook_users
from rushlight._core.errors import CaptureError
from rushlight._core.interpreters import Deferral, at_once, thread
from rushlight._core.op import has_sparse
from rushlight._core.sparse import Forms, flatten_sparse, unflatten_sparse
from rushlight._core.tensor import Tensor
from rushlight.autograd._nodes import without_history

_MOST_WHOLE, _PART = 512, 96  # parameters; a part holds whole layers of many sizes
_NUMBERS = (int, float, np.floating, np.integer, np.bool_)


class GroupStandIn(dict[str, Any]):
    """Holds only whether each number is zero, which is all that an update may branch on. `numbers` has their values."""

    numbers: dict[tuple[str, int | None], Any]


class _Unknown:
    """Stands for a setting that is not a number, such as a tensor."""

    def __bool__(self) -> bool:
        raise CaptureError("the update depends on a setting that is not a number")


_UNKNOWN = _Unknown()


class _Update(NamedTuple):
    """All that decides which ops a group's update calls."""

    kind: type
    states: tuple[tuple[str, ...], ...]  # the names in each parameter's state
    grads: Forms
    switches: tuple[tuple[str, Hashable], ...]
    numbers: tuple[tuple[str, int | None], ...]


def update_deferred(deferral: Deferral, optimizer: Any, group: dict[str, Any]) -> None:
    """A very large group is updated in parts, each a recording of its own, since those of a deep model recur."""
    is_built_in = getattr(optimizer._update, "__module__", "").startswith(f"{__package__}.")  # another may do anything
    parameters, parts = group["params"], [group]
    if is_built_in and len(parameters) > _MOST_WHOLE:
        parts = [group | {"params": parameters[at : at + _PART]} for at in range(0, len(parameters), _PART)]
    for part in parts:
        if part is not group:
            deferral.flush()
        if not (is_built_in and _record(deferral, optimizer, part)):
            with at_once():
                optimizer._update(part)


def _record(deferral: Deferral, optimizer: Any, group: dict[str, Any]) -> bool:
    """False if the caller must update the group itself, as it must when that makes state."""
    written: list[Tensor] = []
    grads, states = [], []
    for parameter, grad in optimizer._with_gradients(group):
        state = optimizer.state.get(parameter, {})
        written += parameter, *state.values()
        grads.append(grad)
        states.append(tuple(state))
    switches: list[tuple[str, Hashable]] = []
    numbers: dict[tuple[str, int | None], float] = {}
    for key, value in group.items():
        if isinstance(value, _NUMBERS):
            switches.append((key, bool(value)))
            numbers[key, None] = float(value)
        elif isinstance(value, (tuple, list)) and value and all(isinstance(item, _NUMBERS) for item in value):
            switches.append((key, tuple(map(bool, value))))
            numbers.update({(key, item): float(number) for item, number in enumerate(value)})
        else:
            switches.append((key, value if value is None or isinstance(value, str) else _UNKNOWN))
    if not all(issubclass(kind, Tensor) for kind in set(map(type, written))) or has_sparse(written):
        return False
    if hook_users and (thread.modes or any(map(has_own_handler, (*written, *grads)))):
        return False  # a handler must see each op
    if 1 in (numbers.get(("betas", 0)), numbers.get(("betas", 1))):
        return False  # where a schedule has taken it. Correcting the bias then divides by zero, which must raise.
    grads, forms = flatten_sparse(grads)
    update = _Update(type(optimizer), tuple(states), forms, tuple(switches), tuple(numbers))
    args = (*written, *grads, *numbers.values())
    return deferral.bundle(update, lambda: functools.partial(_run, update), args, len(written)) is not None


def _run(update: _Update, *args: Any) -> None:
    """Update a stand-in of the optimizer. It raises if it needs a setting that is unknown."""
    remaining = iter(args)
    take = remaining.__next__
    optimizer: Any = object.__new__(update.kind)
    optimizer.state, optimizer.stale_grad = collections.defaultdict(dict), "allow"  # the stale ones were left out
    group = GroupStandIn(update.switches, params=[])
    for names in update.states:
        group["params"].append(parameter := without_history(take()))
        optimizer.state[parameter] = {name: take() for name in names}
    for parameter, grad in zip(group["params"], unflatten_sparse(remaining, update.grads), strict=True):
        parameter._grad = grad
    group.numbers = {place: take() for place in update.numbers}
    before = [list(map(id, state.values())) for state in optimizer.state.values()]
    optimizer._update(group)
    if before != [list(map(id, state.values())) for state in optimizer.state.values()]:
        raise CaptureError("the update makes state")
