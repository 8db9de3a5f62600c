"""Taking a snapshot of the Python state that some code can reach through the names that it mentions."""

from __future__ import annotations

import collections
import contextvars
import enum
import functools
import gc
import sys
import threading
import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np

from rushlight._core.tensor import Tensor
from rushlight._jit.authors import ENGINE_PACKAGES, is_ours, is_standard, is_the_users_module
from rushlight._jit.opaque import IMMUTABLE_TYPE, obstacle, state_reader
from rushlight._jit.places import (
    MISSING,
    Contents,
    Hidden,
    Path,
    Place,
    Probe,
    Snapshot,
    attribute_place,
    item_place,
    key_of,
    tensor_state,
)
from rushlight._jit.problems import Unreplayable
from rushlight._jit.signatures import containers, describe
from rushlight._jit.vocabulary import OPTIMIZERS, Vocabulary

MOST_OBJECTS = 200_000

_ATOMS = frozenset([type(None), bool, int, float, complex, str, bytes, range, object])
_PLAIN_COLLECTIONS = (dict, list, tuple)
_ENGINE_MODULES = tuple(f"rushlight.{name}" for name in ENGINE_PACKAGES)
# What objects pass calls on to in code that is not watched.
_DELEGATES: dict[type, tuple[str, ...]] = {
    MethodType: ("__self__", "__func__"),
    BuiltinFunctionType: ("__self__",),
    MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    weakref.WeakKeyDictionary: ("data",),
    weakref.WeakValueDictionary: ("data",),
    **dict.fromkeys(map(type, ({}.keys(), {}.values(), {}.items())), ("mapping",)),
}


class Role(enum.Enum):
    """What a collection is to the object that holds it."""

    ANY = enum.auto()
    TABLE = enum.auto()  # only Rushlight's own code names it, as it does an optimizer's state
    REPORTED = enum.auto()  # a module's table, which is not restructured without a report


def take_snapshot(
    vocabulary: Vocabulary, roots: Sequence[tuple[str, Any]], varying: Container[Hashable], must_guard: bool = True
) -> Snapshot:
    """`roots` are objects with their names. The places whose keys are in `varying` become hidden arguments.

    Unless it `must_guard`, it only finds the objects, and does not mind those whose state it cannot compare.
    """
    walk = _Walk(vocabulary, varying, must_guard)
    walk.snapshot.roots = [root for _, root in roots]
    for each in vocabulary.user_code:
        mentions = each.mentions
        for name in sorted(mentions.globals.union(vocabulary.variables if "globals" in mentions.globals else ())):
            walk.add(item_place(each.globals, name, each.globals.get(name, MISSING), Path(None, name)))
        for name in sorted(mentions.imports):
            walk.reach(sys.modules.get(name), Path(None, name))
    for name, root in roots:
        walk.reach(root, Path(None, name))
    walk.finish()
    vocabulary.strays += _find_strays(vocabulary, walk.snapshot)
    for function in vocabulary.strays:
        walk.reach(function, Path(None, function.__name__))
    walk.finish()
    if vocabulary.learn_from_state(walk.snapshot):
        return take_snapshot(vocabulary, roots, varying, must_guard)
    return walk.snapshot


def _find_strays(vocabulary: Vocabulary, snapshot: Snapshot) -> list[FunctionType]:
    """Frames do not tell which function they run, so a closure that the walk missed has to be found on the heap."""
    codes = [each.code for each in vocabulary.user_code]
    made_within = {constant for code in codes for constant in code.co_consts if type(constant) is CodeType}
    reached = {each.__code__ for each in snapshot.objects.values() if type(each) is FunctionType}
    missed = {code for code in codes if code.co_freevars} - made_within - reached - vocabulary.searched
    vocabulary.searched |= missed
    return [each for each in gc.get_referrers(*missed) if type(each) is FunctionType] if missed else []


