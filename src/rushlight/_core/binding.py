"""Matching the arguments of a Python call to a schema."""

from __future__ import annotations

import functools
import keyword
import operator
from collections.abc import Callable, Collection, Sequence
from inspect import Parameter, Signature
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.device import Device, MemoryFormat, StorageLayout, available_device
from rushlight._core.errors import ArgumentError
from rushlight._core.schema import Argument, Schema
from rushlight._core.size_floats import SizeFloat
from rushlight._core.sizes import Dim
from rushlight._core.tensor import Tensor

Converter = Callable[[Any], Any]
NUMBERS = (float, int, bool, complex)
_INTS = (int, Dim)
_SCALARS = (*NUMBERS, Dim)

# Other spellings of keywords, tried only after a call has failed to bind as it stands.
_SPELLINGS = {"axis": "dim", "keepdims": "keepdim", "x2": "other"} | dict.fromkeys(("input", "x", "a", "x1"), "self")


def to_number(value: Any) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, (np.bool_, np.integer, np.inexact)):
        return value.item()
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    raise TypeError


def _to_scalar(value: Any) -> Any:
    if isinstance(value, Tensor) and not value.ndim and not value.requires_grad:
        return value.item()
    return to_number(value)


def _to_int(value: Any) -> int:
    if type(value) in _INTS:
        return value
    if isinstance(value, bool) or (isinstance(value, Tensor) and value.ndim):
        raise TypeError
    return operator.index(value)


def _to_listed_int(value: Any) -> int:
    """In a list of sizes, a tensor of one element counts whatever its dimensions."""
    return _to_int(value.view(()) if isinstance(value, Tensor) and value.ndim and value.numel() == 1 else value)


def _to_complex(value: Any) -> complex:
    return complex(_to_scalar(value))


def instance_of(kinds: Any) -> Converter:
    def check(value: Any) -> Any:
        if not isinstance(value, kinds):
            raise TypeError
        return value

    return check


_PYTHON_DTYPES = {float: dtypes.float64, int: dtypes.int64, bool: dtypes.bool, complex: dtypes.complex128}


def _to_dtype(value: Any) -> dtypes.DType:
    if isinstance(value, dtypes.DType):
        return value
    if type(value) is type and value in _PYTHON_DTYPES:
        return _PYTHON_DTYPES[value]
    raise TypeError


def _to_device(value: Any) -> Device:
    if not isinstance(value, (Device, str, int)):
        raise TypeError
    return available_device(value)


# For each type in a schema: the Python types that pass as they are, and what converts the others or raises TypeError.
TYPES: dict[str, tuple[tuple[type, ...], Converter]] = {
    "Tensor": ((Tensor,), instance_of(Tensor)),
    "Scalar": (_SCALARS, _to_scalar),
    "int": (_INTS, _to_int),
    "float": ((float,), lambda value: float(_to_scalar(value))),
    "complex": ((complex,), _to_complex),
    "bool": ((bool,), lambda value: bool(instance_of((bool, np.bool_))(value))),
    "str": ((str,), instance_of(str)),
    "ScalarType": ((dtypes.DType,), _to_dtype),
    "Device": ((), _to_device),
    "Layout": ((StorageLayout,), instance_of(StorageLayout)),
    "MemoryFormat": ((MemoryFormat,), instance_of(MemoryFormat)),
    "Any": ((), lambda value: value),
}
TYPES |= {"SymInt": TYPES["int"], "SymFloat": TYPES["float"], "SymBool": TYPES["bool"]}
TYPES |= {"DeviceIndex": TYPES["int"], "Dimname": TYPES["str"]}


def _list_converter(arg: Argument, item: Converter) -> Converter:
    """Lists become tuples, so that they can be keys of caches."""
    exact = frozenset(TYPES[arg.base_type][0])
    item = _to_listed_int if item is _to_int else item

    def convert(value: Any) -> tuple[Any, ...]:
        if isinstance(value, (tuple, list)):
            if exact.issuperset(map(type, value)):
                return tuple(value)
            return tuple([None if each is None and arg.has_optional_items else item(each) for each in value])
        if arg.size is None:
            raise TypeError
        return (item(value),) * arg.size

    return convert


