"""Elementary functions of vectors."""

from __future__ import annotations

from rushlight._native.codegen import libm
from rushlight._native.codegen.values import Value


def exp(x: Value) -> Value:
    return libm.call("exp", x)


def expm1(x: Value) -> Value:
    return libm.call("expm1", x)


def log(x: Value) -> Value:
    return libm.call("log", x)


def log1p(x: Value) -> Value:
    return libm.call("log1p", x)


def tanh(x: Value) -> Value:
    return libm.call("tanh", x)


def erf(x: Value) -> Value:
    return libm.call("erf", x)


def sin(x: Value) -> Value:
    return libm.call("sin", x)


def cos(x: Value) -> Value:
    return libm.call("cos", x)
