"""Resizing, sampling and rearranging images, and the operators on volumes. Layers cover these in float32."""

from op_table import Input, Row

SIGNALS, IMAGES, VOLUMES = (2, 2, 7), (2, 2, 5, 6), (2, 2, 4, 5, 3)
POINTS = Input((2, 3, 4, 2), -1.8, 1.8)


def row(name, inputs, *args, dtypes=("float64",), **kwargs):
    """A call of the function before the dash in `name`, on the inputs and then the other arguments."""

    def call(t, *tensors):
        return getattr(t.nn.functional, name.partition("-")[0])(*tensors, *args, **kwargs)

    return Row(f"nn.{name}", call, tuple(inputs), dtypes)


def unpooled(t, x):
    best, indices = t.nn.functional.max_pool2d_with_indices(x, 2)
    return t.nn.functional.max_unpool2d(best, indices, 2, output_size=x.shape)


def channels_last(t, x):
    for mode in ("nearest", "bilinear"):
        x = t.nn.functional.interpolate(x.contiguous(memory_format=t.channels_last), scale_factor=2, mode=mode)
        assert x.is_contiguous(memory_format=t.channels_last)
    return x


def fractional(t, x):
    samples = t.arange(1, 9).view(2, 2, 2).to(x.dtype) / 9.1
    return t.nn.functional.fractional_max_pool2d(x, 2, (3, 4), return_indices=True, _random_samples=samples)


ROWS = [
    row("interpolate-repeated", [IMAGES], scale_factor=(2, 3), dtypes=("float64", "uint8")),
    row("interpolate-nearest", [VOLUMES], scale_factor=(1.7, 0.6, 2)),
    row("interpolate-exact", [SIGNALS], 11, mode="nearest-exact"),
    row("interpolate-bilinear", [IMAGES], scale_factor=1.7, mode="bilinear", dtypes=("float64", "bfloat16")),
    row("interpolate-bicubic", [IMAGES], (3, 23), mode="bicubic", align_corners=True),
    row("interpolate-antialiased", [(1, 2, 20, 6)], (3, 8), mode="bicubic", antialias=True),
    row("interpolate-lanczos", [IMAGES], (8, 4), mode="lanczos", antialias=True),
    Row("nn.interpolate-channels-last", channels_last, ((1, 4, 3, 2),), ("float32",)),
    row("grid_sample", [IMAGES, POINTS], align_corners=False),
    row("grid_sample-reflected", [IMAGES, POINTS], "nearest", "reflection", False),
    row("grid_sample-border", [IMAGES, POINTS], "bilinear", "border", True),
    row("affine_grid", [(2, 3, 4)], (2, 1, 3, 1, 4), False),
    row("unfold", [IMAGES], (2, 3), (2, 1), 1, 2),
    row("fold", [(12, 8)], (4, 5), (3, 2), 1, 0, 1),
    row("pixel_shuffle", [(2, 8, 2, 3)], 2),
    row("pixel_unshuffle", [(2, 4, 6)], 2),
    row("channel_shuffle", [(2, 6, 3)], 3),
    row("conv3d", [VOLUMES, (4, 1, 3, 2, 2), (4,)], (2, 1, 1), 1, 1, 2),
    row("conv_transpose3d", [VOLUMES, (2, 2, 3, 2, 1), (2,)], 2, (1, 0, 0), 1),
    row("max_pool3d", [VOLUMES], (3, 2, 2), 2, 1, return_indices=True),
    row("avg_pool3d", [VOLUMES], (3, 2, 2), 2, 1, True, False),
    row("adaptive_avg_pool3d", [VOLUMES], (3, None, 2)),
    row("adaptive_max_pool3d", [VOLUMES[1:]], (3, 2, 1), True),
    row("lp_pool2d", [Input(IMAGES, 0.5, 2)], 1.5, (2, 3)),
    row("local_response_norm", [(2, 5, 3)], 2, 0.5),
    Row("nn.max_unpool2d", unpooled, (IMAGES,), ("float64",)),
    Row("nn.fractional_max_pool2d", fractional, (IMAGES,), ("float64",), native=False),
]
