"""Evaluators run the nodes of graphs. Each node goes to the one of highest priority that has its op and device."""

# ruff: noqa: F401
from rushlight._backends.executable import ArrayExecutable, Executable
from rushlight._backends.protocol import Evaluator, op_name
from rushlight._backends.reference import ReferenceEvaluator
from rushlight._backends.registry import available, default_device, get, query_device, register, unregister
