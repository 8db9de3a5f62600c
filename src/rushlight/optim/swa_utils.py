"""Averaging a model's weights over training (Izmailov et al., 2018)."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight.autograd import no_grad
from rushlight.nn import Module, modules
from rushlight.optim._scheduler_base import LRScheduler, anneal_cosine, anneal_linear, per_group
from rushlight.optim.optimizer import Optimizer

Average = Callable[[Tensor, Tensor, Tensor], Tensor]
ListAverage = Callable[[Sequence[Tensor], Sequence[Tensor], Tensor], None]


def get_swa_avg_fn() -> Average:
    """The `avg_fn` of the plain mean."""
    return lambda mean, new, count: mean + (new - mean) / (count + 1)


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """The `avg_fn` of an exponential moving average."""
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must be from 0 to 1, got {decay}")
    return lambda mean, new, count: decay * mean + (1 - decay) * new


def _over_lists(average: Average) -> ListAverage:
    @no_grad()
    def update(means: Sequence[Tensor], news: Sequence[Tensor], count: Tensor) -> None:
        for mean, new in zip(means, news, strict=True):
            mean.copy_(average(mean, new, count))

    return update


def get_swa_multi_avg_fn() -> ListAverage:
    """The `multi_avg_fn` of the plain mean."""
    return _over_lists(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> ListAverage:
    """The `multi_avg_fn` of an exponential moving average."""
    return _over_lists(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of a model whose parameters are the average of those that `update_parameters` has seen.

    `avg_fn(mean, new, count)` gives a new mean, and `multi_avg_fn` updates a list of means in place. Buffers are
    averaged too with `use_buffers`, and otherwise copied.
    """

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: Average | None = None,
        multi_avg_fn: ListAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise ValueError("give avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", full((), 0, dtypes.int64))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Take the model's current values into the average. It reads no value in Python, so it compiles."""
        means, news = (
            [*each.parameters(), *(each.buffers() if self.use_buffers else ())] for each in (self.module, model)
        )
        update = self.multi_avg_fn or _over_lists(self.avg_fn or get_swa_avg_fn())
        update(means, news, self.n_averaged)
        is_first = self.n_averaged == 0
        for mean, new in zip(means, news, strict=True):
            mean.copy_(new.where(is_first, mean))
        for own, new in () if self.use_buffers else zip(self.module.buffers(), model.buffers(), strict=True):
            own.copy_(new)
        self.n_averaged.add_(1)


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Set the batch norms' statistics to their means over the loader, whose items are inputs or start with them."""
    momenta = {each: each.momentum for each in model.modules() if isinstance(each, modules.batchnorm._BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    try:
        model.train()
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        for batch in loader:
            input = batch[0] if isinstance(batch, (list, tuple)) else batch
            model(input if device is None else input.to(device))
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Moves the rate to `swa_lr` in `anneal_epochs`, along a cosine or a line, and holds it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', got {anneal_strategy!r}")
        if not isinstance(anneal_epochs, int) or anneal_epochs < 0:
            raise ValueError(f"anneal_epochs must be an int of at least 0, got {anneal_epochs!r}")
        for group, rate in zip(optimizer.param_groups, per_group(optimizer, "swa_lr", swa_lr), strict=True):
            group["swa_lr"] = rate
        self._anneal_strategy, self.anneal_epochs = anneal_strategy, anneal_epochs
        super().__init__(optimizer, last_epoch)

    def _distance(self, step: int) -> float:
        """The share of the way that is left."""
        along = anneal_cosine if self._anneal_strategy == "cos" else anneal_linear
        return along(1, 0, min(max(step / self.anneal_epochs, 0), 1)) if self.anneal_epochs else 0

    def get_lr(self) -> list[Any]:
        before, now = self._distance(self._step_count - 2), self._distance(self._step_count - 1)
        kept = now / before if before else 0
        return [anneal_linear(group["swa_lr"], group["lr"], kept) for group in self.optimizer.param_groups]
