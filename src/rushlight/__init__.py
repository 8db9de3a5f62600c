"""Rushlight: a small deep-learning framework with PyTorch's API and a native compiler."""

from rushlight import _ops, autograd
from rushlight._core import dtypes as _dtypes
from rushlight._core import registry as _registry
from rushlight._core.device import Device as device
from rushlight._core.dtypes import DType as dtype
from rushlight._core.layout import Size
from rushlight._core.tensor import Tensor
from rushlight._version import __version__
from rushlight.autograd import enable_grad, is_grad_enabled, no_grad, set_grad_enabled

globals().update(_dtypes.BY_NAME)
globals().update(_registry.FUNCTIONS[None])
