"""Element types."""

from __future__ import annotations

import builtins
import enum
from typing import Any

import numpy as np

from rushlight._core.sizes import Dim


class Kind(enum.IntEnum):
    """The categories of dtype, in the order that promotion climbs them."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


class DType:
    """The type of a tensor's elements. There is one object for each, so `is` compares them."""

    __slots__ = ("_is_inexact", "_kind", "_name", "_numpy", "is_complex", "is_floating_point", "is_signed", "itemsize")

    def __init__(self, name: str, scalar: type, kind: Kind) -> None:
        self._name = name
        self._kind = kind
        self._numpy: np.dtype[Any] = np.dtype(scalar)
        self.itemsize = self._numpy.itemsize
        self.is_floating_point = kind is Kind.FLOAT
        self.is_complex = kind is Kind.COMPLEX
        self._is_inexact = kind >= Kind.FLOAT  # and so can have a gradient
        self.is_signed = self._numpy.kind not in "bu"
        BY_NAME[name] = _BY_NUMPY[self._numpy] = self

    def to_real(self) -> DType:
        """The dtype of a complex one's parts. Any other is its own."""
        return (float64 if self is complex128 else float32) if self.is_complex else self

    def to_complex(self) -> DType:
        """The smallest complex dtype that holds this floating-point or complex one."""
        if not self._is_inexact:
            raise RuntimeError(f"{self} has no complex counterpart")
        return complex128 if self in (float64, complex128) else complex64

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class _ExtendedFloat(DType):
    """NumPy's type for these comes from ml_dtypes, which can take a second to import, so it waits for first use."""

    __slots__ = ()

    def __init__(self, name: str, itemsize: int, is_signed: builtins.bool = True) -> None:
        self._name, self._kind, self.itemsize = name, Kind.FLOAT, itemsize
        self.is_floating_point = self._is_inexact = True
        self.is_complex, self.is_signed = False, is_signed
        BY_NAME[self._name] = self

    def __getattr__(self, name: str) -> Any:
        if name == "_numpy":
            import ml_dtypes

            self._numpy = np.dtype(getattr(ml_dtypes, self._name))
            _BY_NUMPY[self._numpy] = self
        return object.__getattribute__(self, name)


class _Quantized(DType):
    """Says how to quantize a layer. No tensor has it."""

    __slots__ = ()

    def __init__(self, name: str) -> None:
        self._name, self._kind, self.itemsize, self.is_signed = name, Kind.INTEGER, 1, True
        self.is_floating_point = self._is_inexact = self.is_complex = False

    def __getattr__(self, name: str) -> Any:
        if name == "_numpy":
            raise NotImplementedError(f"Rushlight has no quantized tensors; {self} is only for quantize_dynamic")
        return object.__getattribute__(self, name)


BY_NAME: dict[str, DType] = {}
_BY_NUMPY: dict[np.dtype[Any], DType] = {}

bool = DType("bool", np.bool_, Kind.BOOL)
uint8 = DType("uint8", np.uint8, Kind.INTEGER)
uint16 = DType("uint16", np.uint16, Kind.INTEGER)
uint32 = DType("uint32", np.uint32, Kind.INTEGER)
uint64 = DType("uint64", np.uint64, Kind.INTEGER)
int8 = DType("int8", np.int8, Kind.INTEGER)
int16 = DType("int16", np.int16, Kind.INTEGER)
int32 = DType("int32", np.int32, Kind.INTEGER)
int64 = DType("int64", np.int64, Kind.INTEGER)
float16 = DType("float16", np.float16, Kind.FLOAT)
bfloat16: DType = _ExtendedFloat("bfloat16", 2)
float8_e4m3fn: DType = _ExtendedFloat("float8_e4m3fn", 1)
float8_e4m3fnuz: DType = _ExtendedFloat("float8_e4m3fnuz", 1)
float8_e5m2: DType = _ExtendedFloat("float8_e5m2", 1)
float8_e5m2fnuz: DType = _ExtendedFloat("float8_e5m2fnuz", 1)
float8_e8m0fnu: DType = _ExtendedFloat("float8_e8m0fnu", 1, is_signed=False)
float32 = DType("float32", np.float32, Kind.FLOAT)
float64 = DType("float64", np.float64, Kind.FLOAT)
complex64 = DType("complex64", np.complex64, Kind.COMPLEX)
complex128 = DType("complex128", np.complex128, Kind.COMPLEX)
qint8: DType = _Quantized("qint8")

ALIASES = {"short": int16, "int": int32, "long": int64, "half": float16, "float": float32, "double": float64}
ALIASES |= {"cfloat": complex64, "cdouble": complex128}
HALVES = (float16, bfloat16)
FLOAT8S = frozenset({float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e5m2fnuz, float8_e8m0fnu})
BEYOND_NUMPY = FLOAT8S | {bfloat16}

_default = float32


def get_default_dtype() -> DType:
    """The dtype that Python floats become."""
    return _default


def set_default(dtype: DType) -> None:
    """The last step of `set_default_dtype`, which also clears what depends on the old one."""
    global _default
    _default = dtype


def from_numpy(dtype: np.dtype[Any]) -> DType:
    """The dtype whose elements are laid out as NumPy's `dtype`."""
    try:
        return _BY_NUMPY[dtype]
    except KeyError:
        if (named := BY_NAME.get(dtype.name)) and dtype == named._numpy:
            return named
        raise TypeError(f"NumPy's {dtype} has no tensor dtype; the supported ones are {', '.join(BY_NAME)}") from None


def of_number(kind: type) -> DType:
    """The dtype that a Python number of this type gets by default."""
    if kind is complex:
        return _default.to_complex()
    return bool if kind is builtins.bool else int64 if kind is int or kind is Dim else _default


def computed_in(dtype: DType) -> DType:
    """The dtype that arithmetic on `dtype` runs in: narrower floats are only storage formats."""
    return float32 if dtype.itemsize <= 2 and dtype.is_floating_point else dtype


def within_range(values: Any, dtype: DType) -> Any:
    """What to hand NumPy to convert, where it would make NaN of a value that PyTorch rounds to the nearest."""
    if dtype not in FLOAT8S or getattr(values, "dtype", None) == dtype._numpy:
        return values
    wide = np.asarray(values, np.float32)
    if dtype is float8_e8m0fnu:  # powers of two, with no sign and no zero
        return np.asarray(np.maximum(np.abs(wide), np.float32(2.0**-127)))
    return np.asarray(wide.clip(-448, 448)) if dtype is float8_e4m3fn else wide
