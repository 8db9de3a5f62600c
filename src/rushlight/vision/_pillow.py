"""Pillow, which is optional and so is imported only when an image needs it."""

from __future__ import annotations

import sys
from typing import Any

MODES = (None, "L", "LA", "RGB", "RGBA")
"""Pillow's modes, by their number of channels."""


def pillow() -> Any:
    try:
        import PIL.Image
        import PIL.ImageEnhance
        import PIL.ImageOps
    except ImportError:
        raise ModuleNotFoundError("images need Pillow: pip install 'rushlight[vision]'", name="PIL") from None
    return PIL


def is_pillow_image(value: Any) -> bool:
    images = sys.modules.get("PIL.Image")
    return images is not None and isinstance(value, images.Image)
