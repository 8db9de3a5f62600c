"""Random images, for trying a script without its data."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight._core.errors import BoundsError
from rushlight._core.generator import Generator
from rushlight._core.tensor import Tensor
from rushlight.vision.datasets.vision import VisionDataset, _Transform
from rushlight.vision.transforms.functional import to_pil_image


class FakeData(VisionDataset):
    """Noise with random classes. Sample i depends only on `i + random_offset`."""

    def __init__(
        self,
        size: int = 1000,
        image_size: tuple[int, int, int] = (3, 224, 224),
        num_classes: int = 10,
        transform: _Transform = None,
        target_transform: _Transform = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(transform=transform, target_transform=target_transform)
        self.size, self.image_size, self.num_classes, self.random_offset = size, image_size, num_classes, random_offset

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        if index >= len(self):
            raise BoundsError(f"index {index} is out of range for {len(self)} samples")
        generator = Generator().manual_seed(index + self.random_offset)
        noise = rushlight.randn(self.image_size, generator=generator)
        drawn = rushlight.randint(self.num_classes, (), generator=generator)
        image, target = self._transformed(to_pil_image(noise), drawn)
        return image, target.item() if isinstance(target, Tensor) and target.numel() == 1 else target

    def __len__(self) -> int:
        return self.size
