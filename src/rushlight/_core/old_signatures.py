"""The order of arguments before PyTorch 1.5, as in `p.add_(-lr, grad)`. Many optimizers are still written so."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core.tensor import Tensor

# For each op: how many tensors it takes, and the keywords of the numbers that stood among them.
_SCALES: dict[str, tuple[int, tuple[str, ...]]] = (
    dict.fromkeys(("add", "sub"), (2, ("alpha",)))
    | dict.fromkeys(("addcmul", "addcdiv"), (3, ("value",)))
    | dict.fromkeys(("addmm", "addmv", "addr", "addbmm", "baddbmm"), (3, ("beta", "alpha")))
)


def modernized(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Sequence[Any], dict[str, Any]]:
    """The call with such numbers given by keyword, or as it is if it has none."""
    tensors, keywords = _SCALES.get(name.removesuffix("_"), (0, ()))
    count = len(args) - tensors
    if not 0 < count <= len(keywords) or not kwargs.keys().isdisjoint(keywords):
        return args, kwargs
    if "beta" in keywords and not isinstance(args[0], Tensor):  # as a function, it takes beta first
        args = (args[1], args[0], *args[2:])
    scales = args[1 : 1 + count]
    if any(isinstance(each, Tensor) and each.ndim for each in scales):
        return args, kwargs
    return (args[0], *args[1 + count :]), kwargs | dict(zip(keywords, scales, strict=False))
