"""Evaluators run the nodes of graphs. Each node goes to the one of highest priority that has its op and device."""

from rushlight._backends.protocol import Evaluator, ReferenceEvaluator
from rushlight._backends.registry import available, default_device, get, query_device, register, unregister

__all__ = [
    "Evaluator",
    "ReferenceEvaluator",
    "available",
    "default_device",
    "get",
    "query_device",
    "register",
    "unregister",
]
