"""Rows for `_ops/nn/linear.py`."""

from op_table import FLOATS, Input
from op_table.nn import X, double_row, row

SHORT_SIGNALS, SMALL_IMAGES, VOLUMES = (2, 2, 7), (2, 2, 5, 6), (2, 2, 4, 5, 3)
POINTS = Input((2, 3, 4, 2), -1.8, 1.8)


ROWS = [
    row("linear", [(6, 5), (3, 5), (3,)], dtypes=(*FLOATS, "int64")),
    row("linear-batched", [X, (7, 5), (7,)]),
    row("linear-unbiased", [X, (1, 5)]),
    row("linear-vector", [(5,), (3, 5), (3,)]),
    row("linear-vector-weight", [X, (5,)]),
    double_row("grid_sample-border", [SMALL_IMAGES, POINTS], "bilinear", "border", True),
    double_row("bilinear", [(2, 3), (2, 4), (5, 3, 4), (5,)]),
]
