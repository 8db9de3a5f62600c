"""Discrete Fourier transforms, and the short-time transform."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, factory, primitive
from rushlight._core.dtypes import DType
from rushlight._core.errors import DomainError, DTypeError, ShapeError
from rushlight._core.interpreters import Precision
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.op import Function
from rushlight._core.registry import FUNCTIONS
from rushlight._core.sizes import is_same
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.checks import check
from rushlight._ops.operands import float_dtype_of, in_dtype, same_shape
from rushlight._ops.pointwise.complex_numbers import view_as_real
from rushlight._ops.pointwise.selection import select
from rushlight._ops.shape.padding import constant_pad, pad
from rushlight._ops.shape.views import distinct_dims, existing_dim

# The primitives count `dims` from the back. Their `norm` is NumPy's: the direction that divides by the size.
_MIRRORED = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _by_numpy(transform: Function, x: Array, sizes: Shape, dims: Shape, norm: str, inverse: bool) -> Array:
    """NumPy runs an unscaled transform in double precision, at a third of the speed. A power of two scales exactly."""
    points = math.prod(sizes)
    if norm != ("forward" if inverse else "backward") or points.bit_count() != 1 or x.real.itemsize == 8:
        return transform(x, sizes, dims, norm)
    result = transform(x, sizes, dims, _MIRRORED[norm])
    parts = result if result.dtype.kind == "f" else result[..., None].view(result.real.dtype)
    parts *= points  # as reals, since a complex product turns an infinity into NaN
    return result


def _sizes(x: Array, dims: Shape) -> Shape:
    return tuple(x.shape[dim] for dim in dims)


def _with_size(x: Layout, dim: int, size: int, dtype: DType) -> Layout:
    shape = list(x.shape)
    shape[dim] = size
    return layout(tuple(shape), dtype)


def _multiplicities(size: int, dim: int, dtype: DType) -> Tensor:
    """How many frequencies of a real signal each of those in its one-sided spectrum stands for."""
    frequencies = iota(size // 2 + 1).view(-1, *[1] * (-1 - dim))
    return in_dtype(select((frequencies == 0) | (2 * frequencies == size), 1, 2), dtype)


@primitive(
    "_fft(Tensor self, int[] dims, str norm, bool inverse) -> Tensor",
    infer=same_shape,
    takes_complex=True,
    batched=True,
)
def _fft(z: Array, dims: Shape, norm: str, inverse: bool) -> Array:
    return _by_numpy(np.fft.ifftn if inverse else np.fft.fftn, z, _sizes(z, dims), dims, norm, inverse)


@primitive(
    "_rfft(Tensor self, int[] dims, str norm) -> Tensor",
    infer=lambda x, dims, _: _with_size(x, dims[-1], x.shape[dims[-1]] // 2 + 1, x.dtype.to_complex()),
    batched=True,
)
def _rfft(x: Array, dims: Shape, norm: str) -> Array:
    return _by_numpy(np.fft.rfftn, x, _sizes(x, dims), dims, norm, False)


@primitive(
    "_irfft(Tensor self, int[] dims, str norm, int size) -> Tensor",
    infer=lambda z, dims, _, size: _with_size(z, dims[-1], size, z.dtype.to_real()),
    takes_complex=True,
    batched=True,
)
def _irfft(z: Array, dims: Shape, norm: str, size: int) -> Array:
    return _by_numpy(np.fft.irfftn, z, (*_sizes(z, dims[:-1]), size), dims, norm, True)


@_fft.vjp("self")
def _fft_vjp(grad: Tensor, dims: Shape, norm: str, inverse: bool) -> Tensor:
    return _fft(grad, dims, _MIRRORED[norm], not inverse)


@_rfft.vjp("self")
def _rfft_vjp(grad: Tensor, self_layout: Layout, dims: Shape, norm: str) -> Tensor:
    size = self_layout.shape[dims[-1]]
    return _irfft(grad * (1 / _multiplicities(size, dims[-1], self_layout.dtype)), dims, _MIRRORED[norm], size)


@_irfft.vjp("self")
def _irfft_vjp(grad: Tensor, dims: Shape, norm: str, size: int) -> Tensor:
    return _rfft(grad, dims, _MIRRORED[norm]) * _multiplicities(size, dims[-1], grad.dtype)


def _resized(x: Tensor, dims: Shape, sizes: Shape) -> Tensor:
    """Cut off, or padded with zeros, at the end of each dimension."""
    padding = [0, 0] * x.ndim
    for dim, size in zip(dims, sizes, strict=True):
        padding[-2 * dim - 1] = size - x.shape[dim]
    return x if all(is_same(each, 0) for each in padding) else constant_pad(x, padding, 0)


class _Transform(NamedTuple):
    """One of the six transforms, over any number of dimensions."""

    name: str
    inverse: bool
    doc: str
    from_real: bool = False  # to a one-sided spectrum in the last of the dimensions
    to_real: bool = False  # from one

    def __call__(self, x: Tensor, sizes: Shape | None, dims: Shape | None, norm: str | None) -> Tensor:
        norm = "backward" if norm is None else norm
        if norm not in _MIRRORED:
            raise DomainError(f'norm must be "backward", "ortho" or "forward", got {norm!r}')
        if x.dtype in dtypes.HALVES or (self.from_real and x.dtype.is_complex):
            raise DTypeError(f"expected {'real numbers of ' * self.from_real}32 bits or more, got {x.dtype}")
        dims, sizes = self._extent(x._layout, sizes, dims)
        x = in_dtype(x, float_dtype_of(x))
        # The transforms of a Hermitian signal are the conjugates of those of a real one in the other direction.
        if self.from_real:
            spectrum = _rfft(_resized(x, dims, sizes), dims, _MIRRORED[norm] if self.inverse else norm)
            return spectrum.conj_physical() if self.inverse else spectrum
        z = in_dtype(x, x.dtype.to_complex())
        if self.to_real:
            half = _resized(z if self.inverse else z.conj(), dims, (*sizes[:-1], sizes[-1] // 2 + 1))
            return _irfft(half, dims, norm if self.inverse else _MIRRORED[norm], sizes[-1])
        return _fft(_resized(z, dims, sizes), dims, norm, self.inverse) if dims else z.clone()

    def _extent(self, x: Layout, sizes: Shape | None, dims: Shape | None) -> tuple[Shape, Shape]:
        """The dimensions counted from the back, and the signal's size in each."""
        if dims is None:
            dims = tuple(range(-(x.ndim if sizes is None else len(sizes)), 0))
        if len(dims) > x.ndim or (sizes is not None and len(sizes) != len(dims)):
            raise ShapeError(f"dimensions {dims} with sizes {sizes} do not fit a tensor of shape {x.shape}")
        if not dims and (self.from_real or self.to_real):
            raise ShapeError("at least one dimension must be transformed")
        dims = tuple(dim - x.ndim for dim in distinct_dims(dims, x.ndim))
        defaults = [x.shape[dim] for dim in dims]
        if self.to_real:
            defaults[-1] = 2 * (defaults[-1] - 1)
        sizes = tuple(own if size == -1 else size for own, size in zip(defaults, sizes or defaults, strict=True))
        if any(size < 1 for size in sizes):
            raise ShapeError(f"a signal must have at least one point in each dimension, got sizes {sizes}")
        return dims, sizes


