"""How tensors print. The text equals PyTorch's, so that doctests and logs carry over."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rushlight._core import dtypes, observers
from rushlight._core.device import CPU, Device
from rushlight._core.dtypes import DType
from rushlight._core.layout import Layout, Shape

# Floats switch to scientific notation once their magnitudes leave this range or spread wider than this ratio.
_SMALLEST_FIXED = 1e-4
_LARGEST_FIXED = 1e8
_WIDEST_FIXED_RATIO = 1000


class _Options(NamedTuple):
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {
    "default": _Options(),
    "short": _Options(precision=2, edgeitems=2),
    "full": _Options(threshold=math.inf),
}

_options = _PROFILES["default"]


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Change how tensors print. An option that is left out keeps its value, except for `sci_mode`.

    Args:
        precision: Digits after the decimal point (at first 4).
        threshold: A tensor with more elements than this shows only its edges (at first 1000).
        edgeitems: How many items make the edge at each end of a dimension (at first 3).
        linewidth: The length at which lines wrap (at first 80).
        profile: "default", "short" or "full": a set of options to start from, which the others override.
            Any other name is ignored, as in PyTorch.
        sci_mode: Whether floats use scientific notation. None chooses by their magnitudes.
    """
    global _options
    observers.unreplayable("it sets the print options")
    base = _PROFILES.get(profile or "", _options)
    _options = _Options(
        precision=base.precision if precision is None else precision,
        threshold=base.threshold if threshold is None else threshold,
        edgeitems=base.edgeitems if edgeitems is None else edgeitems,
        linewidth=base.linewidth if linewidth is None else linewidth,
        sci_mode=sci_mode,
    )


def format_tensor(
    array: np.ndarray, dtype: DType, suffixes: Sequence[str], name: str = "tensor", device: Device = CPU
) -> str:
    """The `repr` of a tensor. `suffixes`, such as `requires_grad=True`, follow any `size=` and `dtype=`."""
    options, opening = _options, f"{name}("
    if array.size == 0:
        body = "[]"
        size_is_evident = array.ndim == 1
        dtype_is_evident = dtype is dtypes.get_default_dtype()
    else:
        body = _Grid(array, dtype, options, len(opening)).render()
        size_is_evident = options.edgeitems > 0
        default = dtypes.get_default_dtype()
        dtype_is_evident = dtype in (default, default.to_complex(), dtypes.int64, dtypes.bool)

    notes = [] if device is CPU else [f"device='{device}'"]
    if not size_is_evident:
        notes.append(f"size={array.shape}")
    if not dtype_is_evident:
        notes.append(f"dtype={dtype}")
    return _append_notes(opening + body, [*notes, *suffixes], len(opening), options.linewidth) + ")"


def format_meta(layout: Layout, suffixes: Sequence[str], name: str) -> str:
    """The `repr` of a tensor that has no values."""
    notes = [f"device='{layout.device}'", f"size={layout.shape}"]
    notes += [] if layout.dtype is dtypes.get_default_dtype() else [f"dtype={layout.dtype}"]
    return _append_notes(f"{name}(...", [*notes, *suffixes], len(name) + 1, _options.linewidth) + ")"


def format_sparse(parts: Mapping[str, np.ndarray | Shape], notes: Sequence[str], name: str) -> str:
    """The `repr` of a sparse tensor, given the elements of each of its parts, or its shape if it has none."""
    indent, lines = len(name) + 1, []
    for label, part in parts.items():
        opening = f"{label}=tensor("
        if isinstance(part, tuple):
            lines.append(f"{opening}..., size={part})")
        elif not part.size:
            lines.append(f"{opening}[], size={part.shape})")
        else:
            lines.append(
                f"{opening}{_Grid(part, dtypes.from_numpy(part.dtype), _options, indent + len(opening)).render()})"
            )
    text = f"{name}(" + f",\n{' ' * indent}".join(lines)
    if "indices" in parts:  # the notes of a COO tensor start a line
        text, notes = f"{text},\n{' ' * indent}{notes[0]}", notes[1:]
        return _append_notes(text, notes, indent, _options.linewidth, reserved=0) + ")"
    return _append_notes(text, notes, indent, _options.linewidth) + ")"


