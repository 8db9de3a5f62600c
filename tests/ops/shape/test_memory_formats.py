"""Results have their channels last where PyTorch's do, and are row-major where PyTorch's are."""

import numpy as np
import pytest
import torch
from support.comparison import assert_same
from support.deferred import fresh_deferred

import rushlight


def nn(name, *args, **kwargs):
    """A function of `nn.functional`. Braces in its name stand for the number of axes after the channels."""
    return lambda t, x: getattr(t.nn.functional, name.format(x.ndim - 2))(x, *args, **kwargs)


def padded(mode):
    return lambda t, x: t.nn.functional.pad(x, (1, 2) * (x.ndim - 2), mode)


def convolved(name):
    return lambda t, x: nn(name, t.ones(x.shape[1], x.shape[1], *[2] * (x.ndim - 2)), padding=1)(t, x)


FOR_VOLUMES_TOO = {
    **{f"{mode} pad": padded(mode) for mode in ("constant", "reflect", "replicate", "circular")},
    "crop": nn("pad", (-1, 0)),
    "conv": convolved("conv{}d"),
    "conv_transpose": convolved("conv_transpose{}d"),
    "max_pool": nn("max_pool{}d", 2),
    "indices of max_pool": lambda t, x: nn("max_pool{}d_with_indices", 2)(t, x)[1],
    "avg_pool": nn("avg_pool{}d", 2),
    "adaptive_avg_pool": nn("adaptive_avg_pool{}d", 4),
    "adaptive_max_pool": nn("adaptive_max_pool{}d", 4),
    "interpolate": nn("interpolate", scale_factor=1.5),
    "channel_shuffle": nn("channel_shuffle", 2),
    "batch_norm": nn("batch_norm", None, None, training=True),
    "group_norm": nn("group_norm", 2),
    "a group for each channel": nn("group_norm", 8),
    "instance_norm": nn("instance_norm"),
    "cat": lambda t, x: t.cat([x[:, :3], x], 1),
    "cat of both formats": lambda t, x: t.cat([x, x.contiguous()]),
    "stack": lambda t, x: t.stack([x, x]),
    "polar": lambda t, x: t.polar(x, x).abs(),
    "roll": lambda t, x: x.roll((1, 2), (2, 3)),
    "sort": lambda t, x: x.sort(1).values,
    "argsort": lambda t, x: x.argsort(1),
    "renorm": lambda t, x: x.renorm(2, 1, 1),
    "samples by index": lambda t, x: x[t.tensor([0, 0, -1])],
    "channels by index": lambda t, x: x[:, [2, 1, 0]],
    "index_fill": lambda t, x: x.index_fill(1, t.tensor([1]), 0),
    "index_put": lambda t, x: x.index_put((t.tensor([0]),), x[:1] * 2),
    "put": lambda t, x: x.put(t.tensor([5]), t.ones(1)),
}
CASES = FOR_VOLUMES_TOO | {
    "pixel_shuffle": nn("pixel_shuffle", 2),
    "pixel_unshuffle": nn("pixel_unshuffle", 2),
    "max_unpool": lambda t, x: t.nn.functional.max_unpool2d(*nn("max_pool2d_with_indices", 2)(t, x), 2),
    "through one pixel": lambda t, x: nn("interpolate", 3)(t, nn("adaptive_avg_pool2d", 1)(t, x)),
}


def channels_last(t, shape):
    x = t.from_numpy(np.random.default_rng(0).standard_normal(shape, np.float32))
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def assert_same_strides(got, expected):
    assert_same(got, expected)
    spans = [axis for axis, size in enumerate(got.shape) if size > 1]
    assert [got.stride(axis) for axis in spans] == [expected.stride(axis) for axis in spans]


@pytest.mark.parametrize("name", CASES)
def test_eager(name):
    shapes = [(2, 8, 6, 6), (1, 8, 6, 6), *[(2, 8, 4, 6, 6)] * (name in FOR_VOLUMES_TOO)]
    for shape in shapes:
        got, expected = (CASES[name](t, channels_last(t, shape)) for t in (rushlight, torch))
        assert_same_strides(got, expected)
        if got.ndim == len(shape):  # the next op must see the same format
            assert_same_strides(*(padded("constant")(*each) for each in ((rushlight, got), (torch, expected))))


def test_compiled_and_deferred():
    def every_case(x, t=rushlight):
        return [case(t, x) for case in CASES.values()]

    x, compiled = channels_last(rushlight, (2, 8, 6, 6)), rushlight.compile(every_case, fullgraph=True)
    replayed = [compiled(x) for _ in range(4)][-1]
    with fresh_deferred() as stats:
        for _ in range(4):
            deferred = every_case(x)
            deferred[-1].tolist()
    assert compiled.stats.native_calls
    assert stats.native_flushes
    for *got, expected in zip(replayed, deferred, every_case(channels_last(torch, x.shape), torch), strict=True):
        for each in got:
            assert_same_strides(each, expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda t: t.ones(2, 1, 4, 4).to(memory_format=t.channels_last),
        lambda t: t.ones(2, 3, 1, 1).to(memory_format=t.channels_last),
        lambda t: t.ones(2, 3, 1, 1).to(memory_format=t.channels_last).to(memory_format=t.contiguous_format),
        lambda t: t.ones(2, 1, 1, 1).to(memory_format=t.channels_last),
        lambda t: t.ones(2, 6, 4, 4).to(memory_format=t.channels_last)[:, :3].to(memory_format=t.channels_last),
        lambda t: t.ones(4, 4, 3).permute(2, 0, 1)[None],
        lambda t: t.ones(2, 1, 1, 3).permute(0, 3, 1, 2).expand(2, 3, 4, 4),
        lambda t: t.add(channels_last(t, (2, 3, 4, 4)), 1, out=t.empty(0)),
    ],
)
def test_the_format_is_read_from_the_strides(make):
    got, expected = make(rushlight), make(torch)
    assert got.stride() == expected.stride()
    for case in (nn("pad", (1,) * 6), convolved("conv{}d")):
        assert_same_strides(case(rushlight, got), case(torch, expected))


def test_a_leaf_and_its_gradient_have_one_format():
    x = channels_last(rushlight, (2, 8, 6, 6)).requires_grad_()
    rushlight.nn.functional.pixel_shuffle(x, 2).square().sum().backward()
    assert x.grad.stride() == x.stride()


def test_a_format_needs_its_rank():
    with pytest.raises(RuntimeError, match="channels_last_3d needs a tensor of 5 dimensions"):
        rushlight.ones(2, 3, 4, 4).to(memory_format=rushlight.channels_last_3d)
