# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from rushlight.autograd import anomaly_mode as anomaly_mode, forward_ad as forward_ad, function as function, functional as functional, graph as graph, variable as variable
from rushlight.autograd._backward import backward, grad
from rushlight.autograd._gradcheck import GradcheckError, gradcheck, gradgradcheck
from rushlight.autograd._modes import enable_grad, inference_mode, is_grad_enabled, is_inference_mode_enabled, no_grad, set_grad_enabled
from rushlight.autograd._nodes import GraphNode
from rushlight.autograd._records import GradInfo, grad_info
from rushlight.autograd._requests import mark_variables
from rushlight.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from rushlight.autograd.function import Function
from rushlight.autograd.variable import Variable
from rushlight.compat.autograd import grad_mode as grad_mode, profiler as profiler, profiler_util as profiler_util
from typing import Any

__all__ = [
    "Function", "GradInfo", "GradcheckError", "GraphNode", "Variable", "backward", "detect_anomaly", "enable_grad",
    "grad", "grad_info", "gradcheck", "gradgradcheck", "inference_mode", "is_grad_enabled", "is_inference_mode_enabled",
    "mark_variables", "no_grad", "set_detect_anomaly", "set_grad_enabled",
]

def __getattr__(name: str) -> Any: ...
