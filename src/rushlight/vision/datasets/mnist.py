"""MNIST, and the datasets that share its format."""

from __future__ import annotations

import gzip
import math
import os
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import rushlight
from rushlight._core.files import replacing
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight.utils._downloads import Checksum, download
from rushlight.vision.datasets._in_memory import InMemory, not_found, unreadable

_ARCHIVES = [f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_GZIP_SIGNATURE = b"\x1f\x8b"
_IDX_OF_BYTES = b"\0\0\x08"


def _with_checksums(*checksums: str) -> list[tuple[str, str]]:
    return list(zip(_ARCHIVES, checksums, strict=True))


class MNIST(InMemory):
    """Handwritten digits in 28 by 28 greys, from `root/MNIST/raw`. The files may be gzipped or not."""

    mirrors: Sequence[str] = ["https://ossci-datasets.s3.amazonaws.com/mnist/", "http://yann.lecun.com/exdb/mnist/"]
    resources = _with_checksums(
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )
    classes: Sequence[str] = [f"{digit} - {name}" for digit, name in enumerate(_DIGITS)]

    @property
    def raw_folder(self) -> str:
        return os.path.join(self.root, type(self).__name__, "raw")

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.classes)}

    train_data = test_data = property(lambda self: self.data, doc="An older name for `data`.")
    train_labels = test_labels = property(lambda self: self.targets, doc="An older name for `targets`.")

    def download(self) -> None:
        """Fetch and unpack the files that are missing."""
        for name, md5 in self.resources:
            archive = Path(self.raw_folder, name)
            if not archive.with_suffix("").is_file():
                if not _is_whole_archive(archive):
                    download([mirror + name for mirror in self.mirrors], archive, Checksum("md5", md5))
                with replacing(archive.with_suffix("")) as file:
                    file.write(_contents(archive))

    def _load(self) -> None:
        images_file, labels_file = map(self._located, _ARCHIVES[:2] if self.train else _ARCHIVES[2:])
        images, labels = _read_idx(images_file, 3), _read_idx(labels_file, 1)
        if len(labels) != len(images):
            raise unreadable(labels_file, f"it has {len(labels)} labels for the {len(images)} in {images_file.name}")
        if labels.max(initial=0) >= len(self.classes):
            raise unreadable(labels_file, f"it has the label {labels.max()}, and there are {len(self.classes)} classes")
        self.data, self.targets = rushlight.from_numpy(images.copy()), rushlight.from_numpy(labels.astype(np.int64))

    def _located(self, name: str) -> Path:
        archive = Path(self.raw_folder, name)
        found = next((path for path in (archive.with_suffix(""), archive) if path.is_file()), None)
        if found is None:
            raise not_found(archive.with_suffix(""))
        return found

    def _target(self, index: int) -> int:
        return int(self.targets[index])

    def _collated_targets(self, indices: list[int]) -> Any:
        if isinstance(self.targets, Tensor) and self.targets.ndim == 1:
            return rushlight.from_numpy(np.asarray(self.targets)[indices]).long()
        return super()._collated_targets(indices)


class FashionMNIST(MNIST):
    """Clothes in 28 by 28 greys, from `root/FashionMNIST/raw`."""

    mirrors: Sequence[str] = ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"]
    resources = _with_checksums(
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )
    classes: Sequence[str] = [
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    ]


class KMNIST(MNIST):
    """Cursive Japanese characters in 28 by 28 greys, from `root/KMNIST/raw`."""

    mirrors: Sequence[str] = ["http://codh.rois.ac.jp/kmnist/dataset/kmnist/"]
    resources = _with_checksums(
        "bdb82020997e1d708af4cf47b453dcf7",
        "e144d726b3acfaa3e44228e80efcd344",
        "5c965bf0a639b31b8f53240b1b52f4d7",
        "7320c461ea6c1c855c0b718fb2a4b134",
    )
    classes: Sequence[str] = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]


def _is_whole_archive(path: Path) -> bool:
    """By gzip's own checksum, since a repackaged archive, such as Debian's, has another MD5."""
    try:
        return bool(gzip.decompress(path.read_bytes()))
    except (OSError, EOFError, zlib.error):
        return False


def _contents(path: Path) -> bytes:
    """Browsers unpack a download and keep its name, so the bytes say whether it is gzipped."""
    data = path.read_bytes()
    try:
        return gzip.decompress(data) if data.startswith(_GZIP_SIGNATURE) else data
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(path, f"the archive is truncated or corrupt ({error})") from None


def _read_idx(path: Path, ndim: int) -> Array:
    data, signature = _contents(path), _IDX_OF_BYTES + bytes([ndim])
    header = struct.Struct(f">4x{ndim}I")
    if not signature.startswith(data[:4]):
        kind = "labels" if ndim == 1 else "images"
        raise unreadable(path, f"an IDX file of {kind} starts with {signature!r}, and this with {data[:4]!r}")
    if len(data) < header.size:
        raise unreadable(path, "it is truncated within its header")
    shape, size = header.unpack_from(data), len(data) - header.size
    if size != math.prod(shape):
        fault = "truncated" if size < math.prod(shape) else "too long"
        raise unreadable(path, f"it is {fault}, with {size} bytes for the shape {shape}")
    return np.frombuffer(data, np.uint8, offset=header.size).reshape(shape)
