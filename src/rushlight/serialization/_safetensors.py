"""Tensors by name in the safetensors format, in one file or in shards with an index."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rushlight._core import dtypes, observers
from rushlight._core.errors import ArgumentError, CheckpointError, DTypeError, ValueRangeError
from rushlight._core.files import FilePath, replacing
from rushlight._core.layout import layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor, adopt
from rushlight.serialization import _shards
from rushlight.serialization._shards import INDEX_SUFFIX
from rushlight.serialization._sources import FileLike, Refusal, Source, opened
from rushlight.serialization._tensors import located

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
    encode = functools.partial(encoded, metadata={"format": "pt", **(metadata or {})})
    if max_shard_size is not None:
        _shards.write(arrays, path, max_shard_size, encode)
        return
    with replacing(path) as file:
        file.write(encode(arrays))


def encoded(arrays: Mapping[str, Array], metadata: dict[str, str] | None = None) -> bytes:
    import safetensors.numpy

    # The library writes an array's memory as it lies, whatever its strides.
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()}, metadata)


def _array_of(name: object, tensor: object) -> Array:
    if not isinstance(name, str) or not isinstance(tensor, Tensor):
        raise ArgumentError(f"safetensors holds only tensors by name, got {name!r}: {type(tensor).__name__}")
    if name == "__metadata__":
        raise ValueRangeError("safetensors reserves the name '__metadata__'")
    if tensor.dtype not in FILE_DTYPES.values():
        raise DTypeError(f"safetensors cannot hold {name!r}, whose dtype is {tensor.dtype}")
    return tensor._values("save_safetensors()")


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
    import safetensors

    try:
        entries = safetensors.deserialize(source.stream.read())
    except safetensors.SafetensorError as error:
        raise Refusal(f"it is truncated or damaged, or is not a safetensors file ({error})") from error
    tensors = {}
    for name, entry in sorted(entries):
        dtype = FILE_DTYPES.get(entry["dtype"])
        if dtype is None:
            raise Refusal(f"{name!r} has the dtype {entry['dtype']}, which Rushlight lacks")
        try:
            array = np.frombuffer(entry["data"], dtype._numpy).reshape(entry["shape"])
        except ValueError as error:
            raise Refusal(f"it is damaged: {name!r} has a shape that no array can have") from error
        tensors[name] = located(adopt(np.require(array, requirements=["A", "W"]), layout(array.shape, dtype)), "cpu")
    return tensors
