"""Writing an ONNX model, with its weights in a second file if one cannot hold them."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import onnx

from rushlight._core.errors import UnsupportedError
from rushlight._core.files import FilePath, replacing, sync

MOST_BYTES = onnx.checker.MAXIMUM_PROTOBUF - (64 << 20)
"""Of the weights in one file, which leaves room for the nodes."""
_SMALL = 1024  # bytes of a tensor that stays in the model, as the shapes that runtimes read must
_PAGE = 1 << 16  # a tensor that starts on one can be mapped into memory on any system


def _bytes_of(tensor: onnx.TensorProto) -> int:
    count = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    for size in tensor.dims:
        count *= size
    return count


def is_too_large(model: onnx.ModelProto) -> bool:
    return sum(map(_bytes_of, model.graph.initializer)) > MOST_BYTES


def save(model: onnx.ModelProto, destination: FilePath | BinaryIO, external_data: bool | None) -> None:
    """By default the weights go to `destination`.data only if they must."""
    is_stream = hasattr(destination, "write")
    if is_too_large(model) and (is_stream or external_data is False):
        raise UnsupportedError("one ONNX file holds 2 GB at most, so these weights need a path and external_data=True")
    if is_stream and external_data:
        raise UnsupportedError("external_data needs a path to write to, and not an open file")
    target: Any = destination
    if is_stream:
        target.write(model.SerializeToString())
    elif external_data or is_too_large(model):
        name = f"{os.fsdecode(target)}.data"
        with replacing(target) as file, replacing(name) as data:
            file.write(_without_weights(model, data, os.path.basename(name)).SerializeToString())
            sync(file)  # so that a full disk stops both files
    else:
        with replacing(target) as file:
            file.write(model.SerializeToString())


def _without_weights(model: onnx.ModelProto, data: BinaryIO, location: str) -> onnx.ModelProto:
    """A copy that refers to its large tensors in `data`. No message that it copies is over the limit."""
    copy, written = onnx.ModelProto(), 0
    _copy_fields(model, copy, "graph")
    _copy_fields(model.graph, copy.graph, "initializer")
    for tensor in model.graph.initializer:
        if (length := _bytes_of(tensor)) <= _SMALL or not tensor.HasField("raw_data"):
            copy.graph.initializer.append(tensor)
            continue
        if length >= _PAGE:
            written += data.write(bytes(-written % _PAGE))
        outside = copy.graph.initializer.add(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)
        outside.data_location = onnx.TensorProto.EXTERNAL
        for key, value in (("location", location), ("offset", written), ("length", length)):
            outside.external_data.add(key=key, value=str(value))
        written += data.write(tensor.raw_data) + data.write(bytes(-length % 64))
    return copy


def _copy_fields(source: Any, target: Any, omitted: str) -> None:
    target.MergeFrom(
        type(source)(**{field.name: value for field, value in source.ListFields() if field.name != omitted})
    )


@contextlib.contextmanager
def loadable(model: onnx.ModelProto) -> Iterator[bytes | str]:
    """The model as ONNX's tools take it: its bytes, or else the path of a temporary copy."""
    if not is_too_large(model):
        yield model.SerializeToString()
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        save(model, path := os.path.join(folder, "model.onnx"), True)
        yield path
