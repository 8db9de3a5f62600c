"""Forward-mode derivatives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core import pytree
from rushlight._core.errors import TransformError
from rushlight._core.tensor import Tensor
from rushlight.autograd._transforms.forward import push_forward
from rushlight.func._arguments import float_leaves, matching, without_aux


def jvp(
    func: Callable[..., Any],
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    strict: bool = False,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """`func(*primals)`, and its derivative in the direction `tangents`. Arguments and results may be containers.

    With `has_aux`, `func` returns a pair, whose second item is not differentiated and is returned third. With
    `strict`, a result that does not depend on the primals raises.
    """
    if not isinstance(primals, tuple):
        raise TransformError(f"jvp takes its primals as a tuple, got {type(primals).__name__}")
    values, spec = float_leaves(primals, "primal")
    directions = float_leaves(matching(tangents, values, spec, "tangent"), "tangent")[0]
    result, slopes = push_forward(lambda *duals: func(*pytree.unflatten(spec, duals)), values, directions, fills=False)
    output, aux = without_aux(result, has_aux)

    def filled(value: Any, slope: Tensor | None) -> Tensor:
        if not isinstance(value, Tensor):
            raise TransformError(f"a function under jvp must return tensors, got {type(value).__name__}")
        if slope is None and strict:
            raise TransformError("a result does not depend on the primals, which strict=True forbids")
        return value.new_zeros(value.shape) if slope is None else slope

    return output, pytree.tree_map(filled, output, slopes[0] if has_aux else slopes, registered=True), *aux
