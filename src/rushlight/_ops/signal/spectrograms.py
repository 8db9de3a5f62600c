"""The short-time Fourier transform and its inverse."""

from __future__ import annotations

from rushlight._core.declare import composite
from rushlight._core.errors import DomainError, DTypeError, ShapeError
from rushlight._core.registry import FUNCTIONS
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.index.gather import check
from rushlight._ops.pointwise.complex_numbers import view_as_real
from rushlight._ops.shape.shapes import constant_pad
from rushlight._ops.signal import fourier  # noqa: F401

_TRANSFORMS = FUNCTIONS["fft"]
_FRAMING = "int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, bool center=True"
_LEAST_OVERLAP = 1e-11


def _framing(like: Tensor, size: int, hop: int | None, width: int | None, window: Tensor | None) -> tuple[int, Tensor]:
    """The step between frames, and the window centred in one."""
    hop, width = size // 4 if hop is None else hop, size if width is None else width
    if hop < 1 or not 0 < width <= size:
        raise ShapeError(f"expected 0 < hop_length and 0 < win_length <= n_fft, got {hop}, {width} and {size}")
    if window is None:
        window = like.new_ones(width, dtype=like.dtype.to_real())
    elif window.shape != (width,):
        raise ShapeError(f"the window must be a vector of win_length={width} elements, got {tuple(window.shape)}")
    before = (size - width) // 2
    return hop, window if width == size else constant_pad(window, (before, size - width - before), 0)


@composite(
    f'stft(Tensor self, {_FRAMING}, str pad_mode="reflect", bool normalized=False, bool? onesided=None, '
    "bool? return_complex=None, bool? align_to_window=None) -> Tensor"
)
def stft(
    x: Tensor,
    size: int,
    hop: int | None,
    width: int | None,
    window: Tensor | None,
    center: bool,
    pad_mode: str,
    normalized: bool,
    onesided: bool | None,
    return_complex: bool | None,
    align_to_window: bool | None,
) -> Tensor:
    """The Fourier transforms of windowed frames of a signal, or of a batch of them, as [*, frequencies, frames]."""
    if not x.dtype._is_inexact:
        raise DTypeError(f"expected a floating-point or complex signal, got {x.dtype}")
    if x.ndim not in (1, 2):
        raise ShapeError(f"expected a signal or a batch of them, got shape {tuple(x.shape)}")
    if center and align_to_window is not None:
        raise DomainError("align_to_window can be given only with center=False")
    hop, window = _framing(x, size, hop, width, window)
    is_complex = x.dtype.is_complex or window.dtype.is_complex
    if return_complex is None and not is_complex:
        raise DomainError("return_complex must be given for a real signal; pass return_complex=True")
    if onesided and is_complex:
        raise DomainError("the spectrum of a complex signal or window cannot be onesided")
    if center:
        x = FUNCTIONS["nn"]["pad"](x.unsqueeze(0), (size // 2, size // 2), pad_mode).squeeze(0)
    if size > x.shape[-1]:
        raise ShapeError(f"n_fft={size} exceeds the signal's {x.shape[-1]} samples")
    if align_to_window and width is not None:
        x = constant_pad(x, ((size - width) // 2,) * 2, 0)
    transform = _TRANSFORMS["fft" if is_complex or onesided is False else "rfft"]
    spectra = transform(x.unfold(-1, size, hop) * window, norm="ortho" if normalized else None).mT
    return view_as_real(spectra) if return_complex is False else spectra


def _overlapped(frames: Tensor, hop: int) -> Tensor:
    """The sum of [*, frames, size], with each frame `hop` later than the last."""
    *batch, count, size = frames.shape
    places = (iota(count).unsqueeze(1) * hop + iota(size)).flatten()
    return frames.new_zeros(*batch, size + hop * (count - 1)).index_add(-1, places, frames.flatten(-2))


@composite(
    f"istft(Tensor self, {_FRAMING}, bool normalized=False, bool? onesided=None, int? length=None, "
    "bool return_complex=False) -> Tensor"
)
def istft(
    spectra: Tensor,
    size: int,
    hop: int | None,
    width: int | None,
    window: Tensor | None,
    center: bool,
    normalized: bool,
    onesided: bool | None,
    length: int | None,
    return_complex: bool,
) -> Tensor:
    """The signal whose `stft` is nearest to the given one, cut off or padded with zeros to `length`."""
    if not spectra.dtype.is_complex:
        raise DTypeError(f"expected a complex spectrogram, as from stft(..., return_complex=True), got {spectra.dtype}")
    if spectra.ndim not in (2, 3) or not spectra.numel():
        raise ShapeError(f"expected [frequencies, frames] or a batch of them, got shape {tuple(spectra.shape)}")
    hop, window = _framing(spectra, size, hop, width, window)
    frequencies, count = spectra.shape[-2:]
    onesided = frequencies != size if onesided is None else onesided
    if frequencies != (size // 2 + 1 if onesided else size):
        raise ShapeError(f"{frequencies} frequencies do not fit n_fft={size} with onesided={onesided}")
    if (onesided and return_complex) or (window.dtype.is_complex and not return_complex):
        raise DomainError("return_complex=True needs a two-sided spectrogram, and a complex window needs that too")
    frames = _TRANSFORMS["ifft" if return_complex else "irfft"](spectra.mT, size, norm="ortho" if normalized else None)
    start = size // 2 if center else 0
    kept = slice(start, (-start or None) if length is None else start + length)
    signal = _overlapped(frames * window, hop)[..., kept]
    overlap = _overlapped((window * window).expand(count, size), hop)[kept]
    weights = overlap.detach().abs()
    check(weights >= _LEAST_OVERLAP, weights, "the windows must overlap everywhere, got a weight of {}", False)
    signal = signal / overlap
    return signal if length in (None, signal.shape[-1]) else constant_pad(signal, (0, length - signal.shape[-1]), 0)
