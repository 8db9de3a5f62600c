"""Tensors by name in the safetensors format, in one file or in shards with an index.

A file is the length of a JSON header in eight bytes, that header, and the tensors' little-endian bytes with no gaps.
The safetensors library streams neither to nor from a file object, and so would hold each tensor two or three times.
"""

from __future__ import annotations

import functools
import json
import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from rushlight._core import dtypes, observers
from rushlight._core.dtypes import DType
from rushlight._core.errors import ArgumentError, CheckpointError, DTypeError, ValueRangeError
from rushlight._core.files import FilePath, replacing
from rushlight._core.layout import layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor, adopt
from rushlight.serialization import _shards
from rushlight.serialization._shards import INDEX_SUFFIX
from rushlight.serialization._sources import FileLike, Refusal, Source, fill, opened
from rushlight.serialization._tensors import MOST_DIMENSIONS, as_bytes, located, swap_bytes

FILE_DTYPES = {
    "BOOL": dtypes.bool,
    "BF16": dtypes.bfloat16,
    "F8_E4M3": dtypes.float8_e4m3fn,
    "F8_E4M3FNUZ": dtypes.float8_e4m3fnuz,
    "F8_E5M2": dtypes.float8_e5m2,
    "F8_E5M2FNUZ": dtypes.float8_e5m2fnuz,
    "F8_E8M0": dtypes.float8_e8m0fnu,
    "C64": dtypes.complex64,
    **{f"F{bits}": dtypes.BY_NAME[f"float{bits}"] for bits in (16, 32, 64)},
    **{f"I{bits}": dtypes.BY_NAME[f"int{bits}"] for bits in (8, 16, 32, 64)},
    **{f"U{bits}": dtypes.BY_NAME[f"uint{bits}"] for bits in (8, 16, 32, 64)},
}
_METADATA = "__metadata__"
_LONGEST_HEADER = 100_000_000  # by the format's rule


class _Entry(NamedTuple):
    start: int
    end: int
    name: str
    dtype: DType
    shape: list[int]


def save_safetensors(
    tensors: Mapping[str, Tensor],
    path: FilePath,
    metadata: Mapping[str, str] | None = None,
    *,
    max_shard_size: int | None = None,
) -> None:
    """Write tensors by name, each as a contiguous copy. A save that is killed leaves the old set or the new one.

    With `max_shard_size` in bytes, `path` names an index such as `model.safetensors.index.json`, and the tensors go
    beside it in files such as `model-00001-of-00003.safetensors`. A tensor above that size gets a shard to itself.
    """
    path = Path(path)
    if path.name.endswith(INDEX_SUFFIX) != (max_shard_size is not None):
        raise ValueRangeError(f"max_shard_size goes with a path that ends in {INDEX_SUFFIX}, got {path.name!r}")
    arrays = {name: _array_of(name, tensor) for name, tensor in tensors.items()}
    metadata = {"format": "pt", **(metadata or {})}
    if not all(isinstance(text, str) for pair in metadata.items() for text in pair):
        raise ArgumentError("the keys and values of safetensors' metadata must be strings")
    if max_shard_size is not None:
        _shards.write(arrays, path, max_shard_size, functools.partial(write, metadata=metadata))
        return
    with replacing(path) as file:
        write(file, arrays, metadata)


def write(file: IO[bytes], arrays: Mapping[str, Array], metadata: Mapping[str, str] | None = None) -> None:
    """The widest elements go first, so that all are aligned. At most one array is copied at a time."""
    names = {dtype._numpy: name for name, dtype in FILE_DTYPES.items()}
    order = sorted(arrays, key=lambda name: (-arrays[name].itemsize, name))
    header: dict[str, Any] = {_METADATA: metadata} if metadata else {}
    end = 0
    for name in order:
        array, start, end = arrays[name], end, end + arrays[name].nbytes
        header[name] = {"dtype": names[array.dtype], "shape": array.shape, "data_offsets": [start, end]}
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > _LONGEST_HEADER:
        raise ValueRangeError(f"safetensors allows {_LONGEST_HEADER} bytes of names and metadata, got {len(text)}")
    file.write(len(text).to_bytes(8, "little") + text)
    for name in order:
        array = np.asarray(arrays[name], order="C")
        file.write(as_bytes(array if sys.byteorder == "little" else array.byteswap()).data)


