"""Reverse-mode derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight._core import pytree
from rushlight._core.errors import TransformError
from rushlight._core.interpreters import thread, using
from rushlight._core.tensor import Tensor
from rushlight.autograd._transforms.reverse import pull_back
from rushlight.func._arguments import Argnums, float_leaves, matching, narrowed, require_real, without_aux


def vjp(func: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and the function that maps cotangents of that result to a tuple of gradients for the primals.

    With `has_aux`, `func` returns a pair, whose second item is not differentiated and is returned third.
    """
    values, spec = float_leaves(primals, "input that is differentiated")
    result, pullback = pull_back(lambda *tracked: func(*pytree.unflatten(spec, tracked)), values)
    output, aux = without_aux(result, has_aux)
    outputs, output_spec = float_leaves(output, "result that is differentiated")

    def vjp_fn(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        seeds = matching(cotangents, outputs, output_spec, "cotangent")
        with using(grad_enabled=thread.grad_enabled if create_graph is None else create_graph):
            return pytree.unflatten(spec, pullback(seeds, retain_graph))

    return output, vjp_fn, *aux


def grad_and_value(func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The function that gives what `grad` does without the auxiliary result, and then all that `func` returned."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        output, vjp_fn, *aux = vjp(*narrowed(func, argnums, args, kwargs), has_aux=has_aux)
        if not isinstance(output, Tensor) or output.ndim:
            found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
            raise TransformError(f"grad needs a result with no dimensions, got {found}; see has_aux, vjp and jacrev")
        require_real(output, "grad")
        (gradients,) = vjp_fn(output.new_ones(()), retain_graph=False)
        return gradients, (output, *aux) if has_aux else output

    return differentiated


def grad(func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The function that gives the gradient of `func`, whose result is a scalar, for the arguments at `argnums`.

    With `has_aux`, `func` returns a pair, whose second item is not differentiated and is returned second.

    >>> import rushlight
    >>> grad(grad(lambda x: x**3))(rushlight.tensor(2.0))
    tensor(12.)
    """
    both = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        gradients, result = both(*args, **kwargs)
        return (gradients, result[1]) if has_aux else gradients

    return differentiated


def linearize(func: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[..., Any]]:
    """`func(*primals)`, and a map from tangents of the primals to those of the result, which does not call `func`."""
    output, vjp_fn = vjp(func, *primals)
    # `vjp_fn` is linear, so its own transpose is the same at any point.
    transposed = vjp(vjp_fn, pytree.tree_map(lambda each: each.new_zeros(each.shape), output, registered=True))[1]
    return output, lambda *tangents: transposed(tangents)[0]
