"""The guard for each kind of object that executed code can reach: modules and their hooks, tensors, classes and more.

An `nn.Module` is guarded as any instance is, by `_visit_attributes`. Its hooks, parameters, buffers and children are in
dicts among those attributes, which `_visit_dict` guards whole. A tensor's hooks are in `snapshot.tensor_state`.
"""

from __future__ import annotations

import array
import collections
import contextvars
import functools
import gc
import importlib.util
import inspect
import io
import operator
import pickle
import sys
import threading
import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GeneratorType,
    MemberDescriptorType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from rushlight._backends.cpu.pointer_comparison import ANY, MISSING, Accessor
from rushlight._core.methods import Methods
from rushlight._core.op import Op
from rushlight._core.registry import FUNCTIONS
from rushlight._core.sparse import SparseStorage
from rushlight._core.tensor import Tensor
from rushlight._jit.guards import c_allowlist
from rushlight._jit.guards.bytecode import MEMBERSHIP, Chain, words
from rushlight._jit.guards.executed import Executed, ExecutedCode, Reader
from rushlight._jit.guards.origins import Origin, origin_of, origin_of_class
from rushlight._jit.guards.snapshot import (
    CELL_CONTENTS,
    Hidden,
    Path,
    Place,
    Probe,
    Row,
    Snapshot,
    key_of,
    tensor_state,
)
from rushlight._jit.guards.unreached_functions import UnreachedFunctions
from rushlight._jit.problems import Unreplayable
from rushlight._jit.signatures import containers, describe, value_key

MAX_OBJECTS = 200_000
MAX_ARRAY_BYTES = 16 << 20

_ATOMS = frozenset([type(None), type(...), bool, int, float, complex, str, bytes, range, object, CodeType])
_SEQUENCES = (list, set, collections.deque)
_RARELY_GIVEN_ATTRIBUTES = (collections.OrderedDict, staticmethod, classmethod)
# The members that only describe a class.
_DESCRIPTIONS = frozenset(["__annotations__", "__annotate_func__", "__orig_bases__", "__parameters__", "_abc_impl"])
_NAMESPACE_ATTRIBUTES = frozenset(["__globals__", "__builtins__", "f_globals", "f_locals", "f_back"])
_METADATA = frozenset(["__name__", "__qualname__", "__annotations__"])  # of functions and classes
_FUNCTION_FIELDS = ("__code__", "__defaults__", "__kwdefaults__")


def take_snapshot(
    executed: Executed, roots: Sequence[tuple[str, Any]], varying: Container[Hashable], unreached: UnreachedFunctions
) -> Snapshot:
    """`roots` are objects with their names. The places whose keys are in `varying` become hidden arguments."""
    while True:
        walk = _Walk(executed, varying)
        walk.run(roots, unreached)
        if walk.held_names <= executed.names.values and walk.holds_reflector <= executed.reflects:
            return walk.snapshot
        executed = executed.extended(walk.held_names, walk.holds_reflector)


