"""Limiting the size of gradients. Nothing here reads a value in Python, so it all compiles."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.errors import UnsupportedError
from rushlight._core.interpreters import is_capturing, thread
from rushlight._core.layout import layout
from rushlight._core.location import warn
from rushlight._core.op import has_sparse
from rushlight._core.promotion import promote_types
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight._ops.checks import check
from rushlight._ops.operands import in_dtype
from rushlight._ops.pointwise.selection import maximum, minimum
from rushlight._ops.reduce.reductions import _sum
from rushlight.autograd import no_grad


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    if not listed and isinstance(parameters, Iterator):
        warn("no gradients are clipped, since the iterator of parameters is empty or was already used up")
    grads = [grad for parameter in listed if (grad := parameter.grad) is not None]
    if has_sparse(grads):
        raise UnsupportedError("sparse gradients cannot be clipped, as in PyTorch; leave out the sparse embeddings")
    return grads


@primitive(
    "_squared_norm(Tensor self) -> Tensor", infer=lambda x: layout((), x.dtype), decomposition=lambda x: (x * x).sum()
)
def _squared_norm(x: Array) -> Array:
    """One op, which on a large gradient stores no squares."""
    return _sum.kernel(x * x, tuple(range(x.ndim))).reshape(())


def _total_norm(grads: list[Tensor], order: float) -> Tensor:
    wide = [grad.abs() if grad.dtype.is_complex else in_dtype(grad, dtypes.computed_in(grad.dtype)) for grad in grads]
    if order == 2:
        return functools.reduce(operator.add, map(_squared_norm, wide)).sqrt()
    norms = [grad.norm(order) for grad in wide]
    if math.isinf(order):
        return functools.reduce(maximum if order > 0 else minimum, norms)
    if order == 0:
        return functools.reduce(operator.add, [(norm != 0).to(norm.dtype) for norm in norms])
    return functools.reduce(operator.add, [norm**order for norm in norms]) ** (1 / order)


def _checked_norm(grads: list[Tensor], order: float, must_be_finite: bool) -> Tensor:
    norm = _total_norm(grads, float(order))
    if must_be_finite:
        check(norm.isfinite(), norm, "the norm of the gradients is {}, so they cannot be clipped", False)
    return norm


def _narrowed(norm: Tensor, grads: list[Tensor]) -> Tensor:
    kinds = [norm.dtype if grad.dtype.is_complex else grad.dtype for grad in grads]
    return norm.to(functools.reduce(promote_types, kinds))


def _scale_down(grads: list[Tensor], max_norm: float, norm: Tensor) -> None:
    scale = (max_norm / (norm + 1e-6)).clamp(max=1.0)
    for grad in grads:
        grad.mul_(scale)


def _clip(order: float, must_be_finite: bool, *operands: Any) -> tuple[Tensor]:
    *grads, max_norm = operands
    norm = _checked_norm(grads, order, must_be_finite)
    _scale_down(grads, max_norm, norm)
    return (_narrowed(norm, grads),)


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that their norm, as one long vector, is at most `max_norm`. Returns the norm before.

    `foreach` is accepted and changes nothing.
    """
    grads = _gradients(parameters)
    if not grads:
        return full((), 0, dtypes.get_default_dtype())
    clip = functools.partial(_clip, float(norm_type), error_if_nonfinite)
    if (
        thread.deferral is not None
        and isinstance(max_norm, (int, float))
        and not (error_if_nonfinite or is_capturing())
    ):
        key = _clip, float(norm_type)
        if results := thread.deferral.bundle(key, lambda: clip, (*grads, max_norm), len(grads)):
            return results[0]
    return clip(*grads, max_norm)[0]


clip_grad_norm = clip_grad_norm_  # the older name


@no_grad()
def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of the tensors as one long vector. `foreach` is accepted and changes nothing."""
    listed = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    if not listed:
        return full((), 0, dtypes.get_default_dtype())
    return _narrowed(_checked_norm(listed, norm_type, error_if_nonfinite), listed)


@no_grad()
def clip_grads_with_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """The second half of `clip_grad_norm_`, given the result of `get_total_norm`."""
    _scale_down(_gradients(parameters), max_norm, total_norm)


@no_grad()
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None) -> None:
    """Clamp each element of the gradients to within ±`clip_value`. `foreach` is accepted and changes nothing."""
    for grad in _gradients(parameters):
        grad.clamp_(-clip_value, clip_value)
