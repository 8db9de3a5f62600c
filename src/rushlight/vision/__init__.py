"""Images, with torchvision's names."""

from rushlight.vision import io

__all__ = ["io"]
