"""Mapping a function over a dimension."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight._core import pytree
from rushlight._core.errors import TransformError
from rushlight._core.registry import OPS
from rushlight._core.tensor import Tensor
from rushlight.autograd._transforms.batching import Batched, Batching


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """The function that runs `func` on every example of a batch at once, and stacks the results.

    `in_dims` says which dimension of each argument holds the examples, or None for one that they share. `out_dims`
    says the same of the results. Each is one value for all, or containers that match the top of their structure.
    Keyword arguments are shared. A random op raises, unless `randomness` is "same" or "different" for the examples.
    `chunk_size` bounds how many examples run together, to save memory; those that share random numbers all do.
    """
    if randomness not in ("error", "same", "different"):
        raise TransformError(f"randomness must be 'error', 'same' or 'different', got {randomness!r}")
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"chunk_size must be None or positive, got {chunk_size}")

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, spec = pytree.flatten(args, registered=True)
        dims = _for_each_leaf(tuple(in_dims) if type(in_dims) is list else in_dims, spec, "in_dims")
        batches = {at: _examples_first(leaves[at], dim) for at, dim in enumerate(dims) if dim is not None}
        size = _common_size(list(batches.values()))

        def run(chunk: dict[int, Tensor], count: int) -> tuple[list[Any], list[int | None], pytree.Spec]:
            level = Batching(count, randomness)
            examples = [Batched(level, chunk[at]) if at in chunk else leaf for at, leaf in enumerate(leaves)]
            with level.entered():
                results, result_spec = pytree.flatten(
                    func(*pytree.unflatten(spec, examples), **kwargs), registered=True
                )
            lone = result_spec is None and type(out_dims) is tuple and len(out_dims) == 1
            places = _for_each_leaf(out_dims[0] if lone else out_dims, result_spec, "out_dims")
            return [_unwrapped(level, *pair) for pair in zip(results, places, strict=True)], places, result_spec

        if chunk_size is None or chunk_size >= size or randomness == "same":
            results, _, result_spec = run(batches, size)
            return pytree.unflatten(result_spec, results)
        pieces = []
        for start in range(0, size, chunk_size):
            count = min(chunk_size, size - start)
            results, places, result_spec = run(
                {at: each.narrow(0, start, count) for at, each in batches.items()}, count
            )
            pieces.append(results)
        columns = zip(zip(*pieces, strict=True), places, strict=True)
        return pytree.unflatten(result_spec, [row[0] if dim is None else OPS["cat"](row, dim) for row, dim in columns])

    return mapped


def _for_each_leaf(dims: Any, spec: pytree.Spec, name: str) -> list[int | None]:
    """Spread dimensions that match the top of a structure over its leaves."""
    if dims is None or type(dims) is int:
        return [dims] if spec is None else [dim for child in spec[2] for dim in _for_each_leaf(dims, child, name)]
    if spec is not None:
        kind, keys, children = spec
        if type(keys) is pytree.Context:
            dims, context = pytree.REGISTERED[kind].flatten_fn(dims) if type(dims) is kind else ((), None)
            dims = list(dims) if context == keys.value else None
        elif isinstance(dims, dict) and keys is not None and set(dims) == set(keys):
            dims = [dims[key] for key in keys]
        elif keys is not None:
            dims = None
        if isinstance(dims, (tuple, list)) and len(dims) == len(children):
            return [dim for pair in zip(dims, children, strict=True) for dim in _for_each_leaf(*pair, name)]
    raise ValueError(f"vmap's {name} must be an int or None, or containers of them that match the structure of values")


def _examples_first(value: Any, dim: int) -> Tensor:
    if not isinstance(value, Tensor):
        raise ValueError(f"vmap can map only over tensors, got {type(value).__name__}; give it an in_dim of None")
    if not -value.ndim <= dim < value.ndim:
        raise ValueError(f"vmap got an in_dim of {dim} for a tensor of shape {tuple(value.shape)}")
    return value.movedim(dim, 0) if dim else value


def _common_size(batches: list[Tensor]) -> int:
    sizes = [len(batch) for batch in batches]
    if not sizes:
        raise ValueError("vmap needs at least one tensor to map over")
    if len(set(sizes)) > 1:
        raise ValueError(f"the dimensions that vmap maps over must have one size, got {sizes}")
    return sizes[0]


def _unwrapped(level: Batching, result: Any, dim: int | None) -> Any:
    if dim is None:
        if level.varies(result):
            raise ValueError("a result that differs between examples cannot have an out_dim of None")
        return result
    if not isinstance(result, Tensor):
        raise ValueError(f"a function under vmap must return tensors, got {type(result).__name__}")
    batch = level.stacked(result)
    return batch.movedim(0, dim) if dim else batch
