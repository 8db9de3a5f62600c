"""Forward-mode derivatives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core import pytree
from rushlight._core.errors import TransformError
from rushlight._core.tensor import Tensor
from rushlight.autograd._transforms.forward import push_forward


def jvp(
    func: Callable[..., Any], primals: tuple[Any, ...], tangents: tuple[Any, ...], *, has_aux: bool = False
) -> tuple[Any, ...]:
    """`func(*primals)`, and its derivative in the direction `tangents`. Arguments and results may be containers.

    With `has_aux`, `func` returns a pair, whose second item is not differentiated and is returned third.
    """
    if not isinstance(primals, tuple):
        raise TransformError(f"jvp takes its primals as a tuple, got {type(primals).__name__}")
    (values, spec), (directions, tangent_spec) = pytree.flatten(primals), pytree.flatten(tangents)
    if spec != tangent_spec:
        raise TransformError("the primals and the tangents of jvp must have the same structure")
    if not values:
        raise TransformError("jvp needs at least one primal")
    for index, (value, direction) in enumerate(zip(values, directions, strict=True)):
        if not all(isinstance(each, Tensor) and each.dtype.is_floating_point for each in (value, direction)):
            raise TransformError(f"primal {index} of jvp and its tangent must be floating-point tensors")
        if value.shape != direction.shape:
            raise TransformError(f"primal {index} of jvp is {value._layout}, and its tangent is {direction._layout}")
    result, slopes = push_forward(lambda *duals: func(*pytree.unflatten(spec, duals)), values, directions)
    if has_aux and not (isinstance(result, tuple) and len(result) == 2):
        raise TransformError("with has_aux=True, the function must return a pair")
    for leaf in pytree.flatten(result[0] if has_aux else result)[0]:
        if not isinstance(leaf, Tensor):
            raise TransformError(f"a function under jvp must return tensors, got {type(leaf).__name__}")
    return (result[0], slopes[0], result[1]) if has_aux else (result, slopes)
