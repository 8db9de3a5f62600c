"""Rows for `_ops/signal`."""

from op_table import Input, Row
from op_table.complex_numbers import DOUBLE, WIDE, on_complex

VOLUME = Input((3, 4, 5, 2))


def family(name, of_real=False):
    def call(library, z):
        x, (along, over_two, over) = z.real if of_real else z, (getattr(library.fft, name + n) for n in ("", "2", "n"))
        resized = along(x, 8, 1, "ortho"), along(x, 3, norm="forward"), over(x, (2, 7), (2, 0), "forward")
        return along(x), over_two(x, (4, 8)), over_two(x), over(x), *resized

    return on_complex(name, call, (VOLUME,), WIDE if name == "rfft" else DOUBLE, native=False)


def spectrograms(library, z):
    x, window = z.real.flatten(1), library.hann_window(6, dtype=z.real.dtype)
    spectra = library.stft(x, 8, 2, 6, window, return_complex=True)
    two_sided = library.stft(z.flatten(), 6, 3, window=window + 1, center=False, normalized=True)
    options = {"window": window + 1, "center": False, "normalized": True, "return_complex": True}
    inverses = library.istft(spectra * 1j, 8, 2, 6, window, length=17), library.istft(two_sided, 6, 3, **options)
    return spectra, two_sided, *inverses


def windows(library):
    names = ("hann", "hamming", "blackman", "bartlett", "kaiser")
    plain = [
        getattr(library, f"{name}_window")(n, periodic) for name in names for n, periodic in ((1, True), (6, True))
    ]
    names += ("cosine", "exponential", "gaussian", "nuttall")
    return plain + [getattr(library.signal.windows, name)(7, sym=sym) for name in names for sym in (True, False)]


ROWS = [
    *[family(name) for name in ("fft", "ifft", "irfft", "hfft")],
    *[family(name, of_real=True) for name in ("rfft", "ihfft")],
    on_complex("stft", spectrograms, (VOLUME,), native=False),
    Row("fftshift", lambda t, x: (t.fft.fftshift(x), t.fft.ifftshift(x, 1)), ((4, 5),), DOUBLE),
    Row("fftfreq", lambda t: (t.fft.fftfreq(5), t.fft.fftfreq(4, 0.5), t.fft.rfftfreq(6, d=2)), (), ("float32",)),
    Row("windows", windows, (), ("float32",)),
]
