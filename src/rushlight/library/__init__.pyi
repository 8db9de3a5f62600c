# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from rushlight._core.schema import Schema, SchemaError
from rushlight.library._annotations import infer_schema
from rushlight.library._custom_op import CustomOpDef, custom_op
from rushlight.library._native_functions import load_schemas
from rushlight.library._registration import Library, define, impl, register_autograd, register_fake, register_kernel

__all__ = [
    "CustomOpDef", "Library", "Schema", "SchemaError", "custom_op", "define", "impl", "infer_schema", "load_schemas",
    "register_autograd", "register_fake", "register_kernel",
]
