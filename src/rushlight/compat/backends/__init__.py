"""The switches of the libraries that PyTorch calls. Rushlight calls none of them, so scripts may set them freely."""

from . import cuda, cudnn, mkl, mkldnn, mps, openmp, quantized

__all__ = ["cuda", "cudnn", "fp32_precision", "mkl", "mkldnn", "mps", "openmp", "quantized"]

fp32_precision = "none"
