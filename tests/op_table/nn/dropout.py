"""Rows for `_ops/nn/dropout.py`."""

from op_table.nn import X, double_custom, row


def dropouts(t, F, x):
    channels = F.dropout1d(x[0], 0.3), F.dropout2d(x, 0.3), F.dropout3d(x, 0.3)
    return *channels, F.alpha_dropout(x, 0.3, True), F.feature_alpha_dropout(x, 0.3, True)


ROWS = [
    row("dropout", [(6, 50)], 0.3),
    row("dropout-all", [X], 1.0),
    row("dropout-eval", [X], 0.5, False),
    double_custom("dropouts", dropouts, [(3, 4, 2, 2)]),
]
