"""Operator schemas, and ops of your own that work on the tape, under `compile` and in graphs."""

# ruff: noqa: F401
from rushlight._core.schema import Schema, SchemaError
from rushlight.library._annotations import infer_schema
from rushlight.library._custom_op import CustomOpDef, custom_op
from rushlight.library._native_functions import load_schemas
from rushlight.library._registration import Library, define, impl, register_autograd, register_fake, register_kernel
