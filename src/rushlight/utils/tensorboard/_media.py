"""Arrays as the images, videos and sounds that TensorBoard shows."""

from __future__ import annotations

import io
import math
import wave
from typing import Any

import numpy as np
from tensorboardX.proto.summary_pb2 import Summary

from rushlight._core.errors import ShapeError
from rushlight._core.storage import Array


def levels(pixels: Any) -> Array:
    """As uint8. In any other dtype 0 is black and 1 is white, and values beyond those are clamped."""
    pixels = np.asarray(pixels)
    if pixels.dtype == np.uint8:
        return pixels
    return (np.nan_to_num(pixels.clip(0, 1).astype(np.float32)) * 255).astype(np.uint8)


def tiled(images: Array, rows: int, columns: int) -> Any:
    """One Pillow image of a batch of (channels, height, width)."""
    from PIL import Image

    count, channels, height, width = images.shape
    if channels not in (1, 3, 4):
        raise ShapeError(f"an image has 1, 3 or 4 channels, got a batch of shape {images.shape}")
    cells = np.zeros((rows * columns, max(channels, 3), height, width), np.uint8)
    cells[:count] = images
    grid = cells.reshape(rows, columns, -1, height, width).transpose(0, 3, 1, 4, 2)
    return Image.fromarray(grid.reshape(rows * height, columns * width, -1))


def video(clips: Array, fps: float) -> Any:
    """A GIF, with the clips side by side in a grid whose sides are powers of two."""
    if clips.ndim != 5 or not clips.size:
        raise ShapeError(f"a video is (batch, frames, channels, height, width), got shape {clips.shape}")
    rows = 2 ** (int(math.log2(len(clips))) // 2)
    columns = 2 ** math.ceil(math.log2(len(clips))) // rows
    first, *rest = (tiled(frames, rows, columns) for frames in levels(clips).swapaxes(0, 1))
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0)
    return Summary.Image(height=first.height, width=first.width, colorspace=3, encoded_image_string=file.getvalue())


def audio(samples: Array, rate: int) -> Any:
    """A 16-bit WAV file, of samples that are clamped to [-1, 1]."""
    samples = np.atleast_1d(samples.squeeze())
    if samples.ndim > 1 and samples.shape[1:] != (2,):
        raise ShapeError(f"a sound is (samples,), (1, samples) or (samples, 2), got shape {samples.shape}")
    file, channels = io.BytesIO(), samples.ndim
    with wave.open(file, "wb") as sound:
        sound.setparams((channels, 2, rate, len(samples), "NONE", ""))
        sound.writeframes((np.nan_to_num(samples.clip(-1, 1)) * 32767.0).astype(np.int16).tobytes())
    return Summary.Audio(
        sample_rate=rate,
        num_channels=channels,
        length_frames=len(samples),
        encoded_audio_string=file.getvalue(),
        content_type="audio/wav",
    )
