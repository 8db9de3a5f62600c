"""Convolution in NumPy: the patches of a few images at a time are laid out as a matrix, for BLAS to multiply."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rushlight._core.layout import Shape
from rushlight._core.storage import Array
from rushlight._ops.matmul import _matmul

PATCH_BYTES = 1 << 20
"""The size of a matrix of patches, unless one row of the output or the weight is larger."""


class Sliding(NamedTuple):
    """Along each axis, tap t of the kernel joins output o with input o * stride + t * dilation - padding."""

    stride: Shape
    padding: Shape
    dilation: Shape
    groups: int


class _Chunk(NamedTuple):
    """Some images and some of their output rows."""

    images: slice
    rows: range

    def of(self, output: Array) -> Array:
        """This part of an output, with the channels first."""
        return output[self.images, :, self.rows.start : self.rows.stop].swapaxes(0, 1)


def _chunks(output: Shape, weight: Shape, groups: int, itemsize: int) -> Iterator[_Chunk]:
    count, channels, height, width = output
    patch = max(groups * weight[1] * weight[2] * weight[3], channels, 1)
    # The weight is read once a chunk, so a chunk has at least as many patches as it has filters.
    rows = max(max(PATCH_BYTES // (patch * itemsize), channels // groups) // max(width, 1), 1)
    images = max(rows // max(height, 1), 1)
    for image, row in itertools.product(range(0, count, images), range(0, height, rows)):
        yield _Chunk(slice(image, image + images), range(row, min(row + rows, height)))


def _taps(rows: range, width: int, image: Shape, kernel: Shape, sliding: Sliding) -> Iterator[tuple[Any, Any]]:
    """For each tap, indices into patches [channel, *tap, image, *output] and into images [channel, image, *input]."""

    def along(axis: int, outputs: range) -> Iterator[tuple[int, slice, slice]]:
        stride = sliding.stride[axis]
        for tap in range(kernel[axis]):
            origin = outputs.start * stride + tap * sliding.dilation[axis] - sliding.padding[axis]
            first, stop = max(-(origin // stride), 0), min(-((origin - image[axis]) // stride), len(outputs))
            if first < stop:
                yield tap, slice(first, stop), slice(origin + first * stride, origin + (stop - 1) * stride + 1, stride)

    for down, across in itertools.product(along(0, rows), along(1, range(width))):
        yield (slice(None), down[0], across[0], ..., down[1], across[1]), (..., down[2], across[2])


def _patches(x: Array, chunk: _Chunk, width: int, kernel: Shape, sliding: Sliding) -> Array:
    images = x[chunk.images].swapaxes(0, 1)
    patches = np.zeros((len(images), *kernel, images.shape[1], len(chunk.rows), width), x.dtype)
    for target, source in _taps(chunk.rows, width, x.shape[2:], kernel, sliding):
        patches[target] = images[source]
    return _by_group(patches, sliding.groups, 3)


def _by_group(array: Array, groups: int, row_axes: int = 1) -> Array:
    """One matrix for each group, whose rows are its share of the leading axes."""
    rows, columns = np.prod(array.shape[:row_axes]), np.prod(array.shape[row_axes:])
    return array.reshape(groups, rows // groups, columns)


def convolve(x: Array, weight: Array, size: Shape, sliding: Sliding) -> Array:
    result = np.empty((len(x), len(weight), *size), x.dtype)
    filters = _by_group(weight, sliding.groups)
    for chunk in _chunks(result.shape, weight.shape, sliding.groups, x.itemsize):
        part = chunk.of(result)
        part[...] = _matmul.kernel(filters, _patches(x, chunk, size[1], weight.shape[2:], sliding)).reshape(part.shape)
    return result


def spread(output: Array, weight: Array, size: Shape, sliding: Sliding) -> Array:
    """The transpose of `convolve` as a map of its input."""
    result = np.zeros((len(output), weight.shape[1] * sliding.groups, *size), output.dtype)
    filters, kernel = _by_group(weight, sliding.groups).swapaxes(1, 2), weight.shape[2:]
    for chunk in _chunks(output.shape, weight.shape, sliding.groups, output.itemsize):
        part, images = chunk.of(output), result[chunk.images].swapaxes(0, 1)
        patches = _matmul.kernel(filters, _by_group(part, sliding.groups))
        patches = patches.reshape(len(images), *kernel, *part.shape[1:])
        for source, target in _taps(chunk.rows, output.shape[3], size, kernel, sliding):
            images[target] += patches[source]
    return result


def correlate(x: Array, output: Array, kernel: Shape, sliding: Sliding) -> Array:
    """The transpose of `convolve` as a map of its weight."""
    result = np.zeros((output.shape[1], x.shape[1] // sliding.groups, *kernel), x.dtype)
    filters = _by_group(result, sliding.groups)
    for chunk in _chunks(output.shape, result.shape, sliding.groups, x.itemsize):
        patches = _patches(x, chunk, output.shape[3], kernel, sliding)
        filters += _matmul.kernel(_by_group(chunk.of(output), sliding.groups), patches.swapaxes(1, 2))
    return result
