"""Automatic differentiation."""

# ruff: noqa: F401
from collections.abc import Callable as _Callable
from typing import Any as _Any

from rushlight._core.labels import is_profiling as _profiler_enabled
from rushlight._core.labels import stop_profiling as _disable_profiler
from rushlight.autograd import _members  # gives Tensor its attributes
from rushlight.autograd._backward import backward, grad
from rushlight.autograd._gradcheck import GradcheckError, gradcheck, gradgradcheck
from rushlight.autograd._modes import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    is_inference_mode_enabled,
    no_grad,
    set_grad_enabled,
)
from rushlight.autograd._nodes import GraphNode
from rushlight.autograd._records import GradInfo, grad_info
from rushlight.autograd._requests import mark_variables
from rushlight.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from rushlight.autograd.function import Function
from rushlight.autograd.variable import Variable

__getattr__: _Callable[[str], _Any]  # imports a submodule on first use; every public package is given one
