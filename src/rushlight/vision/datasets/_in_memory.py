"""Datasets that are small enough to be one array of pixels."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rushlight._core.files import FilePath
from rushlight._core.tensor import Tensor
from rushlight.serialization._sources import wrong_kind
from rushlight.utils.data import default_collate
from rushlight.vision._pillow import pillow
from rushlight.vision.datasets.vision import VisionDataset, _Transform
from rushlight.vision.transforms._batches import transformed_batch


def unreadable(path: Path, cause: str) -> RuntimeError:
    with open(path, "rb") as file:
        head = file.read(64)
    cause = (wrong_kind(head) or cause) if head else "it is empty"
    return RuntimeError(f"cannot read {path}: {cause}. Delete it and pass download=True, or replace it")


def not_found(path: Path) -> RuntimeError:
    return RuntimeError(f"Dataset not found: there is no {path}. You can use download=True to download it")


class InMemory(VisionDataset):
    """`data` holds the images, with channels last, and `targets` their classes. Scripts replace both at will."""

    data: Any
    targets: Any
    classes: Sequence[str]

    def __init__(
        self,
        root: FilePath,
        train: bool = True,
        transform: _Transform = None,
        target_transform: _Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        self._load()

    def download(self) -> None:
        """Fetch and unpack the files that are missing."""
        raise NotImplementedError

    def _load(self) -> None:
        raise NotImplementedError

    def _target(self, index: int) -> Any:
        return self.targets[index]

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._transformed(pillow().Image.fromarray(np.asarray(self.data[index])), self._target(index))

    def __len__(self) -> int:
        return len(self.data)

    def _collated(self, indices: list[int]) -> list[Any] | None:
        if self.target_transform is not None or not isinstance(self.data, (Tensor, np.ndarray)):
            return None
        pixels = np.asarray(self.data)[indices]
        if pixels.dtype != np.uint8 or (pixels.ndim != 3 and pixels.shape[3:] != (3,)):
            return None
        images = transformed_batch(self.transform, pixels)
        return None if images is None else [images, self._collated_targets(indices)]

    def _collated_targets(self, indices: list[int]) -> Any:
        return default_collate([self._target(index) for index in indices])

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"
