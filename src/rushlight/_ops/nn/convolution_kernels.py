"""Convolution in NumPy: the patches of a few images at a time are laid out as a matrix, for BLAS to multiply."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rushlight._core.layout import Shape
from rushlight._core.storage import Array
from rushlight._ops.matmul_kernel import matmul_arrays

PATCH_BYTES = 1 << 22
"""The size of a matrix of patches, unless the weight is larger."""


class Sliding(NamedTuple):
    """Along each axis, tap t of the kernel joins output o with input o * stride + t * dilation - padding."""

    stride: Shape
    padding: Shape
    dilation: Shape
    groups: int


class _Chunk(NamedTuple):
    """Some images, and some rows and columns of their output."""

    images: slice
    rows: range
    columns: range

    def of(self, output: Array) -> Array:
        """This part of an output, as [channel, row, image, column]."""
        rows, columns = (slice(each.start, each.stop) for each in (self.rows, self.columns))
        return output[self.images, :, rows, columns].transpose(1, 2, 0, 3)


def _chunks(output: Shape, weight: Shape, groups: int, itemsize: int) -> Iterator[_Chunk]:
    count, channels, height, width = output
    patch = max(groups * weight[1] * weight[2] * weight[3], channels, 1)
    # The weight is read once a chunk, so a chunk has at least as many patches as it has filters.
    columns = max(PATCH_BYTES // (patch * itemsize), channels // groups, 1)
    rows = max(columns // max(width, 1), 1)
    images = max(rows // max(height, 1), 1)
    for image, row, column in itertools.product(
        range(0, count, images), range(0, height, rows), range(0, width, columns)
    ):
        yield _Chunk(slice(image, image + images), range(height)[row:][:rows], range(width)[column:][:columns])


def _taps(axis: int, outputs: range, size: int, taps: int, sliding: Sliding) -> Iterator[tuple[int, slice, slice]]:
    """Each tap along an axis, with those of the outputs that it joins to an input, and those inputs."""
    stride = sliding.stride[axis]
    for tap in range(taps):
        origin = outputs.start * stride + tap * sliding.dilation[axis] - sliding.padding[axis]
        first, stop = max(-(origin // stride), 0), min(-((origin - size) // stride), len(outputs))
        if first < stop:
            yield tap, slice(first, stop), slice(origin + first * stride, origin + (stop - 1) * stride + 1, stride)


def _patches(x: Array, chunk: _Chunk, kernel: Shape, sliding: Sliding) -> Array:
    """As [group, tap down, channel and tap across, row, image and column].

    Only the taps across are copies. With rows outermost, a tap down is the same memory from a later row.
    """
    images, stride, dilation = x[chunk.images].transpose(1, 2, 0, 3), sliding.stride[0], sliding.dilation[0]
    top = chunk.rows.start * stride - sliding.padding[0]
    height = (len(chunk.rows) - 1) * stride + (kernel[0] - 1) * dilation + 1
    band: Array = np.zeros((len(images), kernel[1], height, images.shape[2], len(chunk.columns)), x.dtype)
    images = images[:, max(top, 0) : max(top + height, 0)]
    rows = slice(max(-top, 0), max(-top, 0) + images.shape[1])
    for tap, outputs, inputs in _taps(1, chunk.columns, x.shape[3], kernel[1], sliding):
        band[:, tap, rows, :, outputs] = images[..., inputs]
    band = band.reshape(sliding.groups, len(band) * kernel[1] // sliding.groups, height, math.prod(band.shape[3:]))
    group, term, row, item = band.strides
    shape = (sliding.groups, kernel[0], band.shape[1], len(chunk.rows), band.shape[3])
    return np.ndarray(shape, x.dtype, band, 0, (group, row * dilation, term, row * stride, item))


def _by_group(array: Array, groups: int, row_axes: int = 1) -> Array:
    """One matrix for each group, whose rows are its share of the leading axes."""
    return array.reshape(groups, math.prod(array.shape[:row_axes]) // groups, math.prod(array.shape[row_axes:]))


def convolve(x: Array, weight: Array, size: Shape, sliding: Sliding) -> Array:
    result, groups = np.empty((len(x), len(weight), *size), x.dtype), sliding.groups
    filters = _by_group(weight.swapaxes(1, 2), groups)
    for chunk in _chunks(result.shape, weight.shape, groups, x.itemsize):
        patches, part = _patches(x, chunk, weight.shape[2:], sliding), chunk.of(result)
        part[...] = matmul_arrays(filters, _by_group(patches, groups, 3)).reshape(part.shape)
    return result


def spread(output: Array, weight: Array, size: Shape, sliding: Sliding) -> Array:
    """The transpose of `convolve` as a map of its input."""
    (count, channels, *kernel), groups = weight.shape, sliding.groups
    # Convolving with the kernel turned round pads with zeros, which a weight that is not finite would turn into NaN.
    if sliding.stride == (1, 1) and count // groups <= 4 * channels and np.isfinite(weight).all():
        turned = weight.reshape(groups, count // groups, channels, *kernel).swapaxes(1, 2)[..., ::-1, ::-1]
        axes = zip(kernel, sliding.dilation, sliding.padding, strict=True)
        sliding = sliding._replace(padding=tuple([(taps - 1) * dilation - padding for taps, dilation, padding in axes]))
        return convolve(output, turned.reshape(groups * channels, count // groups, *kernel), size, sliding)
    result = np.zeros((len(output), channels * groups, *size), output.dtype)
    filters = _by_group(weight, groups).swapaxes(1, 2)
    for chunk in _chunks(output.shape, weight.shape, groups, output.itemsize):
        part, images = chunk.of(output), result[chunk.images].transpose(1, 2, 0, 3)
        patches = matmul_arrays(filters, _by_group(part, groups)).reshape(len(images), *kernel, *part.shape[1:])
        downs = list(_taps(0, chunk.rows, size[0], kernel[0], sliding))
        top = min([rows.start for *_, rows in downs], default=0)
        bottom = max([rows.stop for *_, rows in downs], default=0)
        band = np.zeros((len(images), kernel[1], bottom - top, *part.shape[2:]), output.dtype)
        for tap, outputs, rows in downs:
            band[:, :, rows.start - top : rows.stop - top : rows.step] += patches[:, tap, :, outputs]
        for tap, outputs, columns in _taps(1, chunk.columns, size[1], kernel[1], sliding):
            images[:, top:bottom, :, columns] += band[:, tap, ..., outputs]
    return result


def correlate(x: Array, output: Array, kernel: Shape, sliding: Sliding) -> Array:
    """The transpose of `convolve` as a map of its weight."""
    result, groups = np.zeros((output.shape[1], x.shape[1] // sliding.groups, *kernel), x.dtype), sliding.groups
    by_row = result.swapaxes(1, 2)
    for chunk in _chunks(output.shape, result.shape, groups, x.itemsize):
        patches, grads = _patches(x, chunk, kernel, sliding), _by_group(chunk.of(output), groups)
        by_row += matmul_arrays(grads, _by_group(patches, groups, 3).swapaxes(1, 2)).reshape(by_row.shape)
    return result
