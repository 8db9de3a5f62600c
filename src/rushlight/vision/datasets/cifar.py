"""The CIFAR datasets, in their Python version."""

from __future__ import annotations

import shutil
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rushlight._core.files import replacing
from rushlight._core.location import warn
from rushlight._core.storage import Array
from rushlight.utils._downloads import Checksum, download
from rushlight.vision.datasets._in_memory import InMemory, not_found, unreadable
from rushlight.vision.datasets._pickles import as_text, read_dict
from rushlight.vision.datasets.utils import check_integrity

_Files = Sequence[Sequence[str]]  # a name and an MD5 checksum for each
_SIDE = 32


class CIFAR10(InMemory):
    """Photographs of 32 by 32 pixels in 10 classes, from `root/cifar-10-batches-py`."""

    base_folder = "cifar-10-batches-py"
    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    filename = "cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    train_list: ClassVar[_Files] = [
        ["data_batch_1", "c99cafc152244af753f735de768cd75f"],
        ["data_batch_2", "d4bba439e000b95fd0a9bffe97cbabec"],
        ["data_batch_3", "54ebc095f3ab1f0389bbae665268c751"],
        ["data_batch_4", "634d18415352ddfa80567beed471001a"],
        ["data_batch_5", "482c414d41f54cd18b22e5b47cb7c3cb"],
    ]
    test_list: ClassVar[_Files] = [["test_batch", "40351d587109b95175f43aff81a1287e"]]
    meta: Mapping[str, str] = {
        "filename": "batches.meta",
        "key": "label_names",
        "md5": "5ff9c542aee3614f3951f8cda6e48888",
    }

    def download(self) -> None:
        """Fetch the archive and unpack the files that are missing."""
        names = [name for name, _ in (*self.train_list, *self.test_list)] + [self.meta["filename"]]
        missing = {f"{self.base_folder}/{name}" for name in names if not self._path(name).is_file()}
        if not missing:
            return
        archive = Path(self.root, self.filename)
        download([self.url], archive, Checksum("md5", self.tgz_md5))
        with tarfile.open(archive, "r|*") as members:
            for member in members:
                if member.name in missing and (source := members.extractfile(member)):
                    path = Path(self.root, member.name)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with replacing(path) as file:
                        shutil.copyfileobj(source, file)

    def _path(self, name: str) -> Path:
        return Path(self.root, self.base_folder, name)

    def _load(self) -> None:
        files = self.train_list if self.train else self.test_list
        for name in [*(name for name, _ in files), self.meta["filename"]]:
            if not self._path(name).is_file():
                raise not_found(self._path(name))
        self.classes = _class_names(self._path(self.meta["filename"]), self.meta["key"])
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}
        batches = [_batch(self._path(name), len(self.classes)) for name, _ in files]
        planes = np.concatenate([rows for rows, _ in batches]).reshape(-1, 3, _SIDE, _SIDE)
        self.data = planes.transpose(0, 2, 3, 1)
        self.targets = [label for _, labels in batches for label in labels]
        expected = [*files, (self.meta["filename"], self.meta["md5"])]
        if altered := [name for name, md5 in expected if not check_integrity(self._path(name), md5)]:
            warn(f"not the published files, by their checksums: {', '.join(altered)} in {self._path('')}")


class CIFAR100(CIFAR10):
    """Photographs of 32 by 32 pixels in 100 classes, from `root/cifar-100-python`."""

    base_folder = "cifar-100-python"
    url = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
    filename = "cifar-100-python.tar.gz"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    train_list: ClassVar[_Files] = [["train", "16019d7e3df5f24257cddd939b257f8d"]]
    test_list: ClassVar[_Files] = [["test", "f0ef6b0ae62326f3e7ffdfab6717acfc"]]
    meta: Mapping[str, str] = {"filename": "meta", "key": "fine_label_names", "md5": "7973b15100ade9c7d40fb424638fde48"}


def _class_names(path: Path, key: str) -> list[str]:
    names = read_dict(path).get(key)
    if not isinstance(names, list) or not all(isinstance(name, (str, bytes)) for name in names):
        raise unreadable(path, f"it has no list of names under {key!r}")
    return [as_text(name) for name in names]


def _batch(path: Path, classes: int) -> tuple[Array, list[int]]:
    content = read_dict(path)
    rows, labels = content.get("data"), content.get("labels", content.get("fine_labels"))
    if not isinstance(rows, np.ndarray) or rows.dtype != np.uint8 or rows.shape[1:] != (3 * _SIDE * _SIDE,):
        raise unreadable(path, f"its 'data' is not an array of bytes with {3 * _SIDE * _SIDE} to a row")
    listed: Any = labels.tolist() if isinstance(labels, np.ndarray) else labels
    if not isinstance(listed, list) or len(listed) != len(rows):
        raise unreadable(path, f"it does not have a label for each of its {len(rows)} images")
    if not all(type(label) is int and 0 <= label < classes for label in listed):
        raise unreadable(path, f"its labels are not all from 0 to {classes - 1}")
    return rows, listed
