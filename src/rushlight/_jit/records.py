"""Classes whose instances a compiled function treats as it does dataclasses: by what they hold, not by identity.

A class becomes such a *record* once a call has made an instance and kept it, as with a model's output or its cache, or
once a function has been given one instance after another.
"""

from __future__ import annotations

import enum
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable
from types import MemberDescriptorType
from typing import Any

from rushlight._core import pytree
from rushlight._core.tensor import Tensor
from rushlight._jit.guards import c_allowlist
from rushlight._jit.guards.origins import Origin, origin_of_class

_MOST_OBJECTS = 4096  # in one record, beyond which comparing it on each call would be slow
_BASES = (object, dict, OrderedDict)

RECORDS: weakref.WeakSet[type] = weakref.WeakSet()


def flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], pytree.Spec]:
    return pytree.flatten(tree, is_leaf, records=RECORDS if RECORDS else ())


def _can_be_record(kind: type) -> bool:
    """Whether an instance is nothing but its `__dict__`, and its items if it is a dict."""
    origins = {origin_of_class(base) for base in kind.__mro__}
    if origin_of_class(kind) is not Origin.USER or not origins <= {Origin.USER, Origin.STANDARD}:
        return False
    has_slots = any(
        type(each) is MemberDescriptorType
        for base in kind.__mro__
        if base not in _BASES
        for each in vars(base).values()
    )
    is_plain = all(base in _BASES for base in c_allowlist.c_bases(kind)) and bool(kind.__dictoffset__)
    return is_plain and not (has_slots or hasattr(kind, "__del__") or issubclass(kind, enum.Enum))


def learn_made(objects: Iterable[Any]) -> bool:
    """Make records of the classes of objects that a call has made. Whether any is new."""
    new = {type(each) for each in objects if type(each) not in RECORDS and _can_be_record(type(each))}
    RECORDS.update(new)
    return bool(new)


def learn_given(argument: Any) -> bool:
    """Make records of an argument's class and those within it, if it is only data. Whether any is new."""
    instances, leaves = _contents(argument)
    return not any(map(_is_of_a_model, leaves)) and learn_made(instances)


def learn_filled(result: Any, is_computed: Callable[[Tensor], bool]) -> bool:
    """The same for a result, if it holds a tensor that the call has computed."""
    instances, leaves = _contents(result)
    is_filled = any(issubclass(type(each), Tensor) and is_computed(each) for each in leaves)
    return is_filled and not any(map(_is_of_a_model, leaves)) and learn_made(instances)


def _is_of_a_model(leaf: Any) -> bool:
    """Modules, optimizers and parameters are Rushlight's own classes, or derive from them."""
    return any(origin_of_class(base) is Origin.LAYERS for base in type(leaf).__mro__)


def _contents(root: Any) -> tuple[list[Any], list[Any]]:
    """The instances from the root on that could be records, and all else in them. Nothing if there are too many."""
    instances: dict[int, Any] = {}
    leaves: list[Any] = []
    pending = [root]
    while pending:
        if len(instances) + len(leaves) + len(pending) > _MOST_OBJECTS:
            return [], []
        if not _can_be_record(type(value := pending.pop())):
            leaves.append(value)
        elif id(value) not in instances:
            instances[id(value)] = value
            pending += pytree.flatten(pytree.children_of_record(value))[0]
    return list(instances.values()), leaves
