"""Automatic differentiation."""

from rushlight.autograd import _members  # noqa: F401  (gives Tensor its attributes)
from rushlight.autograd._backward import backward, grad
from rushlight.autograd._gradcheck import GradcheckError, gradcheck, gradgradcheck
from rushlight.autograd._modes import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from rushlight.autograd._nodes import GraphNode

__all__ = [
    "GraphNode",
    "GradcheckError",
    "gradcheck",
    "gradgradcheck",
    "backward",
    "enable_grad",
    "grad",
    "is_grad_enabled",
    "no_grad",
    "set_grad_enabled",
]