def _array_of(name: object, tensor: object) -> Array:
    if not isinstance(name, str) or not isinstance(tensor, Tensor):
        raise ArgumentError(f"safetensors holds only tensors by name, got {name!r}: {type(tensor).__name__}")
    if name == _METADATA:
        raise ValueRangeError("safetensors reserves the name '__metadata__'")
    if tensor.dtype not in FILE_DTYPES.values():
        raise DTypeError(f"safetensors cannot hold {name!r}, whose dtype is {tensor.dtype}")
    return tensor._elements("save_safetensors()")


def load_safetensors(path: FileLike) -> dict[str, Tensor]:
    """The tensors of a safetensors file, of all the shards in an index, or of a folder that has one of the two."""
    observers.unreplayable("it loads a checkpoint")
    if isinstance(path, (str, os.PathLike)) and os.path.isdir(path):
        path = _only_checkpoint(Path(path))
    if isinstance(path, (str, os.PathLike)) and Path(path).suffix == ".json":
        return _shards.read(Path(path), read)
    with opened(path) as source:
        return read(source)


def _only_checkpoint(folder: Path) -> Path:
    files = set(folder.glob("*.safetensors")) - set(folder.glob("*-[0-9]*-of-[0-9]*.safetensors"))
    found = sorted([*folder.glob(f"*{INDEX_SUFFIX}"), *files])
    if len(found) != 1:
        cause = f"name one of {[each.name for each in found]}" if found else "it has no index and no whole checkpoint"
        raise CheckpointError(f"cannot load the folder {os.fspath(folder)!r}: {cause}")
    return found[0]


def read(source: Source) -> dict[str, Tensor]:
    tensors = {}
    for start, end, name, dtype, shape in _entries(source):
        memory = source.mapped(source.stream.tell(), end - start, dtype.itemsize)
        if memory is None:
            fill(memory := np.empty(end - start, np.uint8), source.stream)
        else:
            source.stream.seek(end - start, os.SEEK_CUR)
        if sys.byteorder != "little":
            swap_bytes(memory, dtype)
        try:
            array = memory.view(dtype._numpy).reshape(shape)
        except ValueError as error:
            raise Refusal(f"it is damaged: {name!r} has a shape that no array can have") from error
        tensors[name] = located(adopt(array, layout(array.shape, dtype)), "cpu")
    return dict(sorted(tensors.items()))


def _entries(source: Source) -> list[_Entry]:
    """The header, in the order of the data, which it must cover exactly."""
    length = int.from_bytes(source.stream.read(8), "little")
    if length > min(source.remaining(), _LONGEST_HEADER):
        raise _damaged(f"its header claims {length} bytes")
    try:
        header = json.loads(source.stream.read(length).decode())
    except (ValueError, RecursionError) as error:
        raise _damaged(f"its header is not JSON: {error}") from error
    if not isinstance(header, dict):
        raise _damaged("its header is not a JSON object")
    entries = sorted(_entry(name, fields) for name, fields in header.items() if name != _METADATA)
    if [0, *(each.end for each in entries)] != [*(each.start for each in entries), source.remaining()]:
        raise _damaged(f"its tensors do not cover its {source.remaining()} bytes of data exactly")
    return entries


def _entry(name: str, fields: object) -> _Entry:
    match fields:
        case {"dtype": str(kind), "shape": list(shape), "data_offsets": [start, end]} if all(
            type(number) is int and number >= 0 for number in (start, end, *shape)
        ):
            if (dtype := FILE_DTYPES.get(kind)) is None:
                raise Refusal(f"{name!r} has the dtype {kind}, which Rushlight lacks")
            if len(shape) <= MOST_DIMENSIONS and math.prod(shape) * dtype.itemsize == end - start:
                return _Entry(start, end, name, dtype, shape)
            raise _damaged(f"{name!r} has a shape that does not fit its {end - start} bytes")
    raise _damaged(f"the description of {name!r} is malformed")


def _damaged(detail: str) -> Refusal:
    return Refusal(f"it is truncated or damaged, or is not a safetensors file ({detail})")
