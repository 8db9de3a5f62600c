"""Keys that are equal for two values only if a function cannot tell them apart, except by tensors' elements."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Container, Hashable, Sequence
from types import BuiltinFunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from rushlight._core import dtypes, pytree
from rushlight._core.device import STRIDED, Device, defaults
from rushlight._core.dtypes import DType
from rushlight._core.interpreters import is_capturing, thread
from rushlight._core.layout import Size
from rushlight._core.shown_sizes import length
from rushlight._core.sizes import SYMBOLIC, identical
from rushlight._core.sparse import SparseStorage
from rushlight._core.tensor import Tensor
from rushlight._jit.dynamic.lent_layouts import LENT, SLOT
from rushlight._jit.records import flatten
from rushlight._ops.tensor.construction import FedArray
from rushlight.autograd import is_inference_mode_enabled
from rushlight.autograd._watching import is_watched

_EQUAL_MEANS_SAME = frozenset([type(None), type(...), bool, int, str, bytes, Size, DType, Device])
_new = tuple.__new__  # several times quicker than calling a named tuple's class


def modes() -> Hashable:
    """The settings that change what ops do."""
    state, dtype, device = thread, dtypes.get_default_dtype(), defaults.devices[-1]._name
    return state.grad_enabled, is_inference_mode_enabled(), dtype, device, state.autocast, state.disabled


def is_observed() -> bool:
    """Whether ops on this thread are recorded, transformed, watched or overridden, so they must really be called."""
    return is_capturing() or is_watched() or bool(thread.modes)


def exact(value: Any) -> Hashable | None:
    """A key for a plain, immutable value, on which 1 differs from 1.0 and 0.0 from -0.0. None for any other."""
    kind: Any = type(value)
    if kind in _EQUAL_MEANS_SAME or kind in SYMBOLIC:
        return kind, value
    if kind is float:
        return kind, value.hex()
    if kind is complex or kind is range:
        return kind, repr(value)
    if issubclass(kind, np.generic) and kind is not np.void:
        return value.dtype, value.tobytes()
    if kind is tuple or kind is slice:
        keys = tuple(map(exact, value if kind is tuple else (value.start, value.stop, value.step)))
        return None if None in keys else (kind, keys)
    return None


def is_same(one: Any, other: Any) -> bool:
    return one is other or identical((value_key(one),), (value_key(other),))


def value_key(value: Any) -> Hashable:
    """A key that holds for as long as the value is kept alive."""
    if type(value) is MethodType:  # made anew by each attribute lookup
        return id(value.__self__), id(value.__func__)
    if value is length or value is LENT:  # which stand in while any thread traces with `Dim`s
        return (id(builtins), "len") if value is length else id(SLOT)
    if type(value) is BuiltinFunctionType:
        return id(value.__self__), value.__qualname__
    return exact(value) or id(value)


def tensor_key(tensor: Tensor) -> tuple[Any, ...]:
    """All that decides which ops a tensor sets off. Where its elements lie is left out."""
    view = tensor._view
    if tensor._node is None and (view is None or not view.base._requires_grad):
        return type(tensor), type(tensor._storage), tensor._layout, tensor._requires_grad
    node = tensor.grad_fn
    history = None if node is None else node._hooks is not None
    kinds = type(tensor), type(tensor._storage)
    return *kinds, tensor._layout, tensor.requires_grad, history, view is not None and view.base._requires_grad


def gradient_inputs(grad: Tensor) -> tuple[Sequence[Tensor], Hashable]:
    """The inputs that a `.grad` from before the call becomes, and their key."""
    if type(storage := grad._storage) is SparseStorage:
        return storage.parts, (storage.form, grad._requires_grad, *map(tensor_key, storage.parts))
    return (grad,), tensor_key(grad)


class Description(NamedTuple):
    """A tree of values. Two are alike to a compiled function if their `key`s are equal."""

    structure: Hashable  # of the containers, and of the leaves that are not tensors
    tensor_keys: Hashable
    tensors: list[Tensor]
    objects: list[Any]  # those that the key holds only by identity, so that what is in them needs guards

    @property
    def key(self) -> Hashable:
        return self[:2]


def describe(tree: Any) -> Description:
    if type(tree) is tuple:  # of plain tensors, as arguments mostly are
        keys = [
            tensor_key(each)
            for each in tree
            if type(each) is Tensor and not each.__dict__ and each._storage.format is STRIDED
        ]
        if len(keys) == len(tree):
            return _new(Description, (len(keys), tuple(keys), list(tree), []))
    leaves, spec = flatten(tree)
    keys_of_dicts = [] if spec is None else _keys_other_than_names(spec)
    structure: list[Hashable] = [(spec, *map(value_key, keys_of_dicts)) if keys_of_dicts else spec]
    tensor_keys: list[Hashable] = []
    tensors, objects = [], [key for key in keys_of_dicts if not exact(key)]
    for leaf in leaves:
        if isinstance(leaf, Tensor) and leaf._storage.format is STRIDED:  # a sparse one is guarded as any object is
            structure.append(None)
            tensors.append(leaf)
            tensor_keys.append(tensor_key(leaf))
            if leaf.__dict__:  # hooks, or the user's own attributes
                objects.append(leaf)
                tensor_keys.append(id(leaf))
        elif type(leaf) is FedArray:
            structure.append(FedArray)
            tensors.append(leaf.source)
            tensor_keys.append(tensor_key(leaf.source))
        elif key := exact(leaf):
            structure.append(key)
        else:
            objects.append(leaf)
            structure.append(value_key(leaf))
    return _new(Description, (tuple(structure), tuple(tensor_keys), tensors, objects))


def _keys_other_than_names(spec: pytree.Spec) -> list[Any]:
    """Specs compare dicts' keys by `==`, for which 1 is 1.0, and an object is the same whatever it holds."""
    found, specs = [], [spec]
    for _, keys, inner in filter(None, specs):
        specs += inner
        if keys:
            found += [key for key in (keys.keys if type(keys) is pytree.Record else keys) if type(key) is not str]
    return found and pytree.flatten(tuple(found), lambda key: type(key) is not tuple)[0]


