"""A recurrent layer over packed sequences, which are padded so that it takes a few ops whatever their lengths."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rushlight._core.device import Device
from rushlight._core.errors import ShapeError
from rushlight._core.tensor import Tensor
from rushlight._ops.gather_scatter import _gather
from rushlight._ops.shape.cat_split import cat
from rushlight._ops.tensor.construction import tensor
from rushlight.nn.modules._rnn_scan import Tensors, Weights, run_layer

_MOST_PADDED = 3  # places for each row of data. Beyond this, the longer sequences go on in a smaller batch.


class Stretch(NamedTuple):
    """Consecutive steps, padded to the batch size of the first."""

    sources: Tensor  # (steps, batch): the row of data for each place; padding repeats a row of its own sequence
    live: Tensor | None  # (steps, batch, 1): which places are not padding
    places: Tensor  # of the rows of data, among those


def stretches(batch_sizes: Sequence[int], device: Device) -> list[Stretch]:
    """Each has under a third of the batch of the one before, so there are few."""
    sizes, found, done = np.array(batch_sizes), [], 0
    if not len(sizes) or sizes[-1] < 1 or (sizes[1:] > sizes[:-1]).any():
        raise ShapeError(f"batch_sizes must be positive and must not increase, got {list(batch_sizes)}")
    while len(sizes):
        ends, ranks = sizes.cumsum(), np.arange(sizes[0])
        steps = np.count_nonzero(np.arange(1, len(sizes) + 1) * sizes[0] <= _MOST_PADDED * ends)
        live = ranks < sizes[:steps, None]
        sources = done + ranks + (ends - sizes)[:steps, None] * live
        arrays = sources, live[..., None], np.flatnonzero(live)
        found.append(Stretch(*[tensor(each, device=device) for each in arrays]))
        sizes, done = sizes[steps:], done + ends[steps - 1]
    return found


def run_packed_layer(
    parts: Sequence[Stretch], mode: str, data: Tensor, state: Tensors, weights: Weights, reverse: bool
) -> tuple[Tensor, Tensors]:
    """`run_layer` for packed data."""
    outputs, order = [], -1 if reverse else 1
    for part in parts[::order]:
        batch, is_whole = part.sources.shape[1], part is parts[0]
        running = state if is_whole else tuple([each[:batch] for each in state])
        output, running = run_layer(mode, _gather(data, (part.sources,)), running, weights, reverse, part.live)
        pairs = zip(running, state, strict=True)
        state = running if is_whole else tuple([cat([new, old[batch:]]) for new, old in pairs])
        outputs.append(_gather(output.flatten(0, 1), (part.places,)))
    return outputs[0] if len(outputs) == 1 else cat(outputs[::order]), state
