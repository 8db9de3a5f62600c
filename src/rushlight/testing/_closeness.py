"""Asserting that tensors, numbers and containers of them are close."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight._core.device import STRIDED
from rushlight._core.op import quietly
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.tensor.construction import tensor

# Relative and absolute. Values of any other dtype must be equal.
_TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex64": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
}
_NUMBERS = (bool, int, float, complex)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise AssertionError unless |actual - expected| <= atol + rtol * |expected| everywhere, and the shapes agree.

    Both are tensors, arrays or numbers, or sequences or mappings of those. By default the tolerances suit the dtype.
    `msg` replaces the message, or is a function of it.
    Sparse tensors are compared by their elements, and meta ones have none.
    """
    __tracebackhide__ = True  # so that pytest points at the caller
    if (rtol is None) != (atol is None):
        raise ValueError("rtol and atol must both be given, or neither")
    tolerances = None if rtol is None or atol is None else (rtol, atol)
    comparison = _Comparison(
        allow_subclasses, tolerances, equal_nan, check_device, check_dtype, check_layout, check_stride
    )
    for path, complaint in comparison.differences(actual, expected, ""):
        message = f"{complaint}\n\nThe failure occurred for item {path}" if path else complaint
        raise AssertionError(msg(message) if callable(msg) else message if msg is None else msg)


@dataclass(frozen=True)
class _Comparison:
    allow_subclasses: bool
    tolerances: tuple[float, float] | None
    equal_nan: bool
    check_device: bool
    check_dtype: bool
    check_layout: bool
    check_stride: bool

    def differences(self, actual: Any, expected: Any, path: str) -> Iterator[tuple[str, str]]:
        """Each complaint, with the path of the item that it is about."""
        pair = actual, expected
        keys: Sequence[Any] = ()
        if all(isinstance(each, Mapping) for each in pair):
            keys = list(expected)
            if set(actual) != set(expected):
                yield path, f"The keys of the mappings do not match: {list(actual)} != {keys}."
        elif all(isinstance(each, Sequence) and not isinstance(each, str) for each in pair):
            keys = range(len(expected))
            if len(actual) != len(expected):
                yield path, f"The length of the sequences mismatch: {len(actual)} != {len(expected)}."
        elif complaint := self._of_leaves(*(each.item() if isinstance(each, np.generic) else each for each in pair)):
            yield path, complaint
        for key in keys:
            yield from self.differences(actual[key], expected[key], f"{path}[{key!r}]")

    def _of_leaves(self, actual: Any, expected: Any) -> str | None:
        if actual is None or expected is None:
            return None if actual is expected else f"None mismatch: {actual} is not {expected}."
        kinds = type(actual), type(expected)
        if isinstance(actual, _NUMBERS) and isinstance(expected, _NUMBERS):
            if self.check_dtype and kinds[0] is not kinds[1]:
                return f"The (d)types do not match: {kinds[0]} != {kinds[1]}."
            return self._of_tensors(tensor(np.array(actual), device="cpu"), tensor(np.array(expected), device="cpu"))
        are_related = issubclass(*kinds) or issubclass(*kinds[::-1]) if self.allow_subclasses else len(set(kinds)) == 1
        if not are_related or not all(issubclass(kind, (Tensor, np.ndarray)) for kind in kinds):
            raise TypeError(f"assert_close cannot compare {kinds[0]} with {kinds[1]}")
        return self._of_tensors(
            *(each if isinstance(each, Tensor) else tensor(each, device="cpu") for each in (actual, expected))
        )

    def _of_tensors(self, actual: Tensor, expected: Tensor) -> str | None:
        attributes: dict[str, tuple[Any, Any]] = {"shape": (actual.shape, expected.shape)}
        if self.check_device:
            attributes["device"] = actual.device, expected.device
        if self.check_layout:
            attributes["layout"] = actual.layout, expected.layout
        if self.check_stride:
            attributes["stride()"] = actual.stride(), expected.stride()
        if self.check_dtype:
            attributes["dtype"] = actual.dtype, expected.dtype
        for name, (one, other) in attributes.items():
            if one != other:
                return f"The values for attribute '{name}' do not match: {one} != {other}."
        if actual.is_meta or expected.is_meta:
            return None
        if STRIDED not in (actual.layout, expected.layout):
            places = actual.to_sparse().bool() + expected.to_sparse().bool()
            actual, expected = (each.sparse_mask(places.coalesce()).values() for each in (actual, expected))
        usual = [_TOLERANCES.get(each.dtype._name, (0, 0)) for each in (actual, expected)]
        rtol, atol = self.tolerances or map(max, *usual)
        return quietly(_of_values, _values(actual), _values(expected), rtol, atol, self.equal_nan)


def _values(x: Tensor) -> Array:
    values = x.to_dense()._elements("assert_close()")
    return values.astype(np.float64) if x.dtype.is_floating_point else values


def _of_values(actual: Array, expected: Array, rtol: float, atol: float, equal_nan: bool) -> str | None:
    close = actual == expected  # exact, even for integers that no float holds
    if rtol or atol or equal_nan:
        close = close | np.isclose(actual, expected, rtol, atol, equal_nan)
    if close.all():
        return None
    absolute = np.where(close, -1.0, np.abs(actual * 1.0 - expected))
    relative = np.where(close, -1.0, absolute / np.abs(expected * 1.0))
    verdict = "close" if rtol or atol else "equal"
    if actual.ndim:
        count = close.size - np.count_nonzero(close)
        lines = [
            f"Tensor-likes are not {verdict}!\n",
            f"Mismatched elements: {count} / {close.size} ({count / close.size:.1%})",
        ]
    else:
        lines = [f"Scalars are not {verdict}!\n", f"Expected {expected.item()} but got {actual.item()}."]
    for name, sizes, allowed in (("absolute", absolute, atol), ("relative", relative, rtol)):
        index = tuple(map(int, np.unravel_index(sizes.argmax(), sizes.shape)))
        found = f"{name} difference: {sizes[index]}"
        line = f"Greatest {found} at index {index}" if index else found.capitalize()
        lines.append(f"{line} (up to {allowed} allowed)" if rtol or atol else line)
    return "\n".join(lines)
