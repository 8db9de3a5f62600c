"""A softmax that is cheap over many classes (Grave et al., 2017)."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight._core.dtypes import DType
from rushlight._core.errors import ShapeError, ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check
from rushlight._ops.shape.cat_split import cat
from rushlight.nn import functional
from rushlight.nn.modules.container import ModuleList, Sequential
from rushlight.nn.modules.linear import Linear
from rushlight.nn.modules.module import Module


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """A softmax over many classes, numbered from the commonest, that spends little on the rare ones.

    The head chooses among the classes below the first cutoff and one cluster for each later range. Each cluster
    chooses within itself, from features that are `div_value` times fewer than those of the one before.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        if len(self.cutoffs) < 2 or any(low >= high for low, high in itertools.pairwise([0, *self.cutoffs])):
            raise ValueRangeError(f"cutoffs must be rising numbers between 1 and {n_classes - 1}, got {cutoffs}")
        self.in_features, self.n_classes, self.div_value, self.head_bias = in_features, n_classes, div_value, head_bias
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(self.cutoffs) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head, self.tail = Linear(in_features, self.head_size, head_bias, device, dtype), ModuleList()
        for rank, (low, high) in enumerate(itertools.pairwise(self.cutoffs), 1):
            widths = itertools.pairwise((in_features, int(in_features // div_value**rank), high - low))
            self.tail.append(Sequential(*(Linear(*pair, False, device, dtype) for pair in widths)))

    def reset_parameters(self) -> None:
        """Draw all weights afresh."""
        for layer in (self.head, *itertools.chain(*self.tail)):
            layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        """The log-probability of each target, and minus their mean."""
        if target_.ndim > 1 or input_.ndim != target_.ndim + 1 or input_.shape[:-1] != target_.shape:
            shapes = f"{tuple(input_.shape)} and {tuple(target_.shape)}"
            raise ShapeError(f"expected an input ([N,] in_features) and a target ([N]), got {shapes}")
        rows, labels = input_.reshape(-1, input_.shape[-1]), target_.reshape(-1)
        message = f"target {{}} is out of bounds for {self.n_classes} classes"
        check((labels >= 0) & (labels < self.n_classes), labels, message, False)
        choices, losses = labels, rows.new_zeros(len(rows))
        for rank, (low, high) in enumerate(itertools.pairwise(self.cutoffs)):
            belongs = (labels >= low) & (labels < high)
            choices = choices.masked_fill(belongs, self.shortlist_size + rank)
            (members,) = belongs.nonzero(as_tuple=True)
            if len(members):
                logits = self.tail[rank](rows[members])
                within = functional.cross_entropy(logits, labels[members] - low, reduction="none")
                losses = losses.index_add(0, members, within.to(losses.dtype))
        losses = losses + functional.cross_entropy(self.head(rows), choices, reduction="none").to(losses.dtype)
        return _ASMoutput(-losses.view(target_.shape), losses.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities of all classes, (N, n_classes)."""
        shortlist, clusters = self.head(input).log_softmax(1).split([self.shortlist_size, self.n_clusters], 1)
        tails = [tail(input).log_softmax(1) + clusters[:, rank, None] for rank, tail in enumerate(self.tail)]
        return cat([shortlist, *tails], 1).to(input.dtype)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class of each row."""
        return self.log_prob(input).argmax(1)