class _Walk:
    """Types are tested with `type`, never `isinstance`, and no property is run, since that would run user code."""

    def __init__(self, vocabulary: Vocabulary, varying: Container[Hashable], must_guard: bool) -> None:
        self.snapshot = Snapshot()
        self._vocabulary = vocabulary
        self._varying = varying
        self._must_guard = must_guard
        self._user_codes = {each.code for each in vocabulary.user_code}
        self._all_codes = {id(each.code) for each in (*vocabulary.user_code, *vocabulary.layer_code)}
        self._layer_attributes = vocabulary.attributes | vocabulary.layer_attributes
        self._optimizer_attributes = self._layer_attributes | vocabulary.optimizer_attributes
        self._keys: set[Hashable] = set()
        self._pending: collections.deque[tuple[Any, Path, Role]] = collections.deque()

    def reach(self, value: Any, path: Path, role: Role = Role.ANY) -> None:
        if type(value) not in _ATOMS and id(value) not in self.snapshot.objects:
            self.snapshot.objects[id(value)] = value
            self._pending.append((value, path, role))

    def add(self, place: Place, role: Role = Role.ANY) -> None:
        if place.key in self._keys:
            return
        self._keys.add(place.key)
        if place.key in self._varying:
            self._hide(place)
        else:
            self.snapshot.places.append(place)
            self.reach(place.value, place.path, role)

    def finish(self) -> None:
        while self._pending:
            value, path, role = self._pending.popleft()
            if len(self.snapshot.objects) > MOST_OBJECTS:
                reason = (
                    f"it can reach over {MOST_OBJECTS:,} Python objects, such as {path}, which is too many to guard"
                )
                raise Unreplayable(reason, self._vocabulary.line_naming(path))
            self._visit(value, path, role)

    def _hide(self, place: Place) -> None:
        description = describe(place.value)
        self.snapshot.hidden.append(Hidden(place, description))
        self.snapshot.add_passed(place.value, place.read)
        for each in (*description.objects, *(type(each) for each, _ in containers(place.value))):
            self.reach(each, place.path)

    def _visit(self, value: Any, path: Path, role: Role) -> None:
        kind = type(value)
        if issubclass(kind, Tensor):
            self._visit_tensor(value, path)
        elif kind in _PLAIN_COLLECTIONS or (kind is collections.OrderedDict and role is Role.REPORTED):
            self._visit_collection(value, path, role)
        elif kind is FunctionType:
            self._visit_function(value, path)
        elif issubclass(kind, ModuleType):
            self._visit_python_module(vars(value), path)
        elif issubclass(kind, type):
            self._visit_class(value, path)
        elif str(kind.__module__).startswith(_ENGINE_MODULES):
            for name in ("__wrapped__", "_orig_mod"):
                self.reach(_own_attributes(value).get(name), path)
        else:
            self._visit_collection(value, path, role)
            self._visit_opaque(value, path)
            self._visit_attributes(value, path)
            self.reach(kind, Path(None, kind.__name__))

    def _visit_tensor(self, tensor: Tensor, path: Path) -> None:
        if key_of(tensor, "data") in self._varying:
            self._hide(Place(tensor, "data", lambda: tensor, None, tensor, path))
        else:
            self.snapshot.tensors[id(tensor)] = tensor, tensor_state(tensor)
        for hook in (
            (*tensor._hooks.before.values(), *tensor._hooks.after_accumulating.values()) if tensor._hooks else ()
        ):
            self.reach(hook, Path(None, "hook"))
        own = tensor.__dict__
        # Checking on every call that hundreds of parameters have gained no attribute would cost too much.
        self._add_keys(own, path, reported=not own and not self._vocabulary.tests_presence)
        self._visit_namespace(own, self._named(own, self._vocabulary.attributes), path)
        self.reach(type(tensor), Path(None, type(tensor).__name__))

    def _visit_function(self, function: FunctionType, path: Path) -> None:
        self.reach(function.__dict__.get("__wrapped__"), path)
        self._visit_namespace(function.__dict__, self._vocabulary.attributes, path)
        if function.__code__ not in self._user_codes:
            return
        self._note_additions(function.__dict__, path)
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            self.add(attribute_place(function, name, Path(path, name)))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if _is_empty(cell):
                self._probe(functools.partial(_is_empty, cell), Path(None, name))
            else:
                self.add(attribute_place(cell, "cell_contents", Path(None, name)))

    def _visit_python_module(self, namespace: dict[str, Any], path: Path) -> None:
        self._visit_namespace(namespace, self._vocabulary.attributes, path)
        if is_the_users_module(namespace):
            self._note_additions(namespace, path)
            self._visit_namespace(namespace, self._vocabulary.variables, path)

    def _note_additions(self, namespace: dict[str, Any], path: Path) -> None:
        if self._vocabulary.tests_presence:
            self._probe(namespace.__len__, path)

    def _visit_our_class(self, kind: type, path: Path) -> None:
        """Only its public methods that ran and its switches are guarded, wherever it inherits them from."""
        members = {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}
        for name, member in members.items():
            has_run = type(member) is FunctionType and id(member.__code__) in self._all_codes
            is_public = name == "__call__" or not name.startswith("_")
            if (has_run and is_public) or (type(member) is bool and name in self._layer_attributes):
                self.add(attribute_place(kind, name, Path(path, name)))
        for base in kind.__mro__:  # a parametrized module's class is ours, and may derive from the user's
            if not is_ours(base) and not is_standard(base):
                self.reach(base, Path(None, base.__name__))

    def _visit_class(self, kind: type, path: Path) -> None:
        if kind.__flags__ & IMMUTABLE_TYPE:
            return
        if is_ours(kind):
            self._visit_our_class(kind, path)
            return
        attributes, names = vars(kind), self._attributes_for(kind)
        self._add_keys(attributes, path)
        for name, value in attributes.items():
            function = value.__func__ if type(value) in (staticmethod, classmethod) else value
            has_run = type(function) is FunctionType and function.__code__ in self._user_codes
            if has_run or name in names or (self._vocabulary.computes_names and not name.startswith("__")):
                read, write = functools.partial(attributes.get, name, MISSING), functools.partial(setattr, kind, name)
                self.add(Place(kind, name, read, write, value, Path(path, name)))
        for base in kind.__bases__:
            self.reach(base, Path(None, base.__name__))
        if not is_standard(type(kind)):
            self.reach(type(kind), Path(None, type(kind).__name__))

    def _visit_attributes(self, instance: Any, path: Path) -> None:
        kind = type(instance)
        names = self._attributes_for(kind)
        if issubclass(kind, threading.local):  # its `__dict__` is another on each thread
            self._probe(lambda: [*vars(instance)], path)
            for name in self._named(vars(instance), names):
                self.add(attribute_place(instance, name, Path(path, name)))
            return
        tables = getattr(kind, "_reported_tables", None)
        own = _own_attributes(instance)
        if kind.__dictoffset__:
            reported = tables is not None
            self._add_keys(own, path, reported)
            self._add_fixed(functools.partial(type, instance), instance, "__class__", path, reported)
            self._add_fixed(functools.partial(_own_attributes, instance), instance, "__dict__", path, reported)
            prefixes = getattr(kind, "_computed_prefixes", ()) if reported else ()
            always = {*(tables or ()), *(name for name in own if prefixes and name.startswith(prefixes))}
            for name in self._named(own, names | always if always else names):
                if name not in always and self._is_namesake(instance, name, own[name]):
                    continue
                is_the_users = name in self._vocabulary.attributes or name not in names
                role = Role.REPORTED if name in (tables or ()) else Role.ANY if is_the_users else Role.TABLE
                if role is Role.REPORTED:
                    self._add_fixed(functools.partial(own.get, name), own, name, path, reported)
                    self.reach(own[name], Path(path, name), role)
                else:  # checked on every call, since `vars(module).update` reports nothing
                    self.add(item_place(own, name, own[name], Path(path, name)), role)
        for base in kind.__mro__:
            if "__slots__" in vars(base):
                for name in self._named(vars(base), names):
                    if type(vars(base)[name]) is MemberDescriptorType:
                        self.add(attribute_place(instance, name, Path(path, name)))

    def _visit_namespace(self, namespace: dict[str, Any], names: Iterable[str], path: Path) -> None:
        for name in sorted(namespace.keys() & names):
            self.add(item_place(namespace, name, namespace[name], Path(path, name)))

    def _visit_collection(self, value: Any, path: Path, role: Role) -> None:
        kind = type(value)
        if issubclass(kind, dict):
            base: Any = collections.OrderedDict if issubclass(kind, collections.OrderedDict) else dict
            self._visit_items(value, base.keys(value), base.values(value), path, role)
        elif issubclass(kind, list):
            self._visit_items(value, None, value, path, role)
        elif issubclass(kind, (tuple, frozenset, set, collections.deque, MappingProxyType)):
            live = value
            if kind is MappingProxyType:
                live = value.values()
                self._add_keys(value, path)
            if not issubclass(kind, (tuple, frozenset)):
                self.snapshot.contents.append(Contents(live, tuple(live), path))
            for position, member in enumerate(live):
                self.reach(member, Path(path, position, is_item=True))

    def _visit_items(self, holder: Any, keys: Any, values: Any, path: Path, role: Role) -> None:
        names = range(len(values)) if keys is None else tuple(keys)
        contents = Contents(values, tuple(values), path, False, holder, names, is_table=role is not Role.ANY)
        others = [pair for pair in zip(names, contents.members, strict=True) if type(pair[1]) not in _ATOMS]
        if keys is not None:
            self.snapshot.contents.append(Contents(keys, tuple(names), path, role is Role.REPORTED, keys_of=holder))
            for name in names:
                self.reach(name, Path(path, name, is_item=True))
        if any(key_of(holder, name) in self._varying for name, _ in others):
            if keys is None:
                self._probe(holder.__len__, path)
            for place in contents.places():
                self.add(place)
            return
        # A module's entries are checked on every call, though it reports them, as people assign to them directly.
        if names or keys is None:
            self.snapshot.contents.append(contents)
        for name, member in others:
            if role is Role.REPORTED and isinstance(name, str):
                self.reach(member, Path(path.before, name))  # which is how users know it
            else:
                self.reach(member, Path(path, name, is_item=True), Role.TABLE if role is Role.TABLE else Role.ANY)

    def _visit_opaque(self, value: Any, path: Path) -> None:
        kind = type(value)
        for base, names in _DELEGATES.items():
            if issubclass(kind, base):
                for name in names:
                    delegate = getattr(value, name)
                    if not isinstance(delegate, ModuleType):
                        self.reach(delegate, path)
        if self._must_guard:
            if reason := obstacle(value, path, self._vocabulary.attributes):
                raise Unreplayable(reason, self._vocabulary.line_naming(path))
            if state := state_reader(value):
                self._probe(state, path)
        if issubclass(kind, np.ndarray) and value.dtype == object:
            for position, member in enumerate(value.flat):
                self.reach(member, Path(path, position, is_item=True))
        elif kind is contextvars.ContextVar:
            self._add_fixed(functools.partial(value.get, MISSING), value, "get()", path, reported=False)
            self.reach(value.get(None), path)
        elif issubclass(kind, weakref.ref):
            self.reach(value(), path)
        elif kind.__name__ == "cython_function_or_method":
            self.reach(getattr(value, "__self__", None), path)

    def _add_keys(self, mapping: Any, path: Path, reported: bool = False) -> None:
        self.snapshot.contents.append(Contents(mapping.keys(), tuple(mapping), path, reported))

    def _add_fixed(self, read: Callable[[], Any], holder: Any, name: str, path: Path, reported: bool) -> None:
        self.snapshot.places.append(Place(holder, name, read, None, read(), Path(path, name), reported))

    def _probe(self, read: Callable[[], Any], path: Path) -> None:
        self.snapshot.probes.append(Probe(read, read(), path))

    def _attributes_for(self, kind: type) -> set[str]:
        if any(str(base.__module__).startswith(OPTIMIZERS) for base in kind.__mro__):
            return self._optimizer_attributes
        return self._layer_attributes if any(map(is_ours, kind.__mro__)) else self._vocabulary.attributes

    def _is_namesake(self, instance: Any, name: str, value: Any) -> bool:
        """Whether a value only shares its name with a method, as a counter `self.step` does with an optimizer's."""
        vocabulary, names = self._vocabulary, self._attributes_for(type(instance))
        if callable(value) or name in vocabulary.values or vocabulary.computes_names:
            return False
        if names is self._optimizer_attributes and name in vocabulary.optimizer_attributes:
            return False
        return names is vocabulary.attributes or name not in vocabulary.layer_attributes

    def _named(self, attributes: Iterable[str], names: set[str]) -> list[str]:
        return [name for name in attributes if name in names or self._vocabulary.computes_names]


def _own_attributes(instance: Any) -> dict[str, Any]:
    try:
        return object.__getattribute__(instance, "__dict__")
    except AttributeError:
        return {}


def _is_empty(cell: CellType) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return True
    return False
