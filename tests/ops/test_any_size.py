"""One trace of each common op, with its gradient and its decomposition, serves every size."""

import dataclasses
import functools
import itertools
import random

import op_table
import pytest
from support.varying import Varying

import rushlight as torch
import rushlight.nn.functional as F

N, M = "n", "m"
ROWS, SQUARE, BATCH, IMAGES = (N, 8), (N, M), (N, M, 8), (N, 2, "m + 6", "m + 7")
PICKS, PLACES = ((M,), torch.int64), ((M, 8), torch.int64)


def written(x):
    n, y = x.shape[0], x.new_zeros(64, 8)
    y[:n] = x
    y[n] = x[0]
    y[1 : n + 1, ::2] *= 3
    y[n:].add_(x[-1])
    return y[: n + 2]


def heads(x):
    n, m, _ = x.shape
    split = x.view(n, m, 2, 4).transpose(1, 2)
    return ((split @ split.mT) @ split).transpose(1, 2).reshape(n, m, 8)


def masked(x):
    y = x * 2
    y[y > 0] = 1
    return y, x.masked_fill(torch.arange(x.shape[1]) >= torch.arange(x.shape[0])[:, None], -1), x.tril(), x.triu(1)


CASES = {
    "broadcast": (lambda x, y, b: (x[:, None] * y + b, torch.where(x > 0, x, b), x.lerp(b, 0.5)), ROWS, (M, 8), (8,)),
    "strided_operands": (lambda x: (x.permute(2, 0, 1).exp() + x.permute(2, 0, 1), x[:, 1:] * x[:, :-1]), BATCH),
    "reshape": (lambda x: (x.view(-1, 8), x.flatten(1), x.transpose(0, 1).reshape(-1, 4), x.ravel()), BATCH),
    "unit_axes": (lambda x: (x[:, None].squeeze(1), x.unsqueeze(-1).squeeze(), x.unflatten(2, (2, -1))), BATCH),
    "copies": (lambda x: (x.mT.contiguous(), x.mT.clone(), x.double(), torch.ones_like(x.mT), x.flip(0, 1)), BATCH),
    "heads": (heads, BATCH),
    "cat": (lambda x, y: (torch.cat([x, y]), torch.cat([x, x], 1), torch.stack([y, y], 1)), ROWS, (M, 8)),
    "split": (lambda x: (*x.split(4, 2), *x.chunk(2, 1), *x.unbind(2), *x.tensor_split(2)), (N, "2 * m", 8)),
    "slices": (lambda x: (x[0], x[:, -1], x[1:, ::2], x[..., :-1], x.narrow(0, 1, 1), x[:, None, 1::3]), SQUARE),
    "table": (lambda x, table: (x + table[: x.shape[0]], table.narrow(0, x.shape[0], 2)), ROWS, (64, 8)),
    "written": (written, ROWS),
    "diagonal": (lambda x: (x.diagonal(), x[:, 0].diag(), x.unfold(1, 2, 1)), SQUARE),
    "pad": (lambda x: (F.pad(x, (1, 2, 0, 3)), F.pad(x, (1, 1), "reflect"), F.pad(x, (0, 40 - x.shape[1]))), SQUARE),
    "repeat": (lambda x: (x.repeat(2, 3), x.repeat_interleave(2, 0), x[:1].expand_as(x), x.roll(1, 0)), SQUARE),
    "repeat_by_size": (lambda x, y: (y.repeat(*x.shape, 1), y.expand(*x.shape, -1)), SQUARE, (8,)),
    "ranges": (lambda x: (torch.arange(x.shape[0]), torch.arange(1, x.numel(), 2), torch.eye(*x.shape)), SQUARE),
    "masked": (masked, SQUARE),
    "sums": (lambda x: (x.sum(), x.sum(1), x.mean(), x.mean((0, 2), True), x.logsumexp(0), x.prod(2)), BATCH),
    "extremes": (lambda x: (x.max(), *x.max(1), x.amin(0), x.argmax(), (x > 0).any(1), x.norm(dim=0)), SQUARE),
    "cumsum": (lambda x: (x.cumsum(0), x.cumsum(1), x.diff(dim=1)), SQUARE),
    "long_sort": (lambda x: (x.flatten().round().argsort(), x.flatten().topk(x.shape[0])[1]), SQUARE),
    "topk": (lambda x: (*x.topk(2), *x.sort(dim=0, stable=True)), SQUARE),
    "searchsorted": (lambda x, y: torch.searchsorted(x.abs().cumsum(0), y), (N,), (M,)),
    "index": (lambda x, at: (x[at], x[at, at], x[:, at], x.index_select(0, at), x.T[:, at]), ROWS, PICKS),
    "pick_each": (lambda x, at: x[torch.arange(x.shape[0]), at], SQUARE, ((N,), torch.int64)),
    "gather": (lambda x, at: (x.gather(0, at), x.take_along_dim(at, 0)), ROWS, PLACES),
    "index_add": (lambda x, at, y: (x.index_add(0, at, y), x.index_put((at,), y, True)), ROWS, PICKS, (M, 8)),
    "scatter": (lambda x, at, y: (x.scatter_add(0, at, y), x.scatter(0, at, 1.0)), ROWS, PLACES, (M, 8)),
    "segments": (lambda x, at, y: [x.scatter_reduce(0, at, y, how) for how in ("amax", "mean")], ROWS, PLACES, (M, 8)),
    "products": (lambda x, y: (x @ y.T, x.T @ x, x @ y[0], torch.addmm(y[0], x, y.T @ y)), ROWS, (M, 8)),
    "batched": (lambda x, w: (x @ w, x.bmm(x.mT), x[:, :1] @ x.mT, torch.einsum("bik,bjk->bij", x, x)), BATCH, (8, 8)),
    "convolution": (lambda x, w, b: [F.conv2d(x, w, b, each, 1) for each in (1, 2)], IMAGES, (4, 2, 3, 3), (4,)),
    "transposed_convolution": (lambda x, w: F.conv_transpose2d(x, w, None, 2), IMAGES, (2, 3, 2, 2)),
    "signals": (lambda x, w: F.conv1d(x.mT, w, padding=2).amax(2), BATCH, (4, 8, 3)),
    "pooling": (lambda x: (F.max_pool2d(x, 2), F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 2)), IMAGES),
    "global_pooling": (lambda x: (F.adaptive_avg_pool2d(x, 1), F.max_pool1d(x[0], x.shape[-1])), IMAGES),
    "upsampling": (lambda x: F.interpolate(x, scale_factor=2), IMAGES),
    "resizing": (lambda x: (F.interpolate(x, 5, mode="bilinear"), F.adaptive_avg_pool2d(x, 3)), (N, M, 4, 7)),
    "random": (lambda x: (torch.rand_like(x), x.sigmoid().bernoulli(), torch.randint(x.shape[0], x.shape)), SQUARE),
    "sampling": (lambda x: (torch.randperm(x.shape[0]), x.exp().multinomial(1), torch.randn(x.numel(), 16)), SQUARE),
}


