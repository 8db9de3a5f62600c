"""What the differentiating transforms ask of a function's arguments and results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core import pytree
from rushlight._core.errors import TransformError
from rushlight._core.tensor import Tensor

Argnums = int | tuple[int, ...]


def narrowed(
    func: Callable[..., Any], argnums: Argnums, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Callable[[Any], Any], Any]:
    """The function of only the chosen argument, or of a tuple of them, and the value that the call gives that."""
    chosen = argnums if isinstance(argnums, tuple) else (argnums,)
    if not chosen or not all(isinstance(number, int) for number in chosen):
        raise TransformError(f"argnums must be an int or a tuple of at least one, got {argnums!r}")
    if not all(-len(args) <= number < len(args) for number in chosen):
        raise TransformError(f"got argnums={argnums} for a call with {len(args)} positional arguments")
    positions = [number % len(args) for number in chosen]
    if len(set(positions)) < len(positions):
        raise TransformError(f"argnums must name each argument once, got {argnums}")

    def of_chosen(values: Any) -> Any:
        replaced = dict(zip(positions, values if isinstance(argnums, tuple) else (values,), strict=True))
        return func(*(replaced.get(position, arg) for position, arg in enumerate(args)), **kwargs)

    return of_chosen, tuple(args[at] for at in positions) if isinstance(argnums, tuple) else args[argnums]


def float_leaves(tree: Any, role: str) -> tuple[list[Tensor], pytree.Spec]:
    """The leaves of a tree that is to be differentiated, and its structure. `role` names one in errors."""
    leaves, spec = pytree.flatten(tree, registered=True)
    if not leaves:
        raise TransformError(f"there must be at least one {role}")
    for leaf in leaves:
        if not isinstance(leaf, Tensor) or not leaf.dtype._is_inexact:
            found = leaf.dtype if isinstance(leaf, Tensor) else type(leaf).__name__
            raise TransformError(f"each {role} must be a floating-point tensor, got {found}")
    return leaves, spec


def require_real(tree: Any, transform: str) -> None:
    """Refuse complex tensors where a derivative has no one meaning for them."""
    if any(leaf.dtype.is_complex for leaf in pytree.flatten(tree, registered=True)[0]):
        raise TransformError(f"{transform} does not take complex numbers here; use vjp or jvp")


def without_aux(result: Any, has_aux: bool) -> tuple[Any, tuple[Any, ...]]:
    """What is differentiated, and a tuple that holds the auxiliary result if there is one."""
    if not has_aux:
        return result, ()
    if not (isinstance(result, tuple) and len(result) == 2):
        raise TransformError("with has_aux=True, the function must return a pair")
    return result[0], (result[1],)


def matching(tensors: Any, likes: list[Tensor], spec: pytree.Spec, role: str) -> list[Tensor]:
    """The leaves of tangents or cotangents, which must have the structure and the shapes of what they belong to."""
    leaves, found = pytree.flatten(tensors, registered=True)
    if found != spec:
        raise TransformError(f"the {role}s must have the same structure as the values that they belong to")
    for index, (leaf, like) in enumerate(zip(leaves, likes, strict=True)):
        if not isinstance(leaf, Tensor) or leaf.shape != like.shape:
            given = leaf._layout if isinstance(leaf, Tensor) else type(leaf).__name__
            raise TransformError(f"value {index} is {like._layout}, and its {role} is {given}")
    return leaves
