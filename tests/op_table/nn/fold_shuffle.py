"""Rows for `_ops/nn/fold_shuffle.py`."""

from op_table.nn import double_row

SHORT_SIGNALS, SMALL_IMAGES, VOLUMES = (2, 2, 7), (2, 2, 5, 6), (2, 2, 4, 5, 3)


ROWS = [
    double_row("unfold", [SMALL_IMAGES], (2, 3), (2, 1), 1, 2),
    double_row("fold", [(12, 8)], (4, 5), (3, 2), 1, 0, 1),
    double_row("pixel_shuffle", [(2, 8, 2, 3)], 2),
    double_row("pixel_unshuffle", [(2, 4, 6)], 2),
    double_row("channel_shuffle", [(2, 6, 3)], 3),
]