class _Walk:
    """Each object is copied whole, but the walk goes on only through the attributes that the code can read.

    Types are tested with `type`, never `isinstance`, and no property is run, since that would run the user's code.
    """

    def __init__(self, executed: Executed, varying: Container[Hashable]) -> None:
        self.snapshot = Snapshot()
        # Data can lead to attributes too, if it holds an `attrgetter` or one of `c_allowlist.REFLECTORS`.
        self.held_names: set[str] = set()
        self.holds_reflector = not {"format", "format_map"}.isdisjoint(executed.user_names.values)
        self._executed = executed
        self._varying = varying
        self._pending: collections.deque[tuple[Any, Path]] = collections.deque()
        self._namespaces: dict[int, dict[str, Row]] = {}  # the rows of the variables that are guarded by name
        self._read: set[Hashable] = set()
        self._readers: dict[type, Reader] = {}

    def run(self, roots: Sequence[tuple[str, Any]], unreached: UnreachedFunctions) -> None:
        for name, root in (*roots, ("Tensor", Tensor)):
            self._reach(root, Path(None, name))
        for each in self._executed.by_code.values():
            self._read_globals(each, each.globals)
        for name in _NAMESPACE_ATTRIBUTES & self._executed.user_names.attributes:
            self._refuse(Path(None, name), f"it reaches variables through {name}, where no guard can follow")
        if "datetime64" in (names := self._executed.user_names).attributes and {"now", "today"} & names.values:
            self._refuse(Path(None, "datetime64"), "it may read the clock through NumPy, which a replay would not do")
        self._finish()
        for function in unreached.of(self._executed, self.snapshot.objects.values()):
            self._reach(function, Path(None, function.__name__))
        self._finish()
        for row in self.snapshot.rows if self.snapshot.unread else ():
            if row.are_items:  # an instance's dict may also be reached as a dict, whose items need no names
                self.snapshot.unread.difference_update(key_of(row.holder, name) for name in row.names)

    def _finish(self) -> None:
        while self._pending:
            value, path = self._pending.popleft()
            if len(self.snapshot.objects) > MAX_OBJECTS:
                self._refuse(path, f"it can reach over {MAX_OBJECTS:,} Python objects, such as {path}")
                self._pending.clear()
            else:
                self._visit(value, path)

    def _reach(self, value: Any, path: Path) -> None:
        if type(value) in _ATOMS or value is FUNCTIONS:  # the built-in ops by name, which never change
            return
        if id(value) not in self.snapshot.objects:
            self.snapshot.objects[id(value)] = value
            self._pending.append((value, path))
        elif path.name != "param_groups":  # which reports who reads it, however many optimizers share it
            self.snapshot.aliased.add(id(value))

    def _refuse(self, path: Path, reason: str) -> None:
        self.snapshot.obstacle = self.snapshot.obstacle or Unreplayable(reason, self._executed.line_naming(path))

    def _probe(self, read: Callable[[], Any], path: Path) -> None:
        self.snapshot.probes.append(Probe(read, read(), path))

    def _add(self, row: Row, is_read: Reader | None = None) -> None:
        """Guard a row, and go on to those of its values that are read."""
        self.snapshot.rows.append(row)
        values = row.values = list(row.values)
        for position, (name, value) in enumerate(zip(row.names, values, strict=True)):
            if is_read is not None and not is_read(name, value):
                self.snapshot.unread.add(key_of(row.holder, name))
            elif type(value) not in _ATOMS or (type(value) is int and key_of(row.holder, name) in self._varying):
                place = Place(row, name, value)
                if place.key in self._varying:
                    self._hide(place, value, place.path)
                    values[position] = ANY
                else:
                    self._reach(value, place.path)

    def _hide(self, place: Place | None, value: Any, path: Path) -> None:
        hidden = Hidden(place, value, describe(value), path)
        self.snapshot.hidden.append(hidden)
        self.snapshot.add_passed(value, hidden.read)
        for each in (*hidden.description.objects, *(type(each) for each, _ in containers(value))):
            self._reach(each, path)

    # Variables, which are guarded by name since loop counters live beside them.

    def _read_globals(self, ran: ExecutedCode, namespace: dict[str, Any]) -> None:
        mentions = ran.mentions
        if (key := (id(mentions), id(namespace))) in self._read:
            return
        self._read.add(key)
        if ran.code is inspect.get_annotations.__code__:  # which looks up a module only for `eval`, and that is seen
            return
        builtins = namespace.get("__builtins__", {})
        for name, chains in mentions.globals.items():
            if name not in namespace and ran.origin is Origin.LAYERS:
                continue
            self._follow_variable(namespace, name, None, chains)
            if name not in namespace:
                self._follow_variable(getattr(builtins, "__dict__", builtins), name, None, chains)
        for module, attributes, variable in mentions.imports:
            uses = self._executed.variables.get(variable, set()) | mentions.globals.get(variable, set())
            name = importlib.util.resolve_name(module, namespace.get("__package__") or "__main__")
            self._follow_variable(sys.modules, name, None, [Chain((*attributes, *rest), call) for rest, call in uses])

    def _follow_variable(self, namespace: dict[str, Any], name: str, path: Path | None, uses: Iterable[Chain]) -> None:
        rows = self._namespaces.setdefault(id(namespace), {})
        if name not in rows:
            rows[name] = Row.of(Accessor.ITEMS, namespace, path, [name])
            self._add(rows[name], _is_ordinary)
            self.snapshot.unread.discard(key_of(namespace, name))
        self._follow(rows[name].values[0], Path(path, name), uses)

    def _follow(self, value: Any, path: Path, uses: Iterable[Chain]) -> None:
        """Go on from a variable that holds a Python module or a C function, as far as the code does."""
        if _is_ordinary(None, value):
            return
        for attributes, is_called in uses:
            if attributes and issubclass(type(value), ModuleType):
                self._visit_python_module_itself(value, path)
                self._follow_variable(vars(value), attributes[0], path, [Chain(attributes[1:], is_called)])
                if attributes[0] not in vars(value):
                    self._follow_variable(vars(value), "__getattr__", path, [Chain((), True)])
            elif value is sys.modules and attributes == (MEMBERSHIP,):  # which leads to none of them
                self.snapshot.rows.append(Row.of(Accessor.DICT, value, path, are_items=True))
            elif attributes or not is_called or issubclass(type(value), ModuleType):
                self._reach(value, path)
            elif c_allowlist.is_pure(value):  # the watcher sees a call of any other
                self._reach_owner(value, path)

    def _visit_python_module_itself(self, module: ModuleType, path: Path) -> None:
        if type(module) is not ModuleType:
            self._reach(type(module), path)

    def _visit_python_module(self, module: ModuleType, path: Path) -> None:
        """One that is handed around, so that any attribute that the code mentions may be taken from it."""
        namespace, names = vars(module), self._executed.names
        self._visit_python_module_itself(module, path)
        self._probe(namespace.__len__, path)
        if self._executed.reflects and str(namespace.get("__name__")).partition(".")[0] == "rushlight":
            self._add(Row.of(Accessor.DICT, namespace, path), lambda name, value: False)
            self.snapshot.unread.difference_update(key_of(namespace, name) for name in namespace)
        elif self._executed.reflects:
            self._refuse(path, f"it may read a variable of the Python module {path} by a computed name")
        for name in sorted(namespace.keys() & {*names.attributes, "__getattr__"}):
            if name in names.values or callable(namespace[name]):
                self._follow_variable(namespace, name, path, [Chain((), name not in names.values)])

    # Objects.

    def _visit(self, value: Any, path: Path) -> None:
        kind = type(value)
        if c_allowlist.reflects(value):
            self.holds_reflector = True
        elif kind is operator.attrgetter:
            self.held_names.update(words(value.__reduce__()[1]))
        elif issubclass(kind, Tensor):
            self._visit_tensor(value, path)
        elif kind is FunctionType:
            self._visit_function(value, path)
        elif issubclass(kind, ModuleType):
            self._visit_python_module(value, path)
        elif issubclass(kind, type):
            self._visit_class(value, path)
        elif kind in c_allowlist.CALLABLES:
            if not c_allowlist.is_pure(value):
                self._refuse(path, f"it can call {value.__qualname__}() through {path}, which a replay would not do")
            self._reach_owner(value, path)
        elif c_allowlist.is_cache_of_types(value):
            return
        elif c_allowlist.is_numpy_draw(value):
            self._reach_owner(value, path)
        elif origin_of_class(kind) is Origin.ENGINE and not issubclass(kind, SimpleNamespace):
            self._visit_engine_object(value, path)
        else:
            self._visit_c_state(value, path)
            self._visit_attributes(value, path)
            self._reach(kind, Path(None, kind.__name__))

    def _reach_owner(self, function: Any, path: Path) -> None:
        if type(owner := getattr(function, "__self__", None)) is not ModuleType:
            self._reach(owner, path)

    def _visit_tensor(self, tensor: Tensor, path: Path) -> None:
        if type(storage := tensor._storage) is SparseStorage:
            self.snapshot.tensors |= {id(each): (each, tensor_state(each)) for each in (tensor, *storage.parts)}
        elif key_of(tensor, "data") in self._varying:
            self._hide(None, tensor, path)
        else:
            self.snapshot.tensors[id(tensor)] = tensor, tensor_state(tensor)
        if (hooks := tensor._hooks) is not None:
            for hook in (*hooks.before.values(), *hooks.after.values()):
                self._reach(hook, Path(None, "hook"))
        self.snapshot.rows.append(Row.of(Accessor.INSTANCE, tensor, path, ["__class__"]))
        self._add(Row.of(Accessor.DICT, tensor.__dict__, path), self._reader_of(type(tensor)))
        self._reach(type(tensor), Path(None, type(tensor).__name__))

    def _visit_function(self, function: FunctionType, path: Path) -> None:
        code, names = function.__code__, self._executed.names.attributes
        origin, ran = origin_of(code.co_filename), self._executed.by_code.get(id(code))
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        if origin is Origin.USER or function.__dict__.keys() & names:
            self._add(Row.of(Accessor.DICT, function.__dict__, path), self._reader_of(FunctionType))
        if origin is Origin.USER:
            self._visit_metadata(function, path)
        if origin is Origin.ENGINE:  # which may wrap one of the user's, as `no_grad` does
            for name, cell in cells:
                if callable(value := Row.of(Accessor.ATTRIBUTES, cell, None, [CELL_CONTENTS]).values[0]):
                    self._reach(value, Path(None, name))
        elif ran is not None or not names.isdisjoint([*_FUNCTION_FIELDS, "__closure__"]):
            fields = [name for name in _FUNCTION_FIELDS if origin is Origin.USER or getattr(function, name)]
            self._add(Row.of(Accessor.ATTRIBUTES, function, path, fields[origin is Origin.LAYERS :]))
            for name, cell in cells:
                self._visit_cell(cell, Path(None, name), self._executed.variables.get(name, ()))
            if ran is not None:
                self._read_globals(ran, function.__globals__)

    def _visit_metadata(self, owner: Any, path: Path) -> None:
        if names := sorted(_METADATA & self._executed.user_names.values):
            self._add(Row.of(Accessor.ATTRIBUTES, owner, path, names))

    def _visit_cell(self, cell: Any, path: Path, uses: Iterable[Chain]) -> None:
        if id(cell) not in self._read:
            self._read.add(id(cell))
            self._add(row := Row.of(Accessor.ATTRIBUTES, cell, path, [CELL_CONTENTS]), _is_ordinary)
            self.snapshot.unread.discard(key_of(cell, CELL_CONTENTS))
            self._follow(row.values[0], path, uses)

    def _visit_class(self, kind: type, path: Path) -> None:
        if kind in c_allowlist.c_bases(kind):
            self._check_c_class(kind, path)
        # A method that is assigned to `Tensor` hides that of its base, `Methods`.
        if c_allowlist.is_immutable(kind) or kind is Methods:
            return
        (members,) = gc.get_referents(vars(kind))  # the dict behind the read-only view
        is_mentioned, origin = self._reader_of(kind), origin_of_class(kind)

        def is_read(name: str, member: Any) -> bool:
            function = member.__func__ if type(member) in (staticmethod, classmethod) else member
            if type(function) is FunctionType and id(function.__code__) in self._executed.by_code:
                return True
            return origin is not Origin.ENGINE and name not in _DESCRIPTIONS and is_mentioned(name, member)

        self._add(Row.of(Accessor.DICT, members, path, owner=kind), is_read)
        if origin is Origin.USER:
            self._add(Row.of(Accessor.ATTRIBUTES, kind, path, ["__bases__"]), lambda name, value: False)
            self._visit_metadata(kind, path)
        for each in (*kind.__bases__, type(kind)):
            self._reach(each, Path(None, each.__name__))

    def _check_c_class(self, kind: type, path: Path) -> None:
        if not (c_allowlist.is_transparent(kind) or issubclass(kind, c_allowlist.HANDLES)):
            self._refuse(path, _opaque(path))
        for name in sorted(c_allowlist.impure_methods(kind) & self._executed.user_names.values):
            self._refuse(Path(path, name), f"it hands on {path}.{name}, which a replay would not call")

    def _visit_engine_object(self, value: Any, path: Path) -> None:
        """The engine reports its own use of it, so what is left is the user's use and the user's code in it."""
        if issubclass(type(value), threading.local):
            return
        own, names, is_op = _own_attributes(value), self._executed.user_names.values, issubclass(type(value), Op)
        used = [name for name, member in own.items() if name in names or (callable(member) and not is_op)]
        if used:
            self._add(Row.of(Accessor.ITEMS, own, path, used))

    def _visit_attributes(self, instance: Any, path: Path) -> None:
        kind = type(instance)
        has_dict, is_read = bool(kind.__dictoffset__), self._reader_of(kind)
        if issubclass(kind, threading.local):  # whose attributes are others on each thread
            self._probe_members(lambda: [each for pair in vars(instance).items() for each in pair], path)
            has_dict = False
        if not c_allowlist.is_immutable(kind):
            names = ["__class__", "__dict__"] if has_dict else ["__class__"]
            self.snapshot.rows.append(Row.of(Accessor.INSTANCE, instance, path, names))
        if has_dict and (kind not in _RARELY_GIVEN_ATTRIBUTES or self._executed.tests_presence or vars(instance)):
            self._add(Row.of(Accessor.DICT, _own_attributes(instance), path), is_read)
        slots = [name for base in kind.__mro__ if "__slots__" in vars(base) for name in vars(base)]
        if slots := [name for name in slots if type(inspect.getattr_static(kind, name)) is MemberDescriptorType]:
            self._add(Row.of(Accessor.ATTRIBUTES, instance, path, slots), is_read)

    def _reader_of(self, kind: type) -> Reader:
        return self._readers.get(kind) or self._readers.setdefault(kind, self._executed.reader_of(kind))

    # What the parts of an object that are written in C hold.

    def _visit_c_state(self, value: Any, path: Path) -> None:
        kind = type(value)
        bases = c_allowlist.c_bases(kind)
        if issubclass(kind, c_allowlist.HANDLES):
            if issubclass(kind, io.IOBase) and value not in (sys.stdout, sys.stderr) and _can_be_read(value):
                self._refuse(path, f"it can read the file {path}, which a replay would not do")
            elif issubclass(kind, io.IOBase) and "closed" in self._executed.names.values:
                self._probe(lambda: value.closed, path)
        elif not all(map(c_allowlist.is_transparent, bases)):
            self._refuse(path, _opaque(path))
        elif str(bases[0].__module__).startswith("numpy.random"):
            self._probe(functools.partial(pickle.dumps, value), path)  # a generator, whose state that holds
        elif any("__next__" in vars(base) for base in bases):
            self._visit_iterator(value, path)
        elif issubclass(kind, dict):
            self._visit_dict(value, path)
        elif issubclass(kind, _SEQUENCES):
            if any("__iter__" in vars(base) or "__len__" in vars(base) for base in kind.__mro__ if base not in bases):
                self._probe_members(functools.partial(bases[0].__iter__, value), path)  # type: ignore[attr-defined]
            else:
                self._add(Row.of(Accessor.SEQUENCE, value, path, are_items=True))
        elif issubclass(kind, (np.ndarray, np.void, bytearray, array.array, memoryview)):
            self._visit_buffer(value, path)
        elif kind is contextvars.ContextVar:
            self._probe_members(lambda: [value.get(MISSING), *gc.get_referents(value)], path)  # with its default
        elif issubclass(kind, (contextvars.Context, BaseException)):
            self._probe_members(functools.partial(gc.get_referents, value), path)
        elif issubclass(kind, weakref.ref):
            self._reach(weakref.ref.__call__(value), path)
        elif kind.__name__ == "cell":
            self._visit_cell(value, path, [Chain((), False)])
        elif issubclass(kind, tuple):
            for position, member in enumerate(tuple.__iter__(value)):
                self._reach(member, Path(path, position, is_item=True))
        elif bases != [object] and not issubclass(kind, threading.local):  # it never changes, as a bound method
            for member in gc.get_referents(value):
                if member is not _own_attributes(value):
                    self._reach(member, path)

    def _visit_dict(self, value: Any, path: Path) -> None:
        if value is sys.modules:
            self._refuse(path, "it finds a Python module through sys.modules, where no guard can follow")
            return
        self._add(row := Row.of(Accessor.DICT, value, path, are_items=True))
        for name in row.names:
            # A class written in C may be a key, as in a table of handlers by type.
            if not (issubclass(type(name), type) and name in c_allowlist.c_bases(name)):
                self._reach(name, Path(path, name, is_item=True))
        if issubclass(type(value), collections.OrderedDict) and len(row.names) > 1:  # it keeps its order apart
            self.snapshot.rows.append(Row.of(Accessor.SEQUENCE, collections.OrderedDict.keys(value), path))
        if issubclass(type(value), collections.defaultdict):
            self._add(Row.of(Accessor.ATTRIBUTES, value, path, ["default_factory"]))

    def _visit_iterator(self, value: Any, path: Path) -> None:
        if type(value) is GeneratorType and inspect.getgeneratorstate(value) == inspect.GEN_CREATED:
            self._probe(functools.partial(inspect.getgeneratorstate, value), path)  # a decorator may hold one
        else:
            self._refuse(path, f"it uses the iterator {path}, which a replay would not advance; pass its items")

    def _visit_buffer(self, value: Any, path: Path) -> None:
        if not issubclass(type(value), np.ndarray):
            self._probe(lambda: bytes(memoryview(value)), path)
        elif (view := np.ndarray.view(value, np.ndarray)).nbytes > MAX_ARRAY_BYTES:
            self._refuse(path, f"the array {path} is too large to compare on every call; make it a tensor beforehand")
        else:
            self._probe(lambda: (value.shape, value.strides, value.dtype, view.tobytes()), path)
            for position, member in enumerate(view.ravel().tolist() if view.dtype.hasobject else ()):
                self._reach(member, Path(path, position, is_item=True))
            if "base" in self._executed.user_names.values:
                self._reach(value.base, Path(path, "base"))

    def _probe_members(self, members: Callable[[], Iterable[Any]], path: Path) -> None:
        self._probe(lambda: list(map(value_key, members())), path)
        for member in members():
            self._reach(member, path)


def _is_ordinary(name: Any, value: Any) -> bool:
    return not issubclass(type(value), (ModuleType, BuiltinFunctionType)) and value is not sys.modules


def _opaque(path: Path) -> str:
    return f"it uses {path}, which is written in C and may read or change state that no guard can see"


def _can_be_read(stream: io.IOBase) -> bool:
    """Iterating over a file calls no method that the watcher would see."""
    return not stream.closed and stream.readable()


def _own_attributes(instance: Any) -> dict[str, Any]:
    try:
        return object.__getattribute__(instance, "__dict__")
    except AttributeError:
        return {}
