"""`save` and `load`."""

from __future__ import annotations

import os
import pickle
from types import ModuleType
from typing import Any

from rushlight._core import guards
from rushlight._core.device import Device
from rushlight._core.errors import ArgumentError, CheckpointError
from rushlight._core.files import replacing
from rushlight.serialization import _safetensors, _stream_format, _zip_format
from rushlight.serialization._pickling import pickled
from rushlight.serialization._sources import FileLike, is_safetensors, opened
from rushlight.serialization._tensors import MapLocation
from rushlight.serialization._unpickling import Options


def save(
    obj: object,
    f: FileLike,
    pickle_module: ModuleType = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write an object to a path or a binary file, in PyTorch's zip format. Tensors that share memory still will.

    A file at that path is replaced only once the new one is whole. The older format is never written, since `load` and
    PyTorch from 1.6 on read this one wherever they read that.
    """
    if not isinstance(f, (str, os.PathLike)) and not hasattr(f, "write"):
        raise ArgumentError(f"save expects an object and then a path or a binary file, got {type(f).__name__}")
    guards.unreplayable("it saves a checkpoint")
    contents = pickled(obj, pickle_module, pickle_protocol)
    if not isinstance(f, (str, os.PathLike)):
        _zip_format.write(f, *contents)
        return
    folder = os.path.dirname(f)
    if folder and not os.path.isdir(folder):
        raise CheckpointError(f"cannot save {os.fspath(f)!r}: the parent directory {folder!r} does not exist")
    with replacing(f) as file:
        _zip_format.write(file, *contents)


def load(
    f: FileLike,
    map_location: MapLocation = None,
    pickle_module: ModuleType | None = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read what `save` or PyTorch wrote to a path or a binary file, or the tensors of a safetensors file.

    Only tensors, plain data and what `serialization.safe_globals` allows are built, unless `weights_only` is false or
    a `pickle_module` is given: then the file can run any code. Tensors that were saved from a GPU need a
    `map_location` that leads to the CPU. The file is read into memory whatever `mmap` says.
    """
    if weights_only and pickle_module is not None:
        raise CheckpointError("weights_only=True uses an unpickler of its own, so it takes no pickle_module")
    if isinstance(map_location, (str, Device)):
        map_location = Device(map_location)
    elif not (map_location is None or callable(map_location) or isinstance(map_location, dict)):
        raise ArgumentError(f"map_location must be a device, a dict or a function, got {type(map_location).__name__}")
    if weights_only is not None and not weights_only:
        pickle_module = pickle_module or pickle
    options = Options(map_location, pickle_module, pickle_load_args)
    guards.unreplayable("it loads a checkpoint")
    with opened(f) as source:
        if source.head.startswith(_zip_format.SIGNATURE):
            return _zip_format.read(source, options)
        if is_safetensors(source):
            return _safetensors.read(source)
        return _stream_format.read(source, options)
