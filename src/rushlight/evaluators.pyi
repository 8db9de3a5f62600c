# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from rushlight._backends.executable import ArrayExecutable, Executable
from rushlight._backends.protocol import Evaluator, op_name
from rushlight._backends.reference import ReferenceEvaluator
from rushlight._backends.registry import available, default_device, get, query_device, register, unregister

__all__ = [
    "ArrayExecutable", "Evaluator", "Executable", "ReferenceEvaluator", "available", "default_device", "get", "op_name",
    "query_device", "register", "unregister",
]
