"""Rows for `_ops/nn/normalization.py`."""

from op_table import Row
from op_table.nn import X, custom, double_row, row, wide_row

IMAGES, SIGNALS = (2, 3, 7, 8), (2, 3, 11)
WIDE = ("float32", "float64")


def batch_norm(training):
    def call(t, F, x, weight, bias):
        mean, variance = t.arange(4).to(x.dtype) / 4, t.arange(1, 5).to(x.dtype)
        result = F.batch_norm(x, mean, variance, weight, bias, training, momentum=0.25)
        # Running statistics depend on the input and have no gradient, which finite differences would not accept.
        return result if x.dtype == t.float64 else (result, mean, variance)

    return call


def tracked_instance_norm(t, x, weight):
    mean, variance = t.zeros(3, dtype=x.dtype), t.ones(3, dtype=x.dtype)
    trained = t.nn.functional.instance_norm(x, mean, variance, weight)
    kept = mean.clone(), variance.clone()
    return trained, *kept


ROWS = [
    row("layer_norm", [X], (4, 5)),
    custom("layer_norm-affine", lambda t, F, x, w, b: F.layer_norm(x, (5,), w, b, 1e-2), [X, (5,), (5,)]),
    row("rms_norm", [X], (4, 5)),
    custom("rms_norm-affine", lambda t, F, x, w: F.rms_norm(x, (5,), w, 1e-2), [X, (5,)]),
    custom("batch_norm-training", batch_norm(True), [(3, 4, 2, 5), (4,), (4,)]),
    custom("batch_norm-rows", batch_norm(True), [(9, 4), (4,), (4,)]),
    custom("batch_norm-eval", batch_norm(False), [X, (4,), (4,)]),
    row("batch_norm-plain", [X], None, None, training=True),
    row("normalize"),
    row("normalize-l1", p=1, dim=(0, 2)),
    wide_row("group_norm", [(3, 4)], 1),
    Row("nn.group_norm-affine", lambda t, x, *p: t.nn.functional.group_norm(x, 2, *p), ((2, 6, 3, 4), (6,), (6,))),
    wide_row("instance_norm", [IMAGES]),
    Row("nn.instance_norm-tracked", tracked_instance_norm, (SIGNALS, (3,)), WIDE, smooth=False),
    double_row("local_response_norm", [(2, 5, 3)], 2, 0.5),
]
