"""Unpickling only tensors, plain data and what the user has allowed, so that a file cannot run code."""

from __future__ import annotations

import codecs
import collections
import contextlib
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, ClassVar

from rushlight._core import dtypes
from rushlight._core.device import Device, MemoryFormat
from rushlight._core.layout import Size
from rushlight._core.tensor import Tensor
from rushlight._ops.tensor.tensor_types import TENSOR_TYPES
from rushlight.serialization._class_paths import counterpart, is_pytorchs, pytorch_path
from rushlight.serialization._sources import Refusal
from rushlight.serialization._tensors import REBUILDERS, STORAGE_TYPES, parameter_class

SafeGlobal = Callable[..., Any] | tuple[Callable[..., Any], str]

_allowed: list[SafeGlobal] = []

_PLAIN_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "collections.OrderedDict": collections.OrderedDict,
    "collections.Counter": collections.Counter,
    "_codecs.encode": codecs.encode,
    "torch.Size": Size,
    "torch.device": Device,
    **{f"builtins.{cls.__name__}": cls for cls in (set, frozenset, complex, bytes, bytearray)},
}
_PLAIN_ARGUMENTS = (str, bytes, int, float, tuple, list, dict, type(None))
_HARMLESS_NAMES = {
    "torch.Tensor",
    "torch.nn.parameter.Parameter",
    "torch.torch_version.TorchVersion",
    *(f"torch.{name}" for name in (*dtypes.BY_NAME, *TENSOR_TYPES, *MemoryFormat.__members__)),
    *(f"torch.cuda.{name}" for name in TENSOR_TYPES),
    *STORAGE_TYPES,
}


def add_safe_globals(safe_globals: Iterable[SafeGlobal]) -> None:
    """Let `load` build these classes and call these functions. A pair gives one with the name that it has in files."""
    _allowed.extend(safe_globals)


def get_safe_globals() -> list[SafeGlobal]:
    """What has been allowed."""
    return list(dict.fromkeys(_allowed))


def clear_safe_globals() -> None:
    """Withdraw all that has been allowed."""
    _allowed.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[SafeGlobal]) -> Iterator[None]:
    """A context in which these are allowed too, as by `add_safe_globals`."""
    added = list(safe_globals)
    add_safe_globals(added)
    try:
        yield
    finally:
        for each in added:
            if each in _allowed:
                _allowed.remove(each)


def _by_name() -> dict[str, Any]:
    named = {}
    for each in _allowed:
        if isinstance(each, tuple):
            named[each[1]] = each[0]
        else:
            named[".".join(pytorch_path(each) or (each.__module__, each.__qualname__))] = each
    return named


def _checking(opcode: bytes, check: Callable[[Any], None]) -> Callable[[Any], None]:
    perform = pickle._Unpickler.dispatch[opcode[0]]

    def checked(unpickler: Any) -> None:
        check(unpickler)
        perform(unpickler)

    return checked


class RestrictedUnpickler(pickle._Unpickler):
    """Limits which globals a pickle may name, and also what it may do with them.

    Naming `Tensor` is harmless, but setting its attributes is not, and the unpickler in C cannot be told the
    difference.
    """

    stack: list[Any]
    metastack: list[list[Any]]
    read: Callable[[int], bytes]

    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, **options)
        self._users = _by_name()

    def find_class(self, module: str, name: str) -> Any:
        dotted = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if dotted in self._users:
            return self._users[dotted]
        if dotted in _PLAIN_CONSTRUCTORS:
            return _PLAIN_CONSTRUCTORS[dotted]
        if is_pytorchs(module) and "__" not in dotted:
            found = counterpart(module, name)
            if dotted in REBUILDERS or dotted in _HARMLESS_NAMES or self._is_users(found):
                return found
        raise Refusal(
            f"Weights only load failed: it refers to {dotted}, which is neither a tensor nor plain data. If you trust "
            f"the file, allow that with serialization.safe_globals([{name}]), or pass weights_only=False, which lets "
            "the file run any code"
        )

    def _is_users(self, member: object) -> bool:
        return any(member is each for each in self._users.values())

    def _check_call(self, function: Any, arguments: Any) -> None:
        if type(arguments) is not tuple:
            raise Refusal("it is damaged: the arguments of a call are not a tuple")
        if self._is_users(function) or any(function is each for each in REBUILDERS.values()):
            return
        kinds = tuple(map(type, arguments))
        if function is codecs.encode:
            is_harmless = kinds == (str, str) and arguments[1] in ("latin1", "latin-1")
        elif function is bytes or function is bytearray:  # a number would be a size to allocate
            is_harmless = kinds in ((), (bytes,), (str, str))
        elif function is str:
            is_harmless = kinds == (str,)
        elif isinstance(function, type) and issubclass(function, Tensor):  # how PyTorch wrote a Parameter up to 0.4
            is_harmless = kinds == (Tensor, bool) or (function is parameter_class() and not kinds)
        else:
            is_plain = any(function is each for each in _PLAIN_CONSTRUCTORS.values())
            is_harmless = is_plain and all(kind in _PLAIN_ARGUMENTS for kind in kinds)
        if not is_harmless:
            name = getattr(function, "__name__", type(function).__name__)
            raise Refusal(f"Weights only load failed: it calls {name} in a way that plain data never needs")

    def _check_change(self, target: object, *plain: type) -> None:
        if type(target) not in plain and not self._is_users(type(target)):
            raise Refusal(f"Weights only load failed: it changes a {type(target).__name__}, which is not allowed")

    def _check_items(self, target: object) -> None:
        self._check_change(target, list, dict, set, collections.OrderedDict, collections.Counter)

    def _check_state(self) -> None:
        target, state = self.stack[-2:]
        if isinstance(target, Tensor) and type(state) is tuple and len(state) == 5 and type(state[0]) is Tensor:
            return  # a Parameter's data and flags, before PyTorch 0.4
        if type(target) is not collections.OrderedDict or type(state) is not dict:  # a state dict has `_metadata`
            self._check_change(target)

    def _instantiate(self, cls: Any, arguments: list[Any]) -> None:
        self._check_call(cls, tuple(arguments))
        super()._instantiate(cls, arguments)  # type: ignore[misc]

    def _check_keywords(self) -> None:
        if not self._is_users(self.stack[-3]):
            raise Refusal("Weights only load failed: it makes an object with keywords, as plain data never does")

    def _load_bytearray(self) -> None:
        """As the standard one, which allocates the size that the file claims before it reads."""
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    def get_extension(self, code: int) -> None:
        raise Refusal("Weights only load failed: it names a global by an extension code")

    dispatch: ClassVar[dict[int, Any]] = pickle._Unpickler.dispatch | {
        opcode[0]: _checking(opcode, check)
        for opcode, check in {
            pickle.REDUCE: lambda self: self._check_call(*self.stack[-2:]),
            pickle.NEWOBJ: lambda self: self._check_call(*self.stack[-2:]),
            pickle.NEWOBJ_EX: _check_keywords,
            pickle.BUILD: _check_state,
            pickle.APPEND: lambda self: self._check_items(self.stack[-2]),
            pickle.SETITEM: lambda self: self._check_items(self.stack[-3]),
            pickle.APPENDS: lambda self: self._check_items(self.metastack[-1][-1]),
            pickle.SETITEMS: lambda self: self._check_items(self.metastack[-1][-1]),
            pickle.ADDITEMS: lambda self: self._check_items(self.metastack[-1][-1]),
        }.items()
    }
    dispatch[pickle.BYTEARRAY8[0]] = _load_bytearray
