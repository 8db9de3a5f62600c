"""Random programs over a batch of sequences, for exporting with both of those axes dynamic."""

import math
import random
from typing import Any, NamedTuple

import numpy as np

import rushlight as torch
import rushlight.nn.functional as F

WIDTH = 4


class Program(NamedTuple):
    """`function` takes (batch, length, WIDTH) floats and (batch, length) labels, and gives a list of tensors."""

    function: Any
    example: tuple[int, int]
    steps: list[str]
    dynamic_shapes = ({0: "batch", 1: "length"},) * 2

    def inputs(self, batch, length):
        """Eighths, of which maxima and short sums are exact."""
        numbers = np.random.default_rng([batch, length])
        x = numbers.integers(-16, 17, (batch, length, WIDTH)).astype(np.float32) / 8
        return torch.from_numpy(x), torch.from_numpy(numbers.integers(0, WIDTH, (batch, length)))

    def sizes(self):
        """From 1 to twenty times the example's, and on both sides of the limits that steps use."""
        batch, length = self.example
        lengths = (1, 2, 3, 7, 8, 9, 16, 17, length, 20 * length)
        return [(1, 1), (20 * batch, 1), (20 * batch, 5), *((1 + each % 3, each) for each in lengths)]


def _written(x, k, w):
    y = x.new_zeros(x.shape[0], x.shape[1] + k, WIDTH)
    y[:, k:] = x
    y[:, ::2] *= 2
    return y


def _windows(x, k, w):
    padded = F.pad(x, (0, 0, 0, -x.shape[1] % k))
    return padded.reshape(len(x), -1, k, WIDTH).softmax(2).flatten(1, 2)[:, : x.shape[1]]


def _padded_if_need_be(x, k, w):
    if spare := -x.shape[1] % k:
        x = F.pad(x, (0, 0, 0, spare))
    return x


def _heads(x, k, w):
    split = x.unflatten(2, (2, 2)).transpose(1, 2)
    return F.scaled_dot_product_attention(split, split, split, is_causal=k % 2 == 0).transpose(1, 2).flatten(2)


def _attention_by_hand(x, k, w):
    n = x.shape[1]
    scores = (x @ x.mT / n**0.5).masked_fill(torch.ones(n, n, dtype=torch.bool).triu(1), -math.inf)
    return scores.softmax(-1) @ x


def _along_time(function):
    return lambda x, k, w: function(x.mT, k, w).mT


# Each maps (batch, length, WIDTH), a small number and a (WIDTH, WIDTH, 3) weight to such a tensor, which is not empty.
STEPS = {
    "first": lambda x, k, w: x[:, :k],
    "last": lambda x, k, w: x[:, -k:],
    "every": lambda x, k, w: x[:, ::k],
    "half": lambda x, k, w: x[:, x.shape[1] // 2 :],
    "at_most": lambda x, k, w: x.narrow(1, 0, min(x.shape[1], k)),
    "chunk": lambda x, k, w: x.chunk(2, 1)[0],
    "shifted": lambda x, k, w: torch.cat([x[:, k:], x[:, :1]], 1),
    "differences": lambda x, k, w: torch.cat([x[:, :1], x[:, 1:] - x[:, :-1]], 1),
    "some_rows": lambda x, k, w: x[:k],
    "swapped": lambda x, k, w: x.transpose(0, 1),
    "one_row": lambda x, k, w: x.reshape(1, -1, WIDTH)[:, : 3 * k],
    "regrouped": lambda x, k, w: x.mT.reshape(x.shape),
    "flip": lambda x, k, w: x.flip(k % 2),
    "roll": lambda x, k, w: x.roll(k, 1),
    "repeat": lambda x, k, w: x.repeat(1, 2, 1) if k % 2 else x.repeat_interleave(2, 1),
    "written": _written,
    "windows": _windows,
    "padded_if_need_be": _padded_if_need_be,
    "replicated": _along_time(lambda x, k, w: F.pad(x, (k, 1), "replicate")),
    "centred": lambda x, k, w: x - x.mean(k % 2, keepdim=True),
    "tail_sum": lambda x, k, w: x + x[:, k:].sum(1, keepdim=True) / x.shape[1],
    "peak": lambda x, k, w: x - x.amax(1, keepdim=True),
    "running": lambda x, k, w: x.cumsum(1) / torch.arange(1, x.shape[1] + 1)[:, None],
    "sorted": lambda x, k, w: x.sort(1).values,
    "median": lambda x, k, w: x - x.median(1, keepdim=True).values,
    "linear": lambda x, k, w: F.linear(x, w[..., 0], w[0, :, 1]).tanh(),
    "norm": lambda x, k, w: F.layer_norm(x, (WIDTH,), eps=0.1),
    "einsum": lambda x, k, w: torch.einsum("bnc,bnd,bme->bmc", x, x, x.tanh()).div(x.shape[1]).tanh(),
    "heads": _heads,
    "attention_by_hand": _attention_by_hand,
    "convolution": _along_time(lambda x, k, w: F.conv1d(x, w, stride=1 + k % 2, padding=1).tanh()),
    "pooling": _along_time(lambda x, k, w: F.max_pool1d(x, 2, ceil_mode=True) if k % 2 else F.avg_pool1d(x, 3, 2, 1)),
    "adaptive": _along_time(lambda x, k, w: (F.adaptive_max_pool1d if k % 2 else F.adaptive_avg_pool1d)(x, k)),
    "nearest": _along_time(lambda x, k, w: F.interpolate(x, x.shape[2] + k)),
    "stretched": _along_time(lambda x, k, w: F.interpolate(x, scale_factor=2, mode="linear")),
}


def program(seed):
    choices = random.Random(seed)
    steps = [(choices.choice(list(STEPS)), choices.choice([1, 2, 3, 8])) for _ in range(4)]
    weight = torch.from_numpy(np.random.default_rng(seed).standard_normal((WIDTH, WIDTH, 3), np.float32) / 2)

    def function(x, labels):
        x = x + F.embedding(labels, weight[..., 2]).round()
        for name, number in steps:
            x = STEPS[name](x, number, weight)
        return [x, x[:, -1].sum(0)]

    example = choices.choice([1, 2, 3]), choices.choice([1, 2, 5, 8])
    return Program(function, example, [f"{name}({number})" for name, number in steps])
