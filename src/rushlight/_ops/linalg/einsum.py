"""Sums of products in Einstein's notation, as a chain of batched matrix products from left to right."""

from __future__ import annotations

import math
import string
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from rushlight._core.declare import composite
from rushlight._core.errors import DomainError, ShapeError, ValueRangeError
from rushlight._core.registry import top_level
from rushlight._core.sizes import generic
from rushlight._core.tensor import Tensor
from rushlight._ops.shape.views import as_view, permuted, shaped, with_shape

Label = str | int
"""A letter, or for a dimension under an ellipsis its negative place from the ellipsis's end."""

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class Term(NamedTuple):
    """A tensor with a label for each dimension."""

    tensor: Tensor
    labels: list[Label]

    def sizes(self, labels: Sequence[Label]) -> tuple[int, ...]:
        return tuple(self.tensor.shape[self.labels.index(label)] for label in labels)

    def arranged(self, labels: Sequence[Label]) -> Tensor:
        return permuted(self.tensor, tuple(map(self.labels.index, labels)))

    def keeping(self, wanted: Collection[Label]) -> Term:
        """Summed over all other labels."""
        dims = [dim for dim, label in enumerate(self.labels) if label not in wanted]
        if not dims:
            return self
        return Term(self.tensor.sum(dims, dtype=self.tensor.dtype), [each for each in self.labels if each in wanted])


def _labels(subscripts: str, hidden: int) -> list[Label]:
    """`hidden` is how many dimensions an ellipsis stands for."""
    before, ellipsis, after = subscripts.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise DomainError(f"subscripts must be letters and at most one '...', got {subscripts!r}")
    return [*before, *range(-hidden if ellipsis else 0, 0), *after]


def _term(subscripts: str, tensor: Tensor) -> Term:
    """A label that comes twice takes the diagonal."""
    labels = _labels(subscripts, tensor.ndim - len(subscripts.replace("...", "")))
    if len(labels) != tensor.ndim:
        raise ShapeError(f"the subscripts {subscripts!r} do not fit a tensor of shape {tensor._layout.shape}")
    for label in list(labels):
        if labels.count(label) > 1:
            dims = [dim for dim, each in enumerate(labels) if each == label][:2]
            if tensor.shape[dims[0]] != tensor.shape[dims[1]]:
                raise ShapeError(f"{label!r} has two sizes in {subscripts!r}, for shape {tensor._layout.shape}")
            tensor = tensor.diagonal(0, *dims)
            labels = [*(each for dim, each in enumerate(labels) if dim not in dims), label]
    return Term(tensor, labels)


def _broadcast(terms: list[Term]) -> list[Term]:
    """Drop each dimension of size 1 whose label has another size elsewhere."""
    sizes: dict[Label, int] = {}
    for tensor, labels in terms:
        for label, size in zip(labels, tensor.shape, strict=True):
            if generic(size) != 1 and sizes.setdefault(label, size) != size:
                name = repr(label) if isinstance(label, str) else "a dimension under '...'"
                raise ShapeError(f"{name} has sizes {sizes[label]} and {size}, which do not broadcast")
    kept = [
        [each for each in term.labels if each not in sizes or generic(term.sizes([each])) != (1,)] for term in terms
    ]
    return [Term(with_shape(term.tensor, term.sizes(labels)), labels) for term, labels in zip(terms, kept, strict=True)]


def _contracted(left: Term, right: Term, wanted: set[Label]) -> Term:
    left, right = left.keeping(wanted | set(right.labels)), right.keeping(wanted | set(left.labels))
    batch = [label for label in left.labels if label in right.labels and label in wanted]
    inner = [label for label in left.labels if label not in wanted]
    rows = [label for label in left.labels if label not in right.labels]
    columns = [label for label in right.labels if label not in left.labels]
    leading, length = left.sizes(batch), math.prod(left.sizes(inner))
    a = with_shape(left.arranged(batch + rows + inner), (*leading, math.prod(left.sizes(rows)), length))
    b = with_shape(right.arranged(batch + inner + columns), (*leading, length, math.prod(right.sizes(columns))))
    product = a @ b if inner else a * b
    return Term(shaped(product, leading + left.sizes(rows) + right.sizes(columns)), batch + rows + columns)


@composite("_einsum(str equation, Tensor[] tensors) -> Tensor", autocast="inner_ops")
def _einsum(equation: str, tensors: Sequence[Tensor]) -> Tensor:
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    subscripts = inputs.split(",")
    if len(subscripts) != len(tensors):
        raise ShapeError(f"{equation!r} has {len(subscripts)} operands, got {len(tensors)}")
    terms = _broadcast(list(map(_term, subscripts, map(as_view, tensors))))
    known = {label for term in terms for label in term.labels}
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if inputs.count(letter) == 1)
    labels = _labels(output, sum(isinstance(label, int) for label in known))
    if len(set(labels)) < len(labels) or not known >= set(labels):
        raise DomainError(f"each subscript of the result must come once, and belong to an operand, got {equation!r}")
    result = terms.pop(0)
    while terms:
        result = _contracted(result, terms.pop(0), {*labels, *(label for term in terms for label in term.labels)})
    result = result.keeping(labels)
    return result.tensor.permute([result.labels.index(label) for label in labels])


def _spelled(sublist: Sequence[Any]) -> str:
    if not all(each is ... or 0 <= each < len(_LETTERS) for each in sublist):
        raise ValueRangeError(f"subscripts must be in [0, {len(_LETTERS) - 1}], got {sublist}")
    return "".join("..." if each is ... else _LETTERS[each] for each in sublist)


@top_level
def einsum(*args: Any) -> Tensor:
    """Multiply tensors and sum over the subscripts that the result lacks, as in `einsum("ij,jk->ik", a, b)`.

    Each tensor may instead be followed by a list of integer subscripts, with that of the result last.
    """
    if len(args) < 2:
        raise ValueRangeError("einsum needs an equation and at least one operand")
    if not isinstance(args[0], Tensor):
        return _einsum(args[0], args[1] if len(args) == 2 and isinstance(args[1], (list, tuple)) else args[1:])
    result = f"->{_spelled(args[-1])}" if len(args) % 2 else ""
    return _einsum(",".join(map(_spelled, args[1::2])) + result, args[:-1:2])
