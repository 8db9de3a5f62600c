"""Transforms that are made of others."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core.errors import ArgumentError
from rushlight.vision.transforms._random import happens
from rushlight.vision.transforms._transform import Transform, checked_probability

TransformFn = Callable[[Any], Any]


def apply_all(steps: Any, img: Any) -> Any:
    for step in steps:
        img = step(img)
    return img


class _Several:
    def __init__(self, transforms: Sequence[TransformFn]) -> None:
        if not hasattr(transforms, "__iter__"):
            raise ArgumentError(f"{type(self).__name__} takes a list of transforms, got {transforms!r}")
        self.transforms = transforms

    def __repr__(self) -> str:
        return "\n    ".join([f"{type(self).__name__}(", *map(repr, self.transforms)]) + "\n)"


class Compose(_Several):
    """Each transform in turn."""

    def __call__(self, img: Any) -> Any:
        return apply_all(self.transforms, img)


class RandomOrder(_Several):
    """Each transform, in an order drawn from Python's `random`."""

    def __call__(self, img: Any) -> Any:
        return apply_all(self._shuffled(), img)

    def _shuffled(self) -> list[TransformFn]:
        steps = list(self.transforms)
        random.shuffle(steps)
        return steps


class RandomChoice(_Several):
    """One of the transforms, drawn from Python's `random` with the weights `p`."""

    def __init__(self, transforms: Sequence[TransformFn], p: Sequence[float] | None = None) -> None:
        super().__init__(transforms)
        self.p = p

    def __call__(self, img: Any) -> Any:
        return self._chosen()(img)

    def _chosen(self) -> TransformFn:
        return random.choices(self.transforms, self.p)[0]


class RandomApply(Transform):
    """With probability `p`, each transform in turn."""

    def __init__(self, transforms: Sequence[TransformFn], p: float = 0.5) -> None:
        super().__init__()
        self.transforms = transforms
        self.p = checked_probability(p)

    def forward(self, img: Any) -> Any:
        return apply_all(self.transforms, img) if happens(self.p) else img


class Lambda:
    """Any function, as a transform."""

    def __init__(self, lambd: TransformFn) -> None:
        if not callable(lambd):
            raise ArgumentError(f"Lambda takes a function, got {type(lambd).__name__}")
        self.lambd = lambd

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)

    def __repr__(self) -> str:
        return "Lambda()"
