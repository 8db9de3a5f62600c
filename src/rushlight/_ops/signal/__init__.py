"""Signal processing.

fourier  the functions of `fft`, stft, istft
windows  hann_window and its kin
"""

from rushlight._ops.signal import fourier, windows
