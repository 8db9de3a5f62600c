"""Rows for `_ops/nn/interpolation.py`."""

from op_table import Input, Row
from op_table.nn import double_row, row

SHORT_SIGNALS, SMALL_IMAGES, VOLUMES = (2, 2, 7), (2, 2, 5, 6), (2, 2, 4, 5, 3)
POINTS = Input((2, 3, 4, 2), -1.8, 1.8)


def channels_last(t, x):
    for mode in ("nearest", "bilinear"):
        x = t.nn.functional.interpolate(x.contiguous(memory_format=t.channels_last), scale_factor=2, mode=mode)
        assert x.is_contiguous(memory_format=t.channels_last)
    return x


ROWS = [
    double_row("interpolate-repeated", [SMALL_IMAGES], scale_factor=(2, 3), dtypes=("float64", "uint8")),
    double_row("interpolate-nearest", [VOLUMES], scale_factor=(1.7, 0.6, 2)),
    double_row("interpolate-exact", [SHORT_SIGNALS], 11, mode="nearest-exact"),
    double_row(
        "interpolate-bilinear", [SMALL_IMAGES], scale_factor=1.7, mode="bilinear", dtypes=("float64", "bfloat16")
    ),
    double_row("interpolate-bicubic", [SMALL_IMAGES], (3, 23), mode="bicubic", align_corners=True),
    double_row("interpolate-antialiased", [(1, 2, 20, 6)], (3, 8), mode="bicubic", antialias=True),
    double_row("interpolate-lanczos", [SMALL_IMAGES], (8, 4), mode="lanczos", antialias=True),
    row("interpolate-bytes", [Input((1, 2, 20, 6), 0, 256)], (3, 8), mode="bicubic", antialias=True, dtypes=("uint8",)),
    Row("nn.interpolate-channels-last", channels_last, ((1, 4, 3, 2),), ("float32",)),
    double_row("grid_sample", [SMALL_IMAGES, POINTS], align_corners=False),
    double_row("grid_sample-reflected", [SMALL_IMAGES, POINTS], "nearest", "reflection", False),
    double_row("affine_grid", [(2, 3, 4)], (2, 1, 3, 1, 4), False),
]
