"""Rows for `_ops/nn/pooling.py`."""

from op_table import FLOATS, NUMBERS, Input, Row
from op_table.nn import double_row, wide_row

IMAGES, SIGNALS = (2, 3, 7, 8), (2, 3, 11)
WIDE = ("float32", "float64")
SHORT_SIGNALS, SMALL_IMAGES, VOLUMES = (2, 2, 7), (2, 2, 5, 6), (2, 2, 4, 5, 3)


def awkward(name, pool):
    """Pooling of ties, NaNs, and windows that hold only minus infinity."""

    def call(t, x):
        steps = x.round().detach()
        steps = t.where(steps > 3, float("nan"), t.where(steps < 1, -float("inf"), steps))
        return pool(t.nn.functional, x - x.detach() + steps)

    return Row(f"nn.{name}", call, (Input((2, 3, 9, 10)),), ("float32",), smooth=False)


def channels_last(t, x):
    pooled = t.nn.functional.max_pool2d(x.contiguous(memory_format=t.channels_last), 2)
    assert pooled.is_contiguous(memory_format=t.channels_last)
    return t.nn.functional.avg_pool2d(pooled.relu_(), 2, 1)


def unpooled(t, x):
    best, indices = t.nn.functional.max_pool2d_with_indices(x, 2)
    return t.nn.functional.max_unpool2d(best, indices, 2, output_size=x.shape)


def fractional(t, x):
    samples = t.arange(1, 9).view(2, 2, 2).to(x.dtype) / 9.1
    return t.nn.functional.fractional_max_pool2d(x, 2, (3, 4), return_indices=True, _random_samples=samples)


ROWS = [
    wide_row("max_pool2d", [IMAGES], 2, dtypes=NUMBERS),
    wide_row("max_pool2d-overlapping", [IMAGES], 3, 2, 1, return_indices=True),
    wide_row("max_pool2d-dilated", [IMAGES[1:]], (3, 2), (2, 1), (1, 1), (2, 3), True, True),
    wide_row("max_pool2d-gaps", [IMAGES], (1, 2), 3, ceil_mode=True, return_indices=True),
    wide_row("max_pool2d-large", [IMAGES], 5, 1, 2, return_indices=True),
    wide_row("max_pool2d-huge", [(1, 2, 18, 20)], (17, 9), return_indices=True),
    wide_row("max_pool1d", [SIGNALS], 3, 2, 1, ceil_mode=True, return_indices=True),
    wide_row("avg_pool2d", [IMAGES], 2, dtypes=(*FLOATS, "int64")),
    wide_row("avg_pool2d-padded", [IMAGES], 3, 2, 1, True),
    wide_row("avg_pool2d-uncounted", [IMAGES[1:]], (4, 3), (3, 1), (2, 1), True, False),
    wide_row("avg_pool2d-divisor", [IMAGES], 2, 3, divisor_override=-3),
    wide_row("avg_pool2d-huge", [(1, 2, 18, 20)], 9),
    wide_row("avg_pool1d", [SIGNALS], 4, 2, 1, True, False),
    wide_row("adaptive_avg_pool2d-global", [IMAGES], 1, dtypes=FLOATS),
    wide_row("adaptive_avg_pool2d-even", [IMAGES], (None, 4)),
    wide_row("adaptive_avg_pool2d-uneven", [IMAGES], (4, 11)),
    wide_row("adaptive_avg_pool1d", [SIGNALS[1:]], 4),
    wide_row("adaptive_max_pool2d-global", [IMAGES], 1, True),
    wide_row("adaptive_max_pool2d-uneven", [IMAGES], (5, 3), True),
    wide_row("adaptive_max_pool1d", [SIGNALS], 4, True),
    awkward("max_pool2d-ties", lambda F, x: F.max_pool2d(x, 2, 1, 1, return_indices=True)),
    awkward("max_pool2d-ties-dilated", lambda F, x: F.max_pool2d(x, 2, 2, 1, 3, return_indices=True)),
    awkward("max_pool2d-ties-large", lambda F, x: F.max_pool2d(x, (2, 5), 2, 1, return_indices=True)),
    awkward("adaptive_max_pool2d-ties", lambda F, x: F.adaptive_max_pool2d(x, (5, 7), True)),
    awkward("adaptive_avg_pool2d-infinite", lambda F, x: F.adaptive_avg_pool2d(x, (5, 7))),
    Row("nn.max_pool2d-channels-last", channels_last, (IMAGES,), WIDE),
    double_row("max_pool3d", [VOLUMES], (3, 2, 2), 2, 1, return_indices=True),
    double_row("avg_pool3d", [VOLUMES], (3, 2, 2), 2, 1, True, False),
    double_row("adaptive_avg_pool3d", [VOLUMES], (3, None, 2)),
    double_row("adaptive_max_pool3d", [VOLUMES[1:]], (3, 2, 1), True),
    double_row("lp_pool2d", [Input(SMALL_IMAGES, 0.5, 2)], 1.5, (2, 3)),
    Row("nn.max_unpool2d", unpooled, (SMALL_IMAGES,), ("float64",)),
    Row("nn.fractional_max_pool2d", fractional, (SMALL_IMAGES,), ("float64",), native=False),
]
