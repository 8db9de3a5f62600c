"""Datasets with a folder for each class."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core.errors import ValueRangeError
from rushlight._core.files import FilePath
from rushlight.vision._pillow import pillow
from rushlight.vision.datasets.vision import VisionDataset, _Transform

__all__ = [
    "IMG_EXTENSIONS",
    "DatasetFolder",
    "ImageFolder",
    "default_loader",
    "find_classes",
    "has_file_allowed_extension",
    "is_image_file",
    "make_dataset",
    "pil_loader",
]

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")

_Filter = Callable[[str], bool] | None


def has_file_allowed_extension(filename: str, extensions: str | Sequence[str]) -> bool:
    """Whether the name, in lower case, ends in one of the extensions."""
    return filename.lower().endswith(extensions if isinstance(extensions, str) else tuple(extensions))


def is_image_file(filename: str) -> bool:
    """Whether the name ends in one of `IMG_EXTENSIONS`."""
    return has_file_allowed_extension(filename, IMG_EXTENSIONS)


def pil_loader(path: FilePath) -> Any:
    """The image in a file, in RGB."""
    with open(path, "rb") as file:
        try:
            return pillow().Image.open(file).convert("RGB")
        except pillow().UnidentifiedImageError:
            file.seek(0)
            start = file.read(24)
            cause = f"it starts with {start!r}, which is no image that Pillow knows" if start else "it is empty"
            raise pillow().UnidentifiedImageError(f"cannot read {path}: {cause}") from None
        except (OSError, SyntaxError, ValueError) as error:
            raise OSError(f"cannot read {path}: the image is truncated or corrupt ({error})") from None


default_loader = pil_loader


def find_classes(directory: FilePath) -> tuple[list[str], dict[str, int]]:
    """The names of the folders in a folder, sorted, and the index of each."""
    classes = sorted(name for name in os.listdir(directory) if os.path.isdir(os.path.join(directory, name)))
    if not classes:
        raise FileNotFoundError(f"Couldn't find any class folder in {directory}; the layout is root/class/image.png")
    return classes, {name: index for index, name in enumerate(classes)}


def make_dataset(
    directory: FilePath,
    class_to_idx: dict[str, int] | None = None,
    extensions: str | Sequence[str] | None = None,
    is_valid_file: _Filter = None,
    allow_empty: bool = False,
) -> list[tuple[str, int]]:
    """(path, class index) for each file, at any depth, that has one of the extensions or passes `is_valid_file`."""
    if (extensions is None) == (is_valid_file is None):
        raise ValueRangeError("give either extensions or is_valid_file")
    directory = os.path.expanduser(directory)
    is_wanted = is_valid_file or (lambda path: has_file_allowed_extension(path, extensions or ()))
    samples, empty = [], []
    for name, index in sorted((class_to_idx or find_classes(directory)[1]).items()):
        folders = sorted(os.walk(os.path.join(directory, name), followlinks=True))
        paths = [os.path.join(folder, file) for folder, _, files in folders for file in sorted(files)]
        found = [(path, index) for path in paths if is_wanted(path)]
        samples += found
        if not found:
            empty.append(name)
    if empty and not allow_empty:
        wanted = "" if extensions is None else f"; the extensions are {extensions}"
        raise FileNotFoundError(f"Found no valid file in {directory} for the classes {', '.join(empty)}{wanted}")
    return samples


class DatasetFolder(VisionDataset):
    """The files in `root/class/`, each read by `loader`. Classes are numbered in the order of their names."""

    def __init__(
        self,
        root: FilePath,
        loader: Callable[[str], Any],
        extensions: Sequence[str] | None = None,
        transform: _Transform = None,
        target_transform: _Transform = None,
        is_valid_file: _Filter = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.loader, self.extensions = loader, extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.make_dataset(
            self.root, self.class_to_idx, extensions=extensions, is_valid_file=is_valid_file, allow_empty=allow_empty
        )
        self.targets = [target for _, target in self.samples]

    find_classes = staticmethod(find_classes)
    make_dataset = staticmethod(make_dataset)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return self._transformed(self.loader(path), target)

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(DatasetFolder):
    """The images in `root/class/`, in RGB."""

    def __init__(
        self,
        root: FilePath,
        transform: _Transform = None,
        target_transform: _Transform = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: _Filter = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = IMG_EXTENSIONS if is_valid_file is None else None
        super().__init__(root, loader, extensions, transform, target_transform, is_valid_file, allow_empty)
        self.imgs = self.samples
