"""Safetensors files in shards with an index, in Hugging Face's layout."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

from rushlight._core import files
from rushlight._core.errors import ValueRangeError
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight.serialization._sources import Refusal, Source, opened

INDEX_SUFFIX = ".safetensors.index.json"
Arrays = Mapping[str, Array]


def write(arrays: Arrays, index: Path, limit: int, write_shard: Callable[[IO[bytes], Arrays], None]) -> None:
    """At every moment the index names one whole set, whose files do not change while it does.

    So new shards that need the names of old ones take interim names first, with an index of their own.
    """
    shards, folder, stem = _split(arrays, limit), index.parent, index.name.removesuffix(INDEX_SUFFIX)
    real_index = Path(os.path.realpath(index))
    with files.staging(folder, index) as stage, files.staging(real_index.parent, index) as index_stage:
        finals = _shard_paths(folder, stem, len(shards))
        interims = _shard_paths(folder, f"{stem}.interim-{stage.owner}", len(shards))
        for shard, final in zip(shards, finals, strict=True):
            with stage.successor(final) as file:
                write_shard(file, shard)

        def publish(paths: list[Path]) -> None:
            with index_stage.successor(real_index) as file:
                file.write(_index_text(shards, paths).encode())
            files.sync_folder(folder)
            os.replace(file.name, real_index)
            files.sync_folder(real_index.parent)

        with files.locked(folder / f".{stem}.lock"):
            try:
                if any(path.exists() for path in finals):
                    for partial, interim in zip(stage.paths, interims, strict=True):
                        _duplicate(partial, interim)
                    publish(interims)
                for partial, final in zip(stage.paths, finals, strict=True):
                    os.replace(partial, final)
                publish(finals)
            finally:
                _clear_unlisted(index, stem)


def _split(arrays: Arrays, limit: int) -> list[Arrays]:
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
    return list(shards)


def _shard_paths(folder: Path, stem: str, count: int) -> list[Path]:
    return [folder / f"{stem}-{number:05}-of-{count:05}.safetensors" for number in range(1, count + 1)]


def _index_text(shards: list[Arrays], paths: list[Path]) -> str:
    index = {
        "metadata": {"total_size": sum(array.nbytes for shard in shards for array in shard.values())},
        "weight_map": {name: path.name for shard, path in zip(shards, paths, strict=True) for name in shard},
    }
    return f"{json.dumps(index, indent=2)}\n"


def _duplicate(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # FAT and most mounted buckets have no hard links
        with source.open("rb") as old, target.open("xb") as new:
            shutil.copyfileobj(old, new)
            files.sync(new)


def _clear_unlisted(index: Path, stem: str) -> None:
    """Remove the shards of this stem that no index in the folder lists. If one cannot be read, all stay."""
    is_shard = re.compile(rf"{re.escape(stem)}(\.interim-[0-9a-f]{{32}})?-\d{{5,}}-of-\d{{5,}}\.safetensors").fullmatch
    with contextlib.suppress(OSError, Refusal):
        entries = os.listdir(index.parent)
        indexes = {index, *(index.with_name(name) for name in entries if name.endswith(INDEX_SUFFIX))}
        listed = {Path(shard).name for each in indexes for shard in _places(each.read_bytes()).values()}
        files.remove(*(index.with_name(name) for name in entries if is_shard(name) and name not in listed))


def read(index: Path, read_shard: Callable[[Source], dict[str, Tensor]]) -> dict[str, Tensor]:
    """A save replaces the index before it touches a shard, so a read under one index saw one set."""
    while True:
        with opened(index) as source:
            stream: Any = source.stream
            try:
                tensors = _read_listed(_places(stream.read()), index.parent, read_shard)
            except (Refusal, FileNotFoundError):
                if files.names(index, stream):
                    raise
            else:
                if files.names(index, stream):
                    return tensors


def _places(text: bytes) -> dict[str, str]:
    try:
        index = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"it is not valid JSON ({error})") from error
    places = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(places, dict) or not all(isinstance(shard, str) for shard in places.values()):
        raise Refusal("it is not an index of shards, which has a 'weight_map' from names to files")
    return places


def _read_listed(
    places: dict[str, str], folder: Path, read_shard: Callable[[Source], dict[str, Tensor]]
) -> dict[str, Tensor]:
    shards = list(dict.fromkeys(places.values()))
    if outside := [shard for shard in shards if Path(shard).anchor or ".." in Path(shard).parts]:
        raise Refusal(f"it names shards outside its folder: {outside}")
    if missing := [shard for shard in shards if not os.path.isfile(folder / shard)]:
        raise Refusal(f"its shards {missing} are missing")
    contents = {}
    for shard in shards:
        with opened(folder / shard) as shard_source:
            contents[shard] = read_shard(shard_source)
        if unlisted := sorted(contents[shard].keys() - places.keys()):
            raise Refusal(f"it does not list {unlisted}, which are in its shard {shard!r}")
    for name, shard in places.items():
        if name not in contents[shard]:
            raise Refusal(f"it lists {name!r}, which is not in its shard {shard!r}")
    return {name: contents[shard][name] for name, shard in places.items()}
