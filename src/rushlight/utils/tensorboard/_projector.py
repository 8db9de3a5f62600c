"""The files that TensorBoard's projector reads embeddings from."""

from __future__ import annotations

import contextlib
import io
import math
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.text_encoding import CEscape

from rushlight._core.errors import ShapeError
from rushlight._core.storage import Array
from rushlight.utils.tensorboard import _media
from rushlight.utils.tensorboard._events import opened


class Projector:
    """Keeps the embeddings that earlier writers left in the folder."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        config = Path(folder, "projector_config.pbtxt")
        self._config = config.read_bytes() if config.exists() else b""

    def add(self, name: str, step: int, points: Array, labels: Any, header: Any, images: Any) -> None:
        if points.ndim != 2:
            raise ShapeError(f"mat must be (points, features), got shape {points.shape}")
        for what, given in (("metadata", labels), ("label_img", images)):
            if given is not None and len(given) != len(points):
                raise ShapeError(f"{what} must have an item for each of {len(points)} points, got {len(given)}")
        if labels is not None and header and any(len(row) != len(header) for row in labels):
            raise ShapeError(f"each row of metadata must have the {len(header)} columns of metadata_header")
        escaped = re.sub(r"[%/\\]|^\.", lambda found: f"%{ord(found[0]):02x}", name)
        place = f"{step:05}/{escaped}"
        fields = [f"tensor_name: {_quoted(f'{name}:{step:05}')}"]
        fields.append(f"tensor_path: {self._write(f'{place}/tensors.tsv', _table(points.tolist()))}")
        if labels is not None:
            rows = [header, *labels] if header else [[label] for label in labels]
            fields.append(f"metadata_path: {self._write(f'{place}/metadata.tsv', _table(rows))}")
        if images is not None:
            images = _media.levels(images)
            path, (height, width) = self._write(f"{place}/sprite.png", _sprite(images)), images.shape[2:]
            fields.append(f"sprite {{ image_path: {path} single_image_dim: {width} single_image_dim: {height} }}")
        self._config += "\n  ".join(["embeddings {", *fields]).encode() + b"\n}\n"
        self._write("projector_config.pbtxt", self._config)

    def _write(self, name: str, data: bytes) -> str:
        """Gives the name as the configuration spells it."""
        with contextlib.closing(opened(os.path.join(self._folder, name), "wb")) as file:
            file.write(data)
        return _quoted(name)


def _quoted(text: str) -> str:
    return f'"{CEscape(text.encode(), as_utf8=False)}"'


def _table(rows: Iterable[Sequence[Any]]) -> bytes:
    """The format has no quoting, so a tab or a line break in a cell is spelled out, as in a Python string."""
    spelled = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r"})
    return "".join("\t".join(str(cell).translate(spelled) for cell in row) + "\n" for row in rows).encode()


def _sprite(images: Array) -> bytes:
    if np.ndim(images) != 4:
        raise ShapeError(f"label_img must be (points, channels, height, width), got shape {images.shape}")
    side, file = math.ceil(math.sqrt(len(images))), io.BytesIO()
    _media.tiled(images, side, side).save(file, "PNG")
    return file.getvalue()
