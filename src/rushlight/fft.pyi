# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from collections.abc import Sequence
from rushlight._core.device import Device, StorageLayout
from rushlight._core.dtypes import DType
from rushlight._core.tensor import Tensor

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "hfft2", "hfftn", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]

def fft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The discrete Fourier transform. The signal is cut off, or padded with zeros, to `n` points."""
def fft2(input: Tensor, s: int | Sequence[int] | None = None, dim: int | Sequence[int] = ..., norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`fft` over several dimensions, in which the signal has the sizes `s`."""
def fftfreq(n: int, d: float = 1.0, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | int | None = None, pin_memory: bool | None = None, out: Tensor | None = None, requires_grad: bool = False) -> Tensor:
    """The frequency of each element of the `fft` of `n` samples that are `d` apart."""
def fftn(input: Tensor, s: int | Sequence[int] | None = None, dim: int | Sequence[int] | None = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`fft` over several dimensions, in which the signal has the sizes `s`."""
def fftshift(input: Tensor, dim: int | Sequence[int] | None = None, *, out: Tensor | None = None) -> Tensor:
    """Reorder a spectrum so that its frequencies ascend, by default in all dimensions."""
def hfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The real spectrum of a Hermitian signal, of which one half is given. The signal is cut off, or padded with zeros, to `n` points."""
def hfft2(input: Tensor, s: int | Sequence[int] | None = None, dim: int | Sequence[int] = ..., norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`hfft` over several dimensions, in which the signal has the sizes `s`."""
def hfftn(input: Tensor, s: int | Sequence[int] | None = None, dim: int | Sequence[int] | None = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`hfft` over several dimensions, in which the signal has the sizes `s`."""
def ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `fft`. The signal is cut off, or padded with zeros, to `n` points."""
def ifft2(input: Tensor, s: int | Sequence[int] | None = None, dim: int | Sequence[int] = ..., norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`ifft` over several dimensions, in which the signal has the sizes `s`."""
def ifftn(input: Tensor, s: int | Sequence[int] | None = None, dim: int | Sequence[int] | None = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`ifft` over several dimensions, in which the signal has the sizes `s`."""
def ifftshift(input: Tensor, dim: int | Sequence[int] | None = None, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `fftshift`."""
def ihfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `hfft`. The signal is cut off, or padded with zeros, to `n` points."""
def ihfft2(input: Tensor, s: int | Sequence[int] | None = None, dim: int | Sequence[int] = ..., norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`ihfft` over several dimensions, in which the signal has the sizes `s`."""
def ihfftn(input: Tensor, s: int | Sequence[int] | None = None, dim: int | Sequence[int] | None = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`ihfft` over several dimensions, in which the signal has the sizes `s`."""
def irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `rfft`. The signal is cut off, or padded with zeros, to `n` points."""
def irfft2(input: Tensor, s: int | Sequence[int] | None = None, dim: int | Sequence[int] = ..., norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`irfft` over several dimensions, in which the signal has the sizes `s`."""
def irfftn(input: Tensor, s: int | Sequence[int] | None = None, dim: int | Sequence[int] | None = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`irfft` over several dimensions, in which the signal has the sizes `s`."""
def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The frequencies of a real signal that are not negative. The signal is cut off, or padded with zeros, to `n` points."""
def rfft2(input: Tensor, s: int | Sequence[int] | None = None, dim: int | Sequence[int] = ..., norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`rfft` over several dimensions, in which the signal has the sizes `s`."""
def rfftfreq(n: int, d: float = 1.0, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | int | None = None, pin_memory: bool | None = None, out: Tensor | None = None, requires_grad: bool = False) -> Tensor:
    """The frequency of each element of the `rfft` of `n` samples that are `d` apart."""
def rfftn(input: Tensor, s: int | Sequence[int] | None = None, dim: int | Sequence[int] | None = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`rfft` over several dimensions, in which the signal has the sizes `s`."""