Route = tuple[tuple[Callable[[Any, Any], Any], Any], ...]
"""The way down to a part of a tree: `getattr` or `getitem` for each level, with its key."""


def record_part(record: Any, position: int) -> Any:
    return pytree.children_of_record(record)[position]


def containers(tree: Any, is_shut: Callable[[Any], bool] | None = None) -> list[tuple[Any, Route]]:
    """A tree's containers, each before those within it. The methods of dataclasses among them are the user's code."""
    found = []
    pending: list[tuple[Any, pytree.Spec, Route]] = [(tree, flatten(tree)[1], ())]
    while pending:
        value, spec, route = pending.pop()
        if spec is None:
            continue
        found.append((value, route))
        if is_shut is None or not is_shut(value):
            _, keys, specs = spec
            enter: Any = operator.getitem if keys is None or isinstance(value, dict) else getattr
            if type(keys) is pytree.Record:
                enter, keys = record_part, None
            for key, inner in zip(keys or range(len(specs)), specs, strict=True):
                pending.append((enter(value, key), inner, (*route, (enter, key))))
    return found


def container_identities(tree: Any, known: Container[int]) -> Hashable:
    """Which of a tree's containers are one object, and which are among those with the `known` ids."""
    firsts: dict[int, int] = {}
    keys = [id(each) for each, route in containers(tree) if route]
    return tuple([key if key in known else firsts.setdefault(key, -position) for position, key in enumerate(keys)])


def overlapping_groups(tensors: Sequence[Tensor]) -> list[list[int]]:
    """The positions of the tensors, grouped where their spans in one storage overlap. The lowest span comes first."""
    groups: list[list[int]] = []
    # Offsets compare only within a dtype, so complex numbers and a view of their parts are in different groups.
    runs = [(id(each._storage), each._layout.dtype.is_complex) for each in tensors]
    run, end = None, 0
    for position in sorted(range(len(tensors)), key=lambda at: (runs[at], tensors[at]._offset)):
        tensor = tensors[position]
        if not tensor._layout.numel:
            groups.insert(0, [position])
            continue
        if runs[position] != run or tensor._offset >= end:
            groups.append([])
            run, end = runs[position], 0
        groups[-1].append(position)
        end = max(end, tensor._offset + tensor._layout.span)
    return groups


def aliasing(tensors: Sequence[Tensor]) -> Hashable | None:
    """Which tensors are one object, and how those that overlap lie to each other. None if all are apart."""
    firsts: dict[int, int] = {}
    identities = tuple([firsts.setdefault(id(tensor), position) for position, tensor in enumerate(tensors)])
    overlaps = frozenset(
        (position, group[0], tensors[position]._offset - tensors[group[0]]._offset)
        for group in overlapping_groups(tensors)
        for position in group[1:]
    )
    return (identities, overlaps) if overlaps or len(firsts) < len(tensors) else None
