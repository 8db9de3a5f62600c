"""Whole Jacobians and Hessians, by mapping a product with them over a basis."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import pytree
from rushlight._core.tensor import Tensor
from rushlight.autograd._transforms.basis import blocks_of, standard_basis
from rushlight.func._arguments import Argnums, float_leaves, narrowed, require_real
from rushlight.func._jvp import jvp
from rushlight.func._vjp import vjp
from rushlight.func._vmap import vmap


def jacrev(
    func: Callable[..., Any], argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Callable[..., Any]:
    """The function that gives the Jacobian of `func` row by row, which suits a result smaller than the arguments.

    It has the structure of the result, with that of the arguments at `argnums` in place of each tensor. Each block has
    the dimensions of its result and then of its argument. `chunk_size` bounds how many rows are computed together.
    """
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"chunk_size must be None or positive, got {chunk_size}")

    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        output, vjp_fn, *aux = vjp(*narrowed(func, argnums, args, kwargs), has_aux=has_aux)
        outputs, output_spec = pytree.flatten(output, registered=True)
        (rows,) = vmap(vjp_fn, chunk_size=chunk_size)(pytree.unflatten(output_spec, standard_basis(outputs)))
        require_real((output, rows), "jacrev")
        stacks, input_spec = pytree.flatten(rows, registered=True)
        by_input = [blocks_of(stack, outputs, 0) for stack in stacks]
        result = _nested(output_spec, input_spec, list(zip(*by_input, strict=True)))
        return (result, *aux) if has_aux else result

    return jacobian


def jacfwd(
    func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Callable[..., Any]:
    """`jacrev`, column by column, which suits arguments smaller than the result. `randomness` is that of `vmap`."""

    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        function, primal = narrowed(func, argnums, args, kwargs)
        inputs, input_spec = float_leaves(primal, "input that is differentiated")

        def column(tangent: Any) -> Any:
            return jvp(function, (primal,), (tangent,), has_aux=has_aux)[1:]

        basis = pytree.unflatten(input_spec, standard_basis(inputs))
        columns, *aux = vmap(column, 0, (-1, 0) if has_aux else -1, randomness)(basis)
        require_real((primal, columns), "jacfwd")
        stacks, output_spec = pytree.flatten(columns, registered=True)
        result = _nested(output_spec, input_spec, [blocks_of(stack, inputs, -1) for stack in stacks])
        return (result, pytree.tree_map(lambda copies: copies[0], *aux, registered=True)) if has_aux else result

    return jacobian


def hessian(func: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """The function that gives the second derivatives of `func`, as `jacfwd(jacrev(func))` does."""
    return jacfwd(jacrev(func, argnums), argnums)


def _nested(output_spec: pytree.Spec, input_spec: pytree.Spec, by_output: Sequence[Sequence[Tensor]]) -> Any:
    return pytree.unflatten(output_spec, [pytree.unflatten(input_spec, blocks) for blocks in by_output])
