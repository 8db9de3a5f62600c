"""The ONNX forms of Fourier transforms and of resizing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.layout import Shape
from rushlight._core.op import Op
from rushlight._core.sizes import Dim, is_same
from rushlight._ir.graph import Value
from rushlight._ops.nn import axis_maps, sliding_windows
from rushlight._ops.nn.axis_maps import AxisMap
from rushlight._ops.nn.sliding_windows import Grid
from rushlight._ops.shape.views import inverse, replaced
from rushlight._ops.signal import fourier
from rushlight.onnx._translation import Rule, Translation
from rushlight.onnx._wiring import NoForm, Wire, constant

_WIDE = dtypes.float64  # runtimes lose several digits on a length that is no power of two


def _transformed(to: Translation, pairs: Wire, dim: int, norm: str, is_inverse: bool) -> Wire:
    """Along a dimension that is counted from the back, before the last axis of one or two parts."""
    assert pairs.shape is not None
    last = len(pairs.shape) - 1
    order = (*(axis for axis in range(last) if axis != last + dim), last + dim, last)
    *others, size, parts = (pairs.shape[axis] for axis in order)
    rows = to.reshape(to.transpose(pairs, order), (math.prod(others), size, parts))
    spectra = Wire(_WIDE, (math.prod(others), size, 2))
    if to.opset >= 20:
        to.emit("DFT", rows, None, constant(1), gives=spectra, inverse=int(is_inverse))
    else:
        to.emit("DFT", rows, gives=spectra, axis=1, inverse=int(is_inverse))
    if power := {"backward": 0, "ortho": 0.5, "forward": 1}[norm]:
        exponent = constant(power if is_inverse else -power, _WIDE)
        spectra = to.each("Mul", spectra, to.each("Pow", to.cast(to.size(size), _WIDE), exponent))
    return to.transpose(to.reshape(spectra, (*others, size, 2)), inverse(order))


def _fft(to: Translation, result: Value, z: Value, dims: Shape, norm: str, is_inverse: bool) -> Wire:
    pairs = to.cast(to.whole(z), _WIDE)
    for dim in dims:
        pairs = _transformed(to, pairs, dim, norm, is_inverse)
    return to.cast(pairs, z.dtype.to_real())


def _rfft(to: Translation, result: Value, x: Value, dims: Shape, norm: str) -> Wire:
    signal = to.reshape(to.cast(to.whole(x), _WIDE), (*x.shape, 1))
    pairs = to.cropped(_transformed(to, signal, dims[-1], norm, False), (*result.shape, 2))
    for dim in dims[:-1]:
        pairs = _transformed(to, pairs, dim, norm, False)
    return to.cast(pairs, x.dtype)


def _irfft(to: Translation, result: Value, z: Value, dims: Shape, norm: str, size: int) -> Wire:
    """The frequencies that are left out are the conjugates of the others."""
    pairs, axis = to.cast(to.whole(z), _WIDE), len(z.shape) + dims[-1]
    for dim in dims[:-1]:
        pairs = _transformed(to, pairs, dim, norm, True)
    own, mirrored = to.iota(size), to.each("Sub", to.size(size), to.iota(size))
    is_mirrored = to.each("Less", mirrored, own, dtype=dtypes.bool)
    sources = to.each("Where", is_mirrored, mirrored, own)
    whole = to.emit("Gather", pairs, sources, gives=Wire(_WIDE, (*result.shape, 2)), axis=axis)
    is_mirrored = to.reshape(is_mirrored, (size, *[1] * -dims[-1]))
    signs = to.each("Where", is_mirrored, constant([1, -1], _WIDE), constant([1, 1], _WIDE))
    signal = _transformed(to, to.each("Mul", whole, signs), dims[-1], norm, True)
    return to.cast(to.reshape(to.cropped(signal, (*result.shape, 1)), result.shape), result.dtype)


def _resize(to: Translation, x: Value, shape: Shape, scales: Sequence[float] | None, **attributes: Any) -> Wire:
    """To a shape, which the `scales` give if there are any."""
    if x.dtype is not dtypes.float32:
        raise NoForm
    absent = None if to.opset >= 13 else constant([], dtypes.float32)
    target = (absent, to.sizes(shape)) if scales is None else (constant(scales, dtypes.float32),)
    return to.emit("Resize", to.whole(x), absent, *target, gives=Wire(x.dtype, shape), **attributes)


def _nearest(to: Translation, x: Value, shape: Shape, scales: Sequence[float]) -> Wire:
    return _resize(to, x, shape, scales, nearest_mode="floor", coordinate_transformation_mode="asymmetric")


def _repeated(to: Translation, result: Value, x: Value, places: Value | None, grid: Grid) -> Wire:
    tiles = (is_same(each.taps, each.stride) and is_same(each.length, each.windows * each.stride) for each in grid)
    if places is not None or not all(tiles) or any(each.padding or type(each.stride) is Dim for each in grid):
        raise NoForm
    return _nearest(to, x, result.shape, [1] * (len(x.shape) - 2) + [each.stride for each in grid])


def _whole_multiple(to: Translation, result: Value, x: Value, dim: int, mapping: AxisMap) -> Wire:
    """At other ratios a runtime may round to another neighbour than eager mode, so those are a Gather."""
    if mapping.maker != "_nearest_map":
        raise NoForm
    length, size, factor, *_ = mapping.args
    times = size // length if factor is None else int(factor)
    if type(times) is Dim or not is_same(size, times * length) or factor not in (None, times):
        raise NoForm
    if times == 1:
        return to.whole(x)
    if np.float32(1 / times) < np.float64(1 / times):
        raise NoForm
    return _nearest(to, x, result.shape, replaced((1,) * len(x.shape), dim, times))


def _blended(to: Translation, result: Value, x: Value, dim: int, mapping: AxisMap) -> Wire:
    """The maps along the last axes become one node."""
    if mapping.maker != "_interpolating_map":
        raise NoForm
    settings, maps = mapping.args[3:], {dim: mapping}
    while x.node is not None and x.node.op is axis_maps.map_axis:
        inner, dim, mapping = x.node.args
        if mapping.maker != "_interpolating_map" or mapping.args[3:] != settings or dim in maps:
            break
        x, maps[dim] = inner, mapping
    cubic, aligned, _ = settings
    scales = [1.0] * len(x.shape)
    for dim, each in maps.items():
        factor = each.args[2]
        scales[dim] = math.nan if factor is None or aligned else factor
    is_by_ratio = all(math.isnan(each) or each.is_integer() for each in scales)
    if not (is_by_ratio or all(math.log2(each).is_integer() for each in scales)):
        raise NoForm
    mode = {"mode": "cubic" if cubic else "linear"}
    mode["coordinate_transformation_mode"] = "align_corners" if aligned else "half_pixel"
    return _resize(to, x, result.shape, None if is_by_ratio else scales, **mode)


RULES: dict[Op, list[Rule]] = {
    fourier._fft: [_fft],
    fourier._rfft: [_rfft],
    fourier._irfft: [_irfft],
    sliding_windows._window_spread: [_repeated],
    axis_maps.map_axis: [_whole_multiple, _blended],
}
