"""`save` and `load`."""

from __future__ import annotations

import os
import pickle
from types import ModuleType
from typing import Any

from rushlight._core import observers
from rushlight._core.device import Device
from rushlight._core.errors import ArgumentError, CheckpointError
from rushlight._core.files import FilePath, replacing
from rushlight._core.location import warn
from rushlight.serialization import _safetensors, _stream_format, _tar_format, _zip_format
from rushlight.serialization._pickling import pickled
from rushlight.serialization._sources import FileLike, Refusal, Source, is_safetensors, is_tar, opened
from rushlight.serialization._tensors import MapLocation, mapping_locations
from rushlight.serialization._unpickling import Options

_ALWAYS, _NEVER = "TORCH_FORCE_WEIGHTS_ONLY_LOAD", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"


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
    observers.unreplayable("it saves a checkpoint")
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
    a `pickle_module` is given: then the file can run any code. TORCH_FORCE_WEIGHTS_ONLY_LOAD=1 in the environment makes
    `weights_only` true, and TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1 makes it false by default.

    Tensors that were saved from a device that is not available need a `map_location`. With `mmap`, those of a zip
    or safetensors file at a path are read only as they are used, and writes to them do not reach the file.
    """
    options = Options(_unpickling_module(_forced(weights_only), pickle_module), pickle_load_args)
    with opened(f, maps=bool(mmap)) as source:
        return _read(source, map_location, options, takes_tar=options.pickle_module is not None)


def load_published(path: FilePath, map_location: MapLocation, weights_only: bool | None) -> Any:
    """`load` for `hub`. The file may be zipped, and may be in the tar format unless `weights_only` is true."""
    weights_only = _forced(weights_only)
    options = Options(_unpickling_module(weights_only, None), {})
    with opened(path) as source:
        return _read(_zip_format.unwrapped(source), map_location, options, takes_tar=not weights_only)


def _forced(weights_only: bool | None) -> bool | None:
    always, never = (os.environ.get(name, "").lower() in ("1", "y", "yes", "true") for name in (_ALWAYS, _NEVER))
    if always and never:
        raise CheckpointError(f"{_ALWAYS} and {_NEVER} are both set in the environment; unset one")
    if never and weights_only is None:
        warn(f"{_NEVER} is set, so this file is loaded with weights_only=False and can run any code")
        return False
    return always or weights_only


def _unpickling_module(weights_only: bool | None, given: ModuleType | None) -> ModuleType | None:
    if weights_only and given is not None:
        raise CheckpointError("weights_only=True uses an unpickler of its own, so it takes no pickle_module")
    return given if weights_only or weights_only is None else given or pickle


def _read(source: Source, map_location: MapLocation, options: Options, takes_tar: bool) -> Any:
    if isinstance(map_location, (str, Device)):
        map_location = Device(map_location)
    elif not (map_location is None or callable(map_location) or isinstance(map_location, dict)):
        raise ArgumentError(f"map_location must be a device, a dict or a function, got {type(map_location).__name__}")
    observers.unreplayable("it loads a checkpoint")
    with mapping_locations(map_location):
        if source.head.startswith(_zip_format.SIGNATURE):
            return _zip_format.read(source, options)
        if is_safetensors(source):
            return _safetensors.read(source)
        if not is_tar(source):
            return _stream_format.read(source, options)
        if not takes_tar:
            raise Refusal("it is a tar archive, which loads only with weights_only=False; that lets it run any code")
        return _tar_format.read(source, options)
