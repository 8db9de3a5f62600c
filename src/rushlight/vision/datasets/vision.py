"""The base of the datasets."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from rushlight._core.errors import ValueRangeError
from rushlight._core.files import FilePath
from rushlight.utils.data import Dataset

_Transform = Callable[[Any], Any] | None


class VisionDataset(Dataset[Any]):
    """Pairs of an image and a target. `transform` and `target_transform` change one each, or `transforms` both."""

    def __init__(
        self,
        root: FilePath | None = None,
        transforms: Callable[[Any, Any], Any] | None = None,
        transform: _Transform = None,
        target_transform: _Transform = None,
    ) -> None:
        is_separate = transform is not None or target_transform is not None
        if transforms is not None and is_separate:
            raise ValueRangeError("give transforms, or transform and target_transform, but not both")
        self.root: Any = os.path.expanduser(root) if isinstance(root, str) else root
        self.transform, self.target_transform = transform, target_transform
        self.transforms = _Separately(transform, target_transform) if is_separate else transforms

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def _transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        return _Separately(self.transform, self.target_transform)(image, target)

    def extra_repr(self) -> str:
        """Further lines for the repr."""
        return ""

    def __repr__(self) -> str:
        lines = [
            f"Dataset {type(self).__name__}",
            f"Number of datapoints: {len(self)}",
            "" if self.root is None else f"Root location: {self.root}",
            *self.extra_repr().splitlines(),
            "" if self.transforms is None else repr(self.transforms),
        ]
        return "\n    ".join(filter(None, lines))


class _Separately:
    def __init__(self, transform: _Transform, target_transform: _Transform) -> None:
        self.transform, self.target_transform = transform, target_transform

    def __call__(self, image: Any, target: Any) -> tuple[Any, Any]:
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )

    def __repr__(self) -> str:
        parts = {"Transform: ": self.transform, "Target transform: ": self.target_transform}
        lines = [
            label + repr(part).replace("\n", "\n" + " " * len(label))
            for label, part in parts.items()
            if part is not None
        ]
        return "\n".join(["StandardTransform", *lines])
