"""Evaluators run the nodes of graphs. Each node goes to the one of highest priority that has its op and device."""

from rushlight.evaluators._evaluator import Evaluator, ReferenceEvaluator
from rushlight.evaluators._registry import available, default_device, get, query_device, register, unregister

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