def _declare(transform: _Transform) -> None:
    def along(x: Tensor, size: int | None, dim: int, norm: str | None) -> Tensor:
        if size is not None and size < 1:
            raise ShapeError(f"a signal must have at least one point, got n={size}")
        return transform(x, None if size is None else (size,), (existing_dim(x._layout, dim),), norm)

    def over(x: Tensor, sizes: Shape | None, dims: Shape | None, norm: str | None) -> Tensor:
        return transform(x, sizes, dims, norm)

    along.__doc__ = f"{transform.doc} The signal is cut off, or padded with zeros, to `n` points."
    over.__doc__ = f"`{transform.name}` over several dimensions, in which the signal has the sizes `s`."
    for signature, function in (
        ("(Tensor self, SymInt? n=None, int dim=-1", along),
        ("2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2,-1]", over),
        ("n(Tensor self, SymInt[1]? s=None, int[1]? dim=None", over),
    ):
        # PyTorch's autocast passes over the Hermitian transforms of several dimensions.
        policy: Precision = "unchanged" if "h" in transform.name and function is over else "fp32"
        composite(f"{transform.name}{signature}, str? norm=None) -> Tensor", module="fft", autocast=policy)(function)


for _transform in (
    _Transform("fft", False, "The discrete Fourier transform."),
    _Transform("ifft", True, "The inverse of `fft`."),
    _Transform("rfft", False, "The frequencies of a real signal that are not negative.", from_real=True),
    _Transform("irfft", True, "The inverse of `rfft`.", to_real=True),
    _Transform("hfft", False, "The real spectrum of a Hermitian signal, of which one half is given.", to_real=True),
    _Transform("ihfft", True, "The inverse of `hfft`.", from_real=True),
):
    _declare(_transform)


def _per_unit(cycles: Tensor, size: int, spacing: float, dtype: DType | None) -> Tensor:
    dtype = dtype or dtypes.get_default_dtype()
    if not dtype._is_inexact:
        raise DTypeError(f"expected a floating-point or complex dtype, got {dtype}")
    return in_dtype(cycles, dtype) / (size * spacing)


@factory("fftfreq(int n, float d=1.0) -> Tensor", module="fft")
def fftfreq(size: int, spacing: float, dtype: DType | None) -> Tensor:
    """The frequency of each element of the `fft` of `n` samples that are `d` apart."""
    cycles = iota(size)
    return _per_unit(select(2 * cycles < size, cycles, cycles - size), size, spacing, dtype)


@factory("rfftfreq(int n, float d=1.0) -> Tensor", module="fft")
def rfftfreq(size: int, spacing: float, dtype: DType | None) -> Tensor:
    """The frequency of each element of the `rfft` of `n` samples that are `d` apart."""
    return _per_unit(iota(size // 2 + 1), size, spacing, dtype)


def _rolled_by_half(x: Tensor, dims: Shape | None, direction: int) -> Tensor:
    dims = tuple(range(x.ndim)) if dims is None else dims
    return x.roll([direction * (x.size(dim) // 2) for dim in dims], dims) if dims else x.clone()


@composite("fftshift(Tensor self, int[1]? dim=None) -> Tensor", module="fft")
def fftshift(x: Tensor, dims: Shape | None) -> Tensor:
    """Reorder a spectrum so that its frequencies ascend, by default in all dimensions."""
    return _rolled_by_half(x, dims, 1)


@composite("ifftshift(Tensor self, int[1]? dim=None) -> Tensor", module="fft")
def ifftshift(x: Tensor, dims: Shape | None) -> Tensor:
    """The inverse of `fftshift`."""
    return _rolled_by_half(x, dims, -1)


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
    "bool? return_complex=None, bool? align_to_window=None) -> Tensor",
    autocast="fp32",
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
        x = pad(x.unsqueeze(0), (size // 2, size // 2), pad_mode).squeeze(0)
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