class Binder:
    """Turns `(args, kwargs)` into one checked value for each argument of a schema.

    Its `bind` is generated on first use as a function with the schema's signature, so Python does the matching.
    """

    def __init__(self, schema: Schema, accepts_numbers: Collection[str] | bool) -> None:
        self.schema = schema
        self._numeric = [arg.name for arg in schema.args] if accepts_numbers is True else accepts_numbers or ()

    def __call__(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        try:
            return self.bind(*args, **kwargs)
        except TypeError:
            return resolve([self], args, kwargs)[1]

    @functools.cached_property
    def spreads_sizes(self) -> bool:
        """Whether `f(2, 3)` may stand for `f((2, 3))`: the only positional argument, after self, is a list of ints."""
        others = [arg for arg in self.schema.args if arg.positional and arg.name != "self"]
        return len(others) == 1 and others[0].type in ("int[]", "SymInt[]")

    def _conversion(self, arg: Argument) -> tuple[tuple[type, ...], Converter]:
        exact, convert = TYPES[arg.base_type]
        if arg.is_list:
            exact, convert = (), _list_converter(arg, convert)
        elif arg.base_type == "Tensor" and arg.name in self._numeric:
            exact = (Tensor, *_SCALARS, SizeFloat)
            convert = lambda value: value if isinstance(value, Tensor) else to_number(value)  # noqa: E731
        return (*exact, type(None)) if arg.is_optional else exact, convert

    @functools.cached_property
    def bind(self) -> Callable[..., tuple[Any, ...]]:
        scope: dict[str, Any] = {"_sizes": _sizes, "_type": type, "_isinstance": isinstance, "_Tensor": Tensor}
        scope |= {"_int": int, "_tuple": tuple}  # since arguments may have such names
        names = [_identifier(arg.name) for arg in self.schema.args]
        parameters, body, keywords_only = [], [], False
        for index, (name, arg) in enumerate(zip(names, self.schema.args, strict=True)):
            exact, scope[f"_convert{index}"] = self._conversion(arg)
            scope[f"_exact{index}"] = frozenset(exact)
            scope[f"_default{index}"] = default_of(arg)
            if not arg.positional and not keywords_only:
                parameters.append("*")
                keywords_only = True
            parameters.append(f"{name}=_default{index}" if arg.has_default else name)
            if arg.positional and arg.name != "self" and self.spreads_sizes:
                parameters.append("*_more")
                body.append(f"{name} = ({name},) + _more if _type({name}) is _int else _sizes({name}, _more)")
                keywords_only = True
            body += _check_source(arg, name, index)
        body.append(f"return ({''.join(f'{name}, ' for name in names)})")
        source = f"def bind({', '.join(parameters)}):\n    " + "\n    ".join(body)
        exec(compile(source, "<rushlight binder>", "exec"), scope)
        return scope["bind"]

    def respelled(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        names = {arg.name for arg in self.schema.args}
        spellings = {other: name for other, name in _SPELLINGS.items() if name in names and other not in names}
        spelled = {spellings.get(key, key): value for key, value in kwargs.items()}
        unambiguous = spelled if len(spelled) == len(kwargs) else kwargs
        return {_identifier(key): value for key, value in unambiguous.items()}

    @functools.cached_property
    def operand_types(self) -> frozenset[type]:
        """If it takes just two tensors, the types that pass as they are in place of either. Else there are none."""
        if [arg.type for arg in self.schema.args] != ["Tensor", "Tensor"]:
            return frozenset()
        first, second = (frozenset(self._conversion(arg)[0]) for arg in self.schema.args)
        return first & second

    @functools.cached_property
    def scales(self) -> list[str]:
        """The keyword-only numbers of a method that otherwise takes only tensors, as `addmm` does."""
        args = self.schema.args[1:] if "method" in self.schema.variants else ()
        fits = all(arg.type == ("Tensor" if arg.positional else "Scalar") for arg in args)
        return [arg.name for arg in args if fits and not arg.positional]

    def accepts(self, arg: Argument, value: Any) -> bool:
        exact, convert = self._conversion(arg)
        try:
            if type(value) not in exact:
                convert(value)
        except TypeError:
            return False
        return True

    def complaint(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[tuple[int, int], str]:
        """How near a call comes to binding, so that the nearest overload can speak for all, and why it does not."""
        by_name = {_identifier(arg.name): arg for arg in self.schema.args}
        positional = [name for name, arg in by_name.items() if arg.positional]
        if self.spreads_sizes and len(args) > len(positional):
            first = len(positional) - 1
            args = (*args[:first], tuple(args[first:]))
        keywords = self.respelled(kwargs)
        given = {name: value for name, value in keywords.items() if name in by_name}
        given = dict(zip(positional, args, strict=False)) | given
        mistyped = [name for name, value in given.items() if not self._accepts_given(by_name[name], value)]
        fitting = len(given) - len(mistyped)
        if len(args) > len(positional):
            plural = "" if len(positional) == 1 else "s"
            return (fitting, 0), f"takes at most {len(positional)} positional argument{plural}, got {len(args)}"
        for name in keywords:
            if name not in by_name:
                return (fitting, 1), f"got an unknown argument '{name}'"
            if name in positional[: len(args)]:
                return (fitting, 1), f"got two values for argument '{by_name[name].name}'"
        missing = [f"'{arg.name}'" for name, arg in by_name.items() if name not in given and not arg.has_default]
        if mistyped:
            arg, value = by_name[mistyped[0]], given[mistyped[0]]
            return (fitting, 2 if missing else 4), f"argument '{arg.name}' must be {arg.type}, got {_describe(value)}"
        return (fitting, 3), f"is missing the argument{'s' if len(missing) > 1 else ''} {', '.join(missing)}"

    def _accepts_given(self, arg: Argument, value: Any) -> bool:
        is_spread = self.spreads_sizes and arg.positional and arg.name != "self"
        return self.accepts(arg, _sizes(value, ()) if is_spread else value)


def _check_source(arg: Argument, name: str, index: int) -> list[str]:
    """The lines of a `bind` that check one argument. The usual values pass without a call of the converter."""
    convert, is_inexact = f"{name} = _convert{index}({name})", f"_type({name}) not in _exact{index}"
    if arg.is_list and arg.base_type in ("int", "SymInt"):
        return [
            f"if _type({name}) is _tuple:",
            f"    for _item in {name}:",
            f"        if _type(_item) is not _int: {convert}; break",
            *([f"elif _type({name}) is _int: {name} = ({name},) * {arg.size}"] if arg.size else []),
            f"elif {is_inexact}: {convert}",
        ]
    if arg.base_type == "Tensor" and not arg.is_list:
        return [f"if not _isinstance({name}, _Tensor) and {is_inexact}: {convert}"]
    return [] if arg.type == "Any" else [f"if {is_inexact}: {convert}"]


def resolve(binders: Sequence[Binder], args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[int, tuple[Any, ...]]:
    """The slow way to bind: the first overload that fits in any spelling, or an error that says why none does."""
    for index, binder in enumerate(binders):
        try:
            return index, binder.bind(*args, **binder.respelled(kwargs))
        except TypeError:
            continue
    _, complaint = max((binder.complaint(args, kwargs) for binder in binders), key=lambda found: found[0])
    candidates = "".join(f"\n  {binder.schema}" for binder in binders)
    error = ArgumentError(f"{complaint}; expected{' one of' if len(binders) > 1 else ''}{candidates}")
    error.op = binders[0].schema.base_name
    raise error from None


def _identifier(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def _sizes(first: Any, more: tuple[Any, ...]) -> Any:
    return first if not more and isinstance(first, (tuple, list)) else (first, *more)


def default_of(arg: Argument) -> Any:
    """A default that the schema gives by name is looked up."""
    if not isinstance(arg.default, str) or arg.base_type in ("str", "Dimname", "Device"):
        return arg.default
    symbols = {"Mean": 1, "strided": StorageLayout.strided} | dtypes.BY_NAME | dtypes.ALIASES | MemoryFormat.__members__
    return symbols.get(arg.default, arg.default)


def _describe(value: Any) -> str:
    if isinstance(value, type):
        return f"the class {value.__name__}"
    if isinstance(value, (tuple, list)) and value:
        return f"{type(value).__name__} of {', '.join(dict.fromkeys(type(item).__name__ for item in value))}"
    return type(value).__name__


def modernized(
    binders: Sequence[Binder], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """The call with its scales given by keyword, if it has them in the order before PyTorch 1.5.

    Many optimizers still write `p.add_(-lr, grad)`.
    """
    binder = next((each for each in binders if each.scales), binders[0])
    keywords = binder.scales
    count = len(args) + len(keywords) - len(binder.schema.args)
    if not 0 < count <= len(keywords) or not kwargs.keys().isdisjoint(keywords):
        return args, kwargs
    if "beta" in keywords and not isinstance(args[0], Tensor):  # as a function, it takes beta first
        args = (args[1], args[0], *args[2:])
    scales = args[1 : 1 + count]
    if any(isinstance(each, Tensor) and each.ndim for each in scales):
        return args, kwargs
    return (args[0], *args[1 + count :]), kwargs | dict(zip(keywords, scales, strict=False))


class LazySignature(Signature):
    """What `inspect.signature` says of a function that is made from a schema.

    It works out its parameters when it is first looked at, since doing so for every op would slow the import.
    """

    __slots__ = ("_binder",)
    _binder: Binder

    @classmethod
    def of(cls, binder: Binder) -> LazySignature:
        signature = object.__new__(cls)
        signature._binder = binder
        return signature

    def __getattr__(self, name: str) -> Any:
        if name in Signature.__slots__:
            bound = Signature.from_callable(self._binder.bind).parameters.values()
            self.__init__([_public(each) for each in bound])  # type: ignore[misc]
        return object.__getattribute__(self, name)


def _public(parameter: Parameter) -> Parameter:
    return parameter.replace(name="input") if parameter.name == "self" else parameter
