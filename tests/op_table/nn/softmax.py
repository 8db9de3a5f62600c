"""Rows for `_ops/nn/softmax.py`."""

from op_table import NUMBERS, Input
from op_table.nn import X, custom, double_custom, double_row, row

WIDE = ("float32", "float64")
MATRIX = (4, 6)


ROWS = [
    *(
        each
        for name in ("softmax", "log_softmax")
        for each in (
            row(name, dim=-1),
            row(f"{name}-middle", dim=1),
            row(f"{name}-large", [Input(X, -500, 500)], dim=-1, dtypes=WIDE),
            row(f"{name}-scalar", [()], dim=0),
            row(f"{name}-empty", [(3, 0)], dim=1, smooth=False),
        )
    ),
    custom("softmax-method", lambda t, F, x: x.softmax(0, dtype=t.float64), [X], NUMBERS),
    custom("log_softmax-function", lambda t, F, x: t.log_softmax(x, 1), [X]),
    custom("softmax-masked", lambda t, F, x: x.masked_fill(t.arange(5) > 2, -t.inf).softmax(-1), [X]),
    double_row("softmin", [MATRIX], 0),
    double_custom(
        "gumbel_softmax-hard",
        lambda t, F, x: F.gumbel_softmax(x, 0.5, True),
        [MATRIX],
        dtypes=("float32",),
        native=False,
    ),
]
