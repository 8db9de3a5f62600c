from op_table import FLOATS, NUMBERS, Input, Row

IMAGES, SIGNALS = (2, 3, 7, 8), (2, 3, 11)
WIDE = ("float32", "float64")


def row(name, shape, *args, dtypes=WIDE, **kwargs):
    """A call of the function before the dash in `name`."""

    def call(t, x):
        return getattr(t.nn.functional, name.partition("-")[0])(x, *args, **kwargs)

    return Row(f"nn.{name}", call, (shape,), dtypes)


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


def tracked_instance_norm(t, x, weight):
    mean, variance = t.zeros(3, dtype=x.dtype), t.ones(3, dtype=x.dtype)
    trained = t.nn.functional.instance_norm(x, mean, variance, weight)
    kept = mean.clone(), variance.clone()
    return trained, *kept


ROWS = [
    row("max_pool2d", IMAGES, 2, dtypes=NUMBERS),
    row("max_pool2d-overlapping", IMAGES, 3, 2, 1, return_indices=True),
    row("max_pool2d-dilated", IMAGES[1:], (3, 2), (2, 1), (1, 1), (2, 3), True, True),
    row("max_pool2d-gaps", IMAGES, (1, 2), 3, ceil_mode=True, return_indices=True),
    row("max_pool2d-large", IMAGES, 5, 1, 2, return_indices=True),
    row("max_pool2d-huge", (1, 2, 18, 20), (17, 9), return_indices=True),
    row("max_pool1d", SIGNALS, 3, 2, 1, ceil_mode=True, return_indices=True),
    row("avg_pool2d", IMAGES, 2, dtypes=(*FLOATS, "int64")),
    row("avg_pool2d-padded", IMAGES, 3, 2, 1, True),
    row("avg_pool2d-uncounted", IMAGES[1:], (4, 3), (3, 1), (2, 1), True, False),
    row("avg_pool2d-divisor", IMAGES, 2, 3, divisor_override=-3),
    row("avg_pool2d-huge", (1, 2, 18, 20), 9),
    row("avg_pool1d", SIGNALS, 4, 2, 1, True, False),
    row("adaptive_avg_pool2d-global", IMAGES, 1, dtypes=FLOATS),
    row("adaptive_avg_pool2d-even", IMAGES, (None, 4)),
    row("adaptive_avg_pool2d-uneven", IMAGES, (4, 11)),
    row("adaptive_avg_pool1d", SIGNALS[1:], 4),
    row("adaptive_max_pool2d-global", IMAGES, 1, True),
    row("adaptive_max_pool2d-uneven", IMAGES, (5, 3), True),
    row("adaptive_max_pool1d", SIGNALS, 4, True),
    awkward("max_pool2d-ties", lambda F, x: F.max_pool2d(x, 2, 1, 1, return_indices=True)),
    awkward("max_pool2d-ties-dilated", lambda F, x: F.max_pool2d(x, 2, 2, 1, 3, return_indices=True)),
    awkward("max_pool2d-ties-large", lambda F, x: F.max_pool2d(x, (2, 5), 2, 1, return_indices=True)),
    awkward("adaptive_max_pool2d-ties", lambda F, x: F.adaptive_max_pool2d(x, (5, 7), True)),
    awkward("adaptive_avg_pool2d-infinite", lambda F, x: F.adaptive_avg_pool2d(x, (5, 7))),
    Row("nn.max_pool2d-channels-last", channels_last, (IMAGES,), WIDE),
    row("group_norm", (3, 4), 1),
    Row("nn.group_norm-affine", lambda t, x, *p: t.nn.functional.group_norm(x, 2, *p), ((2, 6, 3, 4), (6,), (6,))),
    row("instance_norm", IMAGES),
    Row("nn.instance_norm-tracked", tracked_instance_norm, (SIGNALS, (3,)), WIDE, smooth=False),
]
