"""Tensors by name in the safetensors format, in one file or in shards with an index."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rushlight._core import dtypes, guards
from rushlight._core.errors import ArgumentError, CheckpointError, DTypeError, ValueRangeError
from rushlight._core.files import FilePath, replacing, sync
from rushlight._core.layout import layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor, adopt
from rushlight.serialization._sources import FileLike, Refusal, Source, opened

FILE_DTYPES = {
    "BOOL": dtypes.bool,
    "BF16": dtypes.bfloat16,
    "C64": dtypes.complex64,
    **{f"F{bits}": dtypes.BY_NAME[f"float{bits}"] for bits in (16, 32, 64)},
    **{f"I{bits}": dtypes.BY_NAME[f"int{bits}"] for bits in (8, 16, 32, 64)},
    **{f"U{bits}": dtypes.BY_NAME[f"uint{bits}"] for bits in (8, 16, 32, 64)},
}
_INDEX_SUFFIX = ".safetensors.index.json"


def save_safetensors(
    tensors: Mapping[str, Tensor],
    path: FilePath,
    metadata: Mapping[str, str] | None = None,
    *,
    max_shard_size: int | None = None,
) -> None:
    """Write tensors by name, each as a contiguous copy. Old files are replaced only once all the new ones are whole.

    With `max_shard_size` in bytes, `path` names an index such as `model.safetensors.index.json`, and the tensors go
    beside it in files such as `model-00001-of-00003.safetensors`. A tensor above that size gets a shard to itself.
    """
    import safetensors.numpy

    path = Path(path)
    if path.name.endswith(_INDEX_SUFFIX) != (max_shard_size is not None):
        raise ValueRangeError(f"max_shard_size goes with a path that ends in {_INDEX_SUFFIX}, got {path.name!r}")
    arrays = {name: _array_of(name, tensor) for name, tensor in tensors.items()}
    shards = {path.name: arrays} if max_shard_size is None else _shards(arrays, path.name, max_shard_size)
    with contextlib.ExitStack() as renames:  # which happen last to first, so an index follows its shards
        if max_shard_size is not None:
            index = {
                "metadata": {"total_size": sum(array.nbytes for array in arrays.values())},
                "weight_map": {name: shard for shard, members in shards.items() for name in members},
            }
            file = renames.enter_context(replacing(path))
            file.write(f"{json.dumps(index, indent=2)}\n".encode())
            sync(file)
        for shard, members in shards.items():
            # The library writes an array's memory as it lies, whatever its strides.
            packed = {name: np.asarray(array, order="C") for name, array in members.items()}
            file = renames.enter_context(replacing(path.with_name(shard)))
            file.write(safetensors.numpy.save(packed, {"format": "pt", **(metadata or {})}))
            sync(file)  # now, while a failure still leaves every old file


def _array_of(name: object, tensor: object) -> Array:
    if not isinstance(name, str) or not isinstance(tensor, Tensor):
        raise ArgumentError(f"safetensors holds only tensors by name, got {name!r}: {type(tensor).__name__}")
    if name == "__metadata__":
        raise ValueRangeError("safetensors reserves the name '__metadata__'")
    if tensor.dtype not in FILE_DTYPES.values():
        raise DTypeError(f"safetensors cannot hold {name!r}, whose dtype is {tensor.dtype}")
    return tensor._values("save_safetensors()")


def _shards(arrays: dict[str, Array], index_name: str, limit: int) -> dict[str, dict[str, Array]]:
    if not isinstance(limit, int) or limit < 1:
        raise ValueRangeError(f"max_shard_size must be a positive number of bytes, got {limit!r}")
    shards: list[dict[str, Array]] = []
    size = 0
    for name, array in arrays.items():
        if not shards or size + array.nbytes > limit:
            shards.append({})
            size = 0
        shards[-1][name] = array
        size += array.nbytes
    stem = index_name.removesuffix(_INDEX_SUFFIX)
    return {f"{stem}-{number:05}-of-{len(shards):05}.safetensors": shard for number, shard in enumerate(shards, 1)}


def load_safetensors(path: FileLike) -> dict[str, Tensor]:
    """The tensors of a safetensors file, of all the shards in an index, or of a folder that has one of the two."""
    guards.unreplayable("it loads a checkpoint")
    if isinstance(path, (str, os.PathLike)) and os.path.isdir(path):
        path = _only_checkpoint(Path(path))
    with opened(path) as source:
        if isinstance(path, (str, os.PathLike)) and Path(path).suffix == ".json":
            return _read_shards(source, Path(path).parent)
        return read(source)


def _only_checkpoint(folder: Path) -> Path:
    files = set(folder.glob("*.safetensors")) - set(folder.glob("*-[0-9]*-of-[0-9]*.safetensors"))
    found = sorted([*folder.glob(f"*{_INDEX_SUFFIX}"), *files])
    if len(found) != 1:
        cause = f"name one of {[each.name for each in found]}" if found else "it has no index and no whole checkpoint"
        raise CheckpointError(f"cannot load the folder {os.fspath(folder)!r}: {cause}")
    return found[0]


def _read_shards(source: Source, folder: Path) -> dict[str, Tensor]:
    try:
        index = json.loads(source.stream.read())
    except (ValueError, RecursionError) as error:
        raise Refusal(f"it is not valid JSON ({error})") from error
    places = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(places, dict) or not all(isinstance(shard, str) for shard in places.values()):
        raise Refusal("it is not an index of shards, which has a 'weight_map' from names to files")
    shards = list(dict.fromkeys(places.values()))
    if outside := [shard for shard in shards if Path(shard).anchor or ".." in Path(shard).parts]:
        raise Refusal(f"it names shards outside its folder: {outside}")
    if missing := [shard for shard in shards if not os.path.isfile(folder / shard)]:
        raise Refusal(f"its shards {missing} are missing")
    contents = {}
    for shard in shards:
        with opened(folder / shard) as shard_source:
            contents[shard] = read(shard_source)
        if unlisted := sorted(contents[shard].keys() - places.keys()):
            raise Refusal(f"it does not list {unlisted}, which are in its shard {shard!r}")
    for name, shard in places.items():
        if name not in contents[shard]:
            raise Refusal(f"it lists {name!r}, which is not in its shard {shard!r}")
    return {name: contents[shard][name] for name, shard in places.items()}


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
        tensors[name] = adopt(np.require(array, requirements=["A", "W"]), layout(array.shape, dtype))
    return tensors
