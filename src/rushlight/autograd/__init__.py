"""Automatic differentiation."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from rushlight.autograd import _members  # noqa: F401  (gives Tensor its attributes)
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

__all__ = [
    "Function",
    "GradInfo",
    "GradcheckError",
    "GraphNode",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "grad",
    "grad_info",
    "gradcheck",
    "gradgradcheck",
    "inference_mode",
    "is_grad_enabled",
    "is_inference_mode_enabled",
    "mark_variables",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]

_MODULES = ("forward_ad", "functional", "grad_mode", "graph", "profiler")  # imported on first use


def __getattr__(name: str) -> _ModuleType:
    if name in _MODULES:
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"Rushlight has no 'autograd.{name}'; it implements only part of PyTorch's API", name=name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
