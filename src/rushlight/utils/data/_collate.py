"""Joining samples into a batch."""

from __future__ import annotations

import copy
from collections.abc import Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

import numpy as np

import rushlight
from rushlight._core.errors import ArgumentError, ShapeError
from rushlight._core.interpreters import is_capturing, thread
from rushlight._core.op import needs_tape, readable
from rushlight._core.storage import Array, Storage
from rushlight._core.tensor import Tensor, holding

_NOT_NUMBERS = "SUO"  # NumPy's kinds for bytes, text and objects


def default_collate(batch: Sequence[Any]) -> Any:
    """One sample's structure, with the tensors, arrays and numbers of all samples stacked along a new first dimension.

    Python's floats become float64 and its ints int64. Strings stay a sequence, and plain tuples become lists.
    """
    first = batch[0]
    if isinstance(first, Tensor):
        return _stacked(batch)
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, np.ndarray) and first.dtype.kind not in _NOT_NUMBERS:
        if all(type(each) is np.ndarray and (each.dtype, each.shape) == (first.dtype, first.shape) for each in batch):
            return rushlight.from_numpy(np.array(batch))
        return _stacked([rushlight.as_tensor(each) for each in batch])
    if isinstance(first, (np.number, np.bool_, int)):
        return rushlight.tensor(batch)
    if isinstance(first, float):
        return rushlight.tensor(batch, dtype=rushlight.float64)
    if isinstance(first, Mapping):
        return _mapping_like(first, {key: default_collate([each[key] for each in batch]) for key in first})
    if isinstance(first, Sequence):
        if len(set(map(len, batch))) > 1:
            raise _unequal("length", [len(each) for each in batch])
        return _sequence_like(first, [default_collate(field) for field in zip(*batch, strict=True)])
    found = f"an array of {first.dtype}" if isinstance(first, np.ndarray) else type(first)
    raise ArgumentError(
        f"default_collate: a batch must hold tensors, arrays, numbers, strings, dicts or lists; found {found}. "
        "Convert it in the dataset (ToTensor does so for an image), or pass a collate_fn"
    )


def default_convert(data: Any) -> Any:
    """A sample with NumPy's arrays and numbers in it turned into tensors."""
    if isinstance(data, (np.ndarray, np.generic)):
        return data if data.dtype.kind in _NOT_NUMBERS else rushlight.as_tensor(data)
    if isinstance(data, Mapping):
        return _mapping_like(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _sequence_like(data, [default_convert(each) for each in data])
    return data


def are_plain(tensors: Sequence[Any]) -> bool:
    """Whether these are tensors whose elements can be moved as arrays, with nothing to see that no op was called."""
    if thread.modes or thread.deferral is not None or is_capturing() or set(map(type, tensors)) != {Tensor}:
        return False
    storages = {each._storage for each in tensors}
    return not needs_tape(tensors) and all(type(each) is Storage and each.memory is not None for each in storages)


def _stacked_arrays(tensors: Sequence[Tensor]) -> Array:
    """They have one layout. The rows of one tensor are picked from it at once, with no array for each."""
    own, storage = tensors[0]._layout, tensors[0]._storage
    offsets = [each._offset for each in tensors if each._storage is storage]
    if len(offsets) < len(tensors) or not own.numel:
        return np.array([readable(each) for each in tensors])
    shape, strides = (max(offsets) + 1, *own.shape), (own.dtype.itemsize, *own.byte_strides)
    return np.ndarray(shape, own.dtype._numpy, storage.array, 0, strides)[np.array(offsets)]


def _stacked(tensors: Sequence[Any]) -> Tensor:
    if are_plain(tensors) and len({each._layout for each in tensors}) == 1 and tensors[0].is_contiguous():
        return holding(_stacked_arrays(tensors))
    if any(isinstance(each, Tensor) and each.shape != tensors[0].shape for each in tensors):
        raise _unequal("shape", [tuple(np.shape(each)) for each in tensors])
    return rushlight.stack(list(tensors))


def _unequal(measure: str, sizes: list[Any]) -> ShapeError:
    odd = next(position for position, size in enumerate(sizes) if size != sizes[0])
    return ShapeError(
        f"default_collate: samples must be of equal size, but sample 0 of the batch has {measure} {sizes[0]} and "
        f"sample {odd} has {sizes[odd]}. Pad or resize them, or pass a collate_fn"
    )


def _mapping_like(model: Any, items: dict[Any, Any]) -> Any:
    try:
        if not isinstance(model, MutableMapping):
            return type(model)(items)
        result = copy.copy(model)  # which keeps a subclass's other attributes
        result.update(items)
    except TypeError:
        return items
    return result


def _sequence_like(model: Any, items: list[Any]) -> Any:
    if isinstance(model, tuple):
        return model._make(items) if hasattr(model, "_fields") else items  # type: ignore[attr-defined]
    try:
        if not isinstance(model, MutableSequence):
            return type(model)(items)
        result = copy.copy(model)
        for position, item in enumerate(items):
            result[position] = item
    except TypeError:  # such as a range, which cannot hold them
        return items
    return result