@pytest.mark.parametrize("name", CASES)
def test_one_trace_serves_every_size(name):
    """The traced sizes equal each other and a fixed one, so that a needless comparison would leave a guard."""
    function, *inputs = CASES[name]
    for n, m, evaluator in (8, 8, "reference"), (5, 11, "native"):
        symbols = {"n": (n, 2, 32), "m": (m, 2, 32)}
        traced = Varying(function, *inputs, grad=True, evaluator=evaluator, decomposed=True, **symbols)
        refused = [
            each for each in itertools.product(range(3, 33), repeat=2) if not traced.serves(n=each[0], m=each[1])
        ]
        assert not refused, traced.guards
        traced.check(n=m - 2, m=n + 4)
        traced.check(n=4, m=4)


class VaryingRow(Varying):
    """A row of the op table, with a symbol for each distinct size of its inputs."""

    def __init__(self, row):
        self._dtype = "float64" if "float64" in row.dtypes else row.dtypes[0]
        self._makers = [each if isinstance(each, op_table.Input) else op_table.Input(each) for each in row.inputs]
        self.given = {f"n{size}": size for each in self._makers for size in each.shape if size > 1}
        shapes = [tuple(f"n{size}" if size > 1 else size for size in each.shape) for each in self._makers]
        inputs = zip(shapes, [getattr(torch, each.dtype or self._dtype) for each in self._makers], strict=True)
        symbols = {name: (size, 2, 4 * size) for name, size in self.given.items()}
        call = functools.partial(row.call, torch)
        super().__init__(call, *inputs, grad=True, evaluator="reference", decomposed=True, **symbols)

    def _tensors(self, random, sizes):
        shapes = [tuple(sizes.get(size, size) for size in shape) for shape, _ in self._inputs]
        makers = [dataclasses.replace(each, shape=shape) for each, shape in zip(self._makers, shapes, strict=True)]
        return [each.make(torch, self._dtype, random, False) for each in makers]


@pytest.mark.parametrize("row", [pytest.param(row, id=row.name) for row in op_table.rows() if row.native])
def test_every_op_is_right_wherever_its_guards_hold(row):
    traced = VaryingRow(row)
    sizes = traced.given
    for name, size in traced.given.items():
        larger = (sizes | {name: size + extra} for extra in (3, 2, 1))
        sizes = next((each for each in larger if traced.serves(**each)), sizes)
    traced.check(**sizes)


def random_step(rng, x, n, m):
    """Its choices depend on the rank alone, so it is the same step at every size."""
    dim, other = rng.randrange(x.ndim), rng.randrange(x.ndim)
    size = x.shape[dim]
    bound = lambda: rng.choice([None, None, 1, 2, -1, n, m - 1, -m, size // 2])  # noqa: E731
    part = (*[slice(None)] * dim, slice(bound(), bound(), rng.choice([None, None, 2, 3])))

    def written():
        copy = x * 1
        copy[part] *= 2
        return copy

    steps = [
        lambda: x[part],
        written,
        lambda: x.transpose(dim, other),
        lambda: x.flatten(min(dim, other), max(dim, other)),
        lambda: x.unsqueeze(dim).expand(*x.shape[:dim], rng.choice([1, 2, n]), *x.shape[dim:]),
        lambda: x.narrow(dim, 0, size - size % 2).unflatten(dim, (size // 2, 2)),
        lambda: x.flip(dim),
        lambda: x.roll(rng.choice([1, m]), dim),
        lambda: x.sum(dim, keepdim=True) + x.cumsum(other),
        lambda: torch.cat([x[part], x], dim),
        lambda: F.pad(x, (1, n - 2)),
        lambda: x.chunk(2, dim)[0],
    ]
    return rng.choice(steps)()


@pytest.mark.parametrize("seed", range(40))
def test_a_random_chain_of_views_is_right_wherever_its_guards_hold(seed):
    def chain(x):
        rng, (n, m, _) = random.Random(seed), x.shape
        for _ in range(6):
            x = random_step(rng, x, n, m)
        return x

    n, m = 2 + seed % 5, 2 + seed // 5 % 5
    traced = Varying(chain, (N, M, 4), grad=True, evaluator="reference", decomposed=True, n=(n, 2, 7), m=(m, 2, 7))
    served = [(n, m) for n, m in itertools.product(range(2, 8), repeat=2) if traced.serves(n=n, m=m)]
    for n, m in served[::5] + served[-1:]:
        traced.check(n=n, m=m)