def _append_notes(text: str, notes: Sequence[str], indent: int, linewidth: int, reserved: int = 2) -> str:
    """Add each note to the last line, or start a new line if it does not fit there."""
    # PyTorch keeps two more columns free on the line that ends the elements than on the lines after it.
    room = linewidth - len(text.rpartition("\n")[2]) - reserved
    for note in notes:
        if len(addition := f", {note}") <= room:
            text += addition
            room -= len(addition)
        else:
            line = " " * indent + note
            text += f",\n{line}"
            room = linewidth - len(line)
    return text


class _Grid:
    """The elements of a non-empty tensor as nested brackets, in columns of one width."""

    def __init__(self, array: np.ndarray, dtype: DType, options: _Options, indent: int) -> None:
        self.options, self.indent = options, indent
        summarised = array.size > options.threshold
        self.has_gap = [summarised and length > 2 * options.edgeitems for length in array.shape]
        shown = _edges(array, self.has_gap, options.edgeitems)
        if dtype.is_floating_point:
            cells, self.width = _float_cells(shown, options)
        elif dtype.is_complex:
            cells, self.width = _complex_cells(shown, options)
        else:
            cells = [str(value) for value in shown.ravel().tolist()]
            self.width = max(map(len, cells), default=1)
        self.shape = shown.shape
        self.cells = (cell if dtype.is_complex else cell.rjust(self.width) for cell in cells)

    def render(self, axis: int = 0) -> str:
        """Lay out the next cells as one block that spans `axis` and the axes after it."""
        inner_axes = len(self.shape) - axis - 1
        if inner_axes < 0:
            return next(self.cells)
        items = [self.render(axis + 1) for _ in range(self.shape[axis])]
        if self.has_gap[axis]:
            items.insert(self.options.edgeitems, " ..." if items and not inner_axes else "...")
        bracket_column = self.indent + axis
        if not inner_axes:
            per_line = max(1, (self.options.linewidth - bracket_column) // (self.width + len(", ")))
            items = [", ".join(items[start : start + per_line]) for start in range(0, len(items), per_line)]
        separator = "," + "\n" * max(1, inner_axes) + " " * (bracket_column + 1)
        return f"[{separator.join(items)}]"


def _edges(array: np.ndarray, has_gap: Sequence[bool], edgeitems: int) -> np.ndarray:
    """What is left of `array` without the middle of each axis that has a gap."""
    if not any(has_gap):
        return array
    # One indexing step copies only what is shown, however large the tensor is.
    kept = [
        np.r_[:edgeitems, length - edgeitems : length] if gap else np.arange(length)
        for length, gap in zip(array.shape, has_gap, strict=True)
    ]
    return array[np.ix_(*kept)]


def _float_cells(array: np.ndarray, options: _Options) -> tuple[list[str], int]:
    """Write floats in one notation, and give the width of their column.

    Zeros, infinities and NaNs have no say in either, so they may overflow the column.
    """
    values: list[float] = array.ravel().tolist()
    ordinary = [value for value in values if value != 0 and math.isfinite(value)]
    if ordinary and _is_scientific(ordinary, options.sci_mode):
        notation = f".{options.precision}e"
    elif all(value.is_integer() for value in ordinary):
        notation = "#.0f"
    else:
        notation = f".{options.precision}f"
    width = max((len(format(value, notation)) for value in ordinary), default=1)
    return [format(value, notation) for value in values], width


def _complex_cells(array: np.ndarray, options: _Options) -> tuple[list[str], int]:
    """Each part has a notation of its own, and only the real ones are aligned."""
    (reals, real_width), (imags, imag_width) = (_float_cells(part, options) for part in (array.real, array.imag))
    signed = (imag if imag.startswith("-") else f"+{imag}" for imag in imags)
    cells = [f"{real.rjust(real_width)}{imag}j" for real, imag in zip(reals, signed, strict=True)]
    return cells, real_width + imag_width + len("j")


def _is_scientific(values: Sequence[float], sci_mode: bool | None) -> bool:
    if sci_mode is not None:
        return sci_mode
    smallest, largest = min(map(abs, values)), max(map(abs, values))
    return smallest < _SMALLEST_FIXED or largest > _LARGEST_FIXED or largest / smallest > _WIDEST_FIXED_RATIO


def printable(line: str) -> str:
    """Names and source lines are the user's text, which must not steer a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
